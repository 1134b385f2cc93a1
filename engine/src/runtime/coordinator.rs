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
use crate::{Error, Outcome, Report, checkpoint::Archive};

/// How long a halted job waits for threads that are in the user's code, before it lets them go.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Coordinator {
    control: Arc<Control>,
    archive: Option<Archive>,
    threads: Vec<JoinHandle<()>>,
}

impl Coordinator {
    pub fn new(control: Arc<Control>, archive: Option<Archive>) -> Self {
        Self { control, archive, threads: Vec::new() }
    }

    /// Has the first checkpoint taken before any source is polled. Call it before `run`.
    pub fn checkpoint_at_start(&self) {
        self.control.order(|state| (state.wanted, state.orders.barrier) = (1, 1));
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
            self.threads.push(thread.start(self.archive.as_ref().map(Archive::lease))?);
        }
        let interval = self.archive.as_ref().map(Archive::interval);
        for barrier in 1.. {
            let due = interval.and_then(|interval| Instant::now().checked_add(interval));
            self.wait(due, |state| state.settled == sources || state.wanted >= barrier)?;
            let is_last = self.control.lock().settled == sources;
            self.checkpoint(barrier, is_last)?;
            if is_last {
                break;
            }
        }
        self.control.order(|state| state.orders.exit = true);
        self.wait(None, |state| state.exited == self.threads.len())
    }

    /// Waits until `done` or `until`. Fails if the job halts or overruns the deadline of a stop.
    fn wait(&self, until: Option<Instant>, done: impl Fn(&State) -> bool) -> Result<(), Error> {
        let deadline = |state: &State| until.into_iter().chain(state.stop_by).min();
        let over = |state: &State| state.error.is_some() || done(state);
        let state = loop {
            let round = self.control.board.patrol(self.control.settings.clock.elapsed());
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
            .order(|state| (state.orders.barrier, state.orders.is_last) = (barrier, is_last));
        self.wait(None, |state| state.arrived == self.threads.len())?;
        let counts = self.control.board.counts();
        let deposits = self.control.update(|state| {
            (state.arrived, state.released) = (0, barrier);
            std::mem::take(&mut state.deposits)
        });
        // The job runs on while the copies of its state are encoded and written.
        let Some(archive) = &mut self.archive else { return Ok(()) };
        let id = archive.store(deposits, counts)?;
        self.control
            .order(|state| (state.orders.committed, state.checkpoint) = (barrier, Some(id)));
        self.wait(None, |state| state.commits == self.threads.len())?;
        self.control.update(|state| (state.commits, state.confirmed) = (0, barrier));
        Ok(())
    }

    fn finish(self) -> Result<Report, Error> {
        let (given_up, threads) = (Instant::now() + GRACE, self.threads.len());
        let state = self.control.wait(|_| Some(given_up), |state| state.exited == threads);
        let (all_exited, error) = (state.exited == threads, state.error.clone());
        let outcome = match state.orders.ending.filter(|_| state.cut_short) {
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
            || Ok(Report { restored, ..self.control.board.report(outcome, checkpoint) }),
            Err,
        )
    }
}
