//! The assigners on one source thread, as its poller sees them.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::{assigner::Assigner, strategy::Timing};

/// The thread's poller and one of its steps share it, so its lock is never contended.
pub(super) type SharedAssigner = Arc<Mutex<Assigner>>;

/// What passes between a source thread that is being made and the assigners among its steps.
#[derive(Default)]
pub(crate) struct SourceThreadParts {
    /// The thread's partitions, by slot.
    pub(super) partitions: Vec<PartitionKind>,
    /// Each assigner adds itself.
    pub(super) assigners: Vec<SharedAssigner>,
}

/// What a partition's guard depends on.
#[derive(Clone, Copy)]
pub(super) struct PartitionKind {
    /// Its number within its stream.
    pub index: usize,
    pub is_live: bool,
    pub is_stored: bool,
}

pub(super) struct Assigners {
    all: Vec<SharedAssigner>,
    /// The one whose watermarks stand for the source's, in pausing and in the status.
    main: Option<SharedAssigner>,
    /// By slot, how many records the main one got for each that the partition's latest poll gave.
    /// Empty if there is no main one.
    fan_outs: Vec<usize>,
}

impl Assigners {
    /// `main` is the node of the main one, if there is one.
    pub fn new(all: Vec<SharedAssigner>, main: Option<usize>) -> Self {
        let main = all.iter().find(|assigner| Some(assigner.lock().node) == main).cloned();
        // Until a poll has shown otherwise, a single record may be too many.
        let fan_outs = vec![usize::MAX; main.as_ref().map_or(0, |it| it.lock().timelines.len())];
        Self { all, main, fan_outs }
    }

    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Assigner>> {
        self.all.iter().map(|assigner| assigner.lock())
    }

    pub fn main(&self) -> Option<MutexGuard<'_, Assigner>> {
        self.main.as_ref().map(|assigner| assigner.lock())
    }

    /// What the thread has to do for a source with this `timing`, and for all of these.
    pub fn add_to(&self, mut timing: Timing) -> Timing {
        timing.reads_clock |= self.each().any(|assigner| assigner.timing.reads_clock);
        if let Some(main) = self.main() {
            timing.follow_clock_after = main.timing.follow_clock_after;
            timing.max_drift = main.timing.max_drift;
        }
        timing
    }

    /// How many records to poll for, so that the main one gets about `wanted`. A partition can be
    /// paused only between polls, and each of its records may hold thousands.
    pub fn poll_limit(&self, slot: usize, wanted: usize) -> usize {
        self.fan_outs.get(slot).map_or(wanted, |fan_out| (wanted / fan_out).max(1))
    }

    /// A poll gave `polled` records, of which the steps made `passed` for the main one.
    pub fn note_fan_out(&mut self, slot: usize, polled: usize, passed: usize) {
        if let Some(fan_out) = self.fan_outs.get_mut(slot).filter(|_| polled > 0) {
            *fan_out = passed.div_ceil(polled).max(1);
        }
    }
}
