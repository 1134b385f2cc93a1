//! Reads a field as a number or as text, and never guesses how it is meant.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use weirline::files::{Field, RowError};

use super::{
    fields::Fields,
    row::{Cell, NA},
    schema::Kind,
};
use crate::value::{
    decimal::{Decimal, Mark},
    spelling::{Spelling, split_amount},
};

/// What stands for no number, in any letter case.
const NO_NUMBER: [&str; 7] = ["", "NA", "N/A", "#N/A", "null", "NaN", "\\N"];

impl Fields<'_, '_> {
    /// A number in its usual form, which is read without leaving registers.
    #[inline(always)]
    pub fn usual_number(&self, index: usize) -> Option<Decimal> {
        let number = Decimal::short(self.plain(index)?)?;
        let is_plain = number.scale == 0 || self.raw.is_number(index) || self.has_decimal_points();
        (is_plain && !self.schema.null_numbers.contains(&number)).then_some(number)
    }

    #[inline(always)]
    fn has_decimal_points(&self) -> bool {
        let mark = &self.format().mark;
        match self.schema.reading.mark {
            Some(stated) => stated == Mark::Point,
            // Between semicolons, 1.250 needs an unambiguous value that is found in order.
            None => {
                mark.used() == Some(Mark::Point)
                    && (mark.shown().is_some()
                        || self.raw.delimiter() != Some(b';')
                        || self.schema.inputs[self.file].0.is_file())
            }
        }
    }

    pub fn cell(&self, index: usize, kind: Kind) -> Result<Cell, RowError> {
        let field = self.field(index)?;
        let text = field.as_str();
        let as_text = || Cell::Text(Box::new(canonical(text).into()));
        Ok(match kind {
            Kind::Label => as_text(),
            Kind::Number => self.number(index, &field)?.map_or(Cell::Missing, Cell::from),
            Kind::Text | Kind::Any if self.is_null(text) => Cell::Missing,
            Kind::Text | Kind::Any if text == NA && self.is_numeric(index) => Cell::Missing,
            Kind::Text => as_text(),
            Kind::Any => match self.number_or_text(&field).filter(|_| !is_code(text)) {
                Some(number) if self.schema.null_numbers.contains(&number) => Cell::Missing,
                Some(number) => number.into(),
                // `NA` is missing among numbers, but a value (Namibia's code) among texts. The aggregate
                // decides, from the window's other values.
                None if text == NA => as_text(),
                None if is_no_number(text) => Cell::Missing,
                None => as_text(),
            },
        })
    }

    /// Whether another measure reads the field at `index` as a number.
    fn is_numeric(&self, index: usize) -> bool {
        let names = &self.schema.fields;
        let is_same =
            |(other, kind): (usize, Kind)| kind == Kind::Number && names[other] == names[index];
        self.schema.numeric_fields().any(is_same)
    }

    /// Whether `text` stands for no value of any kind.
    pub fn is_null(&self, text: &str) -> bool {
        let reading = &self.schema.reading;
        matches!(text, "" | "null" | "NULL")
            || reading.nulls.iter().any(|null| null == text)
            || reading.is_of_first_release && text == NA
    }

    /// Reads a field that must be a number, or missing.
    pub fn number(&self, index: usize, field: &Field<'_>) -> Result<Option<Decimal>, RowError> {
        let text = field.as_str().trim_ascii();
        if self.is_null(text) || is_no_number(text) {
            return Ok(None);
        }
        let fatal = |why: &str| RowError::Fatal(self.fault(index, text, why));
        let (digits, currency) = split_amount(text);
        let spelling = self.spelling(field, &digits);
        let (mark, number) =
            match spelling.map_err(|why| RowError::Bad(self.fault(index, text, why)))? {
                Spelling::Plain(number) => (None, number),
                Spelling::Shows(mark, number) => (Some(mark), number),
                Spelling::Either(point, comma) => match self.mark_of_either(text) {
                    Some(Mark::Point) => (Some(Mark::Point), point),
                    Some(Mark::Comma) => (Some(Mark::Comma), comma),
                    None => {
                        return Err(fatal(
                            "may have decimals or thousands; give --decimal point or comma",
                        ));
                    }
                },
            };
        if mark.is_some_and(|mark| !self.format().mark.agrees(mark)) {
            return Err(fatal(
                "has another decimal mark than other rows; give --decimal point or comma",
            ));
        }
        if !currency.is_empty() {
            let others = self.schema.currencies[index].get_or_init(|| currency.into());
            if others != currency {
                let why =
                    format!("is in another currency than rows in {others}; pick one with --where");
                return Err(fatal(&why));
            }
        }
        Ok(Some(number).filter(|number| !self.schema.null_numbers.contains(number)))
    }

    /// Reads a field that may as well be text, which it is unless it is plainly a number.
    pub fn number_or_text(&self, field: &Field<'_>) -> Option<Decimal> {
        let text = field.as_str().trim_ascii();
        let (digits, currency) = split_amount(text);
        let digits = if currency.is_empty() { text } else { &digits };
        match self.spelling(field, digits).ok()? {
            Spelling::Plain(number) => Some(number),
            Spelling::Shows(mark, number) => {
                let is_own = || self.own(|format| &format.mark) == Some(mark);
                (text.contains(mark.character()) || is_own()).then_some(number)
            }
            Spelling::Either(point, comma) => {
                Some(if self.mark_of_either(text)? == Mark::Point { point } else { comma })
            }
        }
    }

    fn spelling(&self, field: &Field<'_>, digits: &str) -> Result<Spelling, &'static str> {
        let is_json = matches!(field, Field::Number(_));
        Spelling::of(digits, if is_json { Some(Mark::Point) } else { self.schema.reading.mark })
    }

    /// Semicolons are how spreadsheets save where the comma is the decimal mark. Anywhere else a
    /// point is one, and `$1,200` has thousands, unless the input shows otherwise. `1.200 €` may be either.
    fn mark_of_either(&self, text: &str) -> Option<Mark> {
        let is_english = text.trim_start_matches(['-', '(']).starts_with(['$', '£', '¥']);
        let is_bare = split_amount(text).1.is_empty();
        let usual = (is_english || is_bare && text.contains('.')).then_some(Mark::Point);
        match self.raw.delimiter() {
            None | Some(b',') if usual.is_some() => self.own(|format| &format.mark).or(usual),
            Some(b';') => self.settle(|format| &format.mark),
            _ => self.settle(|format| &format.mark).or(usual),
        }
    }
}

fn is_no_number(text: &str) -> bool {
    NO_NUMBER.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether digits are a code such as `007`, `+4930123` or `12e4`, whose spelling matters.
fn is_code(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
        || text.contains(['e', 'E']) && !text.contains(['.', ',', '+', '-'])
}

/// The same text whether an accent is stored with its letter or after it.
#[inline]
pub fn canonical(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}
