//! Writes CSV that is safe to open in a spreadsheet.

use serde::Serialize;

use super::split::Dialect;
use crate::{
    BoxError,
    files::{Encode, Quotes},
};

/// Encodes serde records as CSV, under a header of their field names.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
#[derive(Clone, Copy, Debug, Default)]
pub struct Csv {
    verbatim: bool,
}

impl Csv {
    /// Leaves formulas as they are.
    pub fn verbatim() -> Self {
        Self { verbatim: true }
    }

    /// Appends one field, for an [`Encode`] of your own.
    pub fn write_field(self, text: &str, out: &mut Vec<u8>) {
        let is_formula = !self.verbatim
            && (text.starts_with(['\t', '\r'])
                || text.trim_start().starts_with(['=', '+', '-', '@']))
            && !text.parse().is_ok_and(f64::is_finite);
        // Some spreadsheets split at semicolons and tabs, where a formula could then begin.
        let needs_quotes =
            text.bytes().any(|byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\n' | b'\r'))
                || text.len() != text.trim_ascii().len();
        out.extend(needs_quotes.then_some(b'"'));
        out.extend(is_formula.then_some(b'\''));
        if needs_quotes {
            out.extend(text.replace('"', "\"\"").as_bytes());
            out.push(b'"');
        } else {
            out.extend(text.as_bytes());
        }
    }
}

impl<T: Serialize> Encode<T> for Csv {
    fn encode(&mut self, records: &[T], is_first: bool, out: &mut Vec<u8>) -> Result<(), BoxError> {
        // The csv crate knows serde but shows no field on its way, so its text is split again.
        let mut writer = csv::WriterBuilder::new()
            .has_headers(is_first)
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(Vec::new());
        records.iter().try_for_each(|record| writer.serialize(record))?;
        let text = String::from_utf8(writer.into_inner()?)?;
        let dialect = Dialect { delimiter: b',', newline: b'\n', quotes: Quotes::Trusted };
        let mut rows = dialect.rows(text.as_bytes());
        let mut fields = Vec::new();
        while rows.next(&mut fields).is_some() {
            for (column, field) in fields.iter().enumerate() {
                out.extend((column > 0).then_some(b','));
                self.write_field(field.read(&text).as_str(), out);
            }
            out.push(b'\n');
        }
        Ok(())
    }
}
