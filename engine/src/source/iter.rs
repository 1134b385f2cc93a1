//! Iterators as partitions.

use std::{
    panic::resume_unwind,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::{Abandoned, Batch, Flow, Input, Pushed, Source, input};
use crate::{Bookmark, BoxError, Error};

/// How long a side thread has to exit, before it is taken to be stuck.
const GRACE: Duration = Duration::from_millis(100);

/// Reads an iterator that never waits for input, in place on the source thread.
/// This is the fastest source.
///
/// A restored job skips as many records as its checkpoint covers, so it must be given the same ones.
pub fn collection<I: IntoIterator>(records: I) -> Collection<I::IntoIter> {
    Collection { records: records.into_iter(), read: 0 }
}

/// See [`collection`].
pub struct Collection<I> {
    records: I,
    read: usize,
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Collection<I> {
    type Record = I::Item;

    fn poll(&mut self, batch: &mut Batch<'_, I::Item>) -> Result<Flow, BoxError> {
        let room = batch.room();
        let more = batch.fill(&mut self.records);
        self.read += room - batch.room();
        Ok(if more { Flow::More } else { Flow::End })
    }

    fn is_paced(&self) -> bool {
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        Bookmark::of(&self.read).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.read = position.read()?;
        match self.read.checked_sub(1) {
            Some(last) if self.records.nth(last).is_none() => {
                Err(format!("it has fewer than the {} records already read", self.read).into())
            }
            _ => Ok(()),
        }
    }
}

/// Reads any iterator, on a thread of its own in case it blocks. It cannot seek.
///
/// If its `size_hint` promises records, it is paused while far ahead of other partitions.
/// Otherwise it may be a channel, and is paused only under `max_drift`.
pub fn iter<I: IntoIterator>(records: I) -> Iter<I::IntoIter> {
    let records = records.into_iter();
    let (sender, pushed) = input();
    Iter {
        paced: records.size_hint().0 > 0,
        unstarted: Some((records, sender)),
        pushed,
        feeder: None,
    }
}

/// See [`iter`].
pub struct Iter<I: Iterator> {
    paced: bool,
    unstarted: Option<(I, Input<I::Item>)>,
    /// Dropped before the feeder, which makes its next send fail.
    pushed: Pushed<I::Item>,
    feeder: Option<SideThread>,
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Iter<I> {
    type Record = I::Item;

    fn poll(&mut self, batch: &mut Batch<'_, I::Item>) -> Result<Flow, BoxError> {
        if let Some((mut records, sender)) = self.unstarted.take() {
            self.feeder = Some(SideThread::spawn("weirline-feeder", move || {
                if records.all(|record| sender.send(record).is_ok()) {
                    sender.end();
                }
            })?);
        }
        self.pushed.poll(batch).inspect_err(|error| {
            // Only a panic drops the sender early. It goes on from here, as the source's own.
            let feeder = self.feeder.as_mut().filter(|_| error.is::<Abandoned>());
            if let Some(Err(panic)) = feeder.and_then(|f| f.thread.take()).map(JoinHandle::join) {
                resume_unwind(panic);
            }
        })
    }

    fn is_paced(&self) -> bool {
        self.paced
    }

    fn has_thread(&self) -> bool {
        true
    }

    fn close(&mut self) -> bool {
        self.unstarted = None;
        self.feeder.as_mut().map(SideThread::start_grace);
        self.pushed.close()
    }

    fn abort(&mut self, _: &Error) {
        self.close();
    }
}

/// A source's own thread. It is joined when dropped, unless it is stuck in the user's code.
pub(crate) struct SideThread {
    thread: Option<JoinHandle<()>>,
    alive: Receiver<()>,
    stuck_after: Option<Instant>,
}

impl SideThread {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let (living, alive) = bounded(0);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _living = living;
            work();
        })?;
        Ok(Self { thread: Some(thread), alive, stuck_after: None })
    }

    /// Returns when its time to exit is up. Starting before the drop lets many share one wait.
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
