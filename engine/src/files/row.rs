//! One row of a file, and how it becomes a record.

use std::{borrow::Cow, ops::Range, sync::Arc};

use serde::de::DeserializeOwned;
use unicode_normalization::UnicodeNormalization;

use super::{BadRow, RowError, layout::Layout};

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

/// Shows a decoder's [`preview`](Decode::preview) each well-formed row, and decodes none.
pub struct Preview<D>(pub Arc<D>);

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

/// The value of one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// The row has no such field.
    Absent,
    /// JSON's `null`.
    Null,
    /// A JSON number, as it is written.
    Number(&'a str),
    /// A CSV field or a JSON string without its quotes and escapes, or any other JSON as it is
    /// written. Spaces round an unquoted CSV field are dropped.
    Text(Cow<'a, str>),
}

impl Field<'_> {
    /// The value as text, which is empty if there is none.
    #[inline]
    pub fn as_str(&self) -> &str {
        match self {
            Self::Absent | Self::Null => "",
            Self::Number(text) => text,
            Self::Text(text) => text,
        }
    }
}

/// Where a field lies in the text of its chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "csv", feature = "jsonl")), allow(dead_code))]
pub(super) enum Kind {
    #[default]
    Absent,
    Null,
    Number,
    Verbatim,
    /// A CSV field without quotes.
    Padded,
    /// The inside of a CSV field that has doubled quotes.
    Doubled,
    /// A JSON string that has escapes, with its quotes.
    Escaped,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize, kind: Kind) -> Self {
        // A chunk is little longer than the longest row.
        Self { start: start as u32, end: end as u32, kind }
    }

    #[inline]
    pub fn read(self, chunk: &str) -> Field<'_> {
        let text = &chunk[self.start as usize..self.end as usize];
        match self.kind {
            Kind::Absent => Field::Absent,
            Kind::Null => Field::Null,
            Kind::Number => Field::Number(text),
            Kind::Verbatim => Field::Text(text.into()),
            Kind::Padded => Field::Text(text.trim_ascii().into()),
            Kind::Doubled => Field::Text(text.replace("\"\"", "\"").into()),
            Kind::Escaped => Field::Text(unescape(text)),
        }
    }
}

/// Half a surrogate pair stands for no character, so such a string keeps its escapes.
pub(super) fn unescape(quoted: &str) -> Cow<'_, str> {
    #[cfg(feature = "jsonl")]
    if let Ok(text) = serde_json::from_str(quoted) {
        return Cow::Owned(text);
    }
    quoted[1..quoted.len() - 1].into()
}

/// A well-formed row, not yet decoded.
pub struct RawRow<'a> {
    pub(super) file: &'a str,
    pub(super) line: u64,
    pub(super) range: Range<usize>,
    pub(super) chunk: &'a str,
    /// Of every CSV field, or of the JSON fields that are wanted.
    pub(super) spans: &'a [Span],
    pub(super) layout: &'a Layout,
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
            Kind::Number | Kind::Verbatim => Some(text),
            Kind::Padded => Some(text.trim_ascii()),
            _ => None,
        }
    }

    /// Whether that field is a JSON number.
    #[inline(always)]
    pub fn is_number(&self, index: usize) -> bool {
        self.span(index).is_some_and(|span| span.kind == Kind::Number)
    }

    #[inline(always)]
    fn span(&self, index: usize) -> Option<&Span> {
        self.spans.get(match self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(header) => *header.columns.get(index)?,
            #[cfg(feature = "jsonl")]
            Layout::Json(_) => index,
        })
    }

    /// The names of all the row's fields, for a message.
    pub fn names(&self) -> Vec<String> {
        match self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(header) => header.names.iter().map(Into::into).collect(),
            #[cfg(feature = "jsonl")]
            Layout::Json(_) => super::json::paths(self.text()),
        }
    }

    /// The character between fields, in CSV.
    pub fn delimiter(&self) -> Option<u8> {
        match self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(header) => Some(header.dialect.delimiter),
            #[cfg(feature = "jsonl")]
            Layout::Json(_) => None,
        }
    }

    /// The whole row as a serde type.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, RowError> {
        match self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(header) => header.deserialize(self.chunk, self.spans),
            #[cfg(feature = "jsonl")]
            Layout::Json(_) => serde_json::from_str(self.text())
                .map_err(|error| super::json::describe(self.text(), error)),
        }
        .map_err(RowError::Bad)
    }

    /// Adds to a decoder's error what the row's format knows of its cause.
    #[cold]
    pub(super) fn explain(&self, error: RowError) -> RowError {
        match self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(_) => error,
            #[cfg(feature = "jsonl")]
            Layout::Json(projection) => projection.explain(self.text(), self.spans, error),
        }
    }
}

/// Whether two names differ at most in letter case, spaces round them and how accents are stored.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.nfc().flat_map(char::to_lowercase).eq(b.nfc().flat_map(char::to_lowercase))
}
