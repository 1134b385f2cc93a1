//! What the CSV and JSON parsers are given, and what they hand their rows to.

use std::ops::Range;

use super::{Cause, FileError, field::FieldRange};

/// The first text of a file.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub text: &'a [u8],
    /// Whether that is all of it.
    pub ended: bool,
}

/// How far the search for a row's end has come, so that a long row is searched once.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(feature = "csv"), allow(dead_code))]
pub(super) struct RowEndSearch {
    pub at: usize,
    pub quoted: bool,
}

/// Takes a chunk's rows as a parser finds them. `lines_before` counts from the start of the chunk,
/// and `range` is where the row lies in the chunk's text. An error ends the parse.
pub(super) trait RowConsumer {
    /// Takes a well-formed row, and where its fields lie.
    fn row(
        &mut self,
        lines_before: u64,
        range: Range<usize>,
        spans: &[FieldRange],
    ) -> Result<(), FileError>;

    /// Takes a row that is not well-formed.
    fn bad_row(
        &mut self,
        lines_before: u64,
        range: Range<usize>,
        cause: Cause,
    ) -> Result<(), FileError>;
}
