//! Inputs that may keep a reader waiting, each read by a thread of its own.

use std::{
    io,
    task::Waker,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, bounded};

use super::{
    Decode, FileError,
    follow::{Follower, Next, Step},
    splitter::{LARGE_CHUNK, Splitter},
};

/// How often a followed file and its name are looked at.
const WATCH_EVERY: Duration = Duration::from_millis(25);

/// `None` is the end of input.
type NextStep = Result<Option<Step>, FileError>;

/// The thread that reads a live input.
pub(super) struct InputThread {
    pub steps: Receiver<NextStep>,
    /// Dropped to stop the thread.
    running: Option<Sender<()>>,
    /// Absent for a pipe, whose read cannot be interrupted.
    thread: Option<JoinHandle<()>>,
}

/// The thread's side of a [`InputThread`].
struct StepSender {
    steps: Sender<NextStep>,
    running: Receiver<()>,
    waker: Waker,
}

impl InputThread {
    pub fn of_pipe<D: Decode>(splitter: Splitter<D>, waker: Waker) -> io::Result<Self> {
        let mut input_thread = Self::start(waker, |step_sender| step_sender.read_pipe(splitter))?;
        input_thread.thread = None;
        Ok(input_thread)
    }

    pub fn of_log<D: Decode>(follower: Follower<D>, waker: Waker) -> io::Result<Self> {
        Self::start(waker, |step_sender| step_sender.follow(follower))
    }

    fn start(waker: Waker, work: impl FnOnce(&StepSender) + Send + 'static) -> io::Result<Self> {
        let ((sender, steps), (running, is_running)) = (bounded(4), bounded(0));
        let step_sender = StepSender { steps: sender, running: is_running, waker };
        let thread = thread::Builder::new().name("weirline-input".into());
        let thread = thread.spawn(move || work(&step_sender))?;
        Ok(Self { steps, running: Some(running), thread: Some(thread) })
    }

    pub fn stop(&mut self) {
        self.running = None;
    }
}

impl Drop for InputThread {
    fn drop(&mut self) {
        self.stop();
        self.steps = crossbeam_channel::never();
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}

impl StepSender {
    fn is_running(&self) -> bool {
        self.running.try_recv().is_err_and(|error| error.is_empty())
    }

    fn read_pipe<D: Decode>(&self, mut splitter: Splitter<D>) {
        while self.is_running() {
            let message = splitter.next(LARGE_CHUNK).map(|chunk| chunk.map(Step::from));
            let goes_on = matches!(message, Ok(Some(_)));
            let is_sent = self.steps.send(message).is_ok();
            self.waker.wake_by_ref();
            if !(is_sent && goes_on) {
                break;
            }
        }
    }

    /// Never waits past the next look at the log, so that no rotation is missed while the
    /// partition is paused or its thread is blocked.
    fn follow<D: Decode>(&self, mut follower: Follower<D>) {
        let (mut unsent, mut watch_at) = (None, Instant::now());
        while self.is_running() {
            if Instant::now() >= watch_at {
                follower.watch();
                watch_at = Instant::now() + WATCH_EVERY;
            }
            let message = match unsent.take() {
                Some(message) => message,
                None => match follower.next() {
                    Ok(Next::Step(step)) => Ok(Some(step)),
                    Ok(Next::End) => Ok(None),
                    Err(error) => Err(error),
                    Ok(Next::Wait) => match self.running.recv_deadline(watch_at) {
                        Err(RecvTimeoutError::Timeout) => continue,
                        _ => return,
                    },
                },
            };
            let goes_on = matches!(message, Ok(Some(_)));
            match self.steps.send_deadline(message, watch_at) {
                Err(SendTimeoutError::Timeout(message)) => unsent = Some(message),
                sent => {
                    self.waker.wake_by_ref();
                    if !(sent.is_ok() && goes_on) {
                        return;
                    }
                }
            }
        }
    }
}
