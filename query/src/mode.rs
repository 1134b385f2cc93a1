//! The modes in which watermarks are sent.

use std::{fmt, str::FromStr, time::Duration};

use weirline::{Watermarks, millis};

use crate::{
    duration::{parse_positive, show},
    error::ParseError,
};

/// When watermarks are emitted, and how they are delivered.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Mode {
    /// After an interval or a number of rows, whichever comes first.
    Periodic(Duration, u64),
    /// At every rise, coalesced.
    Punctuated,
    /// At every rise, and every one sent.
    Immediate,
}

impl Mode {
    /// The usual period.
    pub const PERIODIC: Self = Self::Periodic(millis(200), 100_000);
    /// One of each kind.
    pub const ALL: [Self; 3] = [Self::PERIODIC, Self::Punctuated, Self::Immediate];

    /// Has `watermarks` emitted in this mode.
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
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((interval, records)) =
            text.strip_prefix("periodic:").and_then(|p| p.split_once('/'))
        else {
            let named = Self::ALL.into_iter().find(|mode| mode.to_string() == text);
            return named.ok_or_else(|| {
                ParseError::new("expected periodic, periodic:50ms/1000, punctuated or immediate")
            });
        };
        let records = records.parse().ok().filter(|&records| records > 0);
        Ok(Self::Periodic(
            parse_positive(interval)?,
            records.ok_or_else(|| ParseError::new("the records must be 1 or more"))?,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_written_as_they_are_read() {
        for text in ["periodic", "periodic:50ms/1000", "punctuated", "immediate"] {
            assert_eq!(text.parse::<Mode>().unwrap().to_string(), text);
        }
        assert!("periodic:1s/0".parse::<Mode>().is_err());
    }
}
