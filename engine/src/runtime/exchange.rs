//! The channels into a stage, and the batches that cross them.

use std::{
    hash::{BuildHasher, Hash},
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    task::Wake,
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use foldhash::fast::RandomState;
use weirline_operators::{Fragment, InputState, Item, NO_WATERMARK, Place};

use super::Settings;

/// The records of a batch, in the three forms that they can take.
pub(crate) struct Load<K, T, S> {
    pub items: Vec<Item<K, T>>,
    pub placed: Vec<(Place, Item<K, T>)>,
    pub fragments: Vec<(K, Fragment<S>)>,
}

impl<K, T, S> Default for Load<K, T, S> {
    fn default() -> Self {
        Self { items: Vec::new(), placed: Vec::new(), fragments: Vec::new() }
    }
}

impl<K, T, S> Load<K, T, S> {
    pub fn len(&self) -> usize {
        self.items.len() + self.placed.len() + self.fragments.len()
    }

    /// The key of one of its whole records.
    pub fn key(&self, index: usize) -> &K {
        &self.items.get(index).unwrap_or_else(|| &self.placed[index - self.items.len()].1).key
    }

    /// Moves the records into buffers of just their size, and keeps its own.
    pub fn copy_out(&mut self) -> Self {
        fn exact<X>(list: &mut Vec<X>) -> Vec<X> {
            let mut copy = Vec::with_capacity(list.len());
            copy.append(list);
            copy
        }
        Self {
            items: exact(&mut self.items),
            placed: exact(&mut self.placed),
            fragments: exact(&mut self.fragments),
        }
    }
}

/// A batch. Its worker takes the load, then the frontier and state, then the mark.
pub(crate) struct Envelope<K, T, S> {
    pub input: usize,
    pub load: Load<K, T, S>,
    /// Whether the load's buffers are worth filling again.
    pub reusable: bool,
    pub frontier: Place,
    pub state: InputState,
    /// If the watermark is news to this worker, when it was emitted.
    pub emitted: Option<Instant>,
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Drain,
    Barrier,
}

pub(crate) struct Channel<M> {
    pub sender: Sender<M>,
    pub receiver: Receiver<M>,
}

impl<M> Channel<M> {
    fn bounded(capacity: usize) -> Self {
        let (sender, receiver) = bounded(capacity);
        Self { sender, receiver }
    }
}

/// A worker's channel, on which `None` only wakes it.
pub(crate) type Inlet<K, T, S> = Channel<Option<Envelope<K, T, S>>>;

impl<K, T, S> Wake for Inlet<K, T, S> {
    fn wake(self: Arc<Self>) {
        // A worker whose channel holds anything is about to look up anyway.
        if self.sender.is_empty() {
            _ = self.sender.try_send(None);
        }
    }
}

/// What the senders and workers of one stage share. Each worker has one channel for all inputs.
pub(crate) struct Exchange<K, T, S> {
    pub node: usize,
    pub channels: Vec<Arc<Inlet<K, T, S>>>,
    /// Emptied loads, on their way back.
    pub spare: Channel<Load<K, T, S>>,
    pub router: Router,
    /// The highest watermark that a worker has reached with an idle input, or at a barrier.
    pub high: AtomicI64,
    /// How many times a worker has yet to hear that an idle input woke.
    pub unheard_wakes: AtomicUsize,
    /// How many times a worker has reached a barrier.
    pub at_barriers: AtomicU64,
}

impl<K, T, S> Exchange<K, T, S> {
    pub fn new(node: usize, workers: usize, settings: &Settings) -> Self {
        let capacity = settings.channel_capacity();
        Self {
            node,
            channels: (0..workers).map(|_| Arc::new(Channel::bounded(capacity))).collect(),
            spare: Channel::bounded(workers * capacity.min(64)),
            router: Router { hasher: RandomState::default(), workers: workers as u64 },
            high: NO_WATERMARK.into(),
            unheard_wakes: 0.into(),
            at_barriers: 0.into(),
        }
    }

    /// The highest watermark that a worker can have got to without the asker, once it is known.
    pub fn settled_high(&self) -> Option<i64> {
        (self.unheard_wakes.load(SeqCst) == 0).then(|| self.high.load(SeqCst))
    }
}

/// Shares keys among workers, afresh for each job.
#[derive(Clone)]
pub(crate) struct Router {
    hasher: RandomState,
    workers: u64,
}

impl Router {
    #[inline(always)]
    pub fn owner(&self, key: &impl Hash) -> usize {
        (((self.hasher.hash_one(key) >> 32) * self.workers) >> 32) as usize
    }
}
