//! The thread that takes checkpoints and ends the job.
//!
//! Every orderly end is the same: the source threads stop reading, one last barrier flushes each
//! stage, its checkpoint is stored and committed, and the threads are told to exit.

use std::{
    sync::Arc,
    task::Waker,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::{
    Barrier, Control, Ending,
    control::{Command, JobState},
    thread::Unstarted,
};
use crate::{Error, Outcome, Report, checkpoint::CheckpointStore};

/// How long a halted job waits for threads that are in the user's code, before it lets them go.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Coordinator {
    control: Arc<Control>,
    store: Option<CheckpointStore>,
    unstarted: Vec<Unstarted>,
    threads: Vec<JoinHandle<()>>,
    /// A barrier that was started before the threads were.
    first_barrier: Option<Barrier>,
}

impl Coordinator {
    pub fn new(
        control: Arc<Control>,
        store: Option<CheckpointStore>,
        unstarted: Vec<Unstarted>,
    ) -> Self {
        Self { control, store, unstarted, threads: Vec::new(), first_barrier: None }
    }

    /// Has the first checkpoint taken before any source is polled. Call it before `run`.
    pub fn checkpoint_at_start(&mut self) {
        self.control.lock().barriers.request();
        self.first_barrier = Some(self.start_barrier(self.unstarted.len(), false));
    }

    pub fn run(mut self) {
        let control = Arc::clone(&self.control);
        control.guard(0, || {
            if let Err(error) = self.supervise() {
                control.halt(error);
            }
        });
        let result = self.finish();
        control.unsubscribe_all();
        let awaiting = control.update(|state| {
            state.result = Some(result);
            std::mem::take(&mut state.awaiting_result)
        });
        awaiting.into_iter().for_each(Waker::wake);
    }

    fn supervise(&mut self) -> Result<(), Error> {
        let sources = self.unstarted.iter().filter(|thread| thread.is_source()).count();
        // Workers first, so that no source finds its channels unread.
        for thread in std::mem::take(&mut self.unstarted).into_iter().rev() {
            self.threads.push(thread.start(self.store.as_ref().map(CheckpointStore::lease))?);
        }
        if let Some(barrier) = self.first_barrier {
            self.finish_checkpoint(barrier)?;
        }
        let interval = self.store.as_ref().map(CheckpointStore::interval);
        let is_input_over = |state: &JobState| state.finished_source_threads == sources;
        loop {
            let due = interval.and_then(|interval| Instant::now().checked_add(interval));
            self.wait(due, |state| is_input_over(state) || state.barriers.is_requested())?;
            let is_last = is_input_over(&self.control.lock());
            let barrier = self.start_barrier(self.threads.len(), is_last);
            self.finish_checkpoint(barrier)?;
            if is_last {
                break;
            }
        }
        self.control.update_and_wake(|state| state.command(Command::Exit));
        self.wait(None, |state| state.exited_threads == self.threads.len())
    }

    /// Starts a checkpoint, by giving the source threads a barrier to send.
    fn start_barrier(&self, threads: usize, is_last: bool) -> Barrier {
        self.control.update_and_wake(|state| {
            let barrier = state.barriers.start(threads, is_last);
            state.command(Command::Checkpoint(barrier));
            barrier
        })
    }

    /// Waits until `barrier` has reached every thread, stores their snapshots, and has them commit.
    fn finish_checkpoint(&mut self, barrier: Barrier) -> Result<(), Error> {
        self.wait(None, |state| state.barriers.have_all_saved())?;
        let counts = self.control.registry.counts();
        let snapshots = self.control.update(|state| state.barriers.release());
        // The job runs on while the copies of its state are encoded and written.
        let Some(store) = &mut self.store else { return Ok(()) };
        let id = store.store(snapshots, counts)?;
        self.control.update_and_wake(|state| {
            state.checkpoint = Some(id);
            state.barriers.start_commit(self.threads.len());
            state.command(Command::Commit);
        });
        self.wait(None, |state| state.barriers.is_complete(barrier.number))
    }

    /// Waits until `done` or `until`. Fails if the job halts or overruns the deadline of a stop.
    fn wait(&self, until: Option<Instant>, done: impl Fn(&JobState) -> bool) -> Result<(), Error> {
        let deadline = |state: &JobState| until.into_iter().chain(state.stop_by).min();
        let over = |state: &JobState| state.error.is_some() || done(state);
        let state = loop {
            let next_tick = self.control.registry.tick(self.control.settings.clock.elapsed());
            let state =
                self.control.wait(|s| deadline(s).into_iter().chain([next_tick]).min(), over);
            if over(&state) || deadline(&state).is_some_and(|due| Instant::now() >= due) {
                break state;
            }
        };
        match (&state.error, state.stop_by) {
            (Some(error), _) => Err(error.clone()),
            (_, Some(stop_by)) if !done(&state) && Instant::now() >= stop_by => {
                Err(Error::StopTimedOut)
            }
            _ => Ok(()),
        }
    }

    fn finish(self) -> Result<Report, Error> {
        let (given_up, threads) = (Instant::now() + GRACE, self.threads.len());
        let state = self.control.wait(|_| Some(given_up), |state| state.exited_threads == threads);
        let (all_exited, error) = (state.exited_threads == threads, state.error.clone());
        let outcome = match state.ending.filter(|_| state.is_cut_short) {
            None => Outcome::Ended,
            Some((Ending::Drain, _)) => Outcome::Drained,
            Some((Ending::Stop, _)) => Outcome::Stopped,
        };
        let (checkpoint, restored) = (state.checkpoint, state.restored.clone());
        drop(state);
        for thread in self.threads {
            if all_exited || thread.is_finished() {
                _ = thread.join();
            } else {
                tracing::warn!(
                    thread = thread.thread().name(),
                    "left running: it is stuck in user code"
                );
            }
        }
        error.map_or_else(
            || Ok(Report { restored, ..self.control.registry.report(outcome, checkpoint) }),
            Err,
        )
    }
}
