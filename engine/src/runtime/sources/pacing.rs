//! Decides which of a thread's partitions are too far ahead of the slowest, and have to pause.
//!
//! The lead is measured in records, which bounds open windows and held records whatever the unit of
//! time. Each partition's records are cut into segments of one length, and it may read on for as long
//! as the slowest partition has reached the start of its last complete segment.

use std::{sync::Arc, task::Waker};

use weirline_operators::{InputState, Place};

use super::pacer::{Pacer, Silence, ThreadReport};
use crate::{graph::SourcePlan, queue::thread_waker};

/// A thread's partitions may together be one to two times this many records ahead of the slowest.
const LEAD: usize = 1 << 18;
const SHORTEST_SEGMENT: usize = 64;
/// Turns between a busy thread's reports to the pacer.
const REPORT_EVERY: u32 = 8;

pub(super) struct Pacing {
    pacer: Arc<Pacer>,
    /// The thread's number in the pacer.
    thread: usize,
    waker: Waker,
    /// False if no stage would hold more for a partition that ran ahead.
    may_pause: bool,
    max_drift: Option<i64>,
    leads: Vec<Lead>,
    /// The frontier of the slowest partition of all threads, at the last report.
    slowest: Place,
    turns_since_report: u32,
    has_read_since_report: bool,
}

impl Pacing {
    /// For the current thread, which is number `index` of those that read the source of `plan`.
    pub fn new(
        pacer: Arc<Pacer>,
        plan: &SourcePlan,
        index: usize,
        partitions: usize,
        max_drift: Option<i64>,
    ) -> Self {
        Self {
            pacer,
            thread: plan.first_thread + index,
            waker: thread_waker(),
            may_pause: plan.pauses,
            max_drift,
            leads: vec![Lead::default(); partitions],
            slowest: Place::FIRST,
            turns_since_report: 0,
            has_read_since_report: false,
        }
    }

    /// The records in a segment. No poll may give more.
    pub fn segment_length(&self) -> usize {
        (LEAD / self.leads.len().max(1)).max(SHORTEST_SEGMENT)
    }

    /// A partition has given records. `may_be_held` says whether a worker may have to hold some.
    pub fn note_records(&mut self, slot: usize, may_be_held: bool) {
        self.has_read_since_report = true;
        self.leads[slot].current.may_be_held |= may_be_held;
    }

    /// If a partition at `frontier` is too far ahead, the frontier that the slowest must reach before
    /// it reads on. `is_paced` is what its source says.
    pub fn pause_until(&mut self, slot: usize, frontier: Place, is_paced: bool) -> Option<Place> {
        let segment_length = self.segment_length() as u64;
        let lead = &mut self.leads[slot];
        lead.advance(frontier, segment_length);
        let required = lead.required_of_slowest(frontier, is_paced, self.max_drift);
        (self.may_pause && required > self.slowest).then_some(required)
    }

    /// Counts a turn of the thread, and says whether it is time to report.
    pub fn is_report_due(&mut self) -> bool {
        self.turns_since_report += 1;
        self.turns_since_report >= REPORT_EVERY
    }

    /// Tells the pacer the thread's frontier and state, and returns as [`Pacer::report`] does. The
    /// thread will be woken when the slowest partition gets to `wake_at`.
    pub fn report(
        &mut self,
        (frontier, state): (Place, InputState),
        wake_at: Option<Place>,
        is_quiet: bool,
        elapsed: i64,
    ) -> (Place, Option<Silence>) {
        let wake_at = wake_at.map(|frontier| (frontier, &self.waker));
        let has_read = std::mem::take(&mut self.has_read_since_report);
        let report = ThreadReport { frontier, state, wake_at, has_read, is_quiet };
        let (slowest, silence) = self.pacer.report(self.thread, report, elapsed);
        self.slowest = slowest;
        self.turns_since_report = 0;
        (slowest, silence)
    }
}

/// A partition's latest two segments.
#[derive(Clone, Default)]
struct Lead {
    current: Segment,
    previous: Segment,
}

#[derive(Clone, Copy)]
struct Segment {
    /// The partition's frontier before the segment's first record.
    start: Place,
    may_be_held: bool,
}

impl Default for Segment {
    fn default() -> Self {
        Self { start: Place::FIRST, may_be_held: false }
    }
}

impl Lead {
    /// Starts a new segment at `frontier`, if the current one is complete.
    fn advance(&mut self, frontier: Place, segment_length: u64) {
        if frontier.sequence - self.current.start.sequence >= segment_length {
            self.previous = self.current;
            self.current = Segment { start: frontier, may_be_held: false };
        }
    }

    /// How far the slowest partition must have got before this one reads on.
    fn required_of_slowest(
        &self,
        frontier: Place,
        is_paced: bool,
        max_drift: Option<i64>,
    ) -> Place {
        let by_drift = max_drift.map(|drift| Place::at(frontier.stamp.saturating_sub(drift)));
        let Segment { start, may_be_held } = self.previous;
        match by_drift {
            None if !is_paced => Place::FIRST,
            // Held records are let go only once every partition has passed their very place.
            _ if may_be_held => start.max(by_drift.unwrap_or(Place::FIRST)),
            Some(by_drift) => by_drift,
            None => Place::at(start.stamp),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frontier after so many records, of a partition whose watermark rises by 10 with each.
    fn after(records: u64) -> Place {
        Place { sequence: records, ..Place::at(10 * records as i64) }
    }

    fn lead_after(records: u64, may_be_held: bool) -> Lead {
        let mut lead = Lead::default();
        for records in 1..=records {
            lead.current.may_be_held |= may_be_held;
            lead.advance(after(records), 100);
        }
        lead
    }

    #[test]
    fn a_partition_may_be_one_to_two_segments_ahead() {
        let required =
            |records| lead_after(records, false).required_of_slowest(after(records), true, None);
        assert_eq!(
            [199, 200, 299, 300].map(required),
            [Place::FIRST, Place::at(1000), Place::at(1000), Place::at(2000)]
        );
    }

    #[test]
    fn a_source_that_is_not_paced_pauses_only_under_a_largest_drift() {
        let required = |drift| lead_after(500, false).required_of_slowest(after(500), false, drift);
        assert_eq!([None, Some(30)].map(required), [Place::FIRST, Place::at(4970)]);
    }

    #[test]
    fn held_records_limit_the_lead_however_large_the_drift() {
        let required = lead_after(500, true).required_of_slowest(after(500), true, Some(9999));
        assert_eq!(required, after(400));
    }
}
