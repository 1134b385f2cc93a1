//! What a run says of itself at its end.

use std::sync::Arc;

use indicatif::HumanCount;
use parking_lot::Mutex;
use serde::Serialize;
use weirline::{Outcome, Report, millis};

use super::{
    jumps::Jumps,
    query::{Query, WINDOWS},
    schema::Schema,
    sinks::{LateCounts, ResultCounts},
    time,
};
use crate::args::show;

/// What the job notes as it runs.
#[derive(Default)]
pub struct Tallies {
    pub results: Arc<Mutex<ResultCounts>>,
    pub late: Arc<Mutex<LateCounts>>,
    pub rejected: Arc<Mutex<u64>>,
    pub jumps: Jumps,
}

/// What `--summary` writes. The rows are those accepted, late, rejected and in no window.
#[derive(Serialize)]
pub struct Summary {
    rows: u64,
    accepted: u64,
    late: u64,
    rejected: u64,
    results: u64,
    in_no_window: u64,
    /// Results that replace an earlier one of their window.
    updates: u64,
    partial: u64,
    left_open: usize,
    ambiguous_times: u64,
    outcome: Outcome,
    /// The delay under which no row would have been late, if any was.
    needed_delay_ms: Option<u64>,
}

/// Such as "1 row" or "1,200 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// `exact` rounded up to a duration that is quick to read and type.
pub fn round_up(exact: u64) -> String {
    let steps = [86_400_000, 3_600_000, 60_000, 1000, 100];
    let step = steps.into_iter().find(|step| exact >= 10 * step).unwrap_or(1);
    show(millis(exact.next_multiple_of(step)))
}

impl Summary {
    pub fn new(report: &Report, tallies: &Tallies, query: &Query, schema: &Schema) -> Self {
        let windows = report.counts(WINDOWS).unwrap_or_default();
        let (results, late, rejected) =
            (tallies.results.lock(), tallies.late.lock(), *tallies.rejected.lock());
        let delay = query.max_delay.unwrap_or_default().as_millis() as u64;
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
        }
    }

    /// The summary in words, one matter a line.
    pub fn lines(
        &self,
        report: &Report,
        tallies: &Tallies,
        query: &Query,
        schema: &Schema,
    ) -> Vec<String> {
        let mut first = format!(
            "{}, {}, {} late",
            counted(self.rows, "row"),
            counted(self.results, "result"),
            HumanCount(self.late)
        );
        for (count, what) in [(self.rejected, "rejected"), (self.in_no_window, "between windows")] {
            first.extend((count > 0).then(|| format!(", {} {what}", HumanCount(count))));
        }
        let mut lines = vec![first];
        let at = |millis| time::format(millis, &query.window.zone);
        if let Some(needed) = self.needed_delay_ms {
            lines.push(format!("--max-delay {} would have kept every late row", round_up(needed)));
        }
        let (streak, watermark) = tallies.late.lock().longest_streak;
        if let Some(origin) = tallies.jumps.cause_of(watermark).filter(|_| streak * 2 > self.late) {
            let (row, to) = (schema.locate(origin), at(watermark));
            lines.push(format!(
                "{} of them came after {row} made the watermark jump to {to}",
                HumanCount(streak)
            ));
        }
        if let Some(outlier) = report.outliers.first().filter(|_| query.max_delay.is_some()) {
            let suspects =
                report.status.partitions.iter().map(|partition| partition.suspects).sum();
            lines.push(format!(
                "{} too far ahead to move the watermark (see --max-jump), such as one at {}",
                counted(suspects, "row"),
                at(outlier.record.time),
            ));
        }
        if self.updates > 0 {
            lines.push(format!(
                "{} fired again within --allowed-lateness; a window's last counts",
                counted(self.updates, "result")
            ));
        }
        if self.ambiguous_times > 0 {
            let times = counted(self.ambiguous_times, "time");
            lines.push(format!(
                "{times} ambiguous at a clock change, and read by the clock before it"
            ));
        }
        lines.extend(match self.outcome {
            Outcome::Ended => None,
            Outcome::Drained => {
                Some(format!("interrupted: {} cut short", counted(self.partial, "window")))
            }
            Outcome::Stopped => Some(format!(
                "stopped: {} left open in the checkpoint; the same command goes on from here",
                counted(self.left_open as u64, "window"),
            )),
        });
        lines
    }
}
