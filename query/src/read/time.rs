//! Times as people write them.

use std::str::FromStr;

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};
use serde::{Deserialize, Serialize};

use crate::{
    error::ParseError,
    value::decimal::{Decimal, Mark},
};

/// Dates with the month in words: mail, web servers, `date`, and spreadsheets.
const WORDY: [&str; 8] = [
    "%a, %d %b %Y %H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a %b %d %H:%M:%S %z %Y",
    "%a %b %d %H:%M:%S %Y",
    "%d %b %Y %H:%M:%S%.f",
    "%d-%b-%Y %H:%M:%S%.f",
    "%b %d, %Y %I:%M:%S %p",
];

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

/// Which of the two numbers before the year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

/// A time as far as its own text tells.
#[derive(Clone, Copy, Debug)]
pub enum Written {
    Epoch(Decimal),
    Civil(Civil),
    /// A date with the year last, as it reads with the day first and with the month first.
    YearLast(Option<Civil>, Option<Civil>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    datetime: DateTime,
    offset: Option<Offset>,
}

impl Civil {
    /// The instant, and whether a clock change in `zone` skips or repeats this time. A repeated
    /// time is the earlier, and a skipped one is read by the clock from before the change.
    #[inline]
    pub fn instant(self, zone: &TimeZone) -> Option<(i64, bool)> {
        let known = self.offset.map(|offset| AmbiguousOffset::Unambiguous { offset });
        let (offset, is_ambiguous) =
            match known.unwrap_or_else(|| zone.to_ambiguous_timestamp(self.datetime).offset()) {
                AmbiguousOffset::Unambiguous { offset } => (offset, false),
                AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => {
                    (before, true)
                }
            };
        let instant = offset.to_timestamp(self.datetime).ok()?;
        let millis = instant.subsec_nanosecond().div_euclid(1_000_000);
        Some((instant.as_second() * 1000 + i64::from(millis), is_ambiguous))
    }

    /// Reads `text` by a strftime `format`.
    pub fn by_format(format: &str, text: &str) -> Result<Self, jiff::Error> {
        let parts = BrokenDownTime::parse(format, text)?;
        let instant = match (parts.timestamp(), parts.iana_time_zone()) {
            (Some(_), _) => parts.to_timestamp()?,
            (None, Some(_)) => parts.to_zoned_datetime()?.timestamp(),
            (None, None) => {
                return Ok(Self { datetime: parts.to_datetime()?, offset: parts.offset() });
            }
        };
        Ok(Self { datetime: Offset::UTC.to_datetime(instant), offset: Some(Offset::UTC) })
    }
}

impl Written {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        if matches!(text.as_bytes().get(4), Some(b'-')) {
            return Cursor(text.as_bytes()).date_and_time();
        }
        Decimal::short(text).map(Self::Epoch).or_else(|| Self::parse_rare(text))
    }

    fn parse_rare(text: &str) -> Option<Self> {
        // A spreadsheet that shows 1.7E+12 has dropped the digits that matter.
        let is_precise = |count: &Decimal| count.scale >= -3;
        let epoch = |mark| Decimal::parse(text, mark).ok().filter(is_precise).map(Self::Epoch);
        let wordy = |format| Civil::by_format(format, text).ok().map(Self::Civil);
        (Cursor(text.as_bytes()).date_and_time())
            .or_else(|| [Mark::Point, Mark::Comma].into_iter().find_map(epoch))
            .or_else(|| WORDY.into_iter().find_map(wordy))
    }
}

/// The quick way to read the commonest form: RFC 3339, in years from 1000 to 8999. A time without
/// an offset is read only if `is_utc`. What this refuses, [`Written::parse`] may still read.
#[inline(always)]
pub fn rfc_3339(text: &[u8], is_utc: bool) -> Option<i64> {
    let (
        &[
            y1,
            y2,
            y3,
            y4,
            b'-',
            m1,
            m2,
            b'-',
            d1,
            d2,
            b'T' | b' ',
            h1,
            h2,
            b':',
            n1,
            n2,
            b':',
            s1,
            s2,
        ],
        mut rest,
    ) = text.split_first_chunk()?
    else {
        return None;
    };
    let digit = |byte: u8| Some(u32::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 10);
    let pair = |a, b, limit| Some(digit(a)? * 10 + digit(b)?).filter(|&number| number < limit);
    let year = pair(y1, y2, 90).filter(|&century| century >= 10)? * 100 + pair(y3, y4, 100)?;
    let days = days_since_1970(year, pair(m1, m2, 13)?, pair(d1, d2, 32)?)?;
    let seconds = (pair(h1, h2, 24)? * 60 + pair(n1, n2, 60)?) * 60 + pair(s1, s2, 60)?;
    let mut millis = i64::from(seconds * 1000);
    if let &[b'.', a, b, c, ref more @ ..] = rest {
        millis += i64::from(pair(a, b, 100)? * 10 + digit(c)?);
        rest = &more[more.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    }
    let offset = match *rest {
        [b'Z'] => 0,
        [] if is_utc => 0,
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            i64::from(pair(h1, h2, 24)? * 60 + pair(m1, m2, 60)?)
                * if sign == b'-' { -60_000 } else { 60_000 }
        }
        _ => return None,
    };
    Some(days * 86_400_000 + millis - offset)
}

/// `None` for a date that does not exist, and for 29 February, which may not.
#[inline(always)]
fn days_since_1970(year: u32, month: u32, day: u32) -> Option<i64> {
    const LENGTHS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    // In years that start in March, the leap day comes last and months follow a pattern.
    let (years, months) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = years * 365 + years / 4 - years / 100 + years / 400 + (months * 153 + 2) / 5 + day;
    (1..=LENGTHS[month as usize]).contains(&day).then_some(i64::from(days) - 719_469)
}

/// The text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn date_and_time(&mut self) -> Option<Written> {
        let civil = |year, month, day, (time, offset): (Time, _)| {
            let date = Date::new(year as i16, month as i8, day as i8).ok()?;
            Some(Civil { datetime: date.to_datetime(time), offset })
        };
        if let Some(year) = self.digits(4) {
            let (month, day) = match self.one_of(b"-/.") {
                Some(separator) => {
                    (self.short_number()?, self.one_of(&[separator]).and(self.short_number())?)
                }
                // Eight digits alone may as well be a count of seconds.
                None => (
                    self.digits(2)?,
                    self.digits(2).filter(|_| matches!(self.0, [b'T' | b' ' | b'-' | b'_', ..]))?,
                ),
            };
            return civil(year, month, day, self.time_and_offset()?).map(Written::Civil);
        }
        let (first, separator, second) =
            (self.short_number()?, self.one_of(b"-/.")?, self.short_number()?);
        let year = self.one_of(&[separator]).and(self.digits(4))?;
        let time = self.time_and_offset()?;
        match (civil(year, second, first, time), civil(year, first, second, time)) {
            (day_first, month_first) if day_first == month_first => day_first.map(Written::Civil),
            (day_first, month_first) => Some(Written::YearLast(day_first, month_first)),
        }
    }

    #[inline(always)]
    fn time_and_offset(&mut self) -> Option<(Time, Option<Offset>)> {
        if self.0.is_empty() {
            return Some((Time::MIN, None));
        }
        self.one_of(b"T t,_-")?;
        self.spaces();
        let mut hour = self.short_number()?;
        let colon = self.one_of(b":");
        let minute = self.digits(2)?;
        let second = if self.one_of(b":") == colon { self.digits(2) } else { None };
        let mut millis = 0;
        if second.is_some() && self.one_of(b".,").is_some() {
            millis = self
                .digits(3)
                .or_else(|| Some(self.digits(2)? * 10))
                .or_else(|| Some(self.digits(1)? * 100))?;
            while self.digits(1).is_some() {}
        }
        let offset = match self.0 {
            b"" => None,
            b"Z" => Some(Offset::UTC),
            _ => self.suffix(&mut hour)?,
        };
        // A leap second counts as the second before it.
        let second = second.map_or(0, |second| second - i32::from(second == 60));
        Some((Time::new(hour as i8, minute as i8, second as i8, millis * 1_000_000).ok()?, offset))
    }

    /// Reads to the end: AM or PM, then an offset, which a zone's name may follow.
    fn suffix(&mut self, hour: &mut i32) -> Option<Option<Offset>> {
        if let Some(half) = [("AM", 0), ("PM", 12)].iter().find(|(word, _)| self.word(word)) {
            *hour = (*hour <= 12).then_some(*hour % 12 + half.1)?;
        }
        let is_utc = ["Z", "UTC", "GMT"].iter().any(|word| self.word(word));
        self.spaces();
        let Some(sign) = self.one_of(b"+-") else {
            return self.0.is_empty().then_some(is_utc.then_some(Offset::UTC));
        };
        let hours = self.short_number().filter(|&hours| hours < 24)?;
        self.one_of(b":");
        let minutes = Some(self.digits(2).unwrap_or(0)).filter(|&minutes| minutes < 60)?;
        let seconds = (hours * 60 + minutes) * if sign == b'-' { -60 } else { 60 };
        let is_name = matches!(self.0, [] | [b'[', .., b']'] | [b' ', b'(', .., b')'])
            || self
                .0
                .strip_prefix(b" ")
                .is_some_and(|name| name.len() > 2 && name.iter().all(u8::is_ascii_uppercase));
        Offset::from_seconds(seconds).ok().filter(|_| is_name).map(Some)
    }

    #[inline(always)]
    fn digits(&mut self, count: usize) -> Option<i32> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let add = |sum, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + i32::from(byte - b'0'));
        let number = digits.iter().try_fold(0, add)?;
        self.0 = rest;
        Some(number)
    }

    #[inline(always)]
    fn short_number(&mut self) -> Option<i32> {
        self.digits(2).or_else(|| self.digits(1))
    }

    #[inline(always)]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) =
            self.0.split_first().filter(|(first, _)| bytes.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    fn spaces(&mut self) {
        while self.one_of(b" ").is_some() {}
    }

    fn word(&mut self, word: &str) -> bool {
        // Unicode's time formats put a narrow space before AM and PM.
        let text = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0).trim_ascii_start();
        let found = text
            .split_at_checked(word.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }
}

/// Whether `text` is a time or a count in a form that is read without a format.
pub fn is_time(text: &str) -> bool {
    Written::parse(text).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<String> {
        let millis = match Written::parse(text)? {
            Written::Epoch(count) => Unit::by_size(count)?.millis(count)?,
            Written::Civil(civil) => civil.instant(&TimeZone::UTC)?.0,
            Written::YearLast(day_first, month_first) => {
                day_first.xor(month_first)?.instant(&TimeZone::UTC)?.0
            }
        };
        Some(crate::zone::Zone::default().format(millis))
    }

    #[test]
    fn everyday_spellings_give_the_same_instant() {
        for text in [
            "2024-03-25T14:05:00Z",
            "2024-03-25t14:05:00z",
            "2024-03-25 14:05",
            "2024-03-25 14:05:00 UTC",
            "2024-03-25 14:05:00,000",
            "2024-03-25 15:05:00+01",
            "2024-03-25T19:35:00.0009+0530",
            "2024-03-25T15:05:00+01:00[Europe/Paris]",
            "2024-03-25 07:05:00 -0700 MST",
            "20240325T140500Z",
            "2024/3/25 2:05 pm",
            "03/25/2024, 2:05:00\u{202f}PM",
            "25.03.2024 14:05",
            "Mon, 25 Mar 2024 14:05:00 GMT",
            "25/Mar/2024:15:05:00 +0100",
            "1711375500",
            "1711375500.0004",
            "1.7113755e9",
            "1711375500000",
            "1711375500000999",
            "1711375500000999999",
        ] {
            assert_eq!(read(text).as_deref(), Some("2024-03-25T14:05:00Z"), "{text}");
        }
    }

    #[test]
    fn edges_of_the_clock_are_read_rightly() {
        for (text, expected) in [
            ("2024-03-25", "2024-03-25T00:00:00Z"),
            ("03/03/2024 12:00 AM", "2024-03-03T00:00:00Z"),
            ("2016-12-31T23:59:60.5Z", "2016-12-31T23:59:59.500Z"),
            ("1969-12-31T23:59:59.9999Z", "1969-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
    }

    proptest::proptest! {
        #[test]
        fn the_quick_way_agrees_with_the_general(
            text in "[12][09][0-9]{2}-[01][0-2]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-5][0-9](\\.[0-9]{3,9})?(Z|[+-][0-2][0-9]:[03]0)?",
        ) {
            let quick = rfc_3339(text.as_bytes(), true).map(|millis| crate::zone::Zone::default().format(millis));
            proptest::prop_assert_eq!(quick, read(&text).filter(|_| &text[5..10] != "02-29"));
        }
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for text in [
            "",
            "01/02/2024",
            "25/03/24",
            "20240325",
            "86400",
            "1.7E+12",
            "2024-02-30",
            "2024-03-25 14:05 CST",
            "2024-03-25 14:05 PM",
            "2024-03-25T24:05:00Z",
            "2024-03-25T14:05:00+25:00",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
