//! A thread that does the waiting for a source, and pushes what it gets into a queue.

use std::{
    panic::resume_unwind,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::{Abandoned, Batch, Flow, Input, Pushed, Source, input};
use crate::BoxError;

/// How long a side thread has to exit, before it is taken to be stuck.
const GRACE: Duration = Duration::from_millis(200);
/// How often a closed feeder's queue is emptied while its thread is awaited.
const EMPTY_EVERY: Duration = Duration::from_micros(200);

/// What a feeder's thread does.
pub(super) trait Feed: Send + 'static {
    type Record: Send + 'static;

    /// Sends records until there are no more, or until `closed` holds a message. Whatever it has
    /// taken by then it must still send.
    fn run(self, input: &Input<Self::Record>, closed: &Receiver<()>);

    /// Whether it is sure to return once it is closed, which the user's own code is not.
    fn always_returns(&self) -> bool;
}

pub(super) struct Feeder<F: Feed> {
    /// The feed and its end of the queue, until the first poll starts the thread.
    pub unstarted: Option<(F, Input<F::Record>)>,
    always_returns: bool,
    /// Holds a message once the source is closed.
    closed: (Sender<()>, Receiver<()>),
    pushed: Pushed<F::Record>,
    thread: Option<SideThread>,
}

impl<F: Feed> Feeder<F> {
    pub fn new(feed: F) -> Self {
        let (input, pushed) = input();
        Self {
            always_returns: feed.always_returns(),
            unstarted: Some((feed, input)),
            closed: bounded(1),
            pushed,
            thread: None,
        }
    }

    pub fn poll(&mut self, batch: &mut Batch<'_, F::Record>) -> Result<Flow, BoxError> {
        if let Some((feed, input)) = self.unstarted.take() {
            let closed = self.closed.1.clone();
            let thread = SideThread::spawn("weirline-feeder", move || feed.run(&input, &closed))?;
            self.thread = Some(thread);
        }
        let room = batch.room();
        let flow = self.pushed.poll(batch);
        let Some(thread) = &mut self.thread else { return flow };
        match flow {
            // The thread is over. If it panicked, that goes on from here, as the source's own.
            Err(error) if error.is::<Abandoned>() => {
                if let Some(Err(panic)) = thread.thread.take().map(JoinHandle::join) {
                    resume_unwind(panic);
                }
                Err(error)
            }
            // The last polls go on until the thread has sent all that it took.
            Ok(Flow::More | Flow::Quiet(_)) if !self.closed.1.is_empty() => {
                if batch.room() < room || self.always_returns {
                    thread.stuck_after = None;
                }
                if Instant::now() >= thread.start_grace() {
                    return Ok(Flow::Quiet(None));
                }
                if batch.room() == room {
                    _ = thread.alive.recv_timeout(EMPTY_EVERY);
                }
                Ok(Flow::More)
            }
            flow => flow,
        }
    }

    pub fn close(&mut self) {
        _ = self.closed.0.try_send(());
        self.thread.as_mut().map(SideThread::start_grace);
    }

    pub fn abort(&mut self) {
        self.pushed.close();
        self.close();
    }
}

impl<F: Feed> Drop for Feeder<F> {
    fn drop(&mut self) {
        self.abort();
    }
}

/// A source's own thread. It is joined when dropped, unless it is stuck in the user's code.
pub(crate) struct SideThread {
    thread: Option<JoinHandle<()>>,
    /// Disconnects when the thread exits.
    alive: Receiver<()>,
    /// When to give up waiting for that, once the thread has been told to exit.
    stuck_after: Option<Instant>,
}

impl SideThread {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let (dropped_on_exit, alive) = bounded(0);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _dropped_on_exit = dropped_on_exit;
            work();
        })?;
        Ok(Self { thread: Some(thread), alive, stuck_after: None })
    }

    /// Starts the time that the thread has to exit, and returns when that is up. Starting it before
    /// the drop lets the times of many threads run together.
    fn start_grace(&mut self) -> Instant {
        *self.stuck_after.get_or_insert_with(|| Instant::now() + GRACE)
    }
}

impl Drop for SideThread {
    fn drop(&mut self) {
        let deadline = self.start_grace();
        if self.alive.recv_deadline(deadline) != Err(RecvTimeoutError::Timeout) {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
