//! What crosses a channel.

use std::time::Instant;

use weirline_operators::{InputState, Item, Partials, Place, Placed};

use crate::runtime::{BroadcastVisit, Signal};

pub(crate) enum WorkerMessage<K, T, S> {
    /// Its worker takes the payload first, and then the sender's progress.
    Batch(Payload<K, T, S>, SenderProgress),
    /// A barrier, a drain or the last time, in its place among one sender's batches.
    Signal(Signal),
    /// Updates of the state that every key sees, or a request to save it.
    Broadcast(BroadcastVisit),
    /// Makes the worker look at its commands and its clock.
    Wake,
}

/// How far a batch's sender has got.
pub(crate) struct SenderProgress {
    /// The sender's number among the stage's inputs.
    pub input: u32,
    pub frontier: Place,
    pub state: InputState,
    /// Whether the sender's input has run out for now.
    pub is_quiet: bool,
    /// If the watermark is news to this worker, when it was emitted.
    pub emitted: Option<Instant>,
}

pub(crate) enum Payload<K, T, S> {
    Nothing,
    /// As is usual under immediate delivery. Boxing the record would halve the speed of that, which
    /// is why channels have types.
    One(Item<K, T>),
    /// In a buffer of just their size.
    Few(Box<Buffer<K, T, S>>),
    /// In a buffer that is worth filling again.
    Many(Box<Buffer<K, T, S>>),
}

impl<K, T, S> Payload<K, T, S> {
    /// How many whole records and partial aggregates there are.
    pub fn counts(&self) -> (usize, usize) {
        match self {
            Self::Nothing => (0, 0),
            Self::One(_) => (1, 0),
            Self::Few(buffer) | Self::Many(buffer) => (buffer.whole_records(), buffer.partial_rows),
        }
    }

    /// The key of any of those.
    pub fn key(&self, index: usize) -> Option<&K> {
        match self {
            Self::Nothing => None,
            Self::One(item) => Some(&item.key),
            Self::Few(buffer) | Self::Many(buffer) => buffer.key(index),
        }
    }
}

/// Whole records, and partial aggregates.
pub(crate) struct Buffer<K, T, S> {
    /// Records whose places do not matter.
    pub items: Vec<Item<K, T>>,
    pub placed: Placed<Item<K, T>>,
    pub partials: Vec<Partials<K, S>>,
    /// How many rows those have.
    pub partial_rows: usize,
}

impl<K, T, S> Buffer<K, T, S> {
    pub(super) fn new() -> Self {
        Self { items: Vec::new(), placed: Placed::default(), partials: Vec::new(), partial_rows: 0 }
    }

    pub(super) fn whole_records(&self) -> usize {
        self.items.len() + self.placed.len()
    }

    pub(super) fn len(&self) -> usize {
        self.whole_records() + self.partial_rows
    }

    fn key(&self, mut index: usize) -> Option<&K> {
        for partials in &self.partials {
            match index.checked_sub(partials.count()) {
                Some(rest) => index = rest,
                None => return partials.key(index),
            }
        }
        match index.checked_sub(self.items.len()) {
            Some(rest) => Some(&self.placed.records()[rest].key),
            None => Some(&self.items[index].key),
        }
    }

    /// Moves the records to a buffer of just their size.
    pub(super) fn take_exactly(&mut self) -> Self {
        fn take<X>(list: &mut Vec<X>) -> Vec<X> {
            let mut exact = Vec::with_capacity(list.len());
            exact.append(list);
            exact
        }
        Self {
            items: take(&mut self.items),
            placed: self.placed.take_exactly(),
            partials: take(&mut self.partials),
            partial_rows: std::mem::take(&mut self.partial_rows),
        }
    }
}
