//! What a job notes as it runs, and the summary that comes of it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use weirline::Report;

use super::{
    jumps::Jumps,
    sinks::{LateCounts, ResultCounts},
};
use crate::{
    query::Query,
    read::schema::Schema,
    summary::{Jump, Summary},
};

/// The names of the window operator and of the filter.
pub const WINDOWS: &str = "windows";
pub const FILTER: &str = "filter";

/// What the job notes as it runs.
#[derive(Default)]
pub struct Tallies {
    pub results: Arc<Mutex<ResultCounts>>,
    pub late: Arc<Mutex<LateCounts>>,
    pub rejected: Arc<Mutex<u64>>,
    /// Results of empty windows.
    pub filled: Arc<AtomicU64>,
    pub is_pipe_closed: Arc<AtomicBool>,
    pub jumps: Jumps,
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
            filtered: report.counts(FILTER).map_or(0, |counts| counts.filtered),
            results: windows.emitted + tallies.filled.load(Relaxed),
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
