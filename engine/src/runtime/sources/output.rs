//! What a source thread passes on: its records, and the lowest watermark of its partitions.

use std::sync::Arc;

use weirline_operators::{
    Aligner, InputState, NO_WATERMARK, Place,
    watermark::{Emission, EmissionSchedule},
};

use super::erased::{AnyDownstream, Rise};
use crate::{runtime::Signal, status::Counters};

/// Here a partition is known by its `slot`: its position among those of the thread.
pub(super) struct SourceOutput {
    pub downstream: Box<dyn AnyDownstream>,
    pub counters: Arc<Counters>,
    aligner: Aligner,
    emitter: EmissionSchedule,
    /// The frontier and state that were last emitted.
    emitted: (Place, InputState),
    /// How many partitions have not ended.
    open: usize,
    /// The largest time that was believed in those that have.
    last_time: i64,
    rises: Vec<Rise>,
}

impl SourceOutput {
    /// `frontiers` are those of the partitions, and `elapsed` is what the job's clock reads.
    pub fn new(
        downstream: Box<dyn AnyDownstream>,
        counters: Arc<Counters>,
        frontiers: &[Place],
        emission: Emission,
        elapsed: i64,
    ) -> Self {
        let mut aligner = Aligner::new(frontiers.len());
        for (slot, &frontier) in frontiers.iter().enumerate() {
            aligner.update(slot, frontier, InputState::Active);
        }
        Self {
            downstream,
            counters,
            aligner,
            emitter: EmissionSchedule::new(emission, elapsed),
            emitted: (Place::FIRST, InputState::Active),
            open: frontiers.len(),
            last_time: NO_WATERMARK,
            rises: Vec::new(),
        }
    }

    /// The frontier and state of the partitions as a whole.
    pub fn progress(&self) -> (Place, InputState) {
        (self.aligner.frontier(), self.aligner.state())
    }

    pub fn open_partitions(&self) -> usize {
        self.open
    }

    pub fn has_ended(&self, slot: usize) -> bool {
        self.aligner.inputs()[slot].1 == InputState::Ended
    }

    pub fn is_idle(&self, slot: usize) -> bool {
        self.aligner.inputs()[slot].1 == InputState::Idle
    }

    /// The most records that the next poll may give.
    pub fn room(&self) -> usize {
        self.emitter.room().min(self.downstream.capacity() as u64) as usize
    }

    /// Notes a partition's frontier, and leaves its state as it is.
    pub fn advance(&mut self, slot: usize, frontier: Place) {
        self.aligner.update(slot, frontier, self.aligner.inputs()[slot].1);
    }

    /// A partition has records. No worker waits for an idle thread, so if this one was idle it says
    /// that it is active again before it sends them.
    pub fn set_active(&mut self, slot: usize, frontier: Place) {
        self.aligner.update(slot, frontier, InputState::Active);
        if self.emitted.1 == InputState::Idle {
            self.emit();
        }
    }

    pub fn set_idle(&mut self, slot: usize, frontier: Place) {
        self.aligner.update(slot, frontier, InputState::Idle);
    }

    pub fn set_ended(&mut self, slot: usize, frontier: Place) {
        self.aligner.update(slot, frontier, InputState::Ended);
        self.open -= 1;
    }

    /// Notes the largest time that was believed in a partition which ends or is drained.
    pub fn note_last_time(&mut self, time: Option<i64>) {
        self.last_time = self.last_time.max(time.unwrap_or(NO_WATERMARK));
    }

    /// For immediate delivery: passes the chunk on, emitting the watermark each time that a record
    /// raises it. `stamps` are the partition's watermarks before each record, `first` is its frontier
    /// before them all, and `last_stamp` is its watermark after them.
    pub fn push_with_each_rise(
        &mut self,
        slot: usize,
        first: Place,
        stamps: &[i64],
        last_stamp: i64,
    ) {
        let mut frontier = first;
        self.rises.clear();
        for (after, &stamp) in stamps.iter().chain([&last_stamp]).enumerate() {
            if stamp <= frontier.stamp {
                continue;
            }
            frontier = Place { stamp, sequence: first.sequence + after as u64, ..first };
            self.aligner.update(slot, frontier, InputState::Active);
            if after == 0 {
                // The first record has shown that the one before it was no spike.
                self.emit();
            } else if self.emitted != self.progress() {
                self.emitted = self.progress();
                self.rises.push(Rise { after, frontier: self.emitted.0 });
            }
        }
        self.downstream.push_in_pieces(&self.rises);
    }

    /// Counts records just read. Emits if that ends a period, or if the thread's state has changed.
    pub fn emit_if_due(&mut self, records: usize, elapsed: i64) {
        if self.emitter.is_due(records as u64, elapsed) || self.aligner.state() != self.emitted.1 {
            self.emit();
        }
    }

    /// When the period ends by the job's clock, if there is anything to emit then.
    pub fn next_emission(&self) -> Option<i64> {
        self.emitter.deadline().filter(|_| self.aligner.frontier() != self.emitted.0)
    }

    /// Emits the thread's frontier and state, if either has changed.
    pub fn emit(&mut self) {
        let (frontier, state) = self.progress();
        if self.emitted == (frontier, state) {
            return;
        }
        self.emitted = (frontier, state);
        if state == InputState::Ended {
            self.downstream.signal(Signal::LastTime(self.last_time));
        }
        self.downstream.signal(Signal::Progress(frontier, state));
    }

    /// Has the stages fire what remains.
    pub fn drain(&mut self) {
        self.emit();
        self.downstream.signal(Signal::LastTime(self.last_time));
        self.downstream.signal(Signal::Drain);
    }
}
