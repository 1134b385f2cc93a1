//! Partitions whose records are interleaved in one source.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    hash::Hash,
    mem,
    ops::Range,
    sync::Arc,
    task::Waker,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Bookmark, BoxError, Error,
    source::{Batch, Flow, Source},
};

/// How many records may wait for their partitions before the source is left alone.
const MOST_QUEUED: usize = 32 << 10;

/// Records between two positions that are asked of the source, and so the most that are read twice
/// after a restart.
const RESTART_POINT_EVERY: u64 = 16 << 10;

/// How soon a partition polls again when it has to wait for the others to save their positions.
const RETRY: Duration = Duration::from_millis(1);

/// One of several partitions that share a source, such as devices that log to one file.
/// Each has its own watermark.
///
/// They advance together, so do not give them a `max_drift`: pausing one would stop them all.
///
/// A restart reads the source again from a little before the checkpoint, and passes over records
/// by their count. So after a `seek` the source must yield the same records in the same order. A
/// live source need do so only up to its next poll that yields nothing.
pub struct Interleaved<S: Source, K> {
    shared: Arc<Mutex<Shared<S, K>>>,
    index: usize,
}

type ValueOf<T, K> = Box<dyn Fn(&T) -> Option<K> + Send>;

struct Shared<S: Source, K> {
    source: S,
    value_of: ValueOf<S::Record, K>,
    indices: HashMap<K, usize>,
    partitions: Vec<PartitionQueue<S::Record, K>>,
    /// Where to look for a partition that has no value yet.
    unvisited: Range<usize>,
    /// How many records the source has yielded.
    read: u64,
    queued: usize,
    /// `read` when the source was last asked for its position, and that position if it has one.
    recent: Option<(u64, Option<Arc<RestartPoint>>)>,
    /// Set once the source is not to be polled again: what each partition's poll returns when its
    /// queue is empty.
    last: Option<Flow>,
    closed: bool,
    closed_partitions: HashSet<usize>,
    aborted: bool,
    /// Whether a live source's last poll yielded nothing. Past such a *break*, a second reading may
    /// give its records in another order.
    is_at_break: bool,
    /// The partitions that have given their position for a checkpoint, until all have.
    saved: HashSet<usize>,
    restoring: Earliest,
    committing: Earliest,
}

/// Gathers one restart point from each partition, and finds the earliest.
#[derive(Default)]
struct Earliest {
    restart_point: Option<RestartPoint>,
    gathered: usize,
}

impl Earliest {
    /// Gives the earliest restart point with the last one to be added, and then starts over.
    fn add(&mut self, restart_point: RestartPoint, partitions: usize) -> Option<RestartPoint> {
        if self.restart_point.as_ref().is_none_or(|earliest| restart_point.read < earliest.read) {
            self.restart_point = Some(restart_point);
        }
        self.gathered += 1;
        if self.gathered < partitions { None } else { mem::take(self).restart_point }
    }
}

struct PartitionQueue<T, K> {
    value: Option<K>,
    queue: Vec<T>,
    /// A place in the source before everything in `queue`.
    restart_point: Option<Arc<RestartPoint>>,
    /// Of the source's first so many records, the partition has yielded all that are its own.
    done: u64,
    ended: bool,
    waker: Option<Waker>,
}

/// A position of the source, and how many records it had yielded there.
#[derive(Clone, Serialize, Deserialize)]
struct RestartPoint {
    read: u64,
    position: Bookmark,
}

/// A partition's bookmark: its `value`, `done`, `ended` and `restart_point`.
type PartitionBookmark<K> = (Option<K>, u64, bool, RestartPoint);

impl<S: Source, K: Clone + Eq + Hash + Debug> Interleaved<S, K> {
    /// Deals the records of `source` to `partitions` partitions, one for each value in order of
    /// first appearance. A record with no value goes to the first. One value too many fails the job.
    pub fn split(
        source: S,
        partitions: usize,
        value_of: impl Fn(&S::Record) -> Option<K> + Send + 'static,
    ) -> Vec<Self> {
        let partitions = partitions.max(1);
        let partition = |_| PartitionQueue {
            value: None,
            queue: Vec::new(),
            restart_point: None,
            done: 0,
            ended: false,
            waker: None,
        };
        let shared = Arc::new(Mutex::new(Shared {
            source,
            value_of: Box::new(value_of),
            indices: HashMap::new(),
            partitions: (0..partitions).map(partition).collect(),
            unvisited: 0..partitions,
            read: 0,
            queued: 0,
            recent: None,
            last: None,
            closed: false,
            closed_partitions: HashSet::new(),
            aborted: false,
            is_at_break: false,
            saved: HashSet::new(),
            restoring: Earliest::default(),
            committing: Earliest::default(),
        }));
        (0..partitions).map(|index| Self { shared: shared.clone(), index }).collect()
    }
}

impl<S: Source, K: Clone + Eq + Hash + Debug> Shared<S, K> {
    fn restart_point(&mut self) -> Result<Option<Arc<RestartPoint>>, BoxError> {
        if self.recent.as_ref().is_none_or(|(read, _)| self.read - read >= RESTART_POINT_EVERY) {
            let restart_point = self
                .source
                .position()?
                .map(|position| Arc::new(RestartPoint { read: self.read, position }));
            self.recent = Some((self.read, restart_point));
        }
        Ok(self.recent.as_ref().and_then(|(_, restart_point)| restart_point.clone()))
    }

    fn index_of(&mut self, record: &S::Record) -> Result<usize, BoxError> {
        let Some(value) = (self.value_of)(record) else { return Ok(0) };
        if let Some(&index) = self.indices.get(&value) {
            return Ok(index);
        }
        let Some(index) = self.unvisited.find(|&index| self.partitions[index].value.is_none())
        else {
            let partitions = self.partitions.len();
            return Err(
                format!("{value:?} is one value too many for {partitions} partitions").into()
            );
        };
        self.partitions[index].value = Some(value.clone());
        self.indices.insert(value, index);
        Ok(index)
    }

    /// Polls the source once and deals out what it gives.
    fn pull(&mut self, batch: &mut Batch<'_, S::Record>) -> Result<Flow, BoxError> {
        let restart_point = self.restart_point()?;
        let before = batch.records.len();
        let flow = self.source.poll(batch)?;
        self.is_at_break =
            batch.records.len() == before && restart_point.is_some() && self.source.is_live();
        if self.is_at_break {
            self.recent = None;
        }
        for record in batch.records.drain(before..) {
            let index = self.index_of(&record)?;
            let partition = &mut self.partitions[index];
            self.read += 1;
            if self.read <= partition.done {
                continue;
            }
            if partition.queue.is_empty() {
                (partition.restart_point, partition.done) = (restart_point.clone(), self.read - 1);
                partition.waker.iter().for_each(Waker::wake_by_ref);
            }
            partition.queue.push(record);
            self.queued += 1;
        }
        if flow == Flow::End || self.closed && flow != Flow::More {
            self.last = Some(flow);
            self.wake_all();
        }
        Ok(flow)
    }

    fn wake_all(&self) {
        self.partitions.iter().flat_map(|partition| &partition.waker).for_each(Waker::wake_by_ref);
    }
}

impl<S, K> Source for Interleaved<S, K>
where
    S: Source,
    K: Clone + Eq + Hash + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    type Record = S::Record;

    fn poll(&mut self, batch: &mut Batch<'_, S::Record>) -> Result<Flow, BoxError> {
        let shared = &mut *self.shared.lock();
        shared.partitions[self.index].waker.get_or_insert_with(|| batch.waker().clone());
        if shared.restoring.gathered > 0 {
            return Ok(Flow::Stalled(None));
        }
        // No checkpoint may have partitions on both sides of a break, since a restart could not
        // count its way across. So the source waits there for empty queues and whole checkpoints.
        shared.saved.remove(&self.index);
        if shared.is_at_break && !shared.saved.is_empty() && !shared.closed {
            return Ok(Flow::Stalled(Some(RETRY)));
        }
        let most_queued = if shared.is_at_break { 1 } else { MOST_QUEUED };
        let may_pull = shared.last.is_none() && (shared.queued < most_queued || shared.closed);
        let flow = match may_pull && shared.partitions[self.index].queue.is_empty() {
            true => shared.pull(batch)?,
            false => Flow::More,
        };
        let queue = mem::take(&mut shared.partitions[self.index].queue);
        if !queue.is_empty() {
            shared.queued -= queue.len();
            batch.extend(queue);
            return Ok(Flow::More);
        }
        shared.partitions[self.index].ended |= shared.last == Some(Flow::End);
        // A partition with records waiting is awake, and will poll the source after them.
        let others_read_on = flow == Flow::More && shared.queued > 0 && !shared.closed;
        Ok(shared.last.unwrap_or(match others_read_on {
            true if shared.source.is_live() => Flow::Quiet(None),
            true => Flow::Stalled(None),
            false => flow,
        }))
    }

    fn is_live(&self) -> bool {
        self.shared.lock().source.is_live()
    }

    fn is_stored(&self) -> bool {
        self.shared.lock().source.is_stored()
    }

    fn has_thread(&self) -> bool {
        self.index == 0 && self.shared.lock().source.has_thread()
    }

    fn close(&mut self) -> bool {
        let shared = &mut *self.shared.lock();
        // One that had ended before a restore is closed at once, while the others still have to read.
        // The last of all closes the source, which may hold a turn that other files wait for.
        shared.closed_partitions.insert(self.index);
        let others_read_on = shared.partitions[self.index].ended
            && shared.closed_partitions.len() < shared.partitions.len();
        if !others_read_on && !mem::replace(&mut shared.closed, true) && !shared.source.close() {
            shared.last.get_or_insert(Flow::Quiet(None));
        }
        true
    }

    fn abort(&mut self, error: &Error) {
        let shared = &mut *self.shared.lock();
        if !mem::replace(&mut shared.aborted, true) {
            // Partitions on other threads may still be polled, and the source must not be.
            shared.last = Some(Flow::Stalled(None));
            shared.source.abort(error);
        }
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        let shared = &mut *self.shared.lock();
        shared.saved.insert(self.index);
        if shared.saved.len() == shared.partitions.len() {
            shared.saved.clear();
        }
        // A fresh restart point lets the commit cover all that has been yielded.
        let read = shared.read;
        shared.recent.take_if(|(at, _)| *at < read);
        let restart_point = shared.restart_point()?;
        let partition = &shared.partitions[self.index];
        let (restart_point, done) = match partition.queue.is_empty() {
            true => (restart_point, partition.done.max(read)),
            false => (partition.restart_point.clone(), partition.done),
        };
        let saved = |restart_point: Arc<RestartPoint>| {
            (partition.value.clone(), done, partition.ended, RestartPoint::clone(&restart_point))
        };
        restart_point.map(|restart_point| Bookmark::of(&saved(restart_point))).transpose()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (value, done, ended, restart_point): PartitionBookmark<K> = position.read()?;
        let shared = &mut *self.shared.lock();
        shared.indices.extend(value.clone().map(|value| (value, self.index)));
        let partition = &mut shared.partitions[self.index];
        (partition.value, partition.done, partition.ended) = (value, done, ended);
        let Some(earliest) = shared.restoring.add(restart_point, shared.partitions.len()) else {
            return Ok(());
        };
        (shared.read, shared.recent) = (earliest.read, None);
        shared.wake_all();
        shared.source.seek(&earliest.position)
    }

    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (.., restart_point): PartitionBookmark<K> = position.read()?;
        let shared = &mut *self.shared.lock();
        match shared.committing.add(restart_point, shared.partitions.len()) {
            Some(earliest) if !shared.aborted => shared.source.commit(&earliest.position),
            _ => Ok(()),
        }
    }

    fn can_rewind(&self) -> bool {
        self.shared.lock().source.can_rewind()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{pool::Pool, source::collection};

    fn poll(source: &mut impl Source<Record = u8>, records: &mut Vec<u8>) -> Flow {
        let (waker, pool) = (Waker::noop(), &Pool::default());
        source.poll(&mut Batch::new(records, 100, waker, pool)).unwrap()
    }

    /// A live source that yields one of `polls` at each poll, and notes the other calls.
    struct Scripted {
        polls: Vec<Vec<u8>>,
        polled: usize,
        calls: Calls,
    }

    type Calls = Arc<Mutex<Vec<String>>>;

    impl Source for Scripted {
        type Record = u8;

        fn poll(&mut self, batch: &mut Batch<'_, u8>) -> Result<Flow, BoxError> {
            batch.extend(self.polls[self.polled].clone());
            self.polled += 1;
            Ok(Flow::More)
        }

        fn is_live(&self) -> bool {
            true
        }

        fn abort(&mut self, error: &Error) {
            self.calls.lock().push(format!("abort: {error}"));
        }

        fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
            Bookmark::of(&self.polled).map(Some)
        }

        fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
            self.calls.lock().push(format!("commit {}", position.read::<usize>()?));
            Ok(())
        }

        fn can_rewind(&self) -> bool {
            false
        }
    }

    /// The even and the odd numbers of `polls`.
    fn by_parity(polls: &[&[u8]]) -> (Vec<Interleaved<Scripted, u8>>, Calls) {
        let (polls, calls) = (polls.iter().map(|poll| poll.to_vec()).collect(), Calls::default());
        let source = Scripted { polls, polled: 0, calls: calls.clone() };
        (Interleaved::split(source, 2, |n| Some(n % 2)), calls)
    }

    fn checkpoint(partitions: &mut [impl Source]) {
        let positions = Vec::from_iter(partitions.iter_mut().map(|each| each.position().unwrap()));
        for (partition, position) in partitions.iter_mut().zip(positions) {
            partition.commit(&position.unwrap()).unwrap();
        }
    }

    #[test]
    fn only_what_every_partition_has_yielded_is_committed() {
        let ((mut partitions, calls), mut records) = (by_parity(&[&[0, 1], &[2]]), Vec::new());
        poll(&mut partitions[0], &mut records);
        poll(&mut partitions[0], &mut records);
        checkpoint(&mut partitions);
        poll(&mut partitions[1], &mut records);
        checkpoint(&mut partitions);
        assert_eq!(records, [0, 2, 1]);
        assert_eq!(*calls.lock(), ["commit 0", "commit 2"]);
    }

    #[test]
    fn the_source_says_whether_it_can_rewind_and_is_aborted_once_and_last() {
        let ((mut partitions, calls), mut records) = (by_parity(&[&[0, 1]]), Vec::new());
        assert!(partitions.iter().all(|partition| !partition.can_rewind()));
        partitions[0].abort(&Error::Cancelled);
        poll(&mut partitions[1], &mut records);
        partitions[1].abort(&Error::Cancelled);
        assert_eq!(*calls.lock(), ["abort: the job was cancelled"]);
        assert_eq!(records, [0; 0]);
    }

    #[test]
    fn no_checkpoint_has_partitions_on_both_sides_of_a_poll_that_yielded_nothing() {
        let ((mut partitions, _), mut records) = (by_parity(&[&[0, 1], &[], &[2]]), Vec::new());
        for index in [0, 0, 0, 1] {
            poll(&mut partitions[index], &mut records);
        }
        partitions[1].position().unwrap();
        poll(&mut partitions[0], &mut records);
        assert_eq!(records, [0, 1]);
        partitions[0].position().unwrap();
        poll(&mut partitions[0], &mut records);
        assert_eq!(records, [0, 1, 2]);
    }

    #[test]
    fn a_partition_that_had_ended_does_not_close_the_source_for_the_others_after_a_restore() {
        let split = || Interleaved::split(collection([0, 1, 2, 3]), 2, |n: &u8| Some(n % 2));
        let (mut before, mut after, mut records) = (split(), split(), Vec::new());
        while poll(&mut before[0], &mut records) != Flow::End {}
        for (before, after) in before.iter_mut().zip(&mut after) {
            after.seek(&before.position().unwrap().unwrap()).unwrap();
        }
        after[0].close();
        let flows = [(); 2].map(|()| poll(&mut after[1], &mut records));
        assert_eq!((records, flows), (vec![0, 2, 1, 3], [Flow::More, Flow::End]));
    }
}
