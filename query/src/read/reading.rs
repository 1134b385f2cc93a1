//! Which fields to read, and what the caller knows of how they are written.

use std::{str::FromStr, time::Duration};

use super::time::Unit;
use crate::{error::ParseError, value::Mark, zone::Zone};

/// What a query and a profile read of each row. What is left as `None` is told from the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The field that holds event time. In JSON, `a.b` is a path.
    pub time: String,
    /// The fields to group by.
    pub keys: Vec<String>,
    /// The zone of times without an offset, of windows and of results.
    pub zone: Zone,
    /// A row this far ahead of its partition does not move the watermark. By default 365 days.
    pub max_jump: Option<Duration>,
    /// The unit of epoch times.
    pub unit: Option<Unit>,
    /// How dates are written.
    pub time_format: Option<TimeFormat>,
    /// The decimal mark.
    pub mark: Option<Mark>,
}

impl Reading {
    /// Reads the field `time` in UTC, and no keys.
    pub fn new(time: impl Into<String>) -> Self {
        Self {
            time: time.into(),
            keys: Vec::new(),
            zone: Zone::default(),
            max_jump: Some(weirline::secs(365 * 86_400)),
            unit: None,
            time_format: None,
            mark: None,
        }
    }
}

/// How dates are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// Any known form, with the day before the month where the year is last.
    DayFirst,
    /// Any known form, with the month before the day where the year is last.
    MonthFirst,
    /// This strftime format.
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ if text.contains('%') => Ok(Self::Pattern(text.into())),
            _ => Err(ParseError::new(
                "expected dmy, mdy, or a strftime format such as '%d/%m/%y %H:%M'",
            )),
        }
    }
}
