//! Gathers a sender's records into a batch for each worker, and sends those that are full.

use crossbeam_channel::Sender;
use weirline_operators::{Item, Key, Partials, Place, push_prefetching};

use super::{BatchSender, Buffer, Payload, WorkerMessage};
use crate::runtime::Chunk;

/// A batch in the making for each worker.
pub(super) struct OutputBuffers<K, T, S> {
    pub sender: BatchSender,
    buffers: Vec<Buffer<K, T, S>>,
    channels: Vec<Sender<WorkerMessage<K, T, S>>>,
    batch_size: usize,
}

impl<K: Key, T: Send + 'static, S: Send + 'static> OutputBuffers<K, T, S> {
    pub fn new(sender: BatchSender) -> Self {
        let (mut buffers, mut channels) = (Vec::new(), Vec::new());
        for channel in &sender.exchange.channels {
            buffers.push(Buffer::new());
            channels.push(channel.typed().sender.clone());
        }
        Self { buffers, channels, batch_size: sender.exchange.delivery.batch_size, sender }
    }

    pub fn add_partials(&mut self, partials: Partials<K, S>) {
        let (worker, buffer) = (partials.worker, &mut self.buffers[partials.worker]);
        buffer.partial_rows += partials.count();
        buffer.partials.push(partials);
        if buffer.len() >= self.batch_size {
            self.send(worker);
        }
    }

    #[inline(always)]
    pub fn add_item(&mut self, item: Item<K, T>, place: Option<Place>) {
        let worker = self.sender.exchange.router.worker(&item.key);
        let buffer = &mut self.buffers[worker];
        let length = match place {
            None => {
                buffer.items.push(item);
                buffer.items.len()
            }
            Some(place) => {
                buffer.placed.push((place, item));
                buffer.placed.len()
            }
        };
        if length >= self.batch_size {
            self.send(worker);
        }
    }

    /// As `add_item`, for all of a chunk. `row` makes what goes on a buffer's `list` of an item and its
    /// index in the chunk.
    #[inline(never)]
    pub fn add_chunk<R>(
        &mut self,
        chunk: &mut Chunk<T>,
        list: impl Fn(&mut Buffer<K, T, S>) -> &mut Vec<R>,
        key: impl Fn(&T) -> K,
        row: impl Fn(Item<K, T>, usize) -> R,
    ) {
        let (router, buffers) = (self.sender.exchange.router, self.buffers.as_mut_slice());
        let mut index = 0;
        chunk.drain_times(|record, time| {
            let item = Item { key: key(&record), time, record };
            push_prefetching(list(&mut buffers[router.worker(&item.key)]), row(item, index));
            index += 1;
        });
        // A batch goes while it still has room, rather than grow its buffer for a last few.
        let slack = (2 * Chunk::<T>::FULL / self.buffers.len()).min(self.batch_size / 2);
        for worker in 0..self.buffers.len() {
            if list(&mut self.buffers[worker]).len() + slack >= self.batch_size {
                self.send(worker);
            }
        }
    }

    /// Sends each worker whatever records and progress it has not had.
    pub fn flush(&mut self) {
        for worker in 0..self.buffers.len() {
            if self.buffers[worker].len() > 0 || self.sender.has_news_for(worker) {
                self.send(worker);
            }
        }
        self.sender.emitted = None;
    }

    /// Sends every worker a `message`, after the batches that have been sent.
    pub fn broadcast(&self, message: impl Fn() -> WorkerMessage<K, T, S>) {
        for worker in 0..self.channels.len() {
            self.sender.deliver(worker, &self.channels[worker], message(), 0);
        }
    }

    /// Puts a worker's batch on its channel, with the thread's frontier.
    #[inline(never)]
    fn send(&mut self, worker: usize) {
        let payload = self.pack(worker);
        let (records, _) = payload.counts();
        let batch = WorkerMessage::Batch(payload, self.sender.progress_for(worker));
        self.sender.deliver(worker, &self.channels[worker], batch, records);
    }

    /// Empties a worker's buffer. One that is nearly full is swapped for a spare one, and any other is
    /// copied out.
    #[inline]
    fn pack(&mut self, worker: usize) -> Payload<K, T, S> {
        let buffer = &mut self.buffers[worker];
        if buffer.len() <= buffer.items.len().min(1) {
            return buffer.items.pop().map_or(Payload::Nothing, Payload::One);
        }
        if 4 * buffer.len() < self.batch_size {
            return Payload::Few(Box::new(buffer.take_exactly()));
        }
        let mut spare = match self.sender.exchange.spare_buffer().map(|spare| spare.downcast()) {
            Some(Ok(spare)) => spare,
            _ => Box::new(Buffer::new()),
        };
        std::mem::swap(buffer, &mut spare);
        Payload::Many(spare)
    }
}
