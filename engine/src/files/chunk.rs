//! A run of whole rows, which any thread can parse.

use std::{borrow::Cow, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    BadRow, Cause, Decode, FileError, RawRow, RowError, field::FieldRange, layout::FileLayout,
    rows::RowConsumer,
};

/// Where a chunk lies in the text of its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub start: u64,
    pub end: u64,
    /// Of all the file's text up to `end`.
    pub checksum: u32,
}

pub(super) struct TextChunk {
    pub file: Arc<str>,
    pub layout: Arc<FileLayout>,
    pub text: Vec<u8>,
    pub first_line: u64,
    pub extent: Extent,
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

impl TextChunk {
    pub fn parse<D: Decode>(&self, decode: &D, expected: usize) -> Parsed<D::Record> {
        let (text, flaws) = repair(&self.text);
        let records = Vec::with_capacity(expected);
        let mut decoder = RowDecoder { text: &text, chunk: self, flaws: &flaws, decode, records };
        let outcome = match &*self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(header) => header.parse(&text, &mut decoder),
            #[cfg(feature = "jsonl")]
            FileLayout::Json(projection) => projection.parse(&text, &mut decoder),
        };
        Parsed { records: decoder.records.into_iter(), failure: outcome.err(), extent: self.extent }
    }
}

/// Makes records of a chunk's rows.
struct RowDecoder<'a, D: Decode> {
    text: &'a str,
    chunk: &'a TextChunk,
    /// The places where the bytes were not UTF-8.
    flaws: &'a [usize],
    decode: &'a D,
    records: Vec<D::Record>,
}

impl<D: Decode> RowDecoder<'_, D> {
    #[cold]
    fn has_flaw(&self, row: &Range<usize>) -> bool {
        let next = self.flaws.partition_point(|&flaw| flaw < row.start);
        self.flaws.get(next).is_some_and(|&flaw| flaw < row.end)
    }
}

impl<D: Decode> RowConsumer for RowDecoder<'_, D> {
    #[inline(always)]
    fn row(
        &mut self,
        lines_before: u64,
        range: Range<usize>,
        spans: &[FieldRange],
    ) -> Result<(), FileError> {
        if !self.flaws.is_empty() && self.has_flaw(&range) {
            return self.bad_row(lines_before, range, Cause::Encoding);
        }
        let TextChunk { file, layout, first_line, .. } = self.chunk;
        let (line, before) = (first_line + lines_before, self.records.len());
        let row = RawRow { file, line, range: range.clone(), chunk: self.text, spans, layout };
        if let Err(error) = self.decode.decode_into(&row, &mut self.records) {
            self.records.truncate(before);
            return self.bad_row(lines_before, range, Cause::Row(row.explain(error)));
        }
        Ok(())
    }

    #[cold]
    fn bad_row(
        &mut self,
        lines_before: u64,
        range: Range<usize>,
        cause: Cause,
    ) -> Result<(), FileError> {
        let line = self.chunk.first_line + lines_before;
        self.records.push(recover(self.decode, &self.chunk.file, line, &self.text[range], cause)?);
        Ok(())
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
