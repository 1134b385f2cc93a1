//! Dates and times that are written in digits.

use jiff::{
    civil::{Date, Time},
    tz::Offset,
};
use serde::{Deserialize, Serialize};

use super::civil::Civil;

/// Which of the two numbers before the year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

/// A date and a time as far as their own text tells.
#[derive(Clone, Copy, Debug)]
pub enum Numeric {
    Civil(Civil),
    /// A date with the year last, as it reads with the day first and with the month first.
    YearLast(Option<Civil>, Option<Civil>),
    /// The same with a year of two digits, which may as well be the first number.
    ShortYear(Option<Civil>, Option<Civil>),
}

impl Numeric {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        Cursor(text.as_bytes()).date_and_time()
    }
}

/// Reads all that follows a date. Nothing is midnight.
pub fn time_after_date(text: &[u8]) -> Option<(Time, Option<Offset>)> {
    Cursor(text).after_date()
}

/// Reads a time that has no date.
pub fn time_alone(text: &str) -> Option<(Time, Option<Offset>)> {
    let has_colon = matches!(text.as_bytes(), [_, b':', ..] | [_, _, b':', ..]);
    has_colon.then(|| Cursor(text.as_bytes()).time_and_offset()).flatten()
}

/// The text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn date_and_time(&mut self) -> Option<Numeric> {
        let civil = |year, month, day, (time, offset): (Time, _)| {
            let date = Date::new(year as i16, month as i8, day as i8).ok()?;
            Some(Civil::new(date.to_datetime(time), offset))
        };
        if let Some(year) = self.digits(4) {
            let (month, day) = match self.one_of(b"-/.") {
                Some(separator) => {
                    (self.short_number()?, self.one_of(&[separator]).and(self.short_number())?)
                }
                // Eight digits alone are read as a number first.
                None => (
                    self.digits(2)?,
                    self.digits(2).filter(|_| matches!(self.0, [b'T' | b' ' | b'-' | b'_', ..]))?,
                ),
            };
            return civil(year, month, day, self.after_date()?).map(Numeric::Civil);
        }
        let (first, separator, second) =
            (self.short_number()?, self.one_of(b"-/.")?, self.short_number()?);
        self.one_of(&[separator])?;
        let whole_year = self.digits(4);
        // As strftime's %y has it, the years of two digits are those from 1969 to 2068.
        let year = whole_year.or_else(|| Some((self.digits(2)? + 31) % 100 + 1969))?;
        let time = self.after_date()?;
        match (civil(year, second, first, time), civil(year, first, second, time)) {
            (day_first, month_first) if whole_year.is_none() => {
                Some(Numeric::ShortYear(day_first, month_first))
            }
            (day_first, month_first) if day_first == month_first => day_first.map(Numeric::Civil),
            (day_first, month_first) => Some(Numeric::YearLast(day_first, month_first)),
        }
    }

    #[inline(always)]
    fn after_date(&mut self) -> Option<(Time, Option<Offset>)> {
        if self.0.is_empty() {
            return Some((Time::MIN, None));
        }
        self.one_of(b"T t,_-")?;
        self.spaces();
        self.time_and_offset()
    }

    #[inline(always)]
    fn time_and_offset(&mut self) -> Option<(Time, Option<Offset>)> {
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
