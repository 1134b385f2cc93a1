//! One turn of a source thread: reads the next partition, and decides when to come back to it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use weirline_operators::{NO_WATERMARK, Place};

use super::{
    assigner::Passed,
    assigners::Assigners,
    clock::{CLOCK_STEP, ClockFollower},
    erased::AnyDownstream,
    idleness::Idleness,
    output::SourceOutput,
    pacer::{Pacer, Silence},
    pacing::Pacing,
    partition::{PartitionReader, Polled},
    schedule::{NextPoll, Schedule},
    strategy::Timing,
    timeline::Stamping,
};
use crate::{
    graph::SourcePlan,
    queue::thread_waker,
    runtime::{Pace, Signal, ThreadContext},
    source::Flow,
    status::PartitionState,
};

/// A partition is known here by its `slot`: its position in `partitions`.
pub(super) struct Poller {
    pub partitions: Vec<PartitionReader>,
    pub output: SourceOutput,
    assigners: Assigners,
    context: ThreadContext,
    stamping: Stamping,
    schedule: Schedule,
    idleness: Idleness,
    pacing: Pacing,
    clock: Option<ClockFollower>,
}

/// What the thread is to do after a turn.
pub(super) enum AfterTurn {
    Continue,
    /// Sleep until it is woken, or until this moment.
    Sleep(Option<Instant>),
    /// Every partition has ended.
    Finish,
}

impl Poller {
    /// To be called on the thread itself.
    pub fn new(
        context: ThreadContext,
        mut partitions: Vec<PartitionReader>,
        downstream: Box<dyn AnyDownstream>,
        assigners: Assigners,
        timing: Timing,
        plan: &SourcePlan,
        pacer: Arc<Pacer>,
    ) -> Self {
        let (count, timing) = (partitions.len(), assigners.add_to(timing));
        let schedule = Schedule::new(count, thread_waker());
        for (slot, partition) in partitions.iter_mut().enumerate() {
            partition.waker = schedule.waker(slot);
        }
        let frontiers = Vec::from_iter(partitions.iter().map(PartitionReader::frontier));
        let counters = context.counters(context.meter.node);
        let elapsed = context.control.settings.clock.elapsed();
        Self {
            partitions,
            output: SourceOutput::new(downstream, counters, &frontiers, timing.emission, elapsed),
            assigners,
            stamping: Stamping::new(plan, timing),
            schedule,
            idleness: Idleness::new(count, timing.idle_after),
            pacing: Pacing::new(pacer, plan, context.meter.index, count, timing.max_drift),
            clock: ClockFollower::new(&timing, count),
            context,
        }
    }

    pub fn turn(&mut self) -> AfterTurn {
        let (now, elapsed) = (Instant::now(), self.elapsed());
        let unblocked = elapsed - self.context.blocked_millis();
        while let Some(slot) = self.idleness.pop_timed_out(unblocked) {
            self.schedule.wake(slot);
        }
        for mut assigner in self.assigners.each() {
            while let Some(slot) = assigner.idleness.pop_timed_out(unblocked) {
                self.schedule.wake(slot);
            }
        }
        self.follow_clock(elapsed);

        let mut records = 0;
        if let Some(slot) = self.schedule.next(now) {
            let polled = self.read(slot);
            self.reschedule(slot, &polled, now, unblocked);
            records = polled.records;
        }
        self.output.emit_if_due(records, elapsed);
        if self.pacing.is_report_due() || !self.schedule.has_work() {
            self.report(elapsed);
        }

        let open = self.output.open_partitions();
        if open == 0 {
            return AfterTurn::Finish;
        }
        if self.schedule.has_work() {
            self.output.downstream.signal(Signal::Tick { now, pace: Pace::Busy });
            return AfterTurn::Continue;
        }
        // A pause may be long, so the watermark does not wait for the end of its period.
        if self.has_paused() {
            self.output.emit();
        }
        let pace = if self.idleness.quiet_count() == open { Pace::Quiet } else { Pace::Delayed };
        self.output.downstream.signal(Signal::Tick { now, pace });
        AfterTurn::Sleep(self.deadline(now, elapsed, unblocked))
    }

    /// Polls a partition once, whatever the schedule says, and passes its records on.
    pub fn read(&mut self, slot: usize) -> Polled {
        let batch_size = self.context.control.settings.batch_size.unwrap_or(usize::MAX);
        let segment = self.assigners.poll_limit(slot, self.pacing.segment_length());
        let limit = self.output.room().min(segment).min(batch_size);
        for mut assigner in self.assigners.each() {
            assigner.start_poll(slot);
        }
        let mut polled =
            self.partitions[slot].read(limit, &mut self.stamping, &mut self.output, slot);
        for mut assigner in self.assigners.each() {
            polled.flow = assigner.end_poll(polled.flow);
        }

        let own = Passed { records: polled.records, may_be_held: polled.may_be_held };
        let passed = self.assigners.main().map_or(own, |main| main.passed);
        self.assigners.note_fan_out(slot, polled.records, passed.records);
        if passed.records > 0 {
            self.pacing.note_records(slot, passed.may_be_held);
        }
        polled
    }

    /// A partition's frontier, by its main watermark.
    fn main_frontier(&self, slot: usize) -> Place {
        self.assigners.main().map_or(self.partitions[slot].frontier(), |main| main.frontier(slot))
    }

    /// Shows a partition in the job's status, with its main watermark.
    pub fn publish(&self, slot: usize, state: PartitionState) {
        let partition = &self.partitions[slot];
        match self.assigners.main() {
            Some(main) => {
                let is_idle = main.output.is_idle(slot) && state != PartitionState::Ended;
                let state = if is_idle { PartitionState::Idle } else { state };
                partition.publish(state, &main.timelines[slot]);
            }
            None => partition.publish(state, &partition.timeline),
        }
    }

    /// Decides when a partition that has just been polled is polled again, and whether it is idle.
    fn reschedule(&mut self, slot: usize, polled: &Polled, now: Instant, unblocked: i64) {
        let partition = &self.partitions[slot];
        let frontier = self.main_frontier(slot);
        let pause = self.pacing.pause_until(slot, frontier, partition.source.is_paced());
        let waiting =
            |wait: Option<Duration>| NextPoll::Waiting(wait.and_then(|wait| now.checked_add(wait)));
        let (next_poll, mut state) = match (polled.flow, pause.filter(|_| polled.records > 0)) {
            (Flow::End, _) => (NextPoll::Unscheduled, PartitionState::Ended),
            (_, Some(until)) => (NextPoll::Paused(until), PartitionState::Paused),
            (Flow::More, _) => (NextPoll::Ready, PartitionState::Reading),
            (Flow::Quiet(wait) | Flow::Idle(wait), _) => (waiting(wait), PartitionState::Quiet),
            (Flow::Stalled(wait), _) => (waiting(wait), PartitionState::Stalled),
        };
        self.schedule.set(slot, next_poll);

        if polled.records > 0 || state != PartitionState::Quiet {
            self.idleness.reset(slot);
        }
        if state == PartitionState::Quiet {
            let has_timed_out = self.idleness.note_quiet(slot, unblocked);
            if has_timed_out || matches!(polled.flow, Flow::Idle(_)) {
                self.output.set_idle(slot, partition.frontier());
                state = PartitionState::Idle;
            }
        }
        for mut assigner in self.assigners.each() {
            assigner.note_state(state, unblocked);
        }
        if state != PartitionState::Reading {
            // Whoever sees the state in the status may take it that the pacer knows it too.
            self.report(self.elapsed());
        }
        self.publish(slot, state);
    }

    /// Tells the pacer how far the thread has got, and resumes the partitions that need wait no more.
    fn report(&mut self, elapsed: i64) -> Option<Silence> {
        let resting = self.idleness.quiet_count() + self.schedule.paused_count();
        let is_quiet = resting == self.output.open_partitions();
        let wake_at = self.schedule.next_resume();
        let progress =
            self.assigners.main().map_or(self.output.progress(), |it| it.output.progress());
        let (slowest, silence) = self.pacing.report(progress, wake_at, is_quiet, elapsed);
        self.schedule.resume(slowest);
        silence
    }

    /// Moves the watermarks that go with the clock.
    fn follow_clock(&mut self, elapsed: i64) {
        let Some(clock) = &mut self.clock else { return };
        if !clock.is_due(elapsed, self.schedule.has_work()) {
            return;
        }
        let now = self.context.control.settings.clock.now();
        let ticks_generators = clock.ticks_generators;
        let silence = if clock.after_silence.is_some() { self.report(elapsed) } else { None };
        // Input that is already waiting ends the silence, however long the thread was away.
        let silence = silence.filter(|_| !self.schedule.has_work());
        let watermark = silence.and_then(|it| self.clock.as_ref()?.watermark_after(it, elapsed));
        if ticks_generators || watermark.is_some() {
            self.raise_watermarks(now, watermark.unwrap_or(NO_WATERMARK));
        }
    }

    /// Tells every generator what the clock reads, and raises the main watermarks to `at_least`.
    fn raise_watermarks(&mut self, now: i64, at_least: i64) {
        let main = self.assigners.main().map(|main| main.node);
        let floor = |assigner| if assigner == main { at_least } else { NO_WATERMARK };
        for mut assigner in self.assigners.each() {
            let floor = floor(Some(assigner.node));
            assigner.follow_clock(now, floor);
        }
        for slot in 0..self.partitions.len() {
            self.partitions[slot].timeline.follow_clock(now, floor(None), &mut self.output, slot);
            self.partitions[slot].publish_watermark(self.main_frontier(slot).stamp);
        }
    }

    /// When the next turn is due, should nothing wake the thread.
    fn deadline(&self, now: Instant, elapsed: i64, unblocked: i64) -> Option<Instant> {
        let waits = [
            self.output.next_emission().map(|due| due - elapsed),
            self.idleness.time_left(unblocked),
            self.assigners.each().filter_map(|it| it.idleness.time_left(unblocked)).min(),
            self.clock.is_some().then_some(CLOCK_STEP),
        ];
        let millis = waits.into_iter().flatten().min();
        let by_clock =
            millis.and_then(|millis| now.checked_add(Duration::from_millis(millis.max(0) as u64)));
        [by_clock, self.schedule.next_retry(), self.output.downstream.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether any partition is paused.
    pub fn has_paused(&self) -> bool {
        self.schedule.paused_count() > 0
    }

    /// Whether any partition is ready, having asked the pacer about those that are paused.
    pub fn check_for_work(&mut self) -> bool {
        if self.has_paused() {
            self.report(self.elapsed());
        }
        self.schedule.has_work()
    }

    fn elapsed(&self) -> i64 {
        self.context.control.settings.clock.elapsed()
    }
}
