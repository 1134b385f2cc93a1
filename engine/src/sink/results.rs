//! Results that the program fetches.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker},
};

use parking_lot::Mutex;

use crate::{
    queue::{Queue, block_on},
    runtime::{Chunk, Outlet, Seat, Signal},
    status::Activity,
};

struct Outbox<T> {
    queue: Queue<T>,
    finished: bool,
    unwanted: bool,
}

/// A stream's records as they come: see [`Stream::results`](crate::Stream::results).
///
/// It ends when the job does, for any reason, so ask [`Running::join`](crate::Running::join)
/// whether that was all. If it is dropped the job runs on, and its results are discarded.
#[must_use = "results that are not read are discarded"]
pub struct Results<T> {
    outbox: Arc<Mutex<Outbox<T>>>,
    taken: VecDeque<T>,
}

/// The writers' end. The results are finished when it is dropped.
pub(crate) struct Writer<T>(Arc<Mutex<Outbox<T>>>);

impl<T> Results<T> {
    pub(crate) fn new() -> (Self, Arc<Writer<T>>) {
        let outbox = Outbox { queue: Queue::new(), finished: false, unwanted: false };
        let outbox = Arc::new(Mutex::new(outbox));
        (Self { outbox: Arc::clone(&outbox), taken: VecDeque::new() }, Arc::new(Writer(outbox)))
    }

    fn poll_next(&mut self, waker: &Waker) -> Poll<Option<T>> {
        if self.taken.is_empty() {
            let mut outbox = self.outbox.lock();
            outbox.queue.take(&mut self.taken);
            if self.taken.is_empty() && !outbox.finished {
                outbox.queue.wait_for_items(waker);
                return Poll::Pending;
            }
        }
        Poll::Ready(self.taken.pop_front())
    }

    /// The next result, if one is ready.
    pub fn try_next(&mut self) -> Option<T> {
        match self.poll_next(Waker::noop()) {
            Poll::Ready(next) => next,
            Poll::Pending => None,
        }
    }

    /// The next result, without blocking the thread. Cancel-safe.
    #[cfg(feature = "async")]
    pub async fn next_async(&mut self) -> Option<T> {
        std::future::poll_fn(|cx| self.poll_next(cx.waker())).await
    }
}

impl<T> Iterator for Results<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.taken.pop_front().or_else(|| block_on(|waker| self.poll_next(waker)))
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        let mut outbox = self.outbox.lock();
        outbox.unwanted = true;
        outbox.queue.wake_all();
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        let mut outbox = self.0.lock();
        outbox.finished = true;
        outbox.queue.wake_reader();
    }
}

impl<T: Send + 'static> Writer<T> {
    pub fn outlet(self: &Arc<Self>, seat: Seat) -> impl Outlet<T> + use<T> {
        WriterOutlet { writer: Some(Arc::clone(self)), seat }
    }
}

struct WriterOutlet<T> {
    writer: Option<Arc<Writer<T>>>,
    seat: Seat,
}

impl<T: Send> Outlet<T> for WriterOutlet<T> {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        let Some(Writer(outbox)) = self.writer.as_deref() else { return chunk.clear() };
        let offer = |waker: &Waker| {
            let mut outbox = outbox.lock();
            if outbox.unwanted || self.seat.control.is_halted() {
                return Poll::Ready(());
            }
            if outbox.queue.is_full() {
                outbox.queue.wait_for_room(waker);
                return Poll::Pending;
            }
            outbox.queue.items.extend(chunk.records.drain(..));
            outbox.queue.wake_reader();
            Poll::Ready(())
        };
        self.seat.spend(Activity::InSink, || block_on(offer));
        chunk.clear();
    }

    fn signal(&mut self, signal: Signal) {
        if signal.is_last() {
            self.writer = None;
        }
    }
}

/// All of a stream's records so far: see [`Stream::collect`](crate::Stream::collect).
#[must_use = "results that are not taken are wasted"]
pub struct Collected<T>(pub(crate) Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// Takes those that have come since the last call.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}
