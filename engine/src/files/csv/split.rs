//! Splits CSV into rows and fields.
//!
//! A quote opens a field only at its start, after spaces at most; anywhere else it is text.

use std::ops::Range;

use crate::files::{
    Quotes,
    field::{FieldRange, SpanKind},
    rows::RowEndSearch,
    simd::{self, is},
};

#[derive(Clone, Copy)]
pub(in crate::files) struct Dialect {
    pub delimiter: u8,
    /// The byte by which lines are counted. Either of the two ends a row.
    pub newline: u8,
    pub quotes: Quotes,
}

impl Dialect {
    fn separates(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// The end of the last whole row of `text`, found without splitting it.
    pub fn last_row_end(self, text: &[u8], search: &mut RowEndSearch) -> Option<usize> {
        let end = search.at + memchr::memrchr2(b'\n', b'\r', &text[search.at..])? + 1;
        if self.quotes == Quotes::Text {
            return Some(end);
        }
        let text = &text[..end];
        let shortcut = self.surely_unquoted(text, search.at);
        shortcut
            .and_then(|at| self.search(text, &mut RowEndSearch { at, quoted: false }))
            .or_else(|| self.search(text, search))
    }

    /// A place near the end that is outside quotes whatever came before. A lone quote after text
    /// gives one: either it closes a field, or it is text in a field without quotes.
    fn surely_unquoted(self, text: &[u8], from: usize) -> Option<usize> {
        let mut quotes = memchr::memrchr_iter(b'"', &text[from..]).take(64).map(|at| from + at);
        let is_text = |byte| byte != b'"' && byte != b' ' && !self.separates(byte);
        quotes.find(|&at| at > 0 && is_text(text[at - 1]) && text[at + 1] != b'"').map(|at| at + 1)
    }

    /// Goes from quote to quote to the end of `text`, whose last byte ends a line.
    fn search(self, text: &[u8], search: &mut RowEndSearch) -> Option<usize> {
        let mut last = None;
        while search.at < text.len() {
            let quote =
                memchr::memchr(b'"', &text[search.at..]).map_or(text.len(), |at| search.at + at);
            let mut next = quote + 1;
            if !search.quoted {
                let row_end = memchr::memrchr2(b'\n', b'\r', &text[search.at..quote]);
                last = row_end.map(|at| search.at + at + 1).or(last);
                let before =
                    text[..quote].iter().rfind(|&&byte| byte != b' ' || byte == self.delimiter);
                search.quoted =
                    quote < text.len() && before.is_none_or(|&byte| self.separates(byte));
            } else if text.get(next) == Some(&b'"') {
                next += 1;
            } else {
                search.quoted = quote == text.len();
            }
            search.at = next.min(text.len());
        }
        last
    }

    pub fn rows(self, text: &[u8]) -> Rows<'_> {
        self.rows_from(text, 0)
    }

    fn rows_from(self, text: &[u8], at: usize) -> Rows<'_> {
        let quote = if self.quotes == Quotes::Text { self.delimiter } else { b'"' };
        let separators =
            Separators { text, delimiter: self.delimiter, quote, next_block: at, mask: 0 };
        Rows { dialect: self, separators, at, lines: 0 }
    }

    /// Each line of `row` that is not empty, split as if it stood alone.
    pub fn lines(self, text: &[u8], row: &Row) -> impl Iterator<Item = (Row, Vec<FieldRange>)> {
        let (mut start, mut lines_before) = (row.range.start, row.lines_before);
        let pieces = text[row.range.clone()].split(|&byte| byte == b'\n' || byte == b'\r');
        pieces.filter_map(move |piece| {
            let (end, mut fields) = (start + piece.len(), Vec::new());
            let line = self.rows_from(&text[..end], start).next(&mut fields);
            let line = line.map(|line| (Row { lines_before, ..line }, fields));
            start = end + 1;
            lines_before += u64::from(text.get(end) == Some(&self.newline));
            line
        })
    }
}

/// The places of delimiters, quotes and line ends, found 64 bytes at a time.
struct Separators<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// The quote character. Where quotes are plain text it is the delimiter, so that none is found.
    quote: u8,
    next_block: usize,
    mask: u64,
}

impl Separators<'_> {
    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            let rest = self.text.get(self.next_block..)?;
            self.mask = simd::mask(
                rest,
                #[inline(always)]
                |bytes| {
                    is(bytes, self.delimiter)
                        | is(bytes, self.quote)
                        | is(bytes, b'\n')
                        | is(bytes, b'\r')
                },
            );
            self.next_block += 64;
        }
        let at = self.next_block - 64 + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }
}

pub(in crate::files) struct Rows<'a> {
    dialect: Dialect,
    separators: Separators<'a>,
    /// Where the next row starts.
    pub at: usize,
    lines: u64,
}

pub(in crate::files) struct Row {
    pub lines_before: u64,
    pub range: Range<usize>,
    pub quoting: Quoting,
}

/// The worst that a row's quotes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::files) enum Quoting {
    Plain,
    /// A quoted field has line breaks in it.
    Multiline,
    /// A quoted field has line breaks in it and text after it, so its quote was a stray one.
    Stray,
    Unclosed,
}

impl Rows<'_> {
    /// The next row, with its fields in `fields`.
    #[inline(always)]
    pub fn next(&mut self, fields: &mut Vec<FieldRange>) -> Option<Row> {
        let text = self.separators.text;
        if self.at >= text.len() {
            return None;
        }
        fields.clear();
        let (lines_before, mut start, mut quoting) = (self.lines, self.at, Quoting::Plain);
        let end = loop {
            let mut end = self.separators.next().unwrap_or(text.len());
            let mut byte = text.get(end).copied();
            if byte == Some(b'"') {
                let field;
                (field, end) = self.field_with_quote(start, end, &mut quoting);
                fields.push(field);
                byte = text.get(end).copied();
            } else {
                fields.push(FieldRange::new(start, end, SpanKind::Padded));
            }
            start = end + 1;
            if byte != Some(self.dialect.delimiter) {
                self.lines += u64::from(byte == Some(self.dialect.newline));
                break end;
            }
        };
        let range = std::mem::replace(&mut self.at, start)..end;
        Some(Row { lines_before, range, quoting })
    }

    /// The field that begins at `start` and has its first quote at `quote`, and where it ends.
    #[inline(always)]
    fn field_with_quote(
        &mut self,
        start: usize,
        quote: usize,
        quoting: &mut Quoting,
    ) -> (FieldRange, usize) {
        let text = self.separators.text;
        let is_spaces = |range: Range<usize>| text[range].iter().all(|&byte| byte == b' ');
        let (mut inside, mut has_breaks) = (None, false);
        if is_spaces(start..quote) {
            let mut kind = SpanKind::Verbatim;
            while inside.is_none() {
                let Some(at) = self.separators.next() else {
                    *quoting = Quoting::Unclosed;
                    break;
                };
                if text[at] != b'"' {
                    has_breaks |= text[at] != self.dialect.delimiter;
                    self.lines += u64::from(text[at] == self.dialect.newline);
                } else if text.get(at + 1) == Some(&b'"') {
                    self.separators.next();
                    kind = SpanKind::Doubled;
                } else {
                    inside = Some(FieldRange::new(quote + 1, at, kind));
                }
            }
        }
        let end = loop {
            match self.separators.next() {
                Some(at) if text[at] == b'"' => {}
                end => break end.unwrap_or(text.len()),
            }
        };
        let inside = inside.filter(|inside| is_spaces(inside.end as usize + 1..end));
        if has_breaks {
            let found = if inside.is_some() { Quoting::Multiline } else { Quoting::Stray };
            *quoting = found.max(*quoting);
        }
        (inside.unwrap_or(FieldRange::new(start, end, SpanKind::Padded)), end)
    }
}

/// Whether all of these fields are empty.
#[inline]
pub(super) fn is_blank(text: &str, fields: &[FieldRange]) -> bool {
    fields.iter().all(|field| field.read(text).as_str().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DIALECT: Dialect = Dialect { delimiter: b',', newline: b'\n', quotes: Quotes::Checked };

    proptest! {
        #[test]
        fn reads_back_what_the_csv_crate_writes(
            rows in prop::collection::vec(prop::collection::vec("[a,\"\n\ré;]{0,30}", 2..5), 0..20),
        ) {
            let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let (mut found, mut spans, mut split) = (Vec::new(), Vec::new(), DIALECT.rows(text.as_bytes()));
            while let Some(row) = split.next(&mut spans) {
                prop_assert!(row.quoting <= Quoting::Multiline);
                prop_assert_eq!(row.lines_before as usize, text[..row.range.start].matches('\n').count());
                found.push(spans.iter().map(|span| span.read(&text).as_str().to_owned()).collect::<Vec<_>>());
            }
            prop_assert_eq!(found, rows);
        }

        #[test]
        fn cuts_any_text_where_splitting_ends_a_row(text in "[ab ,\"\"\n\r]{0,200}", step in 1..40usize) {
            let mut search = RowEndSearch::default();
            for length in (0..=text.len()).step_by(step) {
                let text = &text.as_bytes()[..length];
                let mut split = DIALECT.rows(text);
                let ends = std::iter::from_fn(|| split.next(&mut Vec::new()).map(|row| row.range.end + 1));
                let expected = ends.filter(|&end| end <= length).last();
                prop_assert_eq!(DIALECT.last_row_end(text, &mut search), expected);
                if expected.is_some() {
                    search = RowEndSearch::default();
                }
            }
        }
    }
}
