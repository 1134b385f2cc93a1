//! The control plane: what every thread of a job shares.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering},
    },
    task::{Wake, Waker},
    thread::ThreadId,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Settings;
use crate::{
    BoxError, Error, Origin, Report, Site,
    checkpoint::{Restored, Snapshot},
    error::ErrorContext,
    gates::Gates,
    status::{Activity, Counters, Meter, Registry},
};

/// Holding more records than this is worth making partitions take turns.
const CROWD: usize = 1 << 16;

/// A way to finish before the input does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Drain,
    Stop,
}

/// What the threads are commanded to do. Barriers are numbered from 1.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Commands {
    pub ending: Option<Ending>,
    /// The last barrier that was commanded before the ending.
    pub ending_after: u64,
    pub barrier: u64,
    /// Whether that barrier is the job's last.
    pub is_last: bool,
    pub committed: u64,
    pub exit: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub commands: Commands,
    pub error: Option<Error>,
    /// The thread that asked for the ending.
    pub ended_by: Option<ThreadId>,
    pub stop_by: Option<Instant>,
    /// Source threads that will read no more, and whether any was cut short.
    pub settled: usize,
    pub cut_short: bool,
    /// Threads that wait at the current barrier, and what they have saved.
    pub arrived: usize,
    pub snapshots: Vec<Snapshot>,
    pub released: u64,
    /// The last barrier that a handle has asked for, and the last checkpoint stored.
    pub wanted: u64,
    pub checkpoint: Option<u64>,
    pub restored: Option<Restored>,
    /// Threads that have committed it, and the last barrier that all have.
    pub commits: usize,
    pub confirmed: u64,
    pub exited: usize,
    pub result: Option<Result<Report, Error>>,
    pub awaiting_result: Vec<Waker>,
}

pub(crate) struct Control {
    pub settings: Settings,
    pub registry: Registry,
    pub gates: Arc<Gates>,
    state: Mutex<State>,
    changed: Condvar,
    /// Counts changes of the commands, so that looking for one takes no lock.
    epoch: AtomicU64,
    halted: AtomicBool,
    /// Whether a worker has ever held very many records for their turn.
    crowded: AtomicBool,
    /// Disconnects when the job halts.
    halt: (Mutex<Option<Sender<()>>>, Receiver<()>),
    threads: Arc<Threads>,
}

/// Wakes every thread of the job.
#[derive(Default)]
struct Threads(Mutex<Vec<Waker>>);

impl Wake for Threads {
    fn wake(self: Arc<Self>) {
        self.0.lock().iter().for_each(Waker::wake_by_ref);
    }
}

impl Control {
    pub fn new(settings: Settings, registry: Registry) -> Self {
        let threads = Arc::<Threads>::default();
        settings.clock.subscribe(Arc::clone(&threads).into());
        let (sender, receiver) = bounded(0);
        let (state, changed, epoch, halted, crowded) = Default::default();
        let halt = (Mutex::new(Some(sender)), receiver);
        let gates = Arc::default();
        Self { settings, registry, gates, state, changed, epoch, halted, crowded, halt, threads }
    }

    pub fn is_durable(&self) -> bool {
        self.settings.checkpoints.is_some()
    }

    /// Whether the program has asked for a checkpoint, stop or drain that is not yet complete.
    pub fn is_flushing(&self) -> bool {
        let state = self.lock();
        state.wanted > state.confirmed || state.commands.ending.is_some()
    }

    /// The thread that asked for a stop or drain, if any has.
    pub fn ended_by(&self) -> Option<ThreadId> {
        self.lock().ended_by
    }

    /// Hears how many records a worker holds for their turn.
    pub fn note_held(&self, records: usize) {
        if records > CROWD && !self.is_crowded() {
            self.crowded.store(true, Ordering::Relaxed);
        }
    }

    /// Whether any record may be one that a worker has to hold, and not only an out-of-order record.
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    /// Has `waker` woken by each command, by a halt and by a manual clock.
    pub fn subscribe(&self, waker: Waker) {
        self.threads.0.lock().push(waker);
    }

    pub(super) fn unsubscribe_all(&self) {
        self.threads.0.lock().clear();
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and wakes those that wait on it.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// As `update`, and wakes every thread as well.
    pub(super) fn command<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let result = self.update(change);
        self.epoch.fetch_add(1, Ordering::Release);
        Arc::clone(&self.threads).wake();
        result
    }

    /// The commands, if they have changed since `epoch`.
    pub fn new_commands(&self, epoch: &mut u64) -> Option<Commands> {
        let current = self.epoch.load(Ordering::Acquire);
        (std::mem::replace(epoch, current) != current).then(|| self.lock().commands)
    }

    /// Waits until `done`, or until the moment that `deadline` gives.
    pub(super) fn wait(
        &self,
        deadline: impl Fn(&State) -> Option<Instant>,
        done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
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
    pub(super) fn wait_until(&self, done: impl Fn(&State) -> bool) {
        drop(self.wait(|_| None, |state| state.error.is_some() || done(state)));
    }

    /// Sleeps, but not past a halt.
    pub fn sleep(&self, duration: Duration) {
        _ = self.halt.1.recv_timeout(duration);
    }

    pub fn add_snapshot(&self, snapshot: Snapshot) {
        self.lock().snapshots.push(snapshot);
    }

    /// A thread has told its sources and sinks that the last checkpoint is stored.
    pub fn confirm_commit(&self) {
        self.update(|state| state.commits += 1);
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }

    /// A channel that is ready once the job has halted.
    pub fn halt_signal(&self) -> &Receiver<()> {
        &self.halt.1
    }

    /// Ends the job with `error`, unless it already has one.
    pub fn halt(&self, error: Error) {
        self.command(|state| {
            state.error.get_or_insert(error);
            self.halted.store(true, Ordering::Release);
            self.halt.0.lock().take();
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

/// What one thread knows of its job, and how it books its time.
#[derive(Clone)]
pub(crate) struct ThreadContext {
    pub control: Arc<Control>,
    pub meter: Arc<Meter>,
    /// Milliseconds of the job's clock that the thread has been kept from its input.
    pub hindered: Arc<AtomicI64>,
}

impl ThreadContext {
    /// New counters that add to a node's.
    pub fn counters(&self, node: usize) -> Arc<Counters> {
        self.control.registry.counters(node)
    }

    /// Runs `work`, and books its time as `activity`.
    pub fn spend<R>(&self, activity: Activity, work: impl FnOnce() -> R) -> R {
        let clock = &self.control.settings.clock;
        let hinders = !matches!(activity, Activity::Waiting | Activity::Paused);
        let start = hinders.then(|| clock.elapsed());
        self.meter.switch(activity);
        let result = work();
        self.meter.switch(Activity::Busy);
        if let Some(start) = start {
            self.hindered.fetch_add(clock.elapsed() - start, Ordering::Relaxed);
        }
        result
    }

    /// Waits until every thread has saved its state. No record moves meanwhile, so barriers need
    /// no aligning.
    pub fn pass_barrier(&self, barrier: u64) {
        self.control.update(|state| state.arrived += 1);
        self.spend(Activity::Checkpointing, || {
            self.control.wait_until(|state| state.released >= barrier);
        });
    }
}
