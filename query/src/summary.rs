//! What a run says of itself at its end.

use std::fmt;

use serde::Serialize;
use weirline::Outcome;

/// What became of a run's rows. After a restart, the counts include those of the earlier runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Rows read: those accepted, filtered out, late, rejected and in no window.
    pub rows: u64,
    /// Rows that count in a window.
    pub accepted: u64,
    /// Rows that came after their windows had closed.
    pub late: u64,
    /// Rows that could not be read.
    pub rejected: u64,
    /// Rows that a filter dropped.
    pub filtered: u64,
    /// Results given.
    pub results: u64,
    /// Rows between two windows.
    pub in_no_window: u64,
    /// Results that replace an earlier one of their window.
    pub updates: u64,
    /// Results of windows that a drain cut short.
    pub partial: u64,
    /// Windows that a stop left unfired.
    pub left_open: usize,
    /// Times that a clock change skips or repeats.
    pub ambiguous_times: u64,
    /// How the run finished.
    pub outcome: Outcome,
    /// The delay under which no row would have been late, if any was.
    pub needed_delay_ms: Option<u64>,
    /// The jump of the watermark that made most of the late rows late, if one did.
    #[serde(skip)]
    pub jump: Option<Jump>,
    /// Rows too far ahead to move the watermark.
    #[serde(skip)]
    pub suspects: u64,
    /// The time of one of those.
    #[serde(skip)]
    pub suspect_time: Option<i64>,
}

/// A row that moved the watermark far on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Jump {
    /// The row.
    pub row: Location,
    /// Where the watermark went.
    pub watermark: i64,
    /// The rows that came late at that watermark.
    pub late: u64,
}

/// Where a row is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The name of its input.
    pub file: String,
    /// The line on which it starts, counted from 1.
    pub line: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}
