//! What a run says of itself at its end.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use weirline::{Outcome, Report};

use super::{
    jumps::Jumps,
    sinks::{LateCounts, ResultCounts},
};
use crate::{
    query::Query,
    read::{Location, schema::Schema},
};

/// The name of the window operator.
pub const WINDOWS: &str = "windows";

/// What the job notes as it runs.
#[derive(Default)]
pub struct Tallies {
    pub results: Arc<Mutex<ResultCounts>>,
    pub late: Arc<Mutex<LateCounts>>,
    pub rejected: Arc<Mutex<u64>>,
    pub jumps: Jumps,
}

/// What became of a run's rows. After a restart, the counts include those of the earlier runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Rows read: those accepted, late, rejected and in no window.
    pub rows: u64,
    /// Rows that count in a window.
    pub accepted: u64,
    /// Rows that came after their windows had closed.
    pub late: u64,
    /// Rows that could not be read.
    pub rejected: u64,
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

impl Summary {
    pub(super) fn new(report: &Report, tallies: &Tallies, query: &Query, schema: &Schema) -> Self {
        let windows = report.counts(WINDOWS).unwrap_or_default();
        let (results, late, rejected) =
            (tallies.results.lock(), tallies.late.lock(), *tallies.rejected.lock());
        let delay = query.max_delay.unwrap_or_default().as_millis() as u64;
        let (streak, watermark) = late.longest_streak;
        let jump = tallies.jumps.cause_of(watermark).filter(|_| streak * 2 > windows.late);
        Self {
            rows: report.records(),
            accepted: windows.accepted,
            late: windows.late,
            rejected,
            results: windows.emitted,
            in_no_window: windows.in_no_window,
            updates: results.updates,
            partial: results.partial,
            left_open: report.left_open().entries,
            ambiguous_times: schema.ambiguous_times(),
            outcome: report.outcome,
            needed_delay_ms: (late.rows > 0).then_some(delay + late.shortfall as u64),
            jump: jump.map(|origin| Jump { row: schema.locate(origin), watermark, late: streak }),
            suspects: report.status.partitions.iter().map(|partition| partition.suspects).sum(),
            suspect_time: report.outliers.first().map(|outlier| outlier.record.time),
        }
    }
}
