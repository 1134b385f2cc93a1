//! A test that rows must pass.

use std::{cmp::Ordering, fmt, str::FromStr};

use unicode_normalization::UnicodeNormalization;

use crate::{
    error::ParseError,
    time::{Civil, Numeric, Written},
    value::{
        decimal::{Decimal, Mark},
        spelling::Spelling,
    },
};

/// Longer signs come before those that they start with.
const SIGNS: [(&str, &[Ordering]); 7] = [
    ("==", &[Ordering::Equal]),
    ("=", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">", &[Ordering::Greater]),
];

/// A test of one field, such as `level=ERROR`, `cents>=500` or `time<2024-03-25`.
///
/// The value says how the two are compared: as numbers, as times, or else as text. A value in
/// quotes is always text.
#[derive(Clone, Debug)]
pub struct Filter {
    text: String,
    pub(super) field: String,
    /// How the field may compare with the value.
    passing: &'static [Ordering],
    pub(super) value: String,
    pub(super) operand: Operand,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Number(Decimal),
    Time(Civil),
    Text,
}

impl Filter {
    /// Whether it asks only if the two are equal, which has an answer for any value.
    pub(super) fn is_equality(&self) -> bool {
        self.passes(Ordering::Less) == self.passes(Ordering::Greater)
    }

    pub(super) fn passes(&self, field_to_value: Ordering) -> bool {
        self.passing.contains(&field_to_value)
    }

    /// Refuses a value that would be compared as text, but was hardly meant to be.
    fn check_text(&self) -> Result<(), ParseError> {
        let (value, Operand::Text) = (&self.value, self.operand) else { return Ok(()) };
        let lower = value.to_lowercase();
        let joins_tests = [" and ", " or ", "&&", "||", ","].iter().any(|it| lower.contains(it));
        let advice = if joins_tests && value.contains(['=', '<', '>']) {
            "looks like several tests; give each its own --where"
        } else if !self.is_equality() && value.trim_start_matches('-').starts_with(char::is_numeric)
        {
            "is neither a number nor a whole date"
        } else {
            return Ok(());
        };
        Err(ParseError::new(format!("{value} {advice}; in quotes, it is compared as text")))
    }

    fn operand(&self) -> Result<Operand, ParseError> {
        let value = &self.value;
        let ambiguous = |advice| Err(ParseError::new(format!("{value} is ambiguous; {advice}")));
        match Spelling::of(value, None) {
            Ok(Spelling::Either(..)) if value.contains(',') => {
                return ambiguous("write it with a decimal point and no commas");
            }
            // Such as an IP address.
            Ok(Spelling::Shows(Mark::Comma, _)) if !value.contains(',') => {
                return Ok(Operand::Text);
            }
            Ok(
                Spelling::Plain(number) | Spelling::Shows(_, number) | Spelling::Either(number, _),
            ) => {
                return Ok(Operand::Number(number));
            }
            Err(_) => {}
        }
        let civil = match Written::parse(value) {
            Some((Written::Numeric(Numeric::Civil(civil)), None)) => Some(civil),
            Some((Written::Numeric(Numeric::YearLast(a, b)), None)) => a.xor(b),
            Some((Written::ShortYear(civil, _), None)) => Some(civil),
            Some(_) => None,
            None => return Ok(Operand::Text),
        };
        match civil {
            Some(civil) => Ok(Operand::Time(civil)),
            None if self.is_equality() => Ok(Operand::Text),
            None => ambiguous("write it as in 2024-03-25 14:05"),
        }
    }
}

impl FromStr for Filter {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let split = text.char_indices().find_map(|(at, _)| {
            let (sign, passing) = SIGNS.iter().find(|(sign, _)| text[at..].starts_with(sign))?;
            Some((text[..at].trim(), *passing, text[at + sign.len()..].trim()))
        });
        // `<>` and `=>` would otherwise be read as a sign and the start of a value.
        let is_whole = |&(field, _, _): &(&str, _, &str)| {
            let rest = text.trim_start()[field.len()..].trim_start();
            !field.is_empty() && !["<>", "=>", "=<"].iter().any(|typo| rest.starts_with(typo))
        };
        let (field, passing, value) = split.filter(is_whole).ok_or_else(|| {
            ParseError::new(
                "expected a field, one of = != < <= > >=, and a value, as in level=ERROR",
            )
        })?;
        let quoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let mut filter = Self {
            text: text.into(),
            field: field.into(),
            passing,
            value: quoted.unwrap_or(value).nfc().collect(),
            operand: Operand::Text,
        };
        if quoted.is_none() {
            filter.operand = filter.operand()?;
            filter.check_text()?;
        }
        Ok(filter)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
