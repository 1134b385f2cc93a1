//! Windows that are chosen at run time.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use weirline::{
    Aggregate, ConfigError, Days, Sessions, Sliding, Tumbling,
    window::{WindowOperator, WindowOptions, Windows},
};

use crate::{
    duration::{parse_positive, show},
    error::ParseError,
};

/// A kind of window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowSpec {
    /// Windows of this size, one after another.
    Tumbling(Duration),
    /// Windows of the first size, one every second size.
    Sliding(Duration, Duration),
    /// Sessions with this gap.
    Session(Duration),
    /// Calendar days.
    Day,
}

impl FromStr for WindowSpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.split_once(':').map(|(kind, rest)| (kind, rest, rest.split_once('/'))) {
            _ if text == "day" || text == "tumbling:1d" => Ok(Self::Day),
            Some(("tumbling", size, None)) => parse_positive(size).map(Self::Tumbling),
            Some(("session", gap, None)) => parse_positive(gap).map(Self::Session),
            Some(("sliding", _, Some((size, slide)))) => {
                Ok(Self::Sliding(parse_positive(size)?, parse_positive(slide)?))
            }
            _ => Err(ParseError::new(
                "expected a window such as tumbling:10s, sliding:60s/10s, session:5m or day",
            )),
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
        }
    }
}

/// A kind of window in a zone, for a job.
#[derive(Clone)]
pub struct Windowing {
    /// The kind.
    pub spec: WindowSpec,
    /// The zone of its calendar.
    pub zone: TimeZone,
}

impl Windowing {
    /// The end of the last window that holds `time`: a row is late once the watermark is there.
    /// A session may end later, where other rows extend it.
    pub fn last_end(&self, time: i64) -> i64 {
        let millis = |duration: Duration| duration.as_millis() as i64;
        let even = |size, slide| time - time.rem_euclid(millis(slide)) + millis(size);
        match self.spec {
            WindowSpec::Tumbling(size) => even(size, size),
            WindowSpec::Sliding(size, slide) => even(size, slide).max(time + 1),
            WindowSpec::Session(gap) => time + millis(gap),
            WindowSpec::Day => self.next_midnight(time).unwrap_or(i64::MAX),
        }
    }

    fn next_midnight(&self, time: i64) -> Result<i64, jiff::Error> {
        let today = self.zone.to_datetime(Timestamp::from_millisecond(time)?).date();
        Ok(self.zone.to_timestamp(today.tomorrow()?.into())?.as_millisecond())
    }
}

impl fmt::Display for Windowing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spec {
            WindowSpec::Day => Days::in_zone(self.zone.clone()).fmt(f),
            spec => spec.fmt(f),
        }
    }
}

impl Windows for Windowing {
    fn operator<K: weirline::Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        match self.spec {
            WindowSpec::Tumbling(size) => Tumbling::of(size).operator(aggregate, options),
            WindowSpec::Sliding(size, slide) => {
                Sliding::of(size, slide).operator(aggregate, options)
            }
            WindowSpec::Session(gap) => Sessions::with_gap(gap).operator(aggregate, options),
            WindowSpec::Day => Days::in_zone(self.zone.clone()).operator(aggregate, options),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_written_as_they_are_read() {
        for text in ["tumbling:10s", "sliding:1m/10s", "session:5m", "day"] {
            assert_eq!(text.parse::<WindowSpec>().unwrap().to_string(), text);
        }
        assert!("tumbling:0s".parse::<WindowSpec>().is_err());
    }
}
