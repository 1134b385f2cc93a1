//! Time zones as people name them, and times as they are written out.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    fmt::temporal::DateTimeParser,
    tz::{Offset, TimeZone},
};

use crate::error::ParseError;

/// A time zone: `Europe/Paris` or `+05:30`. By default UTC.
#[derive(Clone, Debug)]
pub struct Zone {
    pub(crate) rules: TimeZone,
}

impl Zone {
    /// RFC 3339 in this zone, or the bare number where the calendar ends.
    pub fn format(&self, millis: i64) -> String {
        let Ok(instant) = Timestamp::from_millisecond(millis) else { return millis.to_string() };
        let places = if millis % 1000 == 0 { 0 } else { 3 };
        match self.rules.to_offset(instant) {
            // RFC 3339 has no seconds in an offset, which zones did have before standard time.
            offset if offset == Offset::UTC || offset.seconds() % 60 != 0 => {
                format!("{instant:.places$}")
            }
            offset => format!("{:.places$}", instant.display_with_offset(offset)),
        }
    }
}

impl Default for Zone {
    fn default() -> Self {
        TimeZone::UTC.into()
    }
}

impl From<TimeZone> for Zone {
    fn from(rules: TimeZone) -> Self {
        Self { rules }
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        DateTimeParser::new().parse_time_zone(text).map(Self::from).map_err(ParseError::new)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rules.iana_name() {
            Some(name) => f.write_str(name),
            None => self.rules.to_offset(Timestamp::UNIX_EPOCH).fmt(f),
        }
    }
}
