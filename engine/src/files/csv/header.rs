//! The header of a CSV file, and holding its rows to it.

use csv::StringRecord;
use serde::de::DeserializeOwned;

use super::{
    find::{self, Found},
    likeness::{are_alike, is_like_a_date, is_like_a_time, starts_with_digit},
    split::{Dialect, Quoting, Row, is_blank},
};
use crate::files::{
    Cause, FileError, Input, Quotes, RowError,
    field::{FieldRange, WantedFields, same_name},
    rows::{Head, RowConsumer},
};

pub(in crate::files) struct Header {
    pub dialect: Dialect,
    /// A wanted field is spelt as it was asked for.
    pub names: StringRecord,
    /// For each wanted field its column, or `usize::MAX`.
    pub columns: Vec<usize>,
    /// The column of the first wanted field, which is usually the time.
    leading: usize,
    /// How many columns have a name, since a header may end in a separator that rows lack.
    named: usize,
    /// How many fields a row needs: as far as the last that is wanted.
    needed: usize,
    /// Whether the wanted fields are sure to be named.
    is_required: bool,
    /// The header row as it is written, which files that are joined end to end repeat. It is empty
    /// if the caller gave the names.
    text: String,
}

enum HeaderVerdict {
    Data,
    /// It is blank, or repeats the header.
    Skip,
    Bad(Cause),
    /// A stray quote has joined several rows.
    Lines,
}

fn bad(reason: impl Into<String>) -> Cause {
    Cause::Row(RowError::Bad(reason.into()))
}

impl Header {
    /// The header and where it ends, or `None` if the rows so far may all be titles.
    pub fn find(
        head: Head<'_>,
        newline: u8,
        input: &Input,
        wanted: WantedFields<'_>,
    ) -> Result<Option<(Self, usize)>, Cause> {
        let Some(Found { delimiter, names, text, end }) = find::header(head, input, wanted)? else {
            return Ok(None);
        };
        let dialect = Dialect { delimiter, newline, quotes: input.quotes };
        Ok(Some((Self::new(dialect, &names, text, wanted)?, end)))
    }

    /// Whether a file that has taken the place of this header's has no header of its own.
    pub fn goes_on_in(&self, head: Head<'_>, wanted: WantedFields<'_>) -> bool {
        let own = Vec::from_iter(self.names.iter().filter(|name| !name.is_empty()).map(Into::into));
        let names = if wanted.names.is_empty() { &own } else { wanted.names };
        !find::names_any(head, self.dialect.quotes, names)
    }

    fn new(
        dialect: Dialect,
        present: &[String],
        text: String,
        wanted: WantedFields<'_>,
    ) -> Result<Self, Cause> {
        let mut names = present.to_vec();
        let mut columns = Vec::new();
        for field in wanted.names {
            let is_exact = present.contains(field);
            let fits =
                |name: &String| if is_exact { name == field } else { same_name(name, field) };
            let mut found = (0..present.len()).filter(|&column| fits(&present[column]));
            columns.push(match (found.next(), found.next()) {
                (Some(column), None) => {
                    names[column].clone_from(field);
                    column
                }
                (Some(_), Some(_)) => return Err(Cause::RepeatedField(field.clone())),
                (None, _) if wanted.are_required => {
                    return Err(Cause::MissingField {
                        wanted: field.clone(),
                        present: present.to_vec(),
                    });
                }
                (None, _) => usize::MAX,
            });
        }
        let named = find::filled(&names);
        let found = columns.iter().copied().filter(|&column| column != usize::MAX);
        Ok(Self {
            dialect,
            names: names.into(),
            leading: found.clone().next().unwrap_or(0),
            named,
            needed: found.max().map_or(named, |last| named.min(last + 1)),
            is_required: wanted.are_required && !columns.is_empty(),
            columns,
            text,
        })
    }

    pub fn parse(&self, chunk: &str, out: &mut impl RowConsumer) -> Result<(), FileError> {
        let bytes = chunk.as_bytes();
        let (mut rows, mut fields) = (self.dialect.rows(bytes), Vec::new());
        let leads_with_digit = self.names.get(self.leading).is_some_and(starts_with_digit);
        while let Some(row) = rows.next(&mut fields) {
            let is_plain = row.quoting == Quoting::Plain && fields.len() == self.names.len();
            // A digit at the start of the leading column shows that the row is neither blank nor a header.
            let leading =
                fields.get(self.leading).and_then(|field| bytes.get(field.start as usize));
            let is_data = leading.is_some_and(u8::is_ascii_digit) && !leads_with_digit;
            if is_plain && is_data || self.check_row(chunk, out, &row, &fields)? {
                out.row(row.lines_before, row.range, &fields)?;
            }
        }
        Ok(())
    }

    /// Checks an unusual row. Returns true if it is data; otherwise it has been skipped, reported as
    /// bad, or split into lines that were handed on.
    #[inline(never)]
    fn check_row(
        &self,
        chunk: &str,
        out: &mut impl RowConsumer,
        row: &Row,
        fields: &[FieldRange],
    ) -> Result<bool, FileError> {
        match self.verdict(chunk, row, fields) {
            HeaderVerdict::Data => return Ok(true),
            HeaderVerdict::Skip => {}
            HeaderVerdict::Bad(cause) => out.bad_row(row.lines_before, row.range.clone(), cause)?,
            HeaderVerdict::Lines => {
                for (line, fields) in self.dialect.lines(chunk.as_bytes(), row) {
                    if line.quoting == Quoting::Unclosed {
                        let cause = bad("a quote is not closed on its line");
                        out.bad_row(line.lines_before, line.range, cause)?;
                    } else if self.check_row(chunk, out, &line, &fields)? {
                        out.row(line.lines_before, line.range, &fields)?;
                    }
                }
            }
        }
        Ok(false)
    }

    fn verdict(&self, chunk: &str, row: &Row, fields: &[FieldRange]) -> HeaderVerdict {
        if is_blank(chunk, fields) || chunk[row.range.clone()] == self.text {
            return HeaderVerdict::Skip;
        }
        if let Some(verdict) = self.of_quotes(chunk, row) {
            return verdict;
        }
        if let Some(verdict) = self.of_another_header(chunk, fields) {
            return verdict;
        }
        // A last row without its line end may have been cut off in its last field.
        let needed = self.needed + usize::from(row.range.end == chunk.len());
        if self.is_full(chunk, fields) || (needed..self.named).contains(&fields.len()) {
            return HeaderVerdict::Data;
        }
        if self.ends_in_a_header(chunk, fields) {
            let reason =
                "another header is joined to this row; read each part as a file of its own";
            return HeaderVerdict::Bad(Cause::Row(RowError::Fatal(reason.into())));
        }
        let (named, found) = (self.named, fields.len());
        HeaderVerdict::Bad(bad(format!("the header has {named} fields and this row has {found}")))
    }

    /// Whether there is a field for each name, and nothing more.
    fn is_full(&self, chunk: &str, fields: &[FieldRange]) -> bool {
        fields.len() >= self.named && is_blank(chunk, &fields[fields.len().min(self.names.len())..])
    }

    /// What becomes of a row whose quotes are, or may be, stray ones.
    fn of_quotes(&self, chunk: &str, row: &Row) -> Option<HeaderVerdict> {
        let is_checked = self.dialect.quotes == Quotes::Checked;
        let holds_rows = || is_checked && self.holds_rows(chunk, row);
        // Between tabs a lone quote is as likely to be text as to start a field that was cut off.
        let may_be_text = self.dialect.delimiter == b'\t';
        match row.quoting {
            Quoting::Plain => None,
            Quoting::Multiline if !holds_rows() => None,
            Quoting::Multiline => Some(HeaderVerdict::Bad(Cause::QuotedRows)),
            Quoting::Stray if may_be_text && holds_rows() => {
                Some(HeaderVerdict::Bad(Cause::QuotedRows))
            }
            Quoting::Stray if is_checked => Some(HeaderVerdict::Lines),
            Quoting::Stray => Some(HeaderVerdict::Bad(bad(
                "a quote is not closed, and takes in the lines after it",
            ))),
            Quoting::Unclosed => Some(HeaderVerdict::Bad(Cause::UnclosedQuote)),
        }
    }

    /// Whether a row's last line could be a full row like its first, and at least half of its later
    /// lines could be such rows, full or short.
    fn holds_rows(&self, chunk: &str, row: &Row) -> bool {
        // Any quote may be the stray one, so each line is split both with and without them.
        let split = |quotes| Dialect { quotes, ..self.dialect }.lines(chunk.as_bytes(), row);
        let lines = split(Quotes::Checked).zip(split(Quotes::Text)).map(|(a, b)| [a.1, b.1]);
        let lines = Vec::from_iter(lines);
        let [first, later @ ..] = lines.as_slice() else { return false };
        let is_row = |line: &[Vec<FieldRange>; 2], may_be_short: bool| {
            let is_short =
                |fields: &[FieldRange]| (self.needed.max(2)..self.named).contains(&fields.len());
            line.iter()
                .filter(|fields| self.is_full(chunk, fields) || may_be_short && is_short(fields))
                .any(|below| first.iter().any(|above| self.follows(chunk, above, below)))
        };
        later.last().is_some_and(|last| is_row(last, false))
            && 2 * later.iter().filter(|line| is_row(line, true)).count() >= later.len()
    }

    /// Whether `below` has a value like that of `above`, in the leading column or in one that could
    /// hold the time.
    fn follows(&self, chunk: &str, above: &[FieldRange], below: &[FieldRange]) -> bool {
        above.iter().zip(below).enumerate().any(|(column, (above, below))| {
            let (above, below) = (above.read(chunk), below.read(chunk));
            (column == self.leading || is_like_a_date(above.as_str()))
                && are_alike(above.as_str(), below.as_str())
        })
    }

    /// Whether a row runs on into a header, as when a file without a last line end has another joined
    /// to it.
    fn ends_in_a_header(&self, chunk: &str, fields: &[FieldRange]) -> bool {
        let is_name = |field: &FieldRange| {
            let field = field.read(chunk);
            self.names.iter().any(|name| !name.is_empty() && same_name(name, field.as_str()))
        };
        self.named > 1
            && fields.len() == 2 * self.named - 1
            && fields[self.named..].iter().all(is_name)
    }

    /// What becomes of a row that is the header of a file which was joined on.
    fn of_another_header(&self, chunk: &str, fields: &[FieldRange]) -> Option<HeaderVerdict> {
        let is_number = |text: &str| starts_with_digit(text) || is_like_a_time(text);
        let holds_a_value = |&column: &usize| {
            fields.get(column).is_some_and(|field| is_number(field.read(chunk).as_str()))
                && self.names.get(column).is_some_and(|name| !is_number(name))
        };
        if [self.leading].iter().chain(&self.columns).any(holds_a_value) {
            return None;
        }
        let found = Vec::from_iter(fields.iter().map(|field| field.read(chunk)));
        // The byte-order mark of the joined file also keeps a first quote from opening its field.
        let found =
            Vec::from_iter(found.iter().map(|name| name.as_str().trim_matches(['\u{feff}', '"'])));
        let names = || self.names.iter().take(self.named);
        let is_at = |column: usize| {
            found.get(column).is_some_and(|name| same_name(name, &self.names[column]))
        };
        if self.is_full(chunk, fields) && (0..self.named).all(is_at) {
            return Some(HeaderVerdict::Skip);
        }
        let is_found = |name: &&str| !name.is_empty() && found.iter().any(|it| same_name(it, name));
        let is_all_words = || found.iter().all(|name| !name.is_empty() && !is_number(name));
        let is_header = match names().filter(is_found).count() {
            0 => false,
            1 => self.is_required && (is_at(self.leading) || found.len() > 1 && is_all_words()),
            _ => true,
        };
        // Names that the caller gave stand in for any header.
        (is_header && !self.text.is_empty()).then(|| {
            let names = Vec::from_iter(names());
            HeaderVerdict::Bad(Cause::Row(RowError::Fatal(format!(
                "this is another header, {found:?} after {names:?}; read each part as a file of its own"
            ))))
        })
    }

    pub fn deserialize<T: DeserializeOwned>(
        &self,
        chunk: &str,
        spans: &[FieldRange],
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
