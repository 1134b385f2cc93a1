//! The protocol of a checkpoint, as a state machine that needs no threads.
//!
//! The coordinator starts a [`Barrier`] and gives it to the source threads. From them it travels with
//! the records, through every step, stage and sink. Each thread that it reaches adds its snapshots and
//! waits, so no record can overtake it. A checkpoint then goes through these phases:
//!
//! ```text
//! Complete ─▶ Saving ─▶ Storing ─▶ Committing ─▶ Complete
//! ```

use std::collections::BTreeMap;

use crate::checkpoint::Snapshot;

/// Divides a stream: all that came before it belongs to one checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    /// Counts from 1 in each run of a job.
    pub number: u64,
    /// Whether the job ends with this checkpoint.
    pub is_last: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Phase {
    /// The barrier has yet to reach so many threads. The others wait.
    Saving { missing: usize },
    /// The threads run on, while the coordinator writes their snapshots.
    Storing,
    /// So many threads have yet to tell their sources and sinks that the checkpoint is stored.
    Committing { missing: usize },
    #[default]
    Complete,
}

/// How far the job's latest barrier has got. One is under way at a time.
#[derive(Default)]
pub(super) struct Barriers {
    /// The number of the latest barrier, or 0 before the first.
    latest: u64,
    phase: Phase,
    /// The number of the last barrier that the program has asked for.
    requested: u64,
    snapshots: Vec<Snapshot>,
    /// For each stage, the watermarks of the workers that the barrier has reached.
    watermarks: BTreeMap<usize, Vec<i64>>,
}

impl Barriers {
    /// Asks for a checkpoint of all that has been read, and returns the number of its barrier.
    /// A barrier that is under way may have passed some of that already, so it is the next one.
    pub fn request(&mut self) -> u64 {
        self.requested = self.latest + 1;
        self.requested
    }

    /// Whether a barrier has been asked for and not yet started.
    pub fn is_requested(&self) -> bool {
        self.requested > self.latest
    }

    /// Whether the program is waiting for a checkpoint.
    pub fn is_awaited(&self) -> bool {
        !self.is_complete(self.requested)
    }

    /// Starts the next barrier, which has to reach so many `threads`.
    pub fn start(&mut self, threads: usize, is_last: bool) -> Barrier {
        self.latest += 1;
        self.phase = Phase::Saving { missing: threads };
        self.watermarks.clear();
        Barrier { number: self.latest, is_last }
    }

    pub fn add_snapshot(&mut self, snapshot: Snapshot) {
        self.snapshots.push(snapshot);
    }

    /// Notes the watermark at which the barrier found one worker of `stage`.
    pub fn add_watermark(&mut self, stage: usize, watermark: i64) {
        self.watermarks.entry(stage).or_default().push(watermark);
    }

    /// The highest watermark among a stage's workers, once all of them have added theirs.
    pub fn stage_watermark(&self, stage: usize, workers: usize) -> Option<i64> {
        let watermarks = self.watermarks.get(&stage).filter(|added| added.len() == workers)?;
        watermarks.iter().copied().max()
    }

    /// A thread has added all of its snapshots, and now waits to be released.
    pub fn thread_saved(&mut self) {
        if let Phase::Saving { missing } = &mut self.phase {
            *missing -= 1;
        }
    }

    pub fn have_all_saved(&self) -> bool {
        self.phase == Phase::Saving { missing: 0 }
    }

    /// Lets the threads run on, and returns their snapshots.
    pub fn release(&mut self) -> Vec<Snapshot> {
        self.phase = Phase::Storing;
        std::mem::take(&mut self.snapshots)
    }

    pub fn is_released(&self, barrier: Barrier) -> bool {
        barrier.number < self.latest || !matches!(self.phase, Phase::Saving { .. })
    }

    /// The checkpoint is stored, and so many `threads` are to commit it.
    pub fn start_commit(&mut self, threads: usize) {
        self.phase = Phase::committing(threads);
    }

    pub fn thread_committed(&mut self) {
        if let Phase::Committing { missing } = self.phase {
            self.phase = Phase::committing(missing - 1);
        }
    }

    /// Whether the checkpoint of the barrier with this number is stored, and committed by all.
    pub fn is_complete(&self, number: u64) -> bool {
        number < self.latest || (number == self.latest && self.phase == Phase::Complete)
    }
}

impl Phase {
    fn committing(missing: usize) -> Self {
        if missing == 0 { Self::Complete } else { Self::Committing { missing } }
    }
}

/// Where several inputs meet, tells when a barrier has come from all of them.
#[derive(Default)]
pub(crate) struct Arrivals(usize);

impl Arrivals {
    /// The barrier has come from one more of so many `inputs`. Returns whether that was the last.
    pub fn is_last_of(&mut self, inputs: usize) -> bool {
        self.0 = (self.0 + 1) % inputs;
        self.0 == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the barrier that is under way to its end, in a job of one thread.
    fn complete(barriers: &mut Barriers) {
        barriers.thread_saved();
        barriers.release();
        barriers.start_commit(1);
        barriers.thread_committed();
    }

    #[test]
    fn a_checkpoint_waits_for_every_thread_to_save_and_then_to_commit() {
        let mut barriers = Barriers::default();
        let barrier = barriers.start(2, false);
        for node in 0..2 {
            assert!(!barriers.have_all_saved());
            barriers.add_snapshot(Snapshot::of(node, vec![7_u8]));
            barriers.thread_saved();
        }
        assert!(barriers.have_all_saved() && !barriers.is_released(barrier));
        assert_eq!(barriers.release().len(), 2);
        assert!(barriers.is_released(barrier));
        barriers.start_commit(2);
        for _ in 0..2 {
            assert!(!barriers.is_complete(barrier.number));
            barriers.thread_committed();
        }
        assert!(barriers.is_complete(barrier.number));
    }

    #[test]
    fn a_request_during_a_checkpoint_is_met_only_by_the_next() {
        let mut barriers = Barriers::default();
        barriers.start(1, false);
        assert!(!barriers.is_awaited());
        assert_eq!([barriers.request(), barriers.request()], [2, 2]);
        complete(&mut barriers);
        assert!(barriers.is_requested() && !barriers.is_complete(2));
        assert_eq!(barriers.start(1, true), Barrier { number: 2, is_last: true });
        assert!(!barriers.is_requested() && barriers.is_awaited());
        complete(&mut barriers);
        assert!(!barriers.is_awaited());
    }

    #[test]
    fn a_barrier_stays_released_and_complete_once_the_next_has_started() {
        let mut barriers = Barriers::default();
        let first = barriers.start(1, false);
        complete(&mut barriers);
        let second = barriers.start(1, false);
        assert!(barriers.is_released(first) && barriers.is_complete(first.number));
        assert!(!barriers.is_released(second));
    }

    #[test]
    fn a_stage_is_saved_at_the_highest_watermark_of_its_own_workers() {
        let mut barriers = Barriers::default();
        barriers.start(1, false);
        barriers.add_watermark(3, 50);
        barriers.add_watermark(4, 90);
        assert_eq!(barriers.stage_watermark(3, 2), None);
        barriers.add_watermark(3, 20);
        assert_eq!(barriers.stage_watermark(3, 2), Some(50));
        complete(&mut barriers);
        barriers.start(1, false);
        assert_eq!(barriers.stage_watermark(3, 2), None);
    }

    #[test]
    fn each_barrier_is_awaited_from_every_input() {
        let mut arrivals = Arrivals::default();
        assert_eq!(
            [(); 6].map(|()| arrivals.is_last_of(3)),
            [false, false, true, false, false, true]
        );
    }
}
