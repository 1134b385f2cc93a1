//! Gathers a sender's records into batches, and puts them on the workers' channels.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use crossbeam_channel::{TrySendError, select};
use weirline_operators::{InputState, Item, Key, Partials, Place, push_prefetching};

use super::{Buffer, Exchange, Mark, Message, channels::Channel};
use crate::{
    runtime::{Chunk, ThreadContext},
    status::Activity,
};

/// The shortest and the longest that a sender sleeps before it looks at a deep channel again.
const NAPS: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(2));

/// A batch in the making for each worker.
pub(super) struct OutputBuffers<K, T, S> {
    pub exchange: Arc<Exchange<K, T, S>>,
    pub context: ThreadContext,
    input: u32,
    buffers: Vec<Buffer<K, T, S>>,
    batch_size: usize,
    pub frontier: Place,
    pub state: InputState,
    /// When the oldest watermark that is not yet flushed was emitted.
    pub emitted: Option<Instant>,
    /// What each worker was last told.
    told: Vec<(Place, InputState)>,
}

impl<K: Key, T, S> OutputBuffers<K, T, S> {
    pub fn new(exchange: Arc<Exchange<K, T, S>>, input: usize, context: ThreadContext) -> Self {
        let (workers, frontier, state) =
            (exchange.channels.len(), Place::FIRST, InputState::Active);
        Self {
            input: input as u32,
            buffers: (0..workers).map(|_| Buffer::default()).collect(),
            batch_size: exchange.delivery.batch_size,
            frontier,
            state,
            emitted: None,
            told: vec![(frontier, state); workers],
            exchange,
            context,
        }
    }

    pub fn partials(&mut self, partials: Partials<K, S>) {
        let (worker, buffer) = (partials.worker, &mut self.buffers[partials.worker]);
        buffer.partial_rows += partials.count();
        buffer.partials.push(partials);
        if buffer.len() >= self.batch_size {
            self.send(worker, None);
        }
    }

    #[inline(always)]
    pub fn item(&mut self, item: Item<K, T>, place: Option<Place>) {
        let worker = self.exchange.router.worker(&item.key);
        let buffer = &mut self.buffers[worker];
        let held = match place {
            None => {
                buffer.items.push(item);
                buffer.items.len()
            }
            Some(place) => {
                buffer.placed.push((place, item));
                buffer.placed.len()
            }
        };
        if held >= self.batch_size {
            self.send(worker, None);
        }
    }

    /// As `item`, for a chunk that needs no places.
    #[inline(never)]
    pub fn items(&mut self, chunk: &mut Chunk<T>, item: impl Fn(T, i64) -> Item<K, T>) {
        let (router, buffers) = (self.exchange.router, self.buffers.as_mut_slice());
        chunk.drain_times(|record, time| {
            let item = item(record, time);
            push_prefetching(&mut buffers[router.worker(&item.key)].items, item);
        });
        // A batch goes while it still has room, rather than grow its buffer for a last few.
        let slack = (2 * Chunk::<T>::FULL / self.buffers.len()).min(self.batch_size / 2);
        for worker in 0..self.buffers.len() {
            if self.buffers[worker].items.len() + slack >= self.batch_size {
                self.send(worker, None);
            }
        }
    }

    pub fn flush(&mut self, mark: Option<Mark>) {
        for worker in 0..self.buffers.len() {
            let news = self.told[worker] != (self.frontier, self.state) || mark.is_some();
            if news || self.buffers[worker].len() > 0 {
                self.send(worker, mark);
            }
        }
        self.emitted = None;
    }

    #[inline(never)]
    fn send(&mut self, worker: usize, mark: Option<Mark>) {
        let Self { input, frontier, state, .. } = *self;
        let buffer = &mut self.buffers[worker];
        let payload =
            buffer.pack(4 * buffer.len() >= self.batch_size, &self.exchange.spare.receiver);
        let told = std::mem::replace(&mut self.told[worker], (frontier, state));
        let emitted = self.emitted.filter(|_| frontier.stamp > told.0.stamp);
        let batch = Message { input, payload, frontier, state, emitted, mark };
        self.deliver(worker, batch);
    }

    #[inline(always)]
    fn deliver(&self, worker: usize, batch: Message<K, T, S>) {
        let (Channel { sender, taken, .. }, control) =
            (&*self.exchange.channels[worker], &self.context.control);
        if control.is_halted() {
            return;
        }
        let depth = self.exchange.delivery.depth_for(batch.payload.counts().0);
        let message = match depth {
            Some(depth) if Some(depth) < sender.capacity() && sender.len() >= depth => Some(batch),
            _ => match sender.try_send(Some(batch)) {
                Err(TrySendError::Full(message)) => message,
                _ => return,
            },
        };
        self.context.spend(Activity::Blocked { operator: self.exchange.node, worker }, || {
            // Waking for the first free place would cost a switch of threads for every few batches.
            // So it waits for half the depth to be free, or to have been taken and filled by others.
            let (mut nap, before) = (NAPS.0, taken.load(SeqCst));
            let crowded = |depth: usize| {
                sender.len() > depth / 2 && taken.load(SeqCst).wrapping_sub(before) < depth / 2
            };
            while depth.is_some_and(crowded) && !control.is_halted() {
                std::thread::sleep(nap);
                nap = NAPS.1.min(2 * nap);
            }
            select! {
                send(sender, message) -> _ => {}
                recv(control.halt_signal()) -> _ => {}
            }
        });
    }
}
