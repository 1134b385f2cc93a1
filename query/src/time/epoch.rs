//! Times that are written as one number.

use std::str::FromStr;

use jiff::{Timestamp, civil::DateTime};
use serde::{Deserialize, Serialize};

use super::civil::Civil;
use crate::{error::ParseError, value::decimal::Decimal};

/// What an epoch time counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Seconds.
    S,
    /// Milliseconds.
    Ms,
    /// Microseconds.
    Us,
    /// Nanoseconds.
    Ns,
}

impl FromStr for Unit {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "s" => Ok(Self::S),
            "ms" => Ok(Self::Ms),
            "us" => Ok(Self::Us),
            "ns" => Ok(Self::Ns),
            _ => Err(ParseError::new("expected s, ms, us or ns")),
        }
    }
}

impl Unit {
    /// The unit in which `count` falls between 1985 and 2128. It can in only one.
    #[inline(always)]
    pub(crate) fn by_size(count: Decimal) -> Option<Self> {
        match count.floor(0)? {
            500_000_000..5_000_000_000 => Some(Self::S),
            500_000_000_000..5_000_000_000_000 => Some(Self::Ms),
            500_000_000_000_000..5_000_000_000_000_000 => Some(Self::Us),
            500_000_000_000_000_000..5_000_000_000_000_000_000 => Some(Self::Ns),
            _ => None,
        }
    }

    /// `None` beyond the year 9999.
    #[inline(always)]
    pub(crate) fn millis(self, count: Decimal) -> Option<i64> {
        count
            .floor(3 - 3 * self as i32)
            .filter(|&millis| Timestamp::from_millisecond(millis).is_ok())
    }
}

/// The format under which ten digits that count seconds up to 2030 or later are a date as well.
#[inline(always)]
pub fn hour_format(count: Decimal) -> Option<&'static str> {
    let digits = count.floor(0)?;
    // A column of floats writes a whole number with `.0`.
    let is_whole = || count.scale == 0 || count.scale == 1 && count.digits % 10 == 0;
    if !(1_900_000_000..5_000_000_000).contains(&digits) || !is_whole() {
        return None;
    }
    let [a, b, c, d] = [1_000_000, 10_000, 100, 1].map(|place| digits / place % 100);
    // Some count the hours from 1 to 24.
    let is_date =
        |month, day, hour| (1..=12).contains(&month) && (1..=31).contains(&day) && hour <= 24;
    if digits < 2_100_000_000 && is_date(b, c, d) {
        Some("%Y%m%d%H")
    } else {
        (is_date(a, b, c) && d < 60).then_some("%y%m%d%H%M")
    }
}

/// Reads `20240325`, perhaps with minutes, seconds or milliseconds after it, in the years from 1900
/// to 2099. In no unit is such a count a time since 1985.
pub fn compact_date(count: Decimal) -> Option<Civil> {
    let digits = Some(count).filter(|count| count.scale == 0)?.to_string();
    if !(matches!(digits.len(), 8 | 12 | 14 | 17) && matches!(&digits[..2], "19" | "20")) {
        return None;
    }
    let datetime = DateTime::strptime("%Y%m%d%H%M%S%f", format!("{digits:0<17}")).ok()?;
    Some(Civil::new(datetime, None))
}
