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
    /// How far ahead of its partition a row may be and still move the watermark.
    pub max_jump: MaxJump,
    /// The unit of epoch times.
    pub unit: Option<Unit>,
    /// How dates are written.
    pub time_format: Option<TimeFormat>,
    /// The decimal mark.
    pub mark: Option<Mark>,
    /// Whether names in JSON match only exactly, and not in another letter case.
    pub exact_names: bool,
}

impl Reading {
    /// Reads the field `time` in UTC, and no keys.
    pub fn new(time: impl Into<String>) -> Self {
        Self {
            time: time.into(),
            keys: Vec::new(),
            zone: Zone::default(),
            max_jump: MaxJump::Default,
            unit: None,
            time_format: None,
            mark: None,
            exact_names: false,
        }
    }
}

/// See [`Watermarks::max_jump`](weirline::Watermarks::max_jump).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxJump {
    /// 365 days, or one day for a row that is also that far ahead of the next.
    Default,
    /// This much in both cases, or with `None`, any distance.
    Set(Option<Duration>),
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
