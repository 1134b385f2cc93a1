//! A source thread: polls its partitions in turn, runs their generators, and emits the minimum of
//! their watermarks.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use weirline_operators::{
    Aligner, InputState, NO_WATERMARK, Place,
    watermark::{Emission, Emitter},
};

use super::{
    BoxConsumer, Chunk, Control, Ending, Pace, Pacer, Partition, Signal, ThreadContext, Timestamps,
    control::Commands,
    pacer::{Silence, Standing},
    positions::save_partitions,
    schedule::{Schedule, Turn},
};
use crate::{
    Site,
    graph::SourcePlan,
    queue::thread_waker,
    source::Flow,
    status::{Activity, Counters, PartitionState},
};

/// A thread's partitions may together be one to two times this many records ahead of the slowest.
const LEAD: u64 = 1 << 18;
/// Steps between a busy thread's reports to the pacer.
const REPORT_EVERY: u32 = 8;
/// How often a quiet thread whose watermarks follow the clock reads it, in milliseconds.
const CLOCK_STEP: i64 = 10;

/// What a stream's watermark strategy asks of its threads. Times are in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub emission: Emission,
    pub idle_after: Option<i64>,
    pub follow_clock_after: Option<i64>,
    pub max_drift: Option<i64>,
    pub reads_clock: bool,
}

impl Timing {
    pub fn is_immediate(&self) -> bool {
        self.emission == Emission::Immediate
    }
}

pub(crate) struct Reader<T> {
    context: ThreadContext,
    partitions: Vec<Partition<T>>,
    timestamps: Timestamps<T>,
    timing: Timing,
    plan: SourcePlan,
    pacer: Arc<Pacer>,
    consumer: BoxConsumer<T>,
    counters: Arc<Counters>,
    aligner: Aligner,
    emitter: Emitter,
    schedule: Schedule,
    waker: Waker,
    chunk: Chunk<T>,
    stamps: Vec<i64>,
    /// What the consumer was last told.
    told: (Place, InputState),
    /// What the pacer last said, and what has happened since.
    slowest: Place,
    silence: Option<Silence>,
    steps: u32,
    has_read: bool,
    /// The period in which it last followed the clock, and whether it was out of work then.
    last_tick: Option<(i64, bool)>,
    /// Each partition's share of the lead.
    stretch: u64,
    unended: usize,
    settled: bool,
}

impl<T: Send + 'static> Reader<T> {
    /// To be called on the thread itself.
    pub fn new(
        context: ThreadContext,
        mut partitions: Vec<Partition<T>>,
        (timestamps, timing): (Timestamps<T>, Timing),
        plan: SourcePlan,
        pacer: Arc<Pacer>,
        consumer: BoxConsumer<T>,
    ) -> Self {
        let (schedule, mut aligner) =
            (Schedule::new(partitions.len()), Aligner::new(partitions.len()));
        for (index, partition) in partitions.iter_mut().enumerate() {
            partition.waker = schedule.waker(index);
            aligner.update(index, partition.timeline.frontier(), InputState::Active);
        }
        Self {
            counters: context.counters(context.meter.node),
            emitter: Emitter::new(timing.emission, context.control.settings.clock.elapsed()),
            stretch: (LEAD / partitions.len().max(1) as u64).max(64),
            unended: partitions.len(),
            context,
            partitions,
            timestamps,
            timing,
            plan,
            pacer,
            consumer,
            aligner,
            schedule,
            waker: thread_waker(),
            chunk: Chunk::default(),
            stamps: Vec::new(),
            told: (Place::FIRST, InputState::Active),
            slowest: Place::FIRST,
            silence: None,
            steps: 0,
            has_read: false,
            last_tick: None,
            settled: false,
        }
    }

    pub fn run(mut self) {
        let control = Arc::clone(&self.context.control);
        control.guard(self.context.meter.node, || self.work(&control));
        let error = control.lock().error.clone();
        if let Some(error) = error {
            self.partitions.iter_mut().for_each(|partition| partition.source.abort(&error));
        }
    }

    fn work(&mut self, control: &Control) {
        self.consumer.signal(Signal::Open);
        let (mut epoch, mut done) = (0, Commands::default());
        while !control.is_halted() {
            if let Some(commands) = control.new_commands(&mut epoch) {
                self.execute(commands, std::mem::replace(&mut done, commands), control);
                if commands.exit {
                    return self.consumer.signal(Signal::Close);
                }
            } else if self.settled {
                self.rest(None, control, epoch);
            } else if control.gates.is_overrun() {
                let has_commands = || control.new_commands(&mut { epoch }).is_some();
                self.context
                    .spend(Activity::InSink, || control.gates.wait_until_open(has_commands));
            } else {
                self.step(control, epoch);
            }
        }
    }

    fn execute(&mut self, commands: Commands, done: Commands, control: &Control) {
        if commands.committed > done.committed {
            self.partitions.iter_mut().for_each(|partition| partition.commit(control));
            self.consumer.signal(Signal::Commit);
            control.confirm_commit();
        }
        // Every thread takes the two in the order given, or a checkpoint could hold half a drain.
        if commands.barrier > commands.ending_after {
            self.cut_short(commands.ending, control);
        }
        if commands.barrier > done.barrier {
            self.emit();
            self.consumer.signal(Signal::Barrier);
            if control.is_durable() {
                save_partitions(&mut self.partitions, self.context.meter.node, control);
            }
            self.context.pass_barrier(commands.barrier);
        }
        self.cut_short(commands.ending, control);
    }

    fn step(&mut self, control: &Control, epoch: u64) {
        let (now, elapsed) = (Instant::now(), control.settings.clock.elapsed());
        let attended = elapsed - self.context.hindered.load(Relaxed);
        if let Some(timeout) = self.timing.idle_after {
            self.schedule.wake_idling(attended.saturating_sub(timeout));
        }
        if self.timing.reads_clock || self.timing.follow_clock_after.is_some() {
            self.follow_clock(elapsed, control);
        }
        let read = self
            .schedule
            .next(now)
            .map_or(0, |index| self.take_turn(index, now, attended, control));
        if self.emitter.is_due(read as u64, elapsed) || self.aligner.state() != self.told.1 {
            self.emit();
        }
        self.steps += 1;
        if self.steps >= REPORT_EVERY || !self.schedule.has_work() {
            self.report(elapsed);
        }
        if self.unended == 0 {
            return self.settle(false, control);
        }
        if self.schedule.has_work() {
            return self.consumer.signal(Signal::Tick { now, pace: Pace::Busy });
        }
        if self.schedule.lowest_need().is_some() {
            self.emit();
        }
        let pace = if self.schedule.quiet() == self.unended { Pace::Quiet } else { Pace::Held };
        self.consumer.signal(Signal::Tick { now, pace });
        self.rest(self.deadline(now, elapsed, attended), control, epoch);
    }

    /// Polls a partition and schedules it again. Returns how many records it gave.
    fn take_turn(&mut self, index: usize, now: Instant, attended: i64, control: &Control) -> usize {
        let (read, flow) = self.read(index, control);
        let waiting =
            |wait: Option<Duration>| Turn::Waiting(wait.and_then(|wait| now.checked_add(wait)));
        let need = self.partitions[index].need(self.stretch, self.timing.max_drift);
        let (turn, mut state) = match flow {
            Flow::End => (Turn::Out, PartitionState::Ended),
            _ if read > 0 && need > self.slowest && self.plan.pauses => {
                (Turn::Paused(need), PartitionState::Paused)
            }
            Flow::More => (Turn::Ready, PartitionState::Reading),
            Flow::Quiet(wait) | Flow::Idle(wait) => (waiting(wait), PartitionState::Quiet),
            Flow::Stalled(wait) => (waiting(wait), PartitionState::Stalled),
        };
        self.schedule.put(index, turn);
        let quiet = state == PartitionState::Quiet;
        let since = self.schedule.quiet_since(index).filter(|_| quiet && read == 0);
        if since.is_none() {
            self.schedule.set_quiet(index, quiet.then_some(attended));
        }
        let timed_out = since.zip(self.timing.idle_after).is_some_and(|(s, a)| attended - s >= a);
        if timed_out || quiet && matches!(flow, Flow::Idle(_)) {
            self.align(index, InputState::Idle);
            state = PartitionState::Idle;
        }
        if state != PartitionState::Reading {
            // Whoever sees the state in the status may take it that the pacer knows it too.
            self.report(control.settings.clock.elapsed());
        }
        self.partitions[index].publish(state);
        read
    }

    /// Polls a partition once, and passes its records on.
    fn read(&mut self, index: usize, control: &Control) -> (usize, Flow) {
        let most = control.settings.batch_size.unwrap_or(usize::MAX).min(Chunk::<T>::FULL);
        let limit = self.emitter.room().min(self.stretch).min(most as u64) as usize;
        let partition = &mut self.partitions[index];
        let flow = if partition.ended {
            Flow::End
        } else {
            partition.poll(&mut self.chunk.records, limit, control)
        };
        let read = self.chunk.records.len();
        if read > 0 {
            self.has_read = true;
            self.counters.pass(read);
            self.align(index, InputState::Active);
            if self.told.1 == InputState::Idle {
                self.emit();
            }
            let first = self.partitions[index].timeline.frontier();
            self.partitions[index].stamp(
                &mut self.chunk,
                &self.timestamps,
                &mut self.stamps,
                (&self.plan, self.timing.is_immediate()),
                control,
            );
            if self.timing.is_immediate() {
                self.push_rise_by_rise(index, first);
            } else {
                self.consumer.push(&mut self.chunk);
            }
        }
        let flow = self.partitions[index].limit_lookahead(read, flow);
        self.align(index, self.aligner.inputs()[index].1);
        if flow == Flow::End {
            self.partitions[index].ended = true;
            self.partitions[index].close();
            self.unended -= 1;
            self.align(index, InputState::Ended);
        }
        (read, flow)
    }

    /// Passes the chunk on in pieces, emitting the watermark each time that a record raises it.
    fn push_rise_by_rise(&mut self, index: usize, mut frontier: Place) {
        let (mut chunk, mut piece) = (std::mem::take(&mut self.chunk), Chunk::default());
        let (first, last) = (frontier.sequence, self.partitions[index].timeline.frontier().stamp);
        // The first record can show that the one before it was no spike.
        if self.stamps[0] > frontier.stamp {
            frontier.stamp = self.stamps[0];
            self.aligner.update(index, frontier, InputState::Active);
            self.emit();
        }
        chunk.drain(|record, time, place| {
            piece.push(record, time, place);
            frontier.sequence += 1;
            let after =
                self.stamps.get((frontier.sequence - first) as usize).map_or(last, |&stamp| stamp);
            if after > frontier.stamp {
                frontier.stamp = after;
                self.consumer.push(&mut piece);
                self.aligner.update(index, frontier, InputState::Active);
                self.emit();
            }
        });
        self.consumer.offer(&mut piece);
        self.chunk = chunk;
    }

    fn align(&mut self, index: usize, state: InputState) {
        self.aligner.update(index, self.partitions[index].timeline.frontier(), state);
    }

    fn emit(&mut self) {
        let current = (self.aligner.frontier(), self.aligner.state());
        if std::mem::replace(&mut self.told, current) != current {
            if current.1 == InputState::Ended {
                self.signal_last_time();
            }
            self.consumer.signal(Signal::Progress(current.0, current.1));
        }
    }

    fn signal_last_time(&mut self) {
        let largest = self.partitions.iter().filter_map(|partition| partition.timeline.largest());
        self.consumer.signal(Signal::LastTime(largest.max().unwrap_or(NO_WATERMARK)));
    }

    fn report(&mut self, elapsed: i64) {
        let standing = Standing {
            frontier: self.aligner.frontier(),
            state: self.aligner.state(),
            need: self.schedule.lowest_need().map(|need| (need, &self.waker)),
            has_read: std::mem::take(&mut self.has_read),
            quiet: self.schedule.quiet() + self.schedule.paused() == self.unended,
        };
        let thread = self.plan.first_thread + self.context.meter.index;
        (self.slowest, self.silence) = self.pacer.report(thread, standing, elapsed);
        self.schedule.resume(self.slowest);
        self.steps = 0;
    }

    /// Moves the watermarks that go with the clock.
    fn follow_clock(&mut self, elapsed: i64, control: &Control) {
        // The more partitions there are to visit, the less often. Running out of work earns a
        // second look, since work hides a silence and a manual clock may not move again.
        let tick = (elapsed / (1 + self.partitions.len() as i64 / 1000), !self.schedule.has_work());
        if self.last_tick >= Some(tick) {
            return;
        }
        self.last_tick = Some(tick);
        let now = control.settings.clock.now();
        let mut followed = NO_WATERMARK;
        if let Some(after) = self.timing.follow_clock_after {
            self.report(elapsed);
            // Input that is already waiting ends the silence, however long the thread was away.
            let silence =
                self.silence.filter(|s| s.watermark > NO_WATERMARK && !self.schedule.has_work());
            let silence = silence.filter(|silence| elapsed - silence.since >= after);
            followed = silence.map_or(followed, |s| s.watermark.saturating_add(elapsed - s.since));
        }
        if !self.timing.reads_clock && followed == NO_WATERMARK {
            return;
        }
        for index in 0..self.partitions.len() {
            let partition = &mut self.partitions[index];
            partition.error_context(Site::Generator).run(|| partition.timeline.tick(now));
            partition.timeline.raise(followed);
            partition.publish_watermark();
            self.align(index, self.aligner.inputs()[index].1);
        }
    }

    fn deadline(&self, now: Instant, elapsed: i64, attended: i64) -> Option<Instant> {
        let follows = self.timing.reads_clock || self.timing.follow_clock_after.is_some();
        let period = self.emitter.deadline().filter(|_| self.aligner.frontier() != self.told.0);
        let idle = self.schedule.longest_idling().zip(self.timing.idle_after);
        let waits = [
            period.map(|deadline| deadline - elapsed),
            idle.map(|(since, after)| after.saturating_sub(attended - since)),
            follows.then_some(CLOCK_STEP),
        ];
        let by_clock = waits.into_iter().flatten().min();
        let by_clock =
            by_clock.and_then(|wait| now.checked_add(Duration::from_millis(wait.max(0) as u64)));
        [by_clock, self.schedule.next_retry(), self.consumer.deadline()].into_iter().flatten().min()
    }

    fn rest(&mut self, deadline: Option<Instant>, control: &Control, mut epoch: u64) {
        // A blocked send may have used up a wake-up, so look again at all that sends one.
        if self.schedule.lowest_need().is_some() {
            self.report(control.settings.clock.elapsed());
        }
        let has_work = !self.settled && self.schedule.has_work();
        if has_work || control.new_commands(&mut epoch).is_some() {
            return;
        }
        let paused = !self.settled && self.schedule.lowest_need().is_some();
        self.context.spend(if paused { Activity::Paused } else { Activity::Waiting }, || {
            match deadline {
                Some(deadline) => {
                    thread::park_timeout(deadline.saturating_duration_since(Instant::now()))
                }
                None => thread::park(),
            }
        });
    }

    /// Closes the sources, and reads what they had accepted, if there is an ending.
    fn cut_short(&mut self, ending: Option<Ending>, control: &Control) {
        let Some(ending) = ending.filter(|_| !self.settled) else { return };
        let unended = |&index: &usize| self.aligner.inputs()[index].1 != InputState::Ended;
        let mut open: Vec<_> = (0..self.partitions.len()).filter(unended).collect();
        open.retain(|&index| self.partitions[index].close() || self.partitions[index].ended);
        for index in open {
            while !control.is_halted() && self.read(index, control).1 == Flow::More {}
        }
        self.emit();
        if ending == Ending::Drain && self.unended > 0 {
            self.drain();
        }
        for partition in &self.partitions {
            partition.publish(if partition.ended {
                PartitionState::Ended
            } else {
                PartitionState::Quiet
            });
        }
        self.settle(self.unended > 0, control);
    }

    /// Ends the partitions that are still open, and has the stages fire what remains.
    fn drain(&mut self) {
        for index in 0..self.partitions.len() {
            let partition = &mut self.partitions[index];
            partition.is_drained = !std::mem::replace(&mut partition.ended, true);
            partition.timeline.decide(None);
            self.align(index, self.aligner.inputs()[index].1);
        }
        self.emit();
        self.signal_last_time();
        self.consumer.signal(Signal::Drain);
    }

    fn settle(&mut self, cut_short: bool, control: &Control) {
        self.consumer.signal(Signal::Tick { now: Instant::now(), pace: Pace::Quiet });
        self.settled = true;
        control.update(|state| {
            state.settled += 1;
            state.cut_short |= cut_short;
        });
    }
}
