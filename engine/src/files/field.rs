//! The fields of a row: which are wanted, where they lie, and their values.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// What a [`Decode`](super::Decode) asks of a file's fields.
#[derive(Clone, Copy)]
#[cfg_attr(not(all(feature = "csv", feature = "jsonl")), allow(dead_code))]
pub(super) struct WantedFields<'a> {
    pub names: &'a [String],
    /// Whether a CSV header must have all of them.
    pub are_required: bool,
    pub exact_json_names: bool,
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
pub(super) struct FieldRange {
    pub start: u32,
    pub end: u32,
    pub kind: SpanKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "csv", feature = "jsonl")), allow(dead_code))]
pub(super) enum SpanKind {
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

impl FieldRange {
    #[inline]
    pub fn new(start: usize, end: usize, kind: SpanKind) -> Self {
        // A chunk is little longer than the longest row.
        Self { start: start as u32, end: end as u32, kind }
    }

    #[inline]
    pub fn read(self, chunk: &str) -> Field<'_> {
        let text = &chunk[self.start as usize..self.end as usize];
        match self.kind {
            SpanKind::Absent => Field::Absent,
            SpanKind::Null => Field::Null,
            SpanKind::Number => Field::Number(text),
            SpanKind::Verbatim => Field::Text(text.into()),
            SpanKind::Padded => Field::Text(text.trim_ascii().into()),
            SpanKind::Doubled => Field::Text(text.replace("\"\"", "\"").into()),
            SpanKind::Escaped => Field::Text(unescape(text)),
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

/// Whether two names differ at most in letter case, spaces round them and how accents are stored.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.nfc().flat_map(char::to_lowercase).eq(b.nfc().flat_map(char::to_lowercase))
}
