//! Values that several subcommands take.

use std::{fmt, str::FromStr, time::Duration};

use clap::{builder::TypedValueParser, value_parser};
use serde::{Serialize, Serializer};
use weirline::{Watermarks, millis};

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Reads a number with a unit, such as `200ms` or `1.5s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = UNITS.iter().find(|known| known.0 == unit).map(|known| known.1 as f64);
    let scale = scale.or((text == "0").then_some(1.0));
    match (number.trim().parse::<f64>(), scale) {
        (Ok(number), _) if number < 0.0 => Err("a duration cannot be negative".into()),
        (Ok(number), Some(scale)) if number * scale > 2_f64.powi(53) => {
            Err("the duration is too long".into())
        }
        (Ok(number), Some(scale)) if (number * scale - (number * scale).round()).abs() < 1e-6 => {
            Ok(millis((number * scale).round() as u64))
        }
        (Ok(_), Some(_)) => Err("a duration must be a whole number of milliseconds".into()),
        _ => Err("expected a number with ms, s, m, h or d, such as 10s".into()),
    }
}

/// As [`duration`], for one that cannot be zero.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|d| !d.is_zero())
        .ok_or("the duration must be greater than zero".into())
}

/// Reads a count from 1 to `most`.
pub fn count_up_to(most: u64) -> impl TypedValueParser<Value = usize> {
    value_parser!(u64).range(1..=most).map(|count| count as usize)
}

/// Writes a duration as [`duration`] reads it.
pub fn show(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    let fits = |&(_, scale): &(&str, u64)| millis >= scale && millis.is_multiple_of(scale);
    let (unit, scale) = UNITS.into_iter().find(fits).unwrap_or(("ms", 1));
    format!("{}{unit}", millis / scale)
}

/// A kind of window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowSpec {
    Tumbling(Duration),
    Sliding(Duration, Duration),
    Session(Duration),
    /// Calendar days.
    Day,
}

impl FromStr for WindowSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').map(|(kind, rest)| (kind, rest, rest.split_once('/'))) {
            _ if text == "day" || text == "tumbling:1d" => Ok(Self::Day),
            Some(("tumbling", size, None)) => positive_duration(size).map(Self::Tumbling),
            Some(("session", gap, None)) => positive_duration(gap).map(Self::Session),
            Some(("sliding", _, Some((size, slide)))) => {
                Ok(Self::Sliding(positive_duration(size)?, positive_duration(slide)?))
            }
            _ => {
                Err("expected a window such as tumbling:10s, sliding:60s/10s, session:5m or day"
                    .into())
            }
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

/// When watermarks are emitted, and how they are delivered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Periodic(Duration, u64),
    Punctuated,
    Immediate,
}

impl Mode {
    pub const PERIODIC: Self = Self::Periodic(millis(200), 100_000);
    pub const ALL: [Self; 3] = [Self::PERIODIC, Self::Punctuated, Self::Immediate];

    pub fn apply<T: 'static>(self, watermarks: Watermarks<T>) -> Watermarks<T> {
        match self {
            Self::Periodic(interval, records) => watermarks.periodic(interval, records),
            Self::Punctuated => watermarks.punctuated(),
            Self::Immediate => watermarks.immediate(),
        }
    }

    /// Its place in [`ALL`](Self::ALL), whatever its period.
    pub fn position(self) -> usize {
        match self {
            Self::Periodic(..) => 0,
            Self::Punctuated => 1,
            Self::Immediate => 2,
        }
    }

    /// Its name in tables.
    pub fn label(self) -> String {
        match self {
            Self::Periodic(..) => self.to_string(),
            Self::Punctuated => "punctuated, coalesced".into(),
            Self::Immediate => "punctuated, every one sent".into(),
        }
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((interval, records)) =
            text.strip_prefix("periodic:").and_then(|p| p.split_once('/'))
        else {
            let named = Self::ALL.into_iter().find(|mode| mode.to_string() == text);
            return named
                .ok_or("expected periodic, periodic:50ms/1000, punctuated or immediate".into());
        };
        let records = records.parse().ok().filter(|&records| records > 0);
        Ok(Self::Periodic(
            positive_duration(interval)?,
            records.ok_or("the records must be 1 or more")?,
        ))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::PERIODIC => f.write_str("periodic"),
            Self::Periodic(interval, records) => write!(f, "periodic:{}/{records}", show(interval)),
            Self::Punctuated => f.write_str("punctuated"),
            Self::Immediate => f.write_str("immediate"),
        }
    }
}

/// For `#[serde(serialize_with)]`: writes a value as its flag takes it.
pub fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_string().serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_and_fractions() {
        for (text, ms) in
            [("200ms", 200), ("1.1s", 1100), ("5m", 300_000), ("2d", 172_800_000), ("0", 0)]
        {
            assert_eq!(duration(text), Ok(millis(ms)), "{text}");
        }
        for text in ["10", "-1s", "0.5ms", "s", "1w", "NaNs", "99999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn windows_and_modes_are_written_as_they_are_read() {
        for text in ["tumbling:10s", "sliding:1m/10s", "session:5m", "day"] {
            assert_eq!(text.parse::<WindowSpec>().unwrap().to_string(), text);
        }
        for text in ["periodic", "periodic:50ms/1000", "punctuated", "immediate"] {
            assert_eq!(text.parse::<Mode>().unwrap().to_string(), text);
        }
        assert!("tumbling:0s".parse::<WindowSpec>().is_err());
        assert!("periodic:1s/0".parse::<Mode>().is_err());
    }
}
