//! Numbers exactly as they are written.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::ParseError;

/// Beyond the range of a double, which is all that readers of JSON hold.
pub const TOO_MANY_DIGITS: i32 = 310;
const MAX_SCALE: i32 = 400;

/// `digits` times ten to the power of minus `scale`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(Rust, packed(8))]
pub struct Decimal {
    pub digits: i128,
    pub scale: i32,
}

/// The character before a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl FromStr for Mark {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(ParseError::new("expected point or comma")),
        }
    }
}

impl Mark {
    pub(crate) fn character(self) -> char {
        self.characters().0
    }

    fn characters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }
}

impl Decimal {
    /// Up to 19 digits, with at most a minus sign and a point between two of them.
    #[inline(always)]
    pub fn short(text: &str) -> Option<Self> {
        let (is_negative, text) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            whole => (false, whole),
        };
        if !(1..=19).contains(&text.len()) {
            return None;
        }
        let (mut digits, mut scale) = (0, 0);
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if scale == 0 && at > 0 && at + 1 < text.len() => scale = text.len() - at - 1,
                _ => return None,
            }
        }
        let digits = i128::from(digits);
        Some(Self { digits: if is_negative { -digits } else { digits }, scale: scale as i32 })
    }

    /// Reads a number that may have an exponent, and separators between its thousands.
    pub fn parse(text: &str, mark: Mark) -> Result<Self, &'static str> {
        const NOT_A_NUMBER: &str = "is not a number";
        const OUT_OF_RANGE: &str = "overflows: numbers have at most 38 digits and are below 1e309";
        if let Some(number) = Self::short(text).filter(|_| mark == Mark::Point) {
            return Ok(number);
        }
        let (sign, text) = match text.strip_prefix(['-', '\u{2212}']) {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        let (text, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent: i32 = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
        let (mark, separator) = mark.characters();
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let groups = whole.split([separator, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']);
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if !groups.clone().chain([fraction]).all(is_digits)
            || !are_thousands(groups.clone())
            || whole.len() + fraction.len() == 0
        {
            return Err(NOT_A_NUMBER);
        }
        let fraction = fraction.trim_end_matches('0');
        let digits = groups
            .chain([fraction])
            .flat_map(str::bytes)
            .try_fold(0_i128, |sum, byte| sum.checked_mul(10)?.checked_add((byte - b'0').into()))
            .ok_or(OUT_OF_RANGE)?;
        let Some(log) = digits.checked_ilog10() else { return Ok(Self::default()) };
        let scale = (fraction.len() as i32).saturating_sub(exponent);
        if scale > MAX_SCALE || (log as i32 + 1).saturating_sub(scale) >= TOO_MANY_DIGITS {
            return Err(OUT_OF_RANGE);
        }
        Ok(Self { digits: sign * digits, scale })
    }

    /// The digits at a scale that is no smaller, if they fit.
    #[inline]
    pub fn digits_at(self, scale: i32) -> Option<i128> {
        if scale == self.scale || self.digits == 0 {
            return Some(self.digits);
        }
        10_i128.checked_pow((scale - self.scale) as u32)?.checked_mul(self.digits)
    }

    /// The number times ten to the power of `shift`, rounded down, if that fits.
    #[inline(always)]
    pub fn floor(self, shift: i32) -> Option<i64> {
        if let (Ok(digits), places @ 0..=18) = (i64::try_from(self.digits), self.scale - shift) {
            // Far quicker than dividing 128 bits.
            return Some(if places == 0 {
                digits
            } else {
                digits.div_euclid(10_i64.pow(places as u32))
            });
        }
        let digits = match self.scale - shift {
            ..=0 => self.digits_at(shift)?,
            places => {
                { self.digits }.div_euclid(10_i128.checked_pow(places as u32).unwrap_or(i128::MAX))
            }
        };
        digits.try_into().ok()
    }
}

/// Whether digits are grouped by thousands, or by lakhs, or not at all.
fn are_thousands<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return true };
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && groups.all(|group| matches!(group.len(), 2 | 3))
}

/// Writes the whole number `digits` at `scale`, in the one way that needs no exponent and no
/// trailing zeros.
pub fn write_scaled(digits: &str, scale: i32, out: &mut impl fmt::Write) -> fmt::Result {
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    out.write_str(sign)?;
    if scale <= 0 || digits == "0" {
        let zeros = if digits == "0" { 0 } else { -scale };
        out.write_str(digits)?;
        return (0..zeros).try_for_each(|_| out.write_char('0'));
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
    out.write_str(if whole.is_empty() { "0" } else { whole })?;
    match fraction.trim_end_matches('0') {
        "" => Ok(()),
        rest => write!(out, ".{:0>zeros$}{rest}", "", zeros = scale as usize - fraction.len()),
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(itoa::Buffer::new().format(self.digits), self.scale, f)
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (self.digits_at(scale), other.digits_at(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            // The one that does not fit is the farther from zero.
            (None, _) => { self.digits }.cmp(&0),
            (_, None) => 0.cmp(&{ other.digits }),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, mark: Mark) -> Option<String> {
        Decimal::parse(text, mark).ok().map(|number| number.to_string())
    }

    #[test]
    fn each_spelling_gives_the_plain_number() {
        for (text, plain) in [
            ("12.0", "12"),
            ("-0.0", "0"),
            ("+.50", "0.5"),
            ("5.", "5"),
            ("-0.007", "-0.007"),
            ("1.25E+3", "1250"),
            ("1e-3", "0.001"),
            ("\u{2212}7", "-7"),
            ("1,234,567.5", "1234567.5"),
            ("12,34,567", "1234567"),
            ("1\u{a0}234", "1234"),
            ("18446744073709551616", "18446744073709551616"),
        ] {
            assert_eq!(read(text, Mark::Point).as_deref(), Some(plain), "{text}");
        }
        assert_eq!(read("1.234,50", Mark::Comma).unwrap(), "1234.5");
    }

    #[test]
    fn what_is_no_number_or_too_large_is_refused() {
        let long = "9".repeat(39);
        for text in [
            "", "-", ".", "1,5", "0,123", "1.2.3", "1e", "inf", "(7)", "7-", "1e309", "1e-999",
            &long,
        ] {
            assert_eq!(read(text, Mark::Point), None, "{text}");
        }
    }

    #[test]
    fn order_holds_across_scales() {
        let ascending = ["-1e300", "-2", "-1e-300", "0", "1e-300", "0.1", "0.25", "3", "1e300"];
        let numbers = ascending.map(|text| Decimal::parse(text, Mark::Point).unwrap());
        for (i, a) in numbers.iter().enumerate() {
            for (j, b) in numbers.iter().enumerate() {
                assert_eq!(a.cmp(b), i.cmp(&j), "{a} and {b}");
            }
        }
    }
}
