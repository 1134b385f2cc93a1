//! Windows as `--window` writes them.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Span, tz::TimeZone};
use weirline::{AllTime, AnyWindows, Calendar, ConfigError, Sessions, millis, secs, window::Grid};

use crate::{
    duration::{parse_positive, show, span},
    error::ParseError,
};

const DAY: i64 = 86_400_000;

/// A kind of window, which is read from text such as `sliding:60s/10s`. All but sessions
/// follow the wall clock of a zone.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum WindowSpec {
    /// Windows of this size, one after another.
    Tumbling(Duration),
    /// Windows of the first size, one every second size.
    Sliding(Duration, Duration),
    /// Sessions with this gap.
    Session(Duration),
    /// Calendar days.
    Day,
    /// So many weeks, from Monday.
    Weeks(u32),
    /// Calendar months.
    Month,
    /// Calendar years.
    Year,
    /// One window for the whole input.
    All,
}

impl WindowSpec {
    /// The windows for a job: by the clock of `zone`, and starting `offset_ms` later than they would.
    pub fn in_zone(self, zone: TimeZone, offset_ms: i64) -> Result<AnyWindows, ConfigError> {
        Ok(Windowing::new(self, zone, offset_ms)?.windows)
    }

    /// Reads a size, in which a unit of the calendar stands for that unit's windows.
    fn tumbling(size: &str) -> Result<Self, ParseError> {
        let units = span(size)?.fieldwise();
        let weeks = units.0.get_weeks();
        Ok(match units {
            _ if units == Span::new().days(1) => Self::Day,
            _ if weeks > 0 && units == Span::new().weeks(weeks) => Self::Weeks(weeks as u32),
            _ if units == Span::new().months(1) => Self::Month,
            _ if units == Span::new().years(1) => Self::Year,
            _ => Self::Tumbling(parse_positive(size)?),
        })
    }
}

impl FromStr for WindowSpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = || {
            ParseError::new(
                "expected a window such as 10s, sliding:60s/10s, session:5m, day, week, month, year or all",
            )
        };
        let (kind, rest) = match text.split_once(':') {
            Some((kind, rest)) if kind.starts_with(char::is_alphabetic) => (kind, rest.trim()),
            _ => ("tumbling", text.trim()),
        };
        match (kind.to_ascii_lowercase().as_str(), rest.split_once('/')) {
            ("tumbling", None) if rest.eq_ignore_ascii_case("all") => Ok(Self::All),
            ("tumbling", None) if rest.contains(|letter: char| letter.is_ascii_digit()) => {
                Self::tumbling(rest)
            }
            ("tumbling", None) => Self::tumbling(&format!("1{rest}")).map_err(|_| expected()),
            ("session", None) => parse_positive(rest).map(Self::Session),
            ("sliding", Some((size, slide))) => {
                Ok(Self::Sliding(parse_positive(size)?, parse_positive(slide)?))
            }
            _ => Err(expected()),
        }
    }
}

impl fmt::Display for WindowSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Tumbling(size) => write!(f, "tumbling:{}", show(size)),
            Self::Sliding(size, slide) => write!(f, "sliding:{}/{}", show(size), show(slide)),
            Self::Session(gap) => write!(f, "session:{}", show(gap)),
            Self::Day => f.write_str("day"),
            Self::Weeks(1) => f.write_str("week"),
            Self::Weeks(count) => write!(f, "tumbling:{count}w"),
            Self::Month => f.write_str("month"),
            Self::Year => f.write_str("year"),
            Self::All => f.write_str("all"),
        }
    }
}

/// A query's windows, and where they lie.
#[derive(Clone)]
pub(crate) struct Windowing {
    pub windows: AnyWindows,
    /// `None` for sessions, which depend on the rows, and for the one window of all time.
    pub grid: Option<Grid>,
    spec: WindowSpec,
}

impl Windowing {
    /// Windows by the clock of `zone`, which start `offset_ms` later than they would.
    pub fn new(spec: WindowSpec, zone: TimeZone, offset_ms: i64) -> Result<Self, ConfigError> {
        // Checkpoints hold the description of their windows, and refuse another.
        let described = |windows: AnyWindows, grid| {
            let windows = match spec {
                WindowSpec::Day => windows,
                _ => windows.described_as(spec.to_string()),
            };
            Ok(Self { windows, grid, spec })
        };
        let mut offset = offset_ms;
        let calendar = match spec {
            WindowSpec::Session(_) | WindowSpec::All if offset != 0 => {
                return Err(ConfigError::Invalid(format!("--window {spec} takes no --offset")));
            }
            WindowSpec::Session(gap) => return described(Sessions::with_gap(gap).into(), None),
            WindowSpec::All => return described(AllTime.into(), None),
            WindowSpec::Tumbling(size) => Calendar::tumbling(size, zone),
            WindowSpec::Sliding(size, slide) => Calendar::sliding(size, slide, zone),
            WindowSpec::Day => Calendar::days(zone),
            WindowSpec::Weeks(1) => Calendar::weeks(zone),
            WindowSpec::Weeks(count) => {
                // 1970 began on a Thursday.
                offset = offset.saturating_add(4 * DAY);
                Calendar::tumbling(secs(7 * 86_400) * count, zone)
            }
            WindowSpec::Month => Calendar::months(zone),
            WindowSpec::Year => Calendar::years(zone),
        };
        let shift = millis(offset.unsigned_abs());
        let calendar =
            if offset < 0 { calendar.offset_back(shift) } else { calendar.offset(shift) };
        let grid = calendar.grid()?;
        described(calendar.into(), Some(grid))
    }

    /// The end of the last window that holds `time`: a row is late once the watermark is there.
    /// A session may end later, where other rows extend it.
    pub fn last_end(&self, time: i64) -> i64 {
        match (&self.grid, self.spec) {
            (Some(grid), _) => grid.windows_of(time).next_back().map_or(time + 1, |it| it.end),
            (None, WindowSpec::Session(gap)) => time.saturating_add(gap.as_millis() as i64),
            (None, _) => i64::MAX,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_written_as_they_are_read() {
        for text in [
            "tumbling:10s",
            "sliding:1m/10s",
            "session:5m",
            "day",
            "week",
            "tumbling:2w",
            "month",
            "year",
            "all",
        ] {
            assert_eq!(text.parse::<WindowSpec>().unwrap().to_string(), text);
        }
        for text in ["tumbling:0s", "", "10", "3mo", "fortnight", "hopping:1s", "sliding:1s"] {
            assert!(text.parse::<WindowSpec>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_alone_is_a_tumbling_window() {
        for (text, meant) in [
            ("10s", "tumbling:10s"),
            ("1 minute", "tumbling:1m"),
            ("hour", "tumbling:1h"),
            ("PT1H30M", "tumbling:90m"),
            ("tumbling:1d", "day"),
            ("1w", "week"),
            ("1 month", "month"),
            ("tumbling:year", "year"),
        ] {
            assert_eq!(text.parse::<WindowSpec>().unwrap().to_string(), meant);
        }
    }
}
