//! Finds the header of a CSV file, and holds its rows to it.

use std::cmp::Reverse;

use csv::StringRecord;
use serde::de::DeserializeOwned;

use super::split::{Dialect, Flaw};
use crate::files::{
    Cause, Decode, FileError, Input, RowError,
    chunk::Parser,
    layout::Head,
    row::{Span, same_name},
};

const DELIMITERS: &[u8] = b",;\t|";
/// How far down a header is looked for.
const MOST_ROWS: usize = 100;

pub(in crate::files) struct Header {
    pub dialect: Dialect,
    /// A wanted field is spelt as it was asked for.
    pub names: StringRecord,
    /// For each wanted field its column, or `usize::MAX`.
    pub columns: Vec<usize>,
    /// How many fields a row needs, since a header may end in a separator that rows lack.
    needed: usize,
    /// Files that are joined end to end repeat it.
    text: String,
}

/// A row that might be the header.
struct Candidate {
    delimiter: u8,
    names: Vec<String>,
    text: String,
    /// Where it starts, and where the next row does.
    start: usize,
    end: usize,
    /// How many of the wanted fields it has.
    matches: usize,
    /// How many of its fields have a letter.
    words: usize,
}

/// The whole rows at the top that are not blank, split at `delimiter`.
fn candidates(head: Head<'_>, delimiter: u8, wanted: &[String], most: usize) -> Vec<Candidate> {
    let mut rows = Dialect { delimiter, newline: b'\n' }.rows(head.text);
    let (mut found, mut spans) = (Vec::new(), Vec::new());
    while found.len() < most
        && let Some(row) = rows.next(&mut spans)
        && (head.ended || row.range.end < head.text.len())
    {
        // Split again, because replacing what is not UTF-8 moves the fields.
        let text = String::from_utf8_lossy(&head.text[row.range.clone()]).into_owned();
        Dialect { delimiter, newline: b'\n' }.rows(text.as_bytes()).next(&mut spans);
        if text.is_empty() || is_blank(&text, &spans) {
            continue;
        }
        let names: Vec<_> =
            spans.iter().map(|span| span.read(&text).as_str().trim().to_owned()).collect();
        found.push(Candidate {
            delimiter,
            matches: wanted
                .iter()
                .filter(|field| names.iter().any(|name| same_name(name, field)))
                .count(),
            words: names.iter().filter(|name| name.contains(char::is_alphabetic)).count(),
            names,
            text,
            start: row.range.start,
            end: rows.at.min(head.text.len()),
        });
    }
    found
}

#[inline]
fn is_blank(text: &str, spans: &[Span]) -> bool {
    spans.iter().all(|span| span.read(text).as_str().is_empty())
}

impl Header {
    /// The header and where it ends, or `None` if the rows so far may all be titles.
    pub fn find(
        head: Head<'_>,
        newline: u8,
        input: &Input,
        decode: &impl Decode,
    ) -> Result<Option<(Self, usize)>, Cause> {
        let wanted = decode.fields();
        let delimiters = input.delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref);
        let top = |most| {
            Vec::from_iter(delimiters.iter().flat_map(|&each| candidates(head, each, wanted, most)))
        };
        let mut rows = top(1);
        if !rows.iter().any(|row| row.matches == wanted.len().max(1) && row.names.len() > 1) {
            rows = top(MOST_ROWS);
        }
        if let Some(names) = &input.columns {
            // Reversed, so that of equals the first is chosen.
            let fit = |row: &&Candidate| {
                (Reverse(row.start), row.names.len() == names.len(), row.names.len())
            };
            let Some(first) = rows.iter().rev().max_by_key(fit) else { return Ok(None) };
            let header =
                Self::new(Dialect { delimiter: first.delimiter, newline }, names, "", decode)?;
            return Ok(Some((header, 0)));
        }
        let rank = |row: &&Candidate| match row.matches {
            0 => (0, row.words, Reverse(row.start), 0),
            matches => {
                (matches, usize::from(row.names.len() > 1), Reverse(row.start), row.names.len())
            }
        };
        let Some(best) = rows.iter().rev().max_by_key(rank) else { return Ok(None) };
        let alike = || rows.iter().filter(|row| row.delimiter == best.delimiter);
        // An earlier row that is as wide is no title: it is the header, and lacks a field.
        let best = alike()
            .find(|row| row.matches > 0 && row.words >= best.words && row.start < best.start)
            .unwrap_or(best);
        let has_table =
            alike().any(|row| row.start > best.start && row.names.len() == best.names.len());
        if best.matches < wanted.len() && !has_table && !head.ended && alike().count() < MOST_ROWS {
            return Ok(None);
        }
        let dialect = Dialect { delimiter: best.delimiter, newline };
        if dialect
            .rows(best.text.as_bytes())
            .next(&mut Vec::new())
            .is_some_and(|row| row.flaw.is_some())
        {
            return Err(Cause::UnclosedQuote);
        }
        if best.matches < wanted.len() && str::from_utf8(&head.text[best.start..best.end]).is_err()
        {
            return Err(Cause::Encoding);
        }
        Ok(Some((Self::new(dialect, &best.names, &best.text, decode)?, best.end)))
    }

    /// Whether any row at the top names a wanted field.
    pub fn is_in(head: Head<'_>, decode: &impl Decode) -> bool {
        DELIMITERS
            .iter()
            .flat_map(|&each| candidates(head, each, decode.fields(), MOST_ROWS))
            .any(|row| row.matches > 0)
    }

    fn new(
        dialect: Dialect,
        present: &[String],
        text: &str,
        decode: &impl Decode,
    ) -> Result<Self, Cause> {
        let mut names = present.to_vec();
        let mut columns = Vec::new();
        for wanted in decode.fields() {
            let is_exact = present.contains(wanted);
            let fits =
                |name: &String| if is_exact { name == wanted } else { same_name(name, wanted) };
            let mut found = (0..present.len()).filter(|&column| fits(&present[column]));
            columns.push(match (found.next(), found.next()) {
                (Some(column), None) => {
                    names[column].clone_from(wanted);
                    column
                }
                (Some(_), Some(_)) => return Err(Cause::RepeatedField(wanted.clone())),
                (None, _) if decode.requires_fields() => {
                    return Err(Cause::MissingField {
                        wanted: wanted.clone(),
                        present: present.to_vec(),
                    });
                }
                (None, _) => usize::MAX,
            });
        }
        let needed = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Self { dialect, names: names.into(), columns, needed, text: text.into() })
    }

    pub fn parse(&self, parser: &mut Parser<'_, impl Decode>) -> Result<(), FileError> {
        let (chunk, width) = (parser.text, self.names.len());
        let (mut rows, mut fields) = (self.dialect.rows(chunk.as_bytes()), Vec::new());
        while let Some(row) = rows.next(&mut fields) {
            let text = &chunk.as_bytes()[row.range.clone()];
            let may_be_blank = !text.first().is_some_and(u8::is_ascii_alphanumeric);
            if may_be_blank && is_blank(chunk, &fields) || text == self.text.as_bytes() {
                continue;
            }
            if (row.flaw.is_some() || fields.len() != width)
                && let Err(cause) = self.check(chunk, &fields, row.flaw)
            {
                parser.bad_row(row.lines_before, row.range, cause)?;
            } else {
                parser.row(row.lines_before, row.range, &fields)?;
            }
        }
        Ok(())
    }

    fn check(&self, chunk: &str, fields: &[Span], flaw: Option<Flaw>) -> Result<(), Cause> {
        let reason = match flaw {
            Some(Flaw::Unclosed) => return Err(Cause::UnclosedQuote),
            Some(Flaw::Stray) => "a quote is not closed, and takes in the lines after it".into(),
            None => match fields.split_at(fields.len().min(self.names.len())) {
                (named, extra) if named.len() >= self.needed && is_blank(chunk, extra) => {
                    return Ok(());
                }
                _ => format!(
                    "the header has {} fields and this row has {}",
                    self.needed,
                    fields.len()
                ),
            },
        };
        Err(Cause::Row(RowError::Bad(reason)))
    }

    pub fn deserialize<T: DeserializeOwned>(
        &self,
        chunk: &str,
        spans: &[Span],
    ) -> Result<T, String> {
        let length = spans.iter().map(|span| (span.end - span.start) as usize).sum();
        let mut record = StringRecord::with_capacity(length, self.names.len());
        for column in 0..self.names.len() {
            record.push_field(spans.get(column).copied().unwrap_or_default().read(chunk).as_str());
        }
        record.deserialize(Some(&self.names)).map_err(|error| match error.kind() {
            csv::ErrorKind::Deserialize { err, .. } => match err.field() {
                Some(column) => format!("field {:?}: {}", &self.names[column as usize], err.kind()),
                None => format!("{}; the fields are {:?}", err.kind(), Vec::from_iter(&self.names)),
            },
            _ => error.to_string(),
        })
    }
}
