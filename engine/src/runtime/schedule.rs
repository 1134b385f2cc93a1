//! Which of a source thread's partitions to poll next.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Wake, Waker},
    time::Instant,
};

use parking_lot::Mutex;
use weirline_operators::Place;

use crate::queue::thread_waker;

/// Why a partition is or is not to be polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Ready,
    /// Until it is woken, or until this moment.
    Waiting(Option<Instant>),
    /// Until the slowest partition gets here.
    Paused(Place),
    /// It is being polled, or never will be again.
    Out,
}

/// Ready partitions take turns.
pub(super) struct Schedule {
    turns: Vec<Turn>,
    ready: VecDeque<usize>,
    retries: BTreeSet<(Instant, usize)>,
    paused: BTreeSet<(Place, usize)>,
    /// When each partition that is quiet fell so, and those of them that are not yet idle.
    quiet_since: Vec<Option<i64>>,
    quiet: usize,
    idling: BTreeSet<(i64, usize)>,
    woken: Arc<Woken>,
}

/// The partitions that were woken, from any thread.
struct Woken {
    any: AtomicBool,
    partitions: Mutex<BTreeSet<usize>>,
    thread: Waker,
}

struct PartitionWaker(Arc<Woken>, usize);

impl Wake for PartitionWaker {
    fn wake(self: Arc<Self>) {
        self.0.partitions.lock().insert(self.1);
        self.0.any.store(true, SeqCst);
        self.0.thread.wake_by_ref();
    }
}

impl Schedule {
    /// For the current thread, with every partition ready.
    pub fn new(partitions: usize) -> Self {
        Self {
            turns: vec![Turn::Ready; partitions],
            ready: (0..partitions).collect(),
            retries: BTreeSet::new(),
            paused: BTreeSet::new(),
            quiet_since: vec![None; partitions],
            quiet: 0,
            idling: BTreeSet::new(),
            woken: Arc::new(Woken {
                any: false.into(),
                partitions: Mutex::default(),
                thread: thread_waker(),
            }),
        }
    }

    pub fn waker(&self, partition: usize) -> Waker {
        Arc::new(PartitionWaker(Arc::clone(&self.woken), partition)).into()
    }

    /// The next partition to poll. It is out until it is given another turn.
    pub fn next(&mut self, now: Instant) -> Option<usize> {
        if self.woken.any.load(SeqCst) {
            self.woken.any.store(false, SeqCst);
            let woken = std::mem::take(&mut *self.woken.partitions.lock());
            woken.into_iter().for_each(|partition| self.wake(partition));
        }
        while let Some(&(_, partition)) = self.retries.first().filter(|retry| retry.0 <= now) {
            self.wake(partition);
        }
        let partition = self.ready.pop_front()?;
        self.turns[partition] = Turn::Out;
        Some(partition)
    }

    fn wake(&mut self, partition: usize) {
        if let Turn::Waiting(retry) = self.turns[partition] {
            retry.map(|retry| self.retries.remove(&(retry, partition)));
            self.put(partition, Turn::Ready);
        }
    }

    pub fn put(&mut self, partition: usize, turn: Turn) {
        self.turns[partition] = turn;
        match turn {
            Turn::Ready => self.ready.push_back(partition),
            Turn::Waiting(Some(retry)) => _ = self.retries.insert((retry, partition)),
            Turn::Paused(need) => _ = self.paused.insert((need, partition)),
            Turn::Waiting(None) | Turn::Out => {}
        }
    }

    /// Readies the partitions that `slowest` has caught up with.
    pub fn resume(&mut self, slowest: Place) {
        while let Some(&(need, partition)) =
            self.paused.first().filter(|paused| paused.0 <= slowest)
        {
            self.paused.remove(&(need, partition));
            self.put(partition, Turn::Ready);
        }
    }

    /// Notes since when a partition has had nothing to read, or with `None` that it has.
    pub fn set_quiet(&mut self, partition: usize, since: Option<i64>) {
        if let Some(old) = std::mem::replace(&mut self.quiet_since[partition], since) {
            self.quiet -= 1;
            self.idling.remove(&(old, partition));
        }
        if let Some(since) = since {
            self.quiet += 1;
            self.idling.insert((since, partition));
        }
    }

    pub fn quiet_since(&self, partition: usize) -> Option<i64> {
        self.quiet_since[partition]
    }

    /// Readies, for one last look, the partitions that have been quiet from `since` or before.
    pub fn wake_idling(&mut self, since: i64) {
        while let Some(&(_, partition)) = self.idling.first().filter(|quiet| quiet.0 <= since) {
            self.idling.pop_first();
            self.wake(partition);
        }
    }

    pub fn longest_idling(&self) -> Option<i64> {
        self.idling.first().map(|&(since, _)| since)
    }

    pub fn quiet(&self) -> usize {
        self.quiet
    }

    pub fn paused(&self) -> usize {
        self.paused.len()
    }

    pub fn lowest_need(&self) -> Option<Place> {
        self.paused.first().map(|&(need, _)| need)
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.retries.first().map(|&(retry, _)| retry)
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.woken.any.load(SeqCst)
    }
}
