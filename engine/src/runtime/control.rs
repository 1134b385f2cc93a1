//! The control plane: what every thread of a job shares.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Wake, Waker},
    thread::ThreadId,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Barrier, Settings, barrier::Barriers};
use crate::{
    BoxError, Error, Origin, Report, Site,
    checkpoint::{Restored, Snapshot},
    error::ErrorContext,
    gates::Gates,
    status::Registry,
};

/// Once a worker holds more records than this, partitions are kept closer in step.
const MANY_HELD: usize = 1 << 16;

/// A way to finish before the input does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Drain,
    Stop,
}

/// What the coordinator or a handle tells the threads. All get the same commands in the same order,
/// so that no checkpoint can hold half a drain.
#[derive(Clone, Copy, Debug)]
pub(super) enum Command {
    /// Source threads send this barrier downstream, and save their positions.
    Checkpoint(Barrier),
    /// The checkpoint is stored: tell the sources and sinks.
    Commit,
    /// Source threads stop reading.
    End(Ending),
    Exit,
}

/// All that changes under the job's lock.
#[derive(Default)]
pub(super) struct JobState {
    /// The way to each thread.
    commands: Vec<Sender<Command>>,
    pub barriers: Barriers,
    /// The number of the last checkpoint that was stored or restored.
    pub checkpoint: Option<u64>,
    pub restored: Option<Restored>,
    /// The stop or drain that was asked for first, and the thread that asked.
    pub ending: Option<(Ending, ThreadId)>,
    pub stop_by: Option<Instant>,
    /// How many source threads will read no more.
    pub finished_source_threads: usize,
    /// How many still read, other than in the background.
    pub foreground_source_threads: usize,
    /// Whether any in the foreground finished before its input did.
    pub is_cut_short: bool,
    pub exited_threads: usize,
    pub error: Option<Error>,
    pub result: Option<Result<Report, Error>>,
    pub awaiting_result: Vec<Waker>,
}

impl JobState {
    /// Queues a command for every thread. Call it within [`Control::update_and_wake`].
    pub fn command(&self, command: Command) {
        for thread in &self.commands {
            // Only a thread that has exited refuses it.
            _ = thread.send(command);
        }
    }
}

pub(crate) struct Control {
    pub settings: Settings,
    pub registry: Registry,
    pub gates: Arc<Gates>,
    state: Mutex<JobState>,
    changed: Condvar,
    is_halted: AtomicBool,
    has_held_many: AtomicBool,
    /// Dropped when the job halts, which disconnects `halt_signal`.
    halt_sender: Mutex<Option<Sender<()>>>,
    halt_signal: Receiver<()>,
    wakers: Arc<ThreadWakers>,
}

/// Wakes every thread of the job.
#[derive(Default)]
struct ThreadWakers(Mutex<Vec<Waker>>);

impl Wake for ThreadWakers {
    fn wake(self: Arc<Self>) {
        self.0.lock().iter().for_each(Waker::wake_by_ref);
    }
}

impl Control {
    pub fn new(settings: Settings, registry: Registry) -> Self {
        let wakers = Arc::<ThreadWakers>::default();
        settings.clock.subscribe(Arc::clone(&wakers).into());
        let (halt_sender, halt_signal) = bounded(0);
        Self {
            settings,
            registry,
            gates: Arc::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
            is_halted: false.into(),
            has_held_many: false.into(),
            halt_sender: Mutex::new(Some(halt_sender)),
            halt_signal,
            wakers,
        }
    }

    pub fn is_durable(&self) -> bool {
        self.settings.checkpoints.is_some()
    }

    /// Whether the program has asked for a checkpoint, stop or drain that is not yet complete.
    pub fn is_flushing(&self) -> bool {
        let state = self.lock();
        state.barriers.is_awaited() || state.ending.is_some()
    }

    /// The thread that asked for a stop or drain, if any has.
    pub fn ended_by(&self) -> Option<ThreadId> {
        self.lock().ending.map(|(_, thread)| thread)
    }

    /// Notes how many records a worker holds until their turn in the canonical run.
    pub fn note_held(&self, records: usize) {
        if records > MANY_HELD && !self.has_held_many() {
            self.has_held_many.store(true, Ordering::Relaxed);
        }
    }

    /// Whether a worker has ever held very many records. Then even a partition that is in order is
    /// paced as one whose records have to be held.
    pub fn has_held_many(&self) -> bool {
        self.has_held_many.load(Ordering::Relaxed)
    }

    /// The queue of commands for a new thread. Call it before the job starts, to miss none.
    pub(super) fn commands(&self) -> Receiver<Command> {
        let (sender, receiver) = unbounded();
        self.lock().commands.push(sender);
        receiver
    }

    /// Has `waker` woken by each command, by a halt and by a manual clock.
    pub fn subscribe(&self, waker: Waker) {
        self.wakers.0.lock().push(waker);
    }

    pub(super) fn unsubscribe_all(&self) {
        self.wakers.0.lock().clear();
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, JobState> {
        self.state.lock()
    }

    /// Changes the state, and wakes those that wait on it.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut JobState) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// As `update`, and wakes every thread as well.
    pub(super) fn update_and_wake<R>(&self, change: impl FnOnce(&mut JobState) -> R) -> R {
        let result = self.update(change);
        Arc::clone(&self.wakers).wake();
        result
    }

    /// Waits until `done`, or until the moment that `deadline` gives.
    pub(super) fn wait(
        &self,
        deadline: impl Fn(&JobState) -> Option<Instant>,
        done: impl Fn(&JobState) -> bool,
    ) -> MutexGuard<'_, JobState> {
        let mut state = self.lock();
        while !done(&state) {
            match deadline(&state) {
                Some(deadline) if Instant::now() >= deadline => break,
                Some(deadline) => _ = self.changed.wait_until(&mut state, deadline),
                None => self.changed.wait(&mut state),
            }
        }
        state
    }

    /// Waits until `done`, or until the job halts.
    pub(super) fn wait_until(&self, done: impl Fn(&JobState) -> bool) {
        drop(self.wait(|_| None, |state| state.error.is_some() || done(state)));
    }

    /// Sleeps, but not past a halt.
    pub fn sleep(&self, duration: Duration) {
        _ = self.halt_signal.recv_timeout(duration);
    }

    pub fn add_snapshot(&self, snapshot: Snapshot) {
        self.lock().barriers.add_snapshot(snapshot);
    }

    /// A thread has told its sources and sinks that the last checkpoint is stored.
    pub fn confirm_commit(&self) {
        self.update(|state| {
            // One of them may have failed to commit, and then the checkpoint is not complete.
            if state.error.is_none() {
                state.barriers.thread_committed();
            }
        });
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.is_halted.load(Ordering::Acquire)
    }

    /// A channel that is ready once the job has halted.
    pub fn halt_signal(&self) -> &Receiver<()> {
        &self.halt_signal
    }

    /// Ends the job with `error`, unless it already has one.
    pub fn halt(&self, error: Error) {
        self.update_and_wake(|state| {
            state.error.get_or_insert(error);
            self.is_halted.store(true, Ordering::Release);
            self.halt_sender.lock().take();
        });
    }

    pub fn origin(&self, ErrorContext { site, node, partition }: ErrorContext) -> Origin {
        Origin { site, operator: self.registry.name(node).into(), partition }
    }

    pub fn fail(&self, error_context: ErrorContext, cause: impl Into<BoxError>) {
        self.halt(Error::failed(self.origin(error_context), cause));
    }

    /// Runs `work` on behalf of a node, and halts the job if it unwinds.
    pub fn guard(&self, node: usize, work: impl FnOnce()) {
        self.catch(node, work).unwrap_or_else(|error| self.halt(error));
    }

    /// Runs `work` on behalf of a node, and makes an error of any unwinding.
    pub(super) fn catch<R>(&self, node: usize, work: impl FnOnce() -> R) -> Result<R, Error> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
            let error_context =
                ErrorContext::taken().unwrap_or(ErrorContext::new(Site::Engine, node));
            Error::unwound(self.origin(error_context), payload)
        })
    }
}
