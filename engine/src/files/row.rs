//! One row of a file, and how it becomes a record.

use std::{ops::Range, sync::Arc};

use serde::de::DeserializeOwned;

use super::{
    BadRow, RowError,
    field::{Field, FieldRange, SpanKind, WantedFields},
    layout::FileLayout,
};

/// Makes records of rows, on several threads at once. [`Typed`](super::Typed) does it with serde;
/// to pick a few fields with [`RawRow::field`] is several times faster.
pub trait Decode: Send + Sync + 'static {
    /// What a row becomes.
    type Record: Send + 'static;

    /// The fields that [`RawRow::field`] gives, at most 64. A name also matches in another letter
    /// case or with spaces round it, unless the file has it exactly. In JSON `a.b` and `a.0` are paths.
    fn fields(&self) -> &[String];

    /// Whether a CSV header must have all of them.
    fn requires_fields(&self) -> bool {
        true
    }

    /// Whether names in JSON match only exactly. Otherwise an input that cannot be read ahead
    /// fails if it has a name in another spelling first, and then exactly.
    fn exact_json_names(&self) -> bool {
        false
    }

    /// Sees the rows of a pipe's first mebibyte in order, as they arrive and before they are
    /// decoded: the one chance to look ahead in what cannot be read twice.
    fn preview(&self, _row: &RawRow<'_>) {}

    /// Makes the record.
    fn decode(&self, row: &RawRow<'_>) -> Result<Self::Record, RowError>;

    /// Appends the record to `records`; what it has appended when it fails is dropped. A large
    /// record is quicker to build there than to move there.
    #[inline(always)]
    fn decode_into(
        &self,
        row: &RawRow<'_>,
        records: &mut Vec<Self::Record>,
    ) -> Result<(), RowError> {
        self.decode(row).map(|record| records.push(record))
    }

    /// Makes a record of a bad row, or gives `None` to fail the read.
    fn recover(&self, _row: BadRow) -> Option<Self::Record> {
        None
    }
}

pub(super) fn wanted_by(decode: &impl Decode) -> WantedFields<'_> {
    WantedFields {
        names: decode.fields(),
        are_required: decode.requires_fields(),
        exact_json_names: decode.exact_json_names(),
    }
}

/// Shows a decoder's [`preview`](Decode::preview) each well-formed row, and decodes none.
pub(super) struct Preview<D>(pub Arc<D>);

impl<D: Decode> Decode for Preview<D> {
    type Record = ();

    fn fields(&self) -> &[String] {
        self.0.fields()
    }

    fn requires_fields(&self) -> bool {
        self.0.requires_fields()
    }

    fn exact_json_names(&self) -> bool {
        self.0.exact_json_names()
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<(), RowError> {
        self.0.preview(row);
        Ok(())
    }

    fn recover(&self, _: BadRow) -> Option<()> {
        Some(())
    }
}

/// A well-formed row, not yet decoded.
pub struct RawRow<'a> {
    pub(super) file: &'a str,
    pub(super) line: u64,
    pub(super) range: Range<usize>,
    pub(super) chunk: &'a str,
    /// Of every CSV field, or of the JSON fields that are wanted.
    pub(super) spans: &'a [FieldRange],
    pub(super) layout: &'a FileLayout,
}

impl<'a> RawRow<'a> {
    /// The file's name.
    pub fn file(&self) -> &'a str {
        self.file
    }

    /// The line on which the row starts, counted from 1.
    #[inline]
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The whole row, without its line end.
    pub fn text(&self) -> &'a str {
        &self.chunk[self.range.clone()]
    }

    /// The value of the field at `index` in [`Decode::fields`].
    #[inline]
    pub fn field(&self, index: usize) -> Field<'a> {
        self.span(index).map_or(Field::Absent, |span| span.read(self.chunk))
    }

    /// The quick way to the text of that field, unless it is absent, null or has escapes to undo.
    #[inline(always)]
    pub fn plain(&self, index: usize) -> Option<&'a str> {
        let span = self.span(index)?;
        let text = self.chunk.get(span.start as usize..span.end as usize)?;
        match span.kind {
            SpanKind::Number | SpanKind::Verbatim => Some(text),
            SpanKind::Padded => Some(text.trim_ascii()),
            _ => None,
        }
    }

    /// Whether that field is a JSON number.
    #[inline(always)]
    pub fn is_number(&self, index: usize) -> bool {
        self.span(index).is_some_and(|span| span.kind == SpanKind::Number)
    }

    #[inline(always)]
    fn span(&self, index: usize) -> Option<&FieldRange> {
        self.spans.get(match self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(header) => *header.columns.get(index)?,
            #[cfg(feature = "jsonl")]
            FileLayout::Json(_) => index,
        })
    }

    /// The names of all the row's fields, for a message.
    pub fn names(&self) -> Vec<String> {
        match self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(header) => header.names.iter().map(Into::into).collect(),
            #[cfg(feature = "jsonl")]
            FileLayout::Json(_) => super::json::paths(self.text()),
        }
    }

    /// The character between fields, in CSV.
    pub fn delimiter(&self) -> Option<u8> {
        match self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(header) => Some(header.dialect.delimiter),
            #[cfg(feature = "jsonl")]
            FileLayout::Json(_) => None,
        }
    }

    /// The whole row as a serde type.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, RowError> {
        match self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(header) => header.deserialize(self.chunk, self.spans),
            #[cfg(feature = "jsonl")]
            FileLayout::Json(_) => serde_json::from_str(self.text())
                .map_err(|error| super::json::describe(self.text(), error)),
        }
        .map_err(RowError::Bad)
    }

    /// Adds to a decoder's error what the row's format knows of its cause.
    #[cold]
    pub(super) fn explain(&self, error: RowError) -> RowError {
        match self.layout {
            #[cfg(feature = "csv")]
            FileLayout::Csv(_) => error,
            #[cfg(feature = "jsonl")]
            FileLayout::Json(projection) => projection.explain(self.text(), self.spans, error),
        }
    }
}
