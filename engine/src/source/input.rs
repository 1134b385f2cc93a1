//! The push handle.

use std::{
    collections::VecDeque,
    fmt,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;

use super::{Batch, Flow, Source};
use crate::{
    Bookmark, BoxError, Error,
    gates::{Gates, Wait, Waiter, block_until},
    queue::Queue,
};

/// After it has taken records, the source polls again this soon without being woken. That spares a
/// busy sender a system call for each record.
const LINGER: Duration = Duration::from_micros(50);

/// Makes a partition that the program pushes records into: the handle, and the source to
/// [`read`](crate::Job::read). [`Job::input`](crate::Job::input) does both for one partition.
pub fn input<T>() -> (Input<T>, Pushed<T>) {
    let inbox = Inbox {
        queue: Queue::new(),
        accepted: 0,
        covered: 0,
        awaiting_cover: Some(Vec::new()),
        closed: None,
        dropped: false,
        gates: None,
    };
    let inbox = Arc::new(Mutex::new(inbox));
    (Input(Arc::new(Sender(Arc::clone(&inbox)))), Pushed { inbox, taken: VecDeque::new() })
}

struct Inbox<T> {
    queue: Queue<T>,
    /// How many records have been sent, counting those of earlier runs.
    accepted: u64,
    /// How many of them the latest stored checkpoint covers.
    covered: u64,
    /// The tasks that wait for `covered` to rise. `None` once it never will.
    awaiting_cover: Option<Vec<Waker>>,
    closed: Option<Closed>,
    /// Whether every [`Input`] has been dropped.
    dropped: bool,
    /// The job's gates, known from the first poll.
    gates: Option<Arc<Gates>>,
}

impl<T> Inbox<T> {
    fn close(&mut self, cause: Closed) {
        self.closed.get_or_insert(cause);
        self.queue.wake_all();
    }
}

struct Sender<T>(Arc<Mutex<Inbox<T>>>);

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut inbox = self.0.lock();
        inbox.dropped = true;
        inbox.queue.wake_reader();
    }
}

/// Pushes records into a job. Its clones share one partition.
///
/// Call [`end`](Self::end) when there are no more. Dropping the last clone without that, while the
/// job runs, fails the job: it is what a panic in the producer looks like.
pub struct Input<T>(Arc<Sender<T>>);

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Input<T> {
    /// Sends a record, waiting while the job is behind. Returns how many records have been
    /// accepted, this one included, to compare with [`covered`](Self::covered).
    #[inline]
    pub fn send(&self, record: T) -> Result<u64, SendError<T>> {
        match self.try_send(record) {
            Ok(number) => Ok(number),
            Err(TrySendError::Closed(error)) => Err(error),
            Err(TrySendError::Full(record)) => {
                let mut record = Some(record);
                block_until(|waker| self.poll_send(&mut record, waker), |waiter| self.wait(waiter))
            }
        }
    }

    /// As [`send`](Self::send), but gives the record back rather than wait.
    #[inline]
    pub fn try_send(&self, record: T) -> Result<u64, TrySendError<T>> {
        self.offer(record, None)
    }

    /// As [`send`](Self::send), without blocking the thread. If the future is dropped before it is
    /// ready, the record was not sent; to keep it then, use [`ready`](Self::ready).
    #[cfg(feature = "async")]
    pub async fn send_async(&self, record: T) -> Result<u64, SendError<T>> {
        let mut record = Some(record);
        self.until(|waker| self.poll_send(&mut record, waker)).await
    }

    /// Waits until [`try_send`](Self::try_send) is worth trying. Cancel-safe.
    #[cfg(feature = "async")]
    pub async fn ready(&self) {
        self.until(|waker| {
            let mut inbox = self.0.0.lock();
            if inbox.closed.is_some() || !inbox.queue.is_full() {
                return Poll::Ready(());
            }
            inbox.queue.wait_for_room(waker);
            Poll::Pending
        })
        .await;
    }

    /// Tells the job that `waiter` waits for it, and so reads none of its results meanwhile.
    fn wait(&self, waiter: Waiter) -> Option<Wait> {
        let gates = self.0.0.lock().gates.clone();
        gates.map(|gates| gates.wait_as_sender(waiter))
    }

    #[cfg(feature = "async")]
    async fn until<R>(&self, poll: impl FnMut(&Waker) -> Poll<R>) -> R {
        crate::gates::until(poll, |waiter| self.wait(waiter)).await
    }

    fn poll_send(&self, slot: &mut Option<T>, waker: &Waker) -> Poll<Result<u64, SendError<T>>> {
        match self.offer(slot.take().expect("a send is not polled once ready"), Some(waker)) {
            Ok(number) => Poll::Ready(Ok(number)),
            Err(TrySendError::Closed(error)) => Poll::Ready(Err(error)),
            Err(TrySendError::Full(record)) => {
                *slot = Some(record);
                Poll::Pending
            }
        }
    }

    #[inline]
    fn offer(&self, record: T, waker: Option<&Waker>) -> Result<u64, TrySendError<T>> {
        let mut inbox = self.0.0.lock();
        if let Some(cause) = &inbox.closed {
            return Err(TrySendError::Closed(SendError { record, cause: cause.clone() }));
        }
        if inbox.queue.is_full() {
            waker.inspect(|waker| inbox.queue.wait_for_room(waker));
            return Err(TrySendError::Full(record));
        }
        inbox.queue.items.push_back(record);
        inbox.queue.wake_reader();
        inbox.accepted += 1;
        Ok(inbox.accepted)
    }

    /// As `send`, for all of `records`, taking the lock seldom. Returns whether all were accepted.
    pub(super) fn send_all(&self, records: &mut Vec<T>) -> bool {
        let mut records = records.drain(..);
        while let Some(first) = records.next() {
            if self.send(first).is_err() {
                return false;
            }
            let inbox = &mut *self.0.0.lock();
            while inbox.closed.is_none()
                && !inbox.queue.is_full()
                && let Some(record) = records.next()
            {
                inbox.queue.items.push_back(record);
                inbox.accepted += 1;
            }
            inbox.queue.wake_reader();
        }
        true
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.0.lock().closed.is_some()
    }

    /// Ends the partition, for every clone.
    pub fn end(&self) {
        self.0.0.lock().close(Closed::Ended);
    }

    /// How many of the accepted records the latest stored checkpoint covers. A restored job counts
    /// on from its checkpoint, so just after `spawn` this says where to resume sending.
    pub fn covered(&self) -> u64 {
        self.0.0.lock().covered
    }

    /// Waits until a stored checkpoint covers the record to which a send gave this `number`: the
    /// moment to acknowledge it. Fails if the job is over first, as one without checkpoints always
    /// is. Cancel-safe.
    #[cfg(feature = "async")]
    pub async fn until_covered(&self, number: u64) -> Result<(), Closed> {
        self.until(|waker| {
            let Inbox { covered, awaiting_cover, closed, .. } = &mut *self.0.0.lock();
            match awaiting_cover {
                _ if *covered >= number => Poll::Ready(Ok(())),
                None => Poll::Ready(Err(closed.clone().unwrap_or(Closed::Stopped))),
                Some(wakers) => {
                    crate::queue::enlist(wakers, waker);
                    Poll::Pending
                }
            }
        })
        .await
    }
}

/// Why an [`Input`] takes no more records.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Closed {
    /// [`Input::end`] was called.
    #[error("the input has ended")]
    Ended,
    /// The job was stopped or drained, or was dropped before it ran.
    #[error("the job has stopped")]
    Stopped,
    /// The job failed or was cancelled.
    #[error(transparent)]
    Failed(Arc<Error>),
}

/// A record that a job will not take.
#[derive(thiserror::Error)]
#[error("cannot send: {cause}")]
pub struct SendError<T> {
    /// The record.
    pub record: T,
    /// Why not.
    pub cause: Closed,
}

/// A record that a job did not take.
#[derive(thiserror::Error)]
pub enum TrySendError<T> {
    /// The job is behind. Try again later.
    #[error("cannot send: the input is full")]
    Full(T),
    /// It never will.
    #[error("{0}")]
    Closed(SendError<T>),
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("cause", &self.cause).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => f.write_str("Full(..)"),
            Self::Closed(error) => error.fmt(f),
        }
    }
}

/// The error of a partition whose senders all went away without ending it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("every sender was dropped without ending the input; end it, or stop the job first")]
pub struct Abandoned;

/// The source behind an [`Input`].
pub struct Pushed<T> {
    inbox: Arc<Mutex<Inbox<T>>>,
    taken: VecDeque<T>,
}

impl<T: Send + 'static> Source for Pushed<T> {
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        if self.taken.is_empty() {
            let mut inbox = self.inbox.lock();
            if inbox.gates.is_none() {
                inbox.gates = batch.gates.cloned();
            }
            inbox.queue.take(&mut self.taken);
            if self.taken.is_empty() {
                inbox.queue.wait_for_items(batch.waker());
                return match inbox.closed {
                    Some(Closed::Ended) => Ok(Flow::End),
                    None if inbox.dropped => Err(Abandoned.into()),
                    _ => Ok(Flow::Quiet(None)),
                };
            }
        }
        let (ready, room) = (self.taken.len(), batch.room());
        batch.extend(self.taken.drain(..ready.min(room)));
        let more = ready >= room || self.inbox.lock().closed.is_some();
        Ok(if more { Flow::More } else { Flow::Quiet(Some(LINGER)) })
    }

    fn is_live(&self) -> bool {
        true
    }

    fn close(&mut self) -> bool {
        self.inbox.lock().close(Closed::Stopped);
        true
    }

    fn abort(&mut self, error: &Error) {
        self.inbox.lock().close(Closed::Failed(Arc::new(error.clone())));
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        let inbox = self.inbox.lock();
        let unread = inbox.queue.items.len() + self.taken.len();
        Bookmark::of(&(inbox.accepted - unread as u64)).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (mut inbox, covered) = (self.inbox.lock(), position.read()?);
        if inbox.accepted > 0 && covered > 0 {
            return Err("records were sent before the checkpoint was restored, and may be in it; \
                        spawn the job, then send those after `Input::covered`"
                .into());
        }
        (inbox.accepted, inbox.covered) = (inbox.accepted + covered, covered);
        Ok(())
    }

    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let mut inbox = self.inbox.lock();
        inbox.covered = position.read()?;
        inbox.awaiting_cover.iter_mut().flat_map(std::mem::take).for_each(Waker::wake);
        Ok(())
    }

    /// The program may have let go of whatever was once covered.
    fn can_rewind(&self) -> bool {
        false
    }
}

impl<T> Drop for Pushed<T> {
    fn drop(&mut self) {
        let mut inbox = self.inbox.lock();
        inbox.close(Closed::Stopped);
        inbox.awaiting_cover.take().into_iter().flatten().for_each(Waker::wake);
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inbox { accepted, covered, closed, .. } = &*self.0.0.lock();
        f.debug_struct("Input")
            .field("accepted", accepted)
            .field("covered", covered)
            .field("closed", closed)
            .finish_non_exhaustive()
    }
}
