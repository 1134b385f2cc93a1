//! Partitions whose records are interleaved in one source.

use std::{collections::HashMap, fmt::Debug, hash::Hash, mem, ops::Range, sync::Arc, task::Waker};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Bookmark, BoxError,
    source::{Batch, Flow, Source},
};

/// How many records may wait for their partitions before the source is left alone.
const MOST_QUEUED: usize = 32 << 10;

/// Records between two positions that are asked of the source, and so the most that are read twice
/// after a restart.
const MARK_EVERY: u64 = 16 << 10;

/// One of several partitions that share a source, such as devices that log to one file.
/// Each has its own watermark.
///
/// They advance together, so do not give them a `max_drift`: pausing one would stop them all.
pub struct Interleaved<S: Source, K> {
    shared: Arc<Mutex<Shared<S, K>>>,
    index: usize,
}

type ValueOf<T, K> = Box<dyn Fn(&T) -> Option<K> + Send>;

struct Shared<S: Source, K> {
    source: S,
    value_of: ValueOf<S::Record, K>,
    indices: HashMap<K, usize>,
    lanes: Vec<Lane<S::Record, K>>,
    /// Where to look for a partition that has no value yet.
    unvisited: Range<usize>,
    /// How many records the source has yielded.
    read: u64,
    queued: usize,
    /// A recent place in the source, once it has been asked for one.
    recent: Option<(u64, Option<Arc<Mark>>)>,
    /// What every partition says once it is empty and the source is not to be polled again.
    last: Option<Flow>,
    closed: bool,
    /// While a checkpoint is restored: the earliest mark so far, and how many are still to come.
    restoring: Option<(Mark, usize)>,
}

struct Lane<T, K> {
    value: Option<K>,
    queue: Vec<T>,
    /// A place in the source before everything in `queue`.
    mark: Option<Arc<Mark>>,
    /// The partition has yielded its share of at least this many of the source's records.
    done: u64,
    ended: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Mark {
    read: u64,
    position: Bookmark,
}

impl<S: Source, K: Clone + Eq + Hash + Debug> Interleaved<S, K> {
    /// Deals the records of `source` to `partitions` partitions, one for each value in order of
    /// first appearance. A record with no value goes to the first. One value too many fails the job.
    pub fn split(
        source: S,
        partitions: usize,
        value_of: impl Fn(&S::Record) -> Option<K> + Send + 'static,
    ) -> Vec<Self> {
        let partitions = partitions.max(1);
        let lane = |_| Lane {
            value: None,
            queue: Vec::new(),
            mark: None,
            done: 0,
            ended: false,
            waker: None,
        };
        let shared = Arc::new(Mutex::new(Shared {
            source,
            value_of: Box::new(value_of),
            indices: HashMap::new(),
            lanes: (0..partitions).map(lane).collect(),
            unvisited: 0..partitions,
            read: 0,
            queued: 0,
            recent: None,
            last: None,
            closed: false,
            restoring: None,
        }));
        (0..partitions).map(|index| Self { shared: shared.clone(), index }).collect()
    }
}

impl<S: Source, K: Clone + Eq + Hash + Debug> Shared<S, K> {
    fn mark(&mut self) -> Result<Option<Arc<Mark>>, BoxError> {
        if self.recent.as_ref().is_none_or(|(read, _)| self.read - read >= MARK_EVERY) {
            let mark = self
                .source
                .position()?
                .map(|position| Arc::new(Mark { read: self.read, position }));
            self.recent = Some((self.read, mark));
        }
        Ok(self.recent.as_ref().and_then(|(_, mark)| mark.clone()))
    }

    fn index_of(&mut self, record: &S::Record) -> Result<usize, BoxError> {
        let Some(value) = (self.value_of)(record) else { return Ok(0) };
        if let Some(&index) = self.indices.get(&value) {
            return Ok(index);
        }
        let Some(index) = self.unvisited.find(|&index| self.lanes[index].value.is_none()) else {
            let partitions = self.lanes.len();
            return Err(
                format!("{value:?} is one value too many for {partitions} partitions").into()
            );
        };
        self.lanes[index].value = Some(value.clone());
        self.indices.insert(value, index);
        Ok(index)
    }

    /// Polls the source once and deals out what it gives.
    fn pull(&mut self, batch: &mut Batch<'_, S::Record>) -> Result<Flow, BoxError> {
        let mark = self.mark()?;
        let before = batch.records.len();
        let flow = self.source.poll(batch)?;
        for record in batch.records.drain(before..) {
            let index = self.index_of(&record)?;
            let lane = &mut self.lanes[index];
            self.read += 1;
            if self.read <= lane.done {
                continue;
            }
            if lane.queue.is_empty() {
                (lane.mark, lane.done) = (mark.clone(), self.read - 1);
                lane.waker.iter().for_each(Waker::wake_by_ref);
            }
            lane.queue.push(record);
            self.queued += 1;
        }
        if flow == Flow::End || self.closed && flow != Flow::More {
            self.last = Some(flow);
            self.wake_all();
        }
        Ok(flow)
    }

    fn wake_all(&self) {
        self.lanes.iter().flat_map(|lane| &lane.waker).for_each(Waker::wake_by_ref);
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
        shared.lanes[self.index].waker.get_or_insert_with(|| batch.waker().clone());
        if shared.restoring.is_some() {
            return Ok(Flow::Stalled(None));
        }
        let may_pull = shared.last.is_none() && (shared.queued < MOST_QUEUED || shared.closed);
        let flow = match may_pull && shared.lanes[self.index].queue.is_empty() {
            true => shared.pull(batch)?,
            false => Flow::More,
        };
        let queue = mem::take(&mut shared.lanes[self.index].queue);
        if !queue.is_empty() {
            shared.queued -= queue.len();
            batch.extend(queue);
            return Ok(Flow::More);
        }
        shared.lanes[self.index].ended = shared.last == Some(Flow::End);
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

    fn has_thread(&self) -> bool {
        self.index == 0 && self.shared.lock().source.has_thread()
    }

    fn close(&mut self) -> bool {
        let shared = &mut *self.shared.lock();
        // One that had ended before a restore is closed at once, while the others still have to read.
        let ended = shared.lanes[self.index].ended;
        if !ended && !mem::replace(&mut shared.closed, true) && !shared.source.close() {
            shared.last.get_or_insert(Flow::Quiet(None));
        }
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        let shared = &mut *self.shared.lock();
        let (mark, read) = (shared.mark()?, shared.read);
        let lane = &shared.lanes[self.index];
        let (mark, done) = match lane.queue.is_empty() {
            true => (mark, lane.done.max(read)),
            false => (lane.mark.clone(), lane.done),
        };
        let saved = |mark: Arc<Mark>| (lane.value.clone(), done, lane.ended, Mark::clone(&mark));
        mark.map(|mark| Bookmark::of(&saved(mark))).transpose()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (value, done, ended, mark): (Option<K>, u64, bool, Mark) = position.read()?;
        let shared = &mut *self.shared.lock();
        shared.indices.extend(value.clone().map(|value| (value, self.index)));
        let lane = &mut shared.lanes[self.index];
        (lane.value, lane.done, lane.ended) = (value, done, ended);
        let (earliest, to_come) = match shared.restoring.take() {
            Some((earlier, to_come)) => {
                (std::cmp::min_by_key(earlier, mark, |mark| mark.read), to_come - 1)
            }
            None => (mark, shared.lanes.len() - 1),
        };
        if to_come > 0 {
            shared.restoring = Some((earliest, to_come));
            return Ok(());
        }
        (shared.read, shared.recent) = (earliest.read, None);
        shared.wake_all();
        shared.source.seek(&earliest.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{pool::Pool, source::collection};

    fn poll(source: &mut impl Source<Record = u8>, records: &mut Vec<u8>) -> Flow {
        let (waker, pool) = (Waker::noop(), &Pool::default());
        source.poll(&mut Batch { records, limit: 100, waker, pool }).unwrap()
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
