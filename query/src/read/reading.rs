//! Which fields to read, and what the caller knows of how they are written.

use std::{str::FromStr, time::Duration};

use jiff::civil::Date;

use super::filter::Filter;
use crate::{
    error::ParseError,
    time::{Order, Unit},
    value::Mark,
    zone::Zone,
};

/// What a query and a profile read of each row. What is left as `None` is told from the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The field that holds event time, or several that are joined with a space. In JSON, `a.b` is
    /// a path.
    pub time: Vec<String>,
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
    /// The date of each input's first row, for times that lack a year or a date.
    pub date: Option<Date>,
    /// Tests that a row must all pass.
    pub filters: Vec<Filter>,
    /// Texts that stand for a missing value, beside the usual ones.
    pub nulls: Vec<String>,
    /// Set for a run that began under release 0.1.0, which finishes under the meanings of then.
    pub(crate) is_of_first_release: bool,
}

impl Reading {
    /// Reads the field `time` in UTC, and no keys.
    pub fn new(time: impl Into<String>) -> Self {
        Self {
            time: vec![time.into()],
            keys: Vec::new(),
            zone: Zone::default(),
            max_jump: MaxJump::Default,
            unit: None,
            time_format: None,
            mark: None,
            exact_names: false,
            date: None,
            filters: Vec::new(),
            nulls: Vec::new(),
            is_of_first_release: false,
        }
    }

    /// Whether `field` is the time, or a part of it.
    pub(crate) fn is_time(&self, field: &str) -> bool {
        self.time.iter().any(|time| time == field)
    }

    pub(crate) fn order(&self) -> Option<Order> {
        match self.time_format.as_ref()? {
            TimeFormat::DayFirst => Some(Order::DayFirst),
            TimeFormat::MonthFirst => Some(Order::MonthFirst),
            TimeFormat::Pattern(_) => None,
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
#[non_exhaustive]
pub enum TimeFormat {
    /// Any known form, with the day before the month where the year is last.
    DayFirst,
    /// Any known form, with the month before the day where the year is last.
    MonthFirst,
    /// This strftime format. A `*` at its end stands for the rest of the text.
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ if text.matches("%m").count() > 1 || text.matches("%M").count() > 1 => {
                Err(ParseError::new("a field comes twice: %m is the month, and %M the minute"))
            }
            _ if text.contains('%') => Ok(Self::Pattern(text.into())),
            _ => Err(ParseError::new(
                "expected dmy, mdy, or a strftime format such as '%d/%m/%y %H:%M'",
            )),
        }
    }
}
