//! A run of whole rows, which any thread can parse.

use std::{borrow::Cow, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{BadRow, Cause, Decode, FileError, RawRow, RowError, layout::Layout, row::Span};

/// Where a chunk lies in the text of its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub start: u64,
    pub end: u64,
    /// Of all the file's text up to `end`.
    pub checksum: u32,
}

pub(super) struct Chunk {
    pub file: Arc<str>,
    pub layout: Arc<Layout>,
    pub text: Vec<u8>,
    pub first_line: u64,
    pub extent: Extent,
}

/// A row as a format finds it.
pub(super) struct Found<'a> {
    /// How many lines of the chunk precede it.
    pub lines_before: u64,
    pub range: Range<usize>,
    pub spans: Result<&'a [Span], Cause>,
}

/// The records of a chunk, up to the row that failed it, if one did.
pub(super) struct Parsed<T> {
    pub records: std::vec::IntoIter<T>,
    pub failure: Option<FileError>,
    pub extent: Extent,
}

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self { records: Vec::new().into_iter(), failure: None, extent: Extent::default() }
    }
}

impl Chunk {
    pub fn parse<D: Decode>(&self, decode: &D, expected: usize) -> Parsed<D::Record> {
        let mut records = Vec::with_capacity(expected);
        let outcome = self.each_row(|line, text, row| {
            match row.and_then(|row| decode.decode(&row).map_err(Cause::Row)) {
                Ok(record) => records.push(record),
                Err(cause) => records.push(recover(decode, &self.file, line, text, cause)?),
            }
            Ok(())
        });
        Parsed { records: records.into_iter(), failure: outcome.err(), extent: self.extent }
    }

    pub fn preview(&self, decode: &impl Decode) {
        // What is wrong with a row is reported when it is parsed.
        drop(self.each_row(|_, _, row| {
            row.iter().for_each(|row| decode.preview(row));
            Ok(())
        }));
    }

    #[inline]
    fn each_row(
        &self,
        mut visit: impl FnMut(u64, &str, Result<RawRow<'_>, Cause>) -> Result<(), FileError>,
    ) -> Result<(), FileError> {
        let (chunk, flaws) = repair(&self.text);
        let (chunk, layout) = (&*chunk, &*self.layout);
        let mut flaws = &flaws[..];
        let visit = |Found { lines_before, range, mut spans }: Found<'_>| {
            if flaws.first().is_some_and(|&flaw| flaw < range.end) {
                flaws = &flaws[flaws.partition_point(|&flaw| flaw < range.end)..];
                spans = spans.and(Err(Cause::Encoding));
            }
            let (line, text) = (self.first_line + lines_before, &chunk[range]);
            let row =
                spans.map(|spans| RawRow { file: &self.file, line, text, chunk, spans, layout });
            visit(line, text, row)
        };
        match layout {
            #[cfg(feature = "csv")]
            Layout::Csv(header) => header.each_row(chunk, visit),
            #[cfg(feature = "jsonl")]
            Layout::Json(projection) => projection.each_row(chunk, visit),
        }
    }
}

/// The record that stands for a bad row, if `decode` has one and the rows after it can be read.
#[cold]
pub(super) fn recover<D: Decode>(
    decode: &D,
    file: &str,
    line: u64,
    row: &str,
    cause: Cause,
) -> Result<D::Record, FileError> {
    let bad = || BadRow { file: file.into(), line, reason: cause.to_string(), row: row.into() };
    matches!(cause, Cause::Row(RowError::Bad(_)) | Cause::Encoding)
        .then(|| decode.recover(bad()))
        .flatten()
        .ok_or_else(|| FileError::new(file, Some(line), cause))
}

/// `bytes` as text, and the places in it where something that was not UTF-8 has been replaced.
fn repair(bytes: &[u8]) -> (Cow<'_, str>, Vec<usize>) {
    if let Ok(text) = str::from_utf8(bytes) {
        return (text.into(), Vec::new());
    }
    let (mut text, mut flaws) = (String::new(), Vec::new());
    for piece in bytes.utf8_chunks() {
        text.push_str(piece.valid());
        if !piece.invalid().is_empty() {
            flaws.push(text.len());
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
    (text.into(), flaws)
}
