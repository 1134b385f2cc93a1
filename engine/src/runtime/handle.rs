//! What a program holds of a running job.

use std::{
    fmt,
    ops::Deref,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use weirline_operators::ConfigError;

use super::{Control, Ending, control::Command};
use crate::{Error, Report, Status, checkpoint::Restored, gates::Waiter, status::Diagnosis};

/// Watches and steers a job from any thread. The ways to finish only ask, and return at once;
/// [`Running::join`] waits. Of a drain and a stop, the first asked for holds.
#[derive(Clone)]
pub struct Handle(Arc<Control>);

impl Handle {
    /// What the job is doing. It answers even when every thread is blocked.
    pub fn status(&self) -> Status {
        self.0.registry.status()
    }

    /// Why the next window has not fired, going by the last one to two seconds. To choose the
    /// period, use [`Status::diagnose`].
    pub fn diagnosis(&self) -> Diagnosis {
        self.0.registry.diagnosed_status().1
    }

    /// Gives the job's status and diagnosis to the `metrics` recorder, in series that have the label
    /// `pipeline="name"`. Call it as often as you want them refreshed.
    #[cfg(feature = "metrics")]
    pub fn record_metrics(&self, name: &str) {
        let (status, diagnosis) = self.0.registry.diagnosed_status();
        crate::status::metrics::record(name, &status, &diagnosis);
    }

    /// Reads what the inputs have accepted, then fires every open window, marked
    /// [`Partial`](crate::Firing::Partial).
    pub fn drain(&self) {
        self.end(Ending::Drain);
    }

    /// Reads what the inputs have accepted, and leaves open windows unfired. A job with
    /// checkpoints stores them; any other reports them as [`discarded`](Report::discarded).
    pub fn stop(&self) {
        self.end(Ending::Stop);
    }

    fn end(&self, ending: Ending) {
        self.0.update_and_wake(|state| {
            if state.ending.is_none() {
                state.ending = Some((ending, thread::current().id()));
                state.command(Command::End(ending));
            }
        });
    }

    /// As [`stop`](Self::stop), but fails the job with [`Error::StopTimedOut`] after `limit`.
    pub fn stop_within(&self, limit: Duration) {
        let deadline = Instant::now().checked_add(limit);
        self.0.update(|state| state.stop_by = deadline.into_iter().chain(state.stop_by).min());
        self.stop();
    }

    /// Ends the job at once, with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.halt(Error::Cancelled);
    }

    /// Takes a checkpoint of all that the job has read, waits until it is stored and every source
    /// and sink has committed it, and returns its number. The job's own functions and sinks must
    /// not call this, since it waits for them.
    pub fn checkpoint(&self) -> Result<u64, Error> {
        if !self.0.is_durable() {
            return Err(ConfigError::Invalid("this job has no checkpoints".into()).into());
        }
        let barrier = self.0.update_and_wake(|state| state.barriers.request());
        let state = self
            .0
            .wait(|_| None, |state| state.barriers.is_complete(barrier) || state.result.is_some());
        match &state.result {
            Some(Err(error)) if !state.barriers.is_complete(barrier) => Err(error.clone()),
            _ => Ok(state.checkpoint.expect("a job that did not fail stored its last checkpoint")),
        }
    }

    /// The number of the last checkpoint that the job stored or was restored from.
    pub fn last_checkpoint(&self) -> Option<u64> {
        self.0.lock().checkpoint
    }

    /// The checkpoint that the job went on from, and any damaged ones that it passed over.
    pub fn restored(&self) -> Option<Restored> {
        self.0.lock().restored.clone()
    }

    /// Whether the job is over.
    pub fn is_finished(&self) -> bool {
        self.0.lock().result.is_some()
    }

    /// Waits until the job is over, but no longer than `limit`. Returns whether it is.
    pub fn wait_for(&self, limit: Duration) -> bool {
        let deadline = Instant::now().checked_add(limit);
        let _wait = self.0.gates.wait(Waiter::thread(), None);
        self.0.wait(|_| deadline, |state| state.result.is_some()).result.is_some()
    }

    /// Waits until the job is over, without blocking the thread. Cancel-safe.
    #[cfg(feature = "async")]
    pub async fn finished(&self) -> Result<Report, Error> {
        let poll = |waker: &_| {
            let mut state = self.0.lock();
            crate::queue::enlist(&mut state.awaiting_result, waker);
            state.result.clone().map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        };
        crate::gates::until(poll, |waiter| Some(self.0.gates.wait(waiter, None))).await
    }
}

/// A job that is running, with all the methods of its [`Handle`].
/// Dropping it cancels the job and waits for its threads.
#[derive(Debug)]
#[must_use = "dropping a running job cancels it"]
pub struct Running {
    handle: Handle,
    coordinator: Option<JoinHandle<()>>,
}

impl Running {
    pub(super) fn new(control: Arc<Control>, coordinator: JoinHandle<()>) -> Self {
        Self { handle: Handle(control), coordinator: Some(coordinator) }
    }

    /// A handle for another thread.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits until the job is over.
    pub fn join(self) -> Result<Report, Error> {
        self.wait_for(Duration::MAX);
        self.handle.0.lock().result.clone().expect("it was waited for")
    }
}

impl Deref for Running {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancel();
        self.coordinator.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("is_finished", &self.is_finished())
            .field("last_checkpoint", &self.last_checkpoint())
            .finish_non_exhaustive()
    }
}
