//! The thread that takes checkpoints and ends the job.
//!
//! Every orderly end is the same: the source threads settle, one last barrier flushes each stage,
//! its checkpoint is stored and committed, and the threads are told to exit.

use std::{
    sync::Arc,
    task::Waker,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::{Control, Ending, control::State, thread::Unstarted};
use crate::{Error, Outcome, Report, checkpoint::CheckpointStore};

/// How long a halted job waits for threads that are in the user's code, before it lets them go.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Coordinator {
    control: Arc<Control>,
    store: Option<CheckpointStore>,
    threads: Vec<JoinHandle<()>>,
}

impl Coordinator {
    pub fn new(control: Arc<Control>, store: Option<CheckpointStore>) -> Self {
        Self { control, store, threads: Vec::new() }
    }

    /// Has the first checkpoint taken before any source is polled. Call it before `run`.
    pub fn checkpoint_at_start(&self) {
        self.control.command(|state| (state.wanted, state.commands.barrier) = (1, 1));
    }

    pub fn run(mut self, threads: Vec<Unstarted>) {
        let control = Arc::clone(&self.control);
        control.guard(0, || {
            if let Err(error) = self.supervise(threads) {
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

    fn supervise(&mut self, threads: Vec<Unstarted>) -> Result<(), Error> {
        let sources = threads.iter().filter(|thread| thread.is_source()).count();
        // Workers first, so that no source finds its channels unread.
        for thread in threads.into_iter().rev() {
            self.threads.push(thread.start(self.store.as_ref().map(CheckpointStore::lease))?);
        }
        let interval = self.store.as_ref().map(CheckpointStore::interval);
        for barrier in 1.. {
            let due = interval.and_then(|interval| Instant::now().checked_add(interval));
            self.wait(due, |state| state.settled == sources || state.wanted >= barrier)?;
            let is_last = self.control.lock().settled == sources;
            self.checkpoint(barrier, is_last)?;
            if is_last {
                break;
            }
        }
        self.control.command(|state| state.commands.exit = true);
        self.wait(None, |state| state.exited == self.threads.len())
    }

    /// Waits until `done` or `until`. Fails if the job halts or overruns the deadline of a stop.
    fn wait(&self, until: Option<Instant>, done: impl Fn(&State) -> bool) -> Result<(), Error> {
        let deadline = |state: &State| until.into_iter().chain(state.stop_by).min();
        let over = |state: &State| state.error.is_some() || done(state);
        let state = loop {
            let round = self.control.registry.tick(self.control.settings.clock.elapsed());
            let state = self.control.wait(|s| deadline(s).into_iter().chain([round]).min(), over);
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

    fn checkpoint(&mut self, barrier: u64, is_last: bool) -> Result<(), Error> {
        self.control
            .command(|state| (state.commands.barrier, state.commands.is_last) = (barrier, is_last));
        self.wait(None, |state| state.arrived == self.threads.len())?;
        let counts = self.control.registry.counts();
        let snapshots = self.control.update(|state| {
            (state.arrived, state.released) = (0, barrier);
            std::mem::take(&mut state.snapshots)
        });
        // The job runs on while the copies of its state are encoded and written.
        let Some(store) = &mut self.store else { return Ok(()) };
        let id = store.store(snapshots, counts)?;
        self.control
            .command(|state| (state.commands.committed, state.checkpoint) = (barrier, Some(id)));
        self.wait(None, |state| state.commits == self.threads.len())?;
        self.control.update(|state| (state.commits, state.confirmed) = (0, barrier));
        Ok(())
    }

    fn finish(self) -> Result<Report, Error> {
        let (given_up, threads) = (Instant::now() + GRACE, self.threads.len());
        let state = self.control.wait(|_| Some(given_up), |state| state.exited == threads);
        let (all_exited, error) = (state.exited == threads, state.error.clone());
        let outcome = match state.commands.ending.filter(|_| state.cut_short) {
            None => Outcome::Ended,
            Some(Ending::Drain) => Outcome::Drained,
            Some(Ending::Stop) => Outcome::Stopped,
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
