//! Channels as partitions.

use std::task::Waker;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded};

use super::{Abandoned, Batch, Flow, SideThread, Source};
use crate::BoxError;

/// Reads a crossbeam channel, with a thread of its own to watch it. It cannot seek.
///
/// A channel whose senders are gone looks the same after a panic, so that fails the job. End it
/// with a record (see [`Channel::until`]) or drain the job first. To take a disconnection for the
/// end, or to read another kind of channel, give the receiver to [`iter`](super::iter).
pub fn channel<T>(receiver: Receiver<T>) -> Channel<T> {
    Channel { receiver, is_end: |_| false, left: usize::MAX, watcher: None }
}

/// See [`channel`].
pub struct Channel<T> {
    receiver: Receiver<T>,
    is_end: fn(&T) -> bool,
    /// Once closed, how many more records to take.
    left: usize,
    /// A thread that wakes each waker sent to it when the channel is ready.
    watcher: Option<(Sender<Waker>, SideThread)>,
}

impl<T> Channel<T> {
    /// Ends the partition at the first record for which `is_end` is true. That one is not read.
    pub fn until(self, is_end: fn(&T) -> bool) -> Self {
        Self { is_end, ..self }
    }
}

fn watch<T>(receiver: &Receiver<T>, wakers: &Receiver<Waker>) {
    while let Ok(waker) = wakers.recv() {
        let mut either = Select::new();
        either.recv(receiver);
        either.recv(wakers);
        if either.ready() == 0 {
            waker.wake();
        }
    }
}

impl<T: Send + 'static> Source for Channel<T> {
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        while batch.room() > 0 && self.left > 0 {
            match self.receiver.try_recv() {
                Ok(record) if (self.is_end)(&record) => return Ok(Flow::End),
                Ok(record) => batch.push(record),
                Err(TryRecvError::Disconnected) => return Err(Abandoned.into()),
                Err(TryRecvError::Empty) => break,
            }
            self.left -= 1;
        }
        if batch.room() == 0 {
            return Ok(Flow::More);
        }
        let watcher = match &mut self.watcher {
            Some(watcher) => watcher,
            none => {
                let (receiver, (sender, wakers)) = (self.receiver.clone(), bounded(1));
                let thread =
                    SideThread::spawn("weirline-watcher", move || watch(&receiver, &wakers));
                none.insert((sender, thread?))
            }
        };
        // If this is refused, the same waker is already on its way.
        _ = watcher.0.try_send(batch.waker().clone());
        Ok(Flow::Quiet(None))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn has_thread(&self) -> bool {
        true
    }

    fn close(&mut self) -> bool {
        self.left = self.receiver.len();
        true
    }
}
