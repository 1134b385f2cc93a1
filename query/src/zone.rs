//! Time zones as people name them, and times as they are written out.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    fmt::temporal::DateTimeParser,
    tz::{Offset, TimeZone, TimeZoneDatabase},
};

use crate::error::ParseError;

/// A time zone: `Europe/Paris`, `+05:30`, or `UTC+8`, which is east of Greenwich. By default UTC.
#[derive(Clone, Debug)]
pub struct Zone {
    pub(crate) rules: TimeZone,
    /// What the same name means to POSIX, for which `UTC+8` is west of Greenwich.
    pub(crate) posix: Option<TimeZone>,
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
        Self { rules, posix: None }
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let posix = by_name(text).map_err(ParseError::new);
        let after_name =
            |name: &str| text.get(3..).filter(|_| text[..3].eq_ignore_ascii_case(name));
        let offset = after_name("UTC").or(after_name("GMT")).unwrap_or(text).trim();
        let Some((sign, size)) = offset.split_at_checked(1).filter(|it| matches!(it.0, "+" | "-"))
        else {
            return posix.map(Self::from);
        };
        // jiff wants two digits of hours.
        let is_short = matches!(size.as_bytes(), [_] | [_, b':', ..] | [_, _, _]);
        let rules = by_name(&format!("{sign}{}{size}", if is_short { "0" } else { "" }));
        Ok(Self { rules: rules.map_err(ParseError::new)?, posix: posix.ok() })
    }
}

/// Looks in the machine's database, which may be partial, and then in the one that is built in.
pub(crate) fn by_name(name: &str) -> Result<TimeZone, jiff::Error> {
    let parser = DateTimeParser::new();
    parser
        .parse_time_zone(name)
        .or_else(|_| parser.parse_time_zone_with(&TimeZoneDatabase::bundled(), name))
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rules.iana_name() {
            Some(name) => f.write_str(name),
            None => self.rules.to_offset(Timestamp::UNIX_EPOCH).fmt(f),
        }
    }
}
