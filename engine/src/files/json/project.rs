//! Picks the wanted fields from each row of JSON Lines.

use super::{
    explain::{array_holding, refusal},
    scan::{Paths, Scanner},
    spelling::Spellings,
};
use crate::files::{
    Cause, FileError, Input, RowError,
    field::{FieldRange, SpanKind, WantedFields},
    rows::RowConsumer,
};

pub(in crate::files) struct Projection {
    paths: Paths,
    spellings: Spellings,
}

impl Projection {
    pub fn new(wanted: WantedFields<'_>, newline: Option<u8>) -> Result<Self, Cause> {
        let paths = Paths::new(wanted.names, newline)?;
        let spellings = Spellings::new(if wanted.exact_json_names { 0 } else { paths.all() });
        Ok(Self { paths, spellings })
    }

    /// What ends a row. A message has no such byte.
    pub fn newline(&self) -> Option<u8> {
        self.paths.newline
    }

    /// Sees the input's text in order, each part before it is parsed.
    pub fn observe(&self, text: &[u8], input: &Input) {
        self.spellings.observe(&self.paths, text, Some(input));
    }

    pub fn parse(&self, chunk: &str, out: &mut impl RowConsumer) -> Result<(), FileError> {
        let loose = self.spellings.loose();
        let mut scanner = Scanner::new(chunk, &self.paths);
        let (mut start, mut lines) = (0, 0);
        while start < chunk.len() {
            let found = scanner.exact(start);
            let end = found.unwrap_or_else(|| {
                let length =
                    self.newline().and_then(|end| memchr::memchr(end, &chunk.as_bytes()[start..]));
                length.map_or(chunk.len(), |length| start + length)
            });
            let range = start..start + chunk.as_bytes()[start..end].trim_ascii_end().len();
            if found.is_none() {
                if !range.is_empty() {
                    out.bad_row(lines, range.clone(), refusal(&chunk[range]))?;
                }
            } else if loose != 0
                && let Err(cause) = self.find_loose(&mut scanner, start, loose)
            {
                out.bad_row(lines, range, cause)?;
            } else {
                out.row(lines, range, &scanner.spans)?;
            }
            (start, lines) = (end + 1, lines + 1);
        }
        Ok(())
    }

    /// Where the fields lie in the next of a series of messages.
    pub fn message(&self, text: &str) -> Result<Vec<FieldRange>, Cause> {
        self.spellings.observe(&self.paths, text.as_bytes(), None);
        let (mut scanner, loose) = (Scanner::new(text, &self.paths), self.spellings.loose());
        scanner.exact(0).ok_or_else(|| refusal(text))?;
        if loose != 0 {
            self.find_loose(&mut scanner, 0, loose)?;
        }
        Ok(scanner.spans)
    }

    /// Follows an exact scan, for the `fields` that go by other spellings.
    fn find_loose(&self, scanner: &mut Scanner, start: usize, fields: u64) -> Result<(), Cause> {
        if let both @ 1.. = scanner.found & fields {
            let field = &self.paths.fields[both.trailing_zeros() as usize];
            return Err(Cause::TwoSpellings(field.clone()));
        }
        scanner.loose(start, fields);
        Ok(())
    }

    /// Adds to a decoder's error that a field which the row lacks is in an array inside it.
    pub fn explain(&self, row: &str, spans: &[FieldRange], mut error: RowError) -> RowError {
        let fields = self.paths.fields.iter().zip(spans);
        let mut absent = fields.filter(|(_, span)| span.kind == SpanKind::Absent);
        if let Some(advice) = absent.find_map(|(field, _)| array_holding(row, field)) {
            let (RowError::Bad(reason) | RowError::Fatal(reason)) = &mut error;
            *reason = format!("{reason}; {advice}");
        }
        error
    }
}
