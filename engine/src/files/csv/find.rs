//! Finds the delimiter and the header among the rows at the top of a CSV file.

use std::cmp::Reverse;

use super::{
    likeness::{are_alike, is_like_a_time, starts_with_digit},
    split::{Dialect, Quoting, is_blank},
};
use crate::files::{
    Cause, Input, Quotes,
    field::{WantedFields, same_name},
    rows::Head,
};

const DELIMITERS: &[u8] = b",;\t|";
/// How far down a header is looked for.
const MOST_ROWS: usize = 100;

pub(super) struct Found {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// Empty if the caller gave the names.
    pub text: String,
    /// Where the first row of data starts.
    pub end: usize,
}

/// A row that might be the header.
struct Candidate {
    delimiter: u8,
    names: Vec<String>,
    text: String,
    quoting: Quoting,
    /// Where it starts, and where the next row does.
    start: usize,
    end: usize,
    /// How many of the wanted fields it has.
    matches: usize,
    /// How many of its fields have a letter.
    words: usize,
}

impl Candidate {
    fn has_number(&self) -> bool {
        self.names.iter().any(|name| starts_with_digit(name))
    }

    /// Whether it has numbers or times of the same form in just the columns where `data` has.
    fn is_like(&self, data: &Self) -> bool {
        let columns = || self.names.iter().zip(&data.names);
        self.names.len() == data.names.len()
            && columns().all(|(own, other)| starts_with_digit(own) || !starts_with_digit(other))
            && columns().any(|(own, other)| starts_with_digit(own) && are_alike(own, other))
    }
}

/// The first whole rows that are not blank, split at each delimiter in turn.
struct Top {
    rows: Vec<Candidate>,
    /// Whether more text would add none.
    is_complete: bool,
}

impl Top {
    fn new(head: Head, delimiters: &[u8], quotes: Quotes, wanted: &[String], most: usize) -> Self {
        let mut top = Self { rows: Vec::new(), is_complete: head.ended };
        for &delimiter in delimiters {
            let rows =
                candidates(head, Dialect { delimiter, newline: b'\n', quotes }, wanted, most);
            top.is_complete |= rows.len() == MOST_ROWS;
            top.rows.extend(rows);
        }
        top
    }

    /// The rows that are split as `row` is.
    fn with(&self, row: &Candidate) -> impl Iterator<Item = &Candidate> {
        self.rows.iter().filter(|other| other.delimiter == row.delimiter)
    }

    fn below(&self, row: &Candidate) -> Option<&Candidate> {
        self.with(row).find(|other| other.start > row.start)
    }

    /// The row that names most of the `wanted` fields, or if none names any, the most wordy.
    fn by_names(&self, wanted: usize) -> Option<&Candidate> {
        let rank = |row: &&Candidate| match row.matches {
            0 => (0, row.words, Reverse(row.start), 0),
            matches => {
                (matches, usize::from(row.names.len() > 1), Reverse(row.start), row.names.len())
            }
        };
        // Reversed, so that of equals the first is chosen.
        let best = self.rows.iter().rev().max_by_key(rank)?;
        // An earlier row that is as wide is no title: it is the header, and lacks a field.
        let earlier =
            |row: &&Candidate| row.matches > 0 && row.words >= best.words && row.start < best.start;
        let best = self.with(best).find(earlier).unwrap_or(best);
        let has_table = self
            .with(best)
            .any(|row| row.start > best.start && row.names.len() == best.names.len());
        (best.matches == wanted || has_table || self.is_complete).then_some(best)
    }

    /// The first row of the table, where no names show the header. Only rows without numbers,
    /// and narrower than the table, are passed over as titles.
    fn by_shape(&self) -> Option<&Candidate> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|row| (row.start, Reverse(row.names.len())));
        let first = *rows.first()?;
        for row in rows {
            if row.start > first.start && row.has_number() {
                return Some(first);
            }
            let Some(below) = self.below(row) else { continue };
            let fits = filled(&below.names) <= row.names.len() || below.has_number();
            if filled(&row.names) > 1 && below.names.len() > 1 && fits {
                return Some(row);
            }
        }
        self.is_complete.then_some(first)
    }

    /// Refuses the lines of a log, which have more words than fields.
    fn check_for_log(&self, best: &Candidate) -> Result<(), Cause> {
        let is_mostly = |test: fn(&Candidate) -> bool| {
            2 * self.with(best).filter(|row| test(row)).count() > self.with(best).count()
        };
        if is_mostly(|row| row.text.contains("] \"") && row.text.contains(" HTTP/")) {
            return Err(Cause::Unsupported(
                "this is a web server's access log, not CSV or JSON Lines; convert it, or have the server log JSON",
            ));
        }
        if is_mostly(|row| {
            is_like_a_time(&row.text) && row.text.split(' ').count() > 2 * row.names.len()
        }) && is_like_a_time(&best.text)
        {
            return Err(Cause::Unsupported(
                "this is a text log with no header, such as syslog or logfmt, not CSV or JSON Lines; convert it to one of those",
            ));
        }
        Ok(())
    }
}

fn candidates(head: Head, dialect: Dialect, wanted: &[String], most: usize) -> Vec<Candidate> {
    let mut rows = dialect.rows(head.text);
    let (mut found, mut spans) = (Vec::new(), Vec::new());
    while found.len() < most
        && let Some(row) = rows.next(&mut spans)
        && (head.ended || row.range.end < head.text.len())
    {
        // Split again, because replacing what is not UTF-8 moves the fields.
        let text = String::from_utf8_lossy(&head.text[row.range.clone()]).into_owned();
        dialect.rows(text.as_bytes()).next(&mut spans);
        if text.is_empty() || is_blank(&text, &spans) {
            continue;
        }
        let names: Vec<_> =
            spans.iter().map(|span| span.read(&text).as_str().trim().to_owned()).collect();
        found.push(Candidate {
            delimiter: dialect.delimiter,
            matches: wanted
                .iter()
                .filter(|field| names.iter().any(|name| same_name(name, field)))
                .count(),
            words: names.iter().filter(|name| name.contains(char::is_alphabetic)).count(),
            names,
            text,
            quoting: row.quoting,
            start: row.range.start,
            end: rows.at.min(head.text.len()),
        });
    }
    found
}

/// How many fields there are, up to the last that is not empty.
pub(super) fn filled(fields: &[String]) -> usize {
    fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
}

/// Whether any row at the top has one of `names`.
pub(super) fn names_any(head: Head, quotes: Quotes, names: &[String]) -> bool {
    Top::new(head, DELIMITERS, quotes, names, MOST_ROWS).rows.iter().any(|row| row.matches > 0)
}

/// The header, or `None` if the rows so far may all be titles.
pub(super) fn header(
    head: Head,
    input: &Input,
    fields: WantedFields<'_>,
) -> Result<Option<Found>, Cause> {
    let WantedFields { names: wanted, are_required, .. } = fields;
    let delimiters = input.delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref);
    let mut top = Top::new(head, delimiters, input.quotes, wanted, 1);
    if let Some(names) = &input.columns {
        let fit = |row: &&Candidate| {
            (Reverse(row.start), row.names.len() == names.len(), row.names.len())
        };
        let first = top.rows.iter().rev().max_by_key(fit);
        return Ok(first.map(|first| Found {
            delimiter: first.delimiter,
            names: names.clone(),
            text: String::new(),
            end: 0,
        }));
    }
    if !top.rows.iter().any(|row| row.matches == wanted.len().max(1) && row.names.len() > 1) {
        top = Top::new(head, delimiters, input.quotes, wanted, MOST_ROWS);
    }
    let is_required = are_required && !wanted.is_empty();
    let has_names = is_required || top.rows.iter().any(|row| row.matches > 0);
    let Some(best) = (if has_names { top.by_names(wanted.len()) } else { top.by_shape() }) else {
        return Ok(None);
    };
    if best.matches == 0 && is_required {
        top.check_for_log(best)?;
    }
    if best.quoting >= Quoting::Stray {
        return Err(Cause::UnclosedQuote);
    }
    if best.matches < wanted.len() && str::from_utf8(&head.text[best.start..best.end]).is_err() {
        return Err(Cause::Encoding);
    }
    // Data that is taken for the header, or for titles above it, would be lost.
    let first = top.with(best).next().unwrap_or(best);
    if (best.matches > 0 || !is_required) && first.matches == 0 && first.has_number() {
        match top.below(best) {
            Some(data) if first.is_like(data) => return Err(Cause::NoHeader),
            None if !top.is_complete => return Ok(None),
            _ => {}
        }
    }
    let Candidate { delimiter, names, text, end, .. } = best;
    Ok(Some(Found { delimiter: *delimiter, names: names.clone(), text: text.clone(), end: *end }))
}
