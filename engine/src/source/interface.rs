//! What a source has to do, and what it is given.

use std::{sync::Arc, task::Waker, time::Duration};

use weirline_operators::{append_vectorised, extend_vectorised};

use crate::{Bookmark, BoxError, Error, gates::Gates, pool::Pool};

/// One partition of a job's input.
///
/// A source thread may read many partitions, and has to flush, checkpoint and stop while they are
/// quiet, so [`poll`](Self::poll) must not wait for input.
pub trait Source: Send + 'static {
    /// What the source yields.
    type Record: Send + 'static;

    /// Adds the records that are ready to `batch`, and says when to poll again.
    /// An error fails the job.
    fn poll(&mut self, batch: &mut Batch<'_, Self::Record>) -> Result<Flow, BoxError>;

    /// Whether the engine can read at its own pace, as from a file, and so may pause this
    /// partition while it is far ahead. False where one producer may feed several partitions.
    fn is_paced(&self) -> bool {
        false
    }

    /// Whether records arrive as they happen, which makes a time ahead of the clock suspect.
    ///
    /// A live source that [can rewind](Self::can_rewind) reads a log that moves on by itself, so a
    /// new job with checkpoints takes its first before the first poll.
    fn is_live(&self) -> bool {
        false
    }

    /// Whether its records are there already, as in a file, so that the watermark can wait for the
    /// next one to tell a [spike](crate::Watermarks::max_jump) from a real gap.
    fn is_stored(&self) -> bool {
        !self.is_live()
    }

    /// Whether it starts a thread of its own, which counts toward
    /// [`MAX_INPUT_THREADS`](crate::limits::MAX_INPUT_THREADS).
    fn has_thread(&self) -> bool {
        false
    }

    /// Whether its stream may go on from a checkpoint that has fewer partitions. They must be the
    /// first ones; those after them start afresh, without a [`seek`](Self::seek).
    fn may_gain_partitions(&self) -> bool {
        false
    }

    /// The job is stopping or draining: accept no more input. Return true to have what was
    /// already accepted read first, by polls until one does not return [`Flow::More`].
    fn close(&mut self) -> bool {
        false
    }

    /// The job is over because of `error`. Called last.
    fn abort(&mut self, _error: &Error) {}

    /// The position just after the last record yielded, for a checkpoint.
    /// It is also asked for before the first poll. `None` for a source that cannot seek, which a
    /// job with checkpoints [refuses](crate::Checkpoints::allow_unseekable).
    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        Ok(None)
    }

    /// Goes back to a checkpoint's position. Called before the first poll.
    /// It must fail if the records after that position are no longer to be had.
    fn seek(&mut self, _position: &Bookmark) -> Result<(), BoxError> {
        Err("this source cannot seek".into())
    }

    /// A checkpoint that holds `position` is safely stored.
    fn commit(&mut self, _position: &Bookmark) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether `seek` can be trusted with a position before the last one committed, as when the
    /// newest checkpoint is damaged. False if a commit lets records go and `seek` cannot tell.
    fn can_rewind(&self) -> bool {
        true
    }
}

/// When a [`Source`] wants its next poll. The records of this poll count in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// At once.
    More,
    /// There is no more input for now: poll when [`Batch::waker`] is woken, or after the time
    /// given. The wait counts toward idleness.
    Quiet(Option<Duration>),
    /// As `Quiet`, but the partition is idle at once, with or without a timeout: until its next
    /// record it holds no watermark back.
    Idle(Option<Duration>),
    /// As `Quiet`, but there may be input that cannot be had yet (it is being parsed, or a broker
    /// is down), so the wait does not count toward idleness.
    Stalled(Option<Duration>),
    /// Never: the partition has ended.
    End,
}

/// What one poll of a [`Source`] fills.
pub struct Batch<'a, T> {
    pub(crate) records: &'a mut Vec<T>,
    pub(crate) limit: usize,
    pub(crate) waker: &'a Waker,
    pub(crate) pool: &'a Pool,
    /// The job's gates. `None` if the source is polled outside a job.
    pub(crate) gates: Option<&'a Arc<Gates>>,
}

impl<'a, T> Batch<'a, T> {
    pub(crate) fn new(
        records: &'a mut Vec<T>,
        limit: usize,
        waker: &'a Waker,
        pool: &'a Pool,
    ) -> Self {
        Self { records, limit, waker, pool, gates: None }
    }

    /// How many more records the engine wants from this poll.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.records.len())
    }

    /// Adds a record, whether or not there is room.
    pub fn push(&mut self, record: T) {
        self.records.push(record);
    }

    /// Takes records until there is no more room. Returns false if they ran out first.
    pub fn fill(&mut self, records: &mut impl Iterator<Item = T>) -> bool {
        let room = self.room();
        append_vectorised(self.records, records, room);
        self.room() == 0
    }

    /// The records so far, for a source that changes those which another has added.
    pub fn records_mut(&mut self) -> &mut [T] {
        self.records
    }

    /// Wake this, from any thread, when input arrives. It is the same for every poll.
    pub fn waker(&self) -> &Waker {
        self.waker
    }

    /// The job's rayon pool, for finite work such as parsing. Its tasks must not wait for input.
    pub fn pool(&self) -> Result<&rayon::ThreadPool, BoxError> {
        Ok(self.pool.get()?)
    }
}

impl<T> Extend<T> for Batch<'_, T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        extend_vectorised(self.records, records.into_iter());
    }
}

impl<T: Send + 'static> Source for Box<dyn Source<Record = T>> {
    type Record = T;

    fn poll(&mut self, batch: &mut Batch<'_, T>) -> Result<Flow, BoxError> {
        (**self).poll(batch)
    }

    fn is_paced(&self) -> bool {
        (**self).is_paced()
    }

    fn is_live(&self) -> bool {
        (**self).is_live()
    }

    fn is_stored(&self) -> bool {
        (**self).is_stored()
    }

    fn has_thread(&self) -> bool {
        (**self).has_thread()
    }

    fn may_gain_partitions(&self) -> bool {
        (**self).may_gain_partitions()
    }

    fn close(&mut self) -> bool {
        (**self).close()
    }

    fn abort(&mut self, error: &Error) {
        (**self).abort(error);
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        (**self).position()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        (**self).seek(position)
    }

    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        (**self).commit(position)
    }

    fn can_rewind(&self) -> bool {
        (**self).can_rewind()
    }
}
