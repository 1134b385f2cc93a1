//! Numbers as spreadsheets show them.

use std::borrow::Cow;

use super::decimal::{Decimal, Mark};

/// A number as far as its own text tells.
#[derive(Clone, Copy)]
pub enum Spelling {
    Plain(Decimal),
    Shows(Mark, Decimal),
    /// Such as `1,234`: with a decimal point, and with a decimal comma.
    Either(Decimal, Decimal),
}

impl Spelling {
    /// With a `mark` that is known, every number is plain.
    #[inline]
    pub fn of(text: &str, mark: Option<Mark>) -> Result<Self, &'static str> {
        if let Some(mark) = mark {
            return Decimal::parse(text, mark).map(Self::Plain);
        }
        match (Decimal::parse(text, Mark::Point), Decimal::parse(text, Mark::Comma)) {
            (Ok(point), Ok(comma)) if point == comma => Ok(Self::Plain(point)),
            (Ok(point), Ok(comma)) => Ok(Self::Either(point, comma)),
            (Ok(point), Err(_)) => Ok(Self::Shows(Mark::Point, point)),
            (Err(_), Ok(comma)) => Ok(Self::Shows(Mark::Comma, comma)),
            (Err(why), Err(_)) => Err(why),
        }
    }
}

/// Splits an amount such as `-$5`, `(R$ 5)` or `5- €` into a number with its minus sign in front,
/// and its currency sign, which may be empty.
pub fn split_amount(text: &str) -> (Cow<'_, str>, &str) {
    let is_digit = |letter: char| letter.is_ascii_digit();
    if text.starts_with(is_digit) && text.ends_with(is_digit) {
        return (text.into(), "");
    }
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (outer_minus, rest) = strip_minus(bracketed.unwrap_or(text).trim());
    let (currency, rest) = strip_currency(rest);
    let (inner_minus, number) = strip_minus(rest.trim());
    match [bracketed.is_some(), outer_minus, inner_minus].into_iter().filter(|&it| it).count() {
        0 => (number.into(), currency),
        1 => (format!("-{number}").into(), currency),
        _ => (text.into(), ""),
    }
}

fn strip_minus(text: &str) -> (bool, &str) {
    let rest = text.strip_prefix(['-', '\u{2212}']).or_else(|| text.strip_suffix('-'));
    (rest.is_some(), rest.unwrap_or(text))
}

/// A sign at either end, with the capitals that tell one dollar from another.
fn strip_currency(text: &str) -> (&str, &str) {
    let is_sign = |letter| matches!(letter, '$' | '£' | '¥' | '฿' | '￥' | '\u{20a0}'..='\u{20cf}');
    let is_capital = |letter: char| letter.is_ascii_uppercase();
    if let Some(rest) = text.trim_start_matches(is_capital).strip_prefix(is_sign) {
        (&text[..text.len() - rest.len()], rest)
    } else if let Some(rest) = text.strip_suffix(is_sign) {
        let rest = rest.trim_end_matches(is_capital);
        (&text[rest.len()..], rest)
    } else {
        ("", text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_keeps_its_minus_sign_wherever_that_stands() {
        for (text, number, currency) in [
            ("$1,200.50", "1,200.50", "$"),
            ("-$3", "-3", "$"),
            ("$-3", "-3", "$"),
            ("($3.00)", "-3.00", "$"),
            ("R$ 3,50", "3,50", "R$"),
            ("-3,50\u{a0}€", "-3,50", "€"),
            ("3,50- €", "-3,50", "€"),
            ("(7)", "-7", ""),
            ("7-", "-7", ""),
            ("(-7)", "(-7)", ""),
        ] {
            assert_eq!(split_amount(text), (number.into(), currency), "{text}");
        }
    }
}
