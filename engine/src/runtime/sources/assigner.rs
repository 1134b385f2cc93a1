//! One thread's part in giving a stream new times and watermarks.
//!
//! It has a timeline for each partition that the thread reads, so what comes out is what a source
//! would give, had its partitions held these records. The old watermarks end here. A stream that is
//! gathered on a worker counts as one partition.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weirline_operators::{
    InputState, Place,
    watermark::{SavedTimeline, SavedUndecided},
};

use super::{
    erased::AnyDownstream,
    idleness::Idleness,
    output::SourceOutput,
    strategy::Timing,
    timeline::{PartitionTimeline, Stamping},
};
use crate::{
    checkpoint::Snapshot,
    graph::SourcePlan,
    runtime::{Pace, Signal, ThreadContext},
    source::Flow,
    status::{PartitionState, Role},
};

/// What a checkpoint keeps of every partition.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedAssignment {
    pub index: usize,
    pub timeline: SavedTimeline,
    pub undecided: Option<SavedUndecided>,
}

/// What has been passed on since a poll started.
#[derive(Clone, Copy, Default)]
pub(super) struct Passed {
    pub records: usize,
    /// Whether a worker may have to hold some of them until their turn.
    pub may_be_held: bool,
}

/// A partition is known here by its `slot`, as it is to the thread's poller.
pub(super) struct Assigner {
    pub node: usize,
    pub timing: Timing,
    pub timelines: Vec<PartitionTimeline>,
    pub output: SourceOutput,
    /// A partition is quiet here also while the steps before drop all of its records.
    pub idleness: Idleness,
    pub passed: Passed,
    context: ThreadContext,
    stamping: Stamping,
    /// The partition that records now come from.
    slot: usize,
    /// The state of the input, if that is gathered on a worker.
    gathered_state: Option<InputState>,
}

impl Assigner {
    pub fn new(
        node: usize,
        context: ThreadContext,
        timelines: Vec<PartitionTimeline>,
        downstream: Box<dyn AnyDownstream>,
        timing: Timing,
        plan: &SourcePlan,
    ) -> Self {
        let frontiers = Vec::from_iter(timelines.iter().map(PartitionTimeline::frontier));
        let (counters, elapsed) =
            (context.counters(node), context.control.settings.clock.elapsed());
        Self {
            node,
            timing,
            output: SourceOutput::new(downstream, counters, &frontiers, timing.emission, elapsed),
            idleness: Idleness::new(timelines.len(), timing.idle_after),
            timelines,
            passed: Passed::default(),
            stamping: Stamping::new(plan, timing),
            slot: 0,
            gathered_state: (context.meter.role == Role::Worker).then_some(InputState::Active),
            context,
        }
    }

    /// The records that follow stem from this partition.
    pub fn start_poll(&mut self, slot: usize) {
        self.slot = slot;
        self.passed = Passed::default();
    }

    /// Stamps the records in the chunk of `output`, and passes them on.
    pub fn pass_on(&mut self) {
        let (timeline, records) = (&mut self.timelines[self.slot], self.output.downstream.len());
        self.passed.records += records;
        self.passed.may_be_held |=
            timeline.pass_on(&mut self.stamping, &mut self.output, self.slot);
        self.output.advance(self.slot, timeline.frontier());
        self.output.emit_if_due(records, self.elapsed());
    }

    /// As [`PartitionTimeline::after_poll`].
    pub fn end_poll(&mut self, flow: Flow) -> Flow {
        self.timelines[self.slot].after_poll(self.passed.records, flow, &mut self.output, self.slot)
    }

    /// Decides whether the partition that was just polled is idle, given its `state` at the source.
    /// `unblocked` is the time, as [`Idleness`] measures it.
    pub fn note_state(&mut self, state: PartitionState, unblocked: i64) {
        let (slot, has_records) = (self.slot, self.passed.records > 0);
        let is_quiet = match state {
            PartitionState::Quiet | PartitionState::Idle => true,
            PartitionState::Reading => !has_records,
            PartitionState::Stalled | PartitionState::Paused | PartitionState::Ended => false,
        };
        if has_records || !is_quiet {
            self.idleness.reset(slot);
        }
        let has_timed_out = is_quiet && self.idleness.note_quiet(slot, unblocked);
        if has_timed_out || state == PartitionState::Idle {
            self.output.set_idle(slot, self.frontier(slot));
        }
    }

    /// As [`PartitionTimeline::follow_clock`], for every partition.
    pub fn follow_clock(&mut self, now: i64, at_least: i64) {
        for (slot, timeline) in self.timelines.iter_mut().enumerate() {
            timeline.follow_clock(now, at_least, &mut self.output, slot);
        }
    }

    pub fn frontier(&self, slot: usize) -> Place {
        self.timelines[slot].frontier()
    }

    /// Takes a signal of the step before.
    pub fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Progress(_, state) => {
                if self.gathered_state.is_some() {
                    self.gathered_state = Some(state);
                    self.follow_gathered_state();
                }
                return;
            }
            Signal::LastTime(_) => return,
            Signal::Drain => return self.drain(),
            Signal::Tick { pace, .. } => self.tick(pace),
            Signal::Barrier(_) => {
                self.output.emit();
                self.save();
            }
            Signal::Open | Signal::Commit | Signal::Close => {}
        }
        self.output.downstream.signal(signal);
    }

    fn tick(&mut self, pace: Pace) {
        // An idle stage can still send results, of timers by the clock, and is idle again after them.
        self.follow_gathered_state();
        self.output.emit_if_due(0, self.elapsed());
        // A pause may be long, so the watermark does not wait for the end of its period.
        if pace == Pace::Delayed {
            self.output.emit();
        }
    }

    /// Gives the one partition of a gathered stream the state of that stream.
    fn follow_gathered_state(&mut self) {
        let Some(state) = self.gathered_state.filter(|&state| state != self.output.progress().1)
        else {
            return;
        };
        match state {
            InputState::Active => self.output.set_active(0, self.frontier(0)),
            InputState::Idle => self.output.set_idle(0, self.frontier(0)),
            InputState::Ended => _ = self.end_poll(Flow::End),
        }
        self.output.emit();
    }

    fn drain(&mut self) {
        for (slot, timeline) in self.timelines.iter_mut().enumerate() {
            timeline.drain(&mut self.output, slot);
        }
        self.output.drain();
    }

    fn save(&self) {
        let control = &self.context.control;
        if !control.is_durable() {
            return;
        }
        let mut saved = Vec::new();
        for partition in &self.timelines {
            let (timeline, undecided) = partition.save();
            saved.push(SavedAssignment { index: partition.index, timeline, undecided });
        }
        control.add_snapshot(Snapshot::of(self.node, saved));
    }

    /// When it next needs a tick, for the end of a period or for its consumer.
    pub fn deadline(&self) -> Option<Instant> {
        let period_end = self.output.next_emission().and_then(|due| {
            let left = due.saturating_sub(self.elapsed()).max(0);
            Instant::now().checked_add(Duration::from_millis(left as u64))
        });
        period_end.into_iter().chain(self.output.downstream.deadline()).min()
    }

    fn elapsed(&self) -> i64 {
        self.context.control.settings.clock.elapsed()
    }
}
