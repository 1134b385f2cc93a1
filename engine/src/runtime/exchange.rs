//! The channels into a stage, and the batches that cross them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    task::Wake,
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use weirline_operators::{Fragment, InputState, Item, NO_WATERMARK, Parcel, Place, Router};

use super::settings::Delivery;

/// The records of a batch, in the four forms that they can take.
pub(crate) struct Load<K, T, S> {
    pub items: Vec<Item<K, T>>,
    pub placed: Vec<(Place, Item<K, T>)>,
    pub fragments: Vec<(K, Fragment<S>)>,
    pub parcels: Vec<Parcel>,
    /// The records in the parcels.
    pub sorted: usize,
}

impl<K, T, S> Default for Load<K, T, S> {
    fn default() -> Self {
        let (items, placed, fragments, parcels, sorted) = Default::default();
        Self { items, placed, fragments, parcels, sorted }
    }
}

impl<K, T, S> Load<K, T, S> {
    pub fn len(&self) -> usize {
        self.items.len() + self.placed.len() + self.fragments.len() + self.sorted
    }

    /// Moves the records out. A load that is nearly full changes buffers with a `spare` one, and
    /// any other keeps its own.
    #[inline]
    pub fn pack(&mut self, nearly_full: bool, spare: &Receiver<Box<Self>>) -> Freight<K, T, S> {
        fn exact<X>(list: &mut Vec<X>) -> Vec<X> {
            let mut copy = Vec::with_capacity(list.len());
            copy.append(list);
            copy
        }
        if self.len() <= self.items.len().min(1) {
            return self.items.pop().map_or(Freight::Nothing, Freight::One);
        }
        if nearly_full {
            let mut load = spare.try_recv().unwrap_or_default();
            std::mem::swap(self, &mut load);
            return Freight::Many(load);
        }
        let load = Box::new(Self {
            items: exact(&mut self.items),
            placed: exact(&mut self.placed),
            fragments: exact(&mut self.fragments),
            parcels: exact(&mut self.parcels),
            sorted: std::mem::take(&mut self.sorted),
        });
        Freight::Few(load)
    }
}

/// A load as it crosses a channel.
pub(crate) enum Freight<K, T, S> {
    Nothing,
    /// As is usual under immediate delivery. It needs no buffer.
    One(Item<K, T>),
    /// In buffers of just its size.
    Few(Box<Load<K, T, S>>),
    /// In buffers that are worth filling again.
    Many(Box<Load<K, T, S>>),
}

impl<K, T, S> Freight<K, T, S> {
    /// How many whole records and fragments it holds.
    pub fn counts(&self) -> (usize, usize) {
        match self {
            Self::Nothing => (0, 0),
            Self::One(_) => (1, 0),
            Self::Few(load) | Self::Many(load) => {
                (load.items.len() + load.placed.len(), load.fragments.len() + load.sorted)
            }
        }
    }

    /// The key of one of its whole records.
    pub fn key(&self, index: usize) -> Option<&K> {
        let item = match self {
            Self::Nothing => None,
            Self::One(item) => Some(item),
            Self::Few(load) | Self::Many(load) => load
                .items
                .get(index)
                .or_else(|| Some(&load.placed.get(index - load.items.len())?.1)),
        };
        item.map(|item| &item.key)
    }
}

/// A batch. Its worker takes the freight, then the frontier and state, then the mark.
pub(crate) struct Envelope<K, T, S> {
    pub input: u32,
    pub freight: Freight<K, T, S>,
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
    /// How many messages have been received, where the receiver counts them.
    pub taken: AtomicUsize,
}

impl<M> Channel<M> {
    fn bounded(capacity: usize) -> Self {
        let (sender, receiver) = bounded(capacity);
        Self { sender, receiver, taken: 0.into() }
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
    pub delivery: Delivery,
    pub channels: Vec<Arc<Inlet<K, T, S>>>,
    /// Emptied loads, on their way back.
    pub spare: Channel<Box<Load<K, T, S>>>,
    pub router: Router,
    /// The highest watermark that a worker has reached with an idle input, or at a barrier.
    pub high: AtomicI64,
    /// The largest event time that the senders which have ended saw.
    pub last_time: AtomicI64,
    /// How many times a worker has yet to hear that an idle input woke.
    pub unheard_wakes: AtomicUsize,
    /// How many times a worker has reached a barrier.
    pub at_barriers: AtomicU64,
}

impl<K, T, S> Exchange<K, T, S> {
    pub fn new(node: usize, workers: usize, delivery: Delivery) -> Self {
        let capacity = delivery.capacity;
        Self {
            node,
            delivery,
            channels: (0..workers).map(|_| Arc::new(Channel::bounded(capacity))).collect(),
            spare: Channel::bounded(workers * capacity.min(64)),
            router: Router::new(workers),
            high: NO_WATERMARK.into(),
            last_time: NO_WATERMARK.into(),
            unheard_wakes: 0.into(),
            at_barriers: 0.into(),
        }
    }

    /// The highest watermark that a worker can have got to without the asker, once it is known.
    pub fn settled_high(&self) -> Option<i64> {
        (self.unheard_wakes.load(SeqCst) == 0).then(|| self.high.load(SeqCst))
    }
}
