//! Results that the program fetches.

use std::{collections::VecDeque, fmt, task::Waker};

use super::OutboxReader;
use crate::gates::{Waiter, block_until};

/// A stream's records as they come: see [`Stream::results`](crate::Stream::results).
///
/// It ends when the job does, for any reason, so ask [`Running::join`](crate::Running::join)
/// whether that was all. If it is dropped the job runs on, and its results are discarded. But a
/// running job with checkpoints keeps them for its next run, up to
/// [`MAX_ABANDONED_RESULTS`](crate::limits::MAX_ABANDONED_RESULTS).
///
/// For a checkpoint, a result counts as read once the next one is asked for.
#[must_use = "results that are not read are discarded"]
pub struct Results<T> {
    outbox: OutboxReader<T>,
    taken: VecDeque<T>,
}

impl<T> Results<T> {
    pub(crate) fn new(outbox: OutboxReader<T>) -> Self {
        Self { outbox, taken: VecDeque::new() }
    }

    /// The next result, if one is ready.
    pub fn try_next(&mut self) -> Option<T> {
        if self.taken.is_empty() {
            _ = self.outbox.poll(&mut self.taken, Waiter::thread(), Waker::noop());
        }
        self.taken.pop_front()
    }

    /// The next result, without blocking the thread. Cancel-safe.
    #[cfg(feature = "async")]
    pub async fn next_async(&mut self) -> Option<T> {
        let Self { outbox, taken } = self;
        if taken.is_empty() {
            let poll = |waker: &Waker| outbox.poll(taken, Waiter::task(waker), waker);
            crate::gates::until(poll, |waiter| outbox.wait(waiter)).await;
        }
        taken.pop_front()
    }

    #[cold]
    fn fill(&mut self) {
        let Self { outbox, taken } = self;
        if outbox.poll(taken, Waiter::thread(), Waker::noop()).is_pending() {
            let poll = |waker: &Waker| outbox.poll(taken, Waiter::thread(), waker);
            block_until(poll, |waiter| outbox.wait(waiter));
        }
    }
}

impl<T> Iterator for Results<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.taken.is_empty() {
            self.fill();
        }
        self.taken.pop_front()
    }
}

/// All of a stream's records so far: see [`Stream::collect`](crate::Stream::collect).
#[must_use = "results that are not taken are wasted"]
pub struct Collected<T>(pub(crate) OutboxReader<T>);

impl<T> Collected<T> {
    /// Takes those that have come since the last call.
    pub fn take(&self) -> Vec<T> {
        self.0.take_all()
    }
}

impl<T> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Collected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collected").finish_non_exhaustive()
    }
}
