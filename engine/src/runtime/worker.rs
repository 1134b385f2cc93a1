//! A worker's loop: feeds its task the senders' batches, watermarks and barriers, and tells the task's
//! consumers how far it has got.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use crossbeam_channel::Receiver;
use weirline_operators::{InputState, Place};

use super::{
    Arrivals, Barrier, Pace, Signal, ThreadContext,
    control::Command,
    typed_task::{AnyTask, Received},
};
use crate::{
    Site,
    error::ErrorContext,
    exchange::{Exchange, SenderProgress, WorkerChannel},
    status::{Activity, WorkerGauge},
};

/// The longest that a worker sleeps on a deadline of the job's clock, which may be set meanwhile.
const LONGEST_SLEEP: i64 = 1000;

pub(super) struct Worker {
    context: ThreadContext,
    commands: Receiver<Command>,
    exchange: Arc<Exchange>,
    channel: Arc<WorkerChannel>,
    task: Box<dyn AnyTask>,
    gauge: Arc<WorkerGauge>,
    /// The frontier and state that the task's consumers were last given.
    announced: (Place, InputState),
    at_barrier: Arrivals,
    /// Set at the job's last barrier. Whatever the clock fired after that would be in no checkpoint,
    /// and would fire again after a restart.
    is_finished: bool,
}

impl Worker {
    /// `inputs` are the threads that send to it, with `None` for any that never holds it back.
    pub fn new(
        context: ThreadContext,
        exchange: Arc<Exchange>,
        task: Box<dyn AnyTask>,
        inputs: Vec<Option<usize>>,
    ) -> Self {
        let channel = Arc::clone(&exchange.channels[context.meter.index]);
        let weak = Arc::downgrade(&channel);
        let depth = move || weak.upgrade().map_or(0, |channel| channel.depth());
        let ThreadContext { control, meter, .. } = &context;
        Self {
            commands: control.commands(),
            gauge: control.registry.worker(meter, inputs, exchange.delivery.capacity, depth),
            context,
            exchange,
            channel,
            task,
            announced: (Place::FIRST, InputState::Active),
            at_barrier: Arrivals::default(),
            is_finished: false,
        }
    }

    /// Runs until the job is over. `site` is the kind of the user's code that the task runs.
    pub fn run(mut self, site: Site) {
        let control = Arc::clone(&self.context.control);
        let error_context = ErrorContext::new(site, self.exchange.node);
        let work = || {
            if !self.task.restore() {
                let problem = "the checkpoint holds the state of another kind of operator";
                control.fail(error_context, problem);
            }
            self.work();
        };
        control.guard(error_context.node, || error_context.run(work));
    }

    fn work(&mut self) {
        let (control, channel) = (Arc::clone(&self.context.control), Arc::clone(&self.channel));
        control.subscribe(Arc::clone(&channel).into());
        self.task.signal(Signal::Open);
        let mut burst = 0;
        // Emptying a part of the channel at once wakes a blocked sender once, not for each batch.
        let longest_burst = self.exchange.delivery.capacity.div_ceil(8);
        loop {
            while !self.commands.is_empty() {
                match self.commands.try_recv() {
                    Ok(Command::Commit) => {
                        self.task.signal(Signal::Commit);
                        control.confirm_commit();
                    }
                    Ok(Command::Exit) => return self.task.signal(Signal::Close),
                    // Barriers and endings reach a worker through its channel.
                    _ => {}
                }
            }
            if control.is_halted() {
                return;
            }
            if self.task.reads_clock() && !self.is_finished {
                self.task.tick(control.settings.clock.now());
            }
            channel.taken.fetch_add(burst, SeqCst);
            let now = self.take_burst();
            burst = self.task.receive(longest_burst);
            let pace = if burst == 0 { Pace::Quiet } else { Pace::Busy };
            self.task.signal(Signal::Tick { now, pace });
            if burst == 0 {
                let deadline = self.deadline(now);
                burst = self.context.spend(Activity::Waiting, || self.task.wait(deadline));
            }
        }
    }

    /// Takes the messages that have been received, tells the status of them, and returns the time
    /// when that was done.
    fn take_burst(&mut self) -> Instant {
        self.task.tally(&mut self.gauge.tally(), Instant::now());
        let mut fired_by = None;
        while !self.context.control.is_halted()
            && let Some(received) = self.task.next_message()
        {
            match received {
                Received::Progress(progress) => {
                    fired_by = fired_by.or(self.take_progress(progress))
                }
                Received::Signal(signal) => self.take_signal(signal),
                Received::Nothing => {}
            }
        }
        self.announce();
        self.publish(fired_by)
    }

    /// Gives the task a sender's watermark. If that fires anything, returns when the sender emitted it.
    fn take_progress(&mut self, progress: SenderProgress) -> Option<Instant> {
        let SenderProgress { input, frontier, state, emitted, .. } = progress;
        let (_, old_state) = self.task.aligner().inputs()[input as usize];
        if state != old_state {
            self.exchange.wakings.worker_hears(old_state, state, self.task.watermark());
        }
        let has_fired = self.task.progress(input as usize, frontier, state);
        self.announce();
        emitted.filter(|_| has_fired)
    }

    fn take_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Barrier(barrier) => self.take_barrier(barrier),
            Signal::LastTime(time) => self.task.saw(time),
            Signal::Drain => self.task.drain(),
            _ => unreachable!("no other signal crosses a channel"),
        }
        self.announce();
    }

    /// Once the barrier has come from every input, saves the task's state and passes the barrier on.
    /// A sender waits after its barrier, so nothing that follows one has to be set aside meanwhile.
    fn take_barrier(&mut self, barrier: Barrier) {
        if !self.at_barrier.is_last_of(self.task.aligner().inputs().len()) {
            return;
        }
        if self.task.is_saved() {
            self.rise_to_stage_watermark();
            if let Some(snapshot) = self.task.snapshot(self.exchange.node) {
                self.context.control.add_snapshot(snapshot);
            }
        }
        self.announce();
        self.publish(None);
        self.is_finished = barrier.is_last;
        self.task.signal(Signal::Barrier(barrier));
        self.context.wait_at(barrier);
    }

    /// Idleness can leave a stage's workers at different watermarks, but keys may move between
    /// them on a restore, so a checkpoint has one for all: the highest.
    fn rise_to_stage_watermark(&mut self) {
        let (control, stage) = (&self.context.control, self.exchange.node);
        let (own, workers) = (self.task.watermark(), self.exchange.channels.len());
        control.update(|state| state.barriers.add_watermark(stage, own));
        self.context.spend(Activity::Checkpointing, || {
            control.wait_until(|state| state.barriers.stage_watermark(stage, workers).is_some());
        });
        let highest = control.lock().barriers.stage_watermark(stage, workers);
        if let Some(highest) = highest.filter(|&highest| highest > own) {
            self.task.rise_to(Place::at(highest));
        }
    }

    /// Gives the task's consumers its results, and tells them how far it has got.
    fn announce(&mut self) {
        let (frontier, state) = self.task.flush();
        let (_, old_state) = self.announced;
        if self.announced == (frontier, state) || old_state == InputState::Ended {
            return;
        }
        self.announced = (frontier, state);
        if state == InputState::Ended {
            self.task.signal(Signal::LastTime(self.task.last_result_time()));
        }
        if state == InputState::Ended && self.task.is_drained() {
            self.task.signal(Signal::Progress(frontier, old_state));
            self.task.signal(Signal::Drain);
        } else {
            self.task.signal(Signal::Progress(frontier, state));
        }
    }

    /// Shows the task in the job's status, and returns the time.
    fn publish(&mut self, fired_by: Option<Instant>) -> Instant {
        let (now, status) = (Instant::now(), self.task.status());
        self.context.control.note_held(status.held);
        self.gauge.publish(status, fired_by.map(|emitted| now - emitted));
        now
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let by_clock = self.task.clock_deadline().filter(|_| !self.is_finished).map(|deadline| {
            let left = deadline.saturating_sub(self.context.control.settings.clock.now());
            now + Duration::from_millis(left.clamp(0, LONGEST_SLEEP) as u64)
        });
        by_clock.into_iter().chain(self.task.consumer_deadline()).min()
    }
}
