//! A worker's thread: takes batches off its channel and feeds them to its task.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use crossbeam_channel::Receiver;
use weirline_operators::{InputState, Item, Key, Place, Task};

use super::{Arrivals, Barrier, Emitter, Pace, Signal, ThreadContext, control::Command};
use crate::{
    Site,
    checkpoint::{Codec, StateEntries},
    error::ErrorContext,
    exchange::{Buffer, Exchange, Mark, Message, Payload},
    status::{Activity, WorkerGauge},
};

/// The longest that a worker sleeps on a deadline of the job's clock, which may be set meanwhile.
const LONGEST_SLEEP: i64 = 1000;

pub(crate) struct Worker<K, T, S, O> {
    pub context: ThreadContext,
    pub exchange: Arc<Exchange<K, T, S>>,
    pub task: Task<K, T, S, O>,
    pub out: Emitter<T, O>,
    pub site: Site,
    pub codec: Option<Codec<K, S, T>>,
    pub gauge: Arc<WorkerGauge>,
    /// What the consumers were last told.
    pub told: (Place, InputState),
    /// Room for a record that came alone.
    pub single: Vec<Item<K, T>>,
    pub(super) commands: Receiver<Command>,
    pub at_barrier: Arrivals,
    /// Set at the job's last barrier. Whatever the clock fired after that would be in no checkpoint,
    /// and would fire again after a restart.
    pub is_finished: bool,
}

impl<K: Key, T: Send + 'static, S: Send + 'static, O: 'static> Worker<K, T, S, O> {
    /// Runs until the job is over, going on from a checkpoint's watermark and state if given.
    pub fn run(mut self, restored: Option<(i64, StateEntries<K, S, T>)>) {
        let (control, error_context) =
            (Arc::clone(&self.context.control), ErrorContext::new(self.site, self.exchange.node));
        let work = || {
            if restored.is_some_and(|(watermark, entries)| {
                !self.task.restore(watermark, entries, &mut self.out)
            }) {
                control.fail(
                    error_context,
                    "the checkpoint holds the state of another kind of operator",
                );
            }
            self.work();
        };
        control.guard(error_context.node, || error_context.run(work));
    }

    fn work(&mut self) {
        let control = Arc::clone(&self.context.control);
        let channel = Arc::clone(&self.exchange.channels[self.context.meter.index]);
        control.subscribe(Arc::clone(&channel).into());
        self.out.signal(Signal::Open);
        let mut burst = Vec::new();
        // Emptying a part of the channel at once wakes a blocked sender once, not for each batch.
        let longest_burst = self.exchange.delivery.capacity.div_ceil(8);
        loop {
            while let Ok(command) = self.commands.try_recv() {
                match command {
                    Command::Commit => {
                        self.out.signal(Signal::Commit);
                        control.confirm_commit();
                    }
                    Command::Exit => return self.out.signal(Signal::Close),
                    // These reach a worker with its input.
                    Command::Checkpoint(_) | Command::End(_) => {}
                }
            }
            if control.is_halted() {
                return;
            }
            if self.task.reads_clock() && !self.is_finished {
                self.task.tick(control.settings.clock.now(), &mut self.out);
            }
            channel.taken.fetch_add(burst.len(), SeqCst);
            let now = self.take(&mut burst);
            burst.extend(channel.receiver.try_iter().take(longest_burst));
            let pace = if burst.is_empty() { Pace::Quiet } else { Pace::Busy };
            self.out.signal(Signal::Tick { now, pace });
            if burst.is_empty() {
                let deadline = self.deadline(now);
                burst.extend(self.context.spend(Activity::Waiting, || match deadline {
                    Some(deadline) => channel.receiver.recv_deadline(deadline).ok(),
                    None => channel.receiver.recv().ok(),
                }));
            }
        }
    }

    /// Takes some batches, tells the status of them, and returns the time when that was done.
    fn take(&mut self, burst: &mut Vec<Option<Message<K, T, S>>>) -> Instant {
        let (received, mut fired_by) = (Instant::now(), None);
        let mut tally = self.gauge.tally();
        for Message { payload, emitted, .. } in burst.iter().flatten() {
            let transit = emitted.map(|emitted| received - emitted);
            tally.batch(payload.counts(), transit, |index| payload.key(index));
        }
        drop(tally);
        for batch in burst.drain(..).flatten() {
            if !self.context.control.is_halted() {
                fired_by = fired_by.or(self.open(batch));
            }
        }
        self.announce();
        self.context.control.note_held(self.task.held());
        self.publish(fired_by)
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let by_clock = self.task.deadline().filter(|_| !self.is_finished).map(|deadline| {
            let left = deadline.saturating_sub(self.context.control.settings.clock.now());
            now + Duration::from_millis(left.clamp(0, LONGEST_SLEEP) as u64)
        });
        by_clock.into_iter().chain(self.out.deadline()).min()
    }

    /// Takes a batch. If its watermark fires anything, returns when that was emitted.
    fn open(&mut self, batch: Message<K, T, S>) -> Option<Instant> {
        let Message { input, payload, frontier, state, emitted, mark } = batch;
        let input = input as usize;
        self.out.counters.taken.add(payload.counts().0);
        match payload {
            Payload::Nothing => {}
            Payload::One(item) => {
                self.single.push(item);
                self.task.records(&mut self.single, &mut self.out);
            }
            Payload::Few(mut buffer) => self.take_buffer(&mut buffer),
            Payload::Many(mut buffer) => {
                self.take_buffer(&mut buffer);
                _ = self.exchange.spare.sender.try_send(buffer);
            }
        }
        if self.task.aligner().inputs()[input].1 == InputState::Idle && state != InputState::Idle {
            self.exchange.high.fetch_max(self.task.watermark(), SeqCst);
            self.exchange.unheard_wakes.fetch_sub(1, SeqCst);
        }
        if state == InputState::Ended || mark == Some(Mark::Drain) {
            self.task.saw(self.exchange.last_time.load(SeqCst));
        }
        let results = self.out.counters.emitted.get();
        self.task.progress(input, frontier, state, &mut self.out);
        match mark {
            Some(Mark::Drain) => self.task.drain(&mut self.out),
            Some(Mark::Barrier(barrier)) => self.barrier(barrier),
            None => {}
        }
        self.announce();
        emitted.filter(|_| self.out.counters.emitted.get() > results)
    }

    fn take_buffer(&mut self, buffer: &mut Buffer<K, T, S>) {
        buffer.partial_rows = 0;
        for partials in buffer.partials.drain(..) {
            self.task.merge(self.exchange.router, partials);
        }
        if !buffer.items.is_empty() {
            self.task.records(&mut buffer.items, &mut self.out);
        }
        for (place, item) in buffer.placed.drain(..) {
            self.task.placed(place, item, &mut self.out);
        }
    }

    /// Tells the consumers how far the task has got.
    fn announce(&mut self) {
        let (frontier, state) = (self.task.frontier(), self.task.state());
        if self.told != (frontier, state) && self.told.1 != InputState::Ended {
            if state == InputState::Ended {
                self.out.signal(Signal::LastTime(self.task.last_result_time()));
            }
            if state == InputState::Ended && self.task.is_drained() {
                self.out.signal(Signal::Progress(frontier, self.told.1));
                self.out.signal(Signal::Drain);
            } else {
                self.out.signal(Signal::Progress(frontier, state));
            }
            self.told = (frontier, state);
        }
        self.out.flush();
    }

    fn publish(&mut self, fired_by: Option<Instant>) -> Instant {
        let now = Instant::now();
        self.gauge.publish(
            &self.task,
            fired_by.map(|emitted| now - emitted),
            &mut self.out.late_by_partition,
        );
        now
    }

    fn barrier(&mut self, barrier: Barrier) {
        if !self.at_barrier.is_last_of(self.task.aligner().inputs().len()) {
            return;
        }
        if let Some(codec) = self.codec {
            self.agree_on_watermark();
            self.task.compact();
            let state = self.task.save(codec.copy);
            self.context.control.add_snapshot(codec.snapshot(
                self.exchange.node,
                self.task.watermark(),
                state,
            ));
        }
        self.announce();
        self.publish(None);
        self.is_finished = barrier.is_last;
        self.out.signal(Signal::Barrier(barrier));
        self.context.wait_at(barrier);
    }

    /// Idleness can leave a stage's workers at different watermarks, but keys may move between
    /// them on a restore, so a checkpoint has one for all: the highest.
    fn agree_on_watermark(&mut self) {
        let (control, stage) = (&self.context.control, self.exchange.node);
        let workers = self.exchange.channels.len();
        control.update(|state| state.barriers.add_watermark(stage, self.task.watermark()));
        self.context.spend(Activity::Checkpointing, || {
            control.wait_until(|state| state.barriers.stage_watermark(stage, workers).is_some());
        });
        let highest = control.lock().barriers.stage_watermark(stage, workers);
        if let Some(highest) = highest.filter(|&highest| highest > self.task.watermark()) {
            self.task.rise_to(Place::at(highest), &mut self.out);
        }
    }
}
