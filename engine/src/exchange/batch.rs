//! What crosses a channel.

use std::time::Instant;

use crossbeam_channel::Receiver;
use weirline_operators::{InputState, Item, Partials, Place};

use crate::runtime::Barrier;

/// The contents of a batch: whole records, and partial aggregates.
pub(crate) struct Buffer<K, T, S> {
    /// Records whose places do not matter.
    pub items: Vec<Item<K, T>>,
    pub placed: Vec<(Place, Item<K, T>)>,
    pub partials: Vec<Partials<K, S>>,
    /// How many rows those have.
    pub partial_rows: usize,
}

impl<K, T, S> Default for Buffer<K, T, S> {
    fn default() -> Self {
        Self { items: Vec::new(), placed: Vec::new(), partials: Vec::new(), partial_rows: 0 }
    }
}

impl<K, T, S> Buffer<K, T, S> {
    pub fn len(&self) -> usize {
        self.items.len() + self.placed.len() + self.partial_rows
    }

    fn key(&self, mut index: usize) -> Option<&K> {
        for partials in &self.partials {
            match index.checked_sub(partials.count()) {
                Some(rest) => index = rest,
                None => return partials.key(index),
            }
        }
        match index.checked_sub(self.items.len()) {
            Some(rest) => self.placed.get(rest).map(|(_, item)| &item.key),
            None => Some(&self.items[index].key),
        }
    }

    /// Moves the records out. A buffer that is nearly full is swapped for a `spare` one, and any
    /// other is copied out.
    #[inline]
    pub fn pack(&mut self, nearly_full: bool, spare: &Receiver<Box<Self>>) -> Payload<K, T, S> {
        fn exact<X>(list: &mut Vec<X>) -> Vec<X> {
            let mut copy = Vec::with_capacity(list.len());
            copy.append(list);
            copy
        }
        if self.len() <= self.items.len().min(1) {
            return self.items.pop().map_or(Payload::Nothing, Payload::One);
        }
        if nearly_full {
            let mut buffer = spare.try_recv().unwrap_or_default();
            std::mem::swap(self, &mut buffer);
            return Payload::Many(buffer);
        }
        let buffer = Box::new(Self {
            items: exact(&mut self.items),
            placed: exact(&mut self.placed),
            partials: exact(&mut self.partials),
            partial_rows: std::mem::take(&mut self.partial_rows),
        });
        Payload::Few(buffer)
    }
}

/// A buffer's records as they cross a channel.
pub(crate) enum Payload<K, T, S> {
    Nothing,
    /// As is usual under immediate delivery. It needs no buffer.
    One(Item<K, T>),
    /// In buffers of just its size.
    Few(Box<Buffer<K, T, S>>),
    /// In buffers that are worth filling again.
    Many(Box<Buffer<K, T, S>>),
}

impl<K, T, S> Payload<K, T, S> {
    /// How many whole records and partial aggregates it holds.
    pub fn counts(&self) -> (usize, usize) {
        match self {
            Self::Nothing => (0, 0),
            Self::One(_) => (1, 0),
            Self::Few(buffer) | Self::Many(buffer) => {
                (buffer.items.len() + buffer.placed.len(), buffer.partial_rows)
            }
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

/// A batch. Its worker takes the payload, then the frontier and state, then the mark.
pub(crate) struct Message<K, T, S> {
    pub input: u32,
    pub payload: Payload<K, T, S>,
    pub frontier: Place,
    pub state: InputState,
    /// If the watermark is news to this worker, when it was emitted.
    pub emitted: Option<Instant>,
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Drain,
    Barrier(Barrier),
}
