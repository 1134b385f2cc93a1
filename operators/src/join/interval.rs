//! How far apart in time a join's partners may be.

use std::{ops::RangeInclusive, time::Duration};

use crate::{ConfigError, millis_of};

/// The times that a right record may have, counted from that of a left one. Both ends are included.
///
/// A range of milliseconds converts into one, and so does a range of durations after the left record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval(Result<RangeInclusive<i64>, ConfigError>);

impl Interval {
    /// Up to `distance` before or after the left record.
    pub fn within(distance: Duration) -> Self {
        Self::around(distance, distance)
    }

    /// From `before` the left record to `after` it.
    pub fn around(before: Duration, after: Duration) -> Self {
        Self(bounds(before, after).map(|(before, after)| -before..=after))
    }

    /// So long after the left record.
    pub fn after(delay: RangeInclusive<Duration>) -> Self {
        Self(bounds(*delay.start(), *delay.end()).map(|(least, most)| least..=most))
    }

    /// So long before the left record.
    pub fn before(lead: RangeInclusive<Duration>) -> Self {
        Self(bounds(*lead.start(), *lead.end()).map(|(least, most)| -most..=-least))
    }

    /// The right time minus the left, in milliseconds.
    pub fn millis(&self) -> Result<RangeInclusive<i64>, ConfigError> {
        match self.0.clone()? {
            range if range.is_empty() => {
                Err(ConfigError::EmptyInterval(*range.start(), *range.end()))
            }
            range => Ok(range),
        }
    }
}

fn bounds(one: Duration, other: Duration) -> Result<(i64, i64), ConfigError> {
    Ok((millis_of("a join's bound", one)?, millis_of("a join's bound", other)?))
}

impl From<RangeInclusive<i64>> for Interval {
    fn from(millis: RangeInclusive<i64>) -> Self {
        Self(Ok(millis))
    }
}

impl From<RangeInclusive<Duration>> for Interval {
    fn from(delay: RangeInclusive<Duration>) -> Self {
        Self::after(delay)
    }
}
