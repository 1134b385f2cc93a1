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
    /// Whether a worker may be putting work off, having had a full batch since input last ran out.
    has_sent_many: bool,
}

impl<K: Key, T: Send + 'static, S: Send + 'static> OutputBuffers<K, T, S> {
    pub fn new(sender: BatchSender) -> Self {
        let (mut buffers, mut channels) = (Vec::new(), Vec::new());
        for channel in &sender.exchange.channels {
            buffers.push(Buffer::new());
            channels.push(channel.typed().sender.clone());
        }
        Self {
            buffers,
            channels,
            batch_size: sender.exchange.delivery.batch_size,
            has_sent_many: false,
            sender,
        }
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
                buffer.placed.push(place, item);
                buffer.placed.len()
            }
        };
        if length >= self.batch_size {
            self.send(worker);
        }
    }

    /// As `add_item`, for all of a chunk. `list` picks one of a buffer's lists for the record of an index.
    #[inline(never)]
    pub fn add_chunk(
        &mut self,
        chunk: &mut Chunk<T>,
        key: impl Fn(&T) -> K,
        list: impl Fn(&mut Buffer<K, T, S>, usize) -> &mut Vec<Item<K, T>>,
    ) {
        let (router, buffers) = (self.sender.exchange.router, self.buffers.as_mut_slice());
        let mut records = chunk.records.drain(..);
        for (index, &time) in chunk.times.iter().enumerate() {
            let key = key(&records.as_slice()[0]);
            let list = list(&mut buffers[router.worker(&key)], index);
            push_prefetching(list, || Item {
                key,
                time,
                record: records.next().expect("it was just seen"),
            });
        }
        drop(records);
        chunk.clear();
        // A batch goes while it still has room, rather than grow its buffer for a last few.
        let slack = (2 * Chunk::<T>::FULL / self.buffers.len()).min(self.batch_size / 2);
        for worker in 0..self.buffers.len() {
            if self.buffers[worker].whole_records() + slack >= self.batch_size {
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

    /// Input has run out. Tells the workers so at once, if they may be putting work off.
    pub fn note_quiet(&mut self) {
        if std::mem::take(&mut self.has_sent_many) {
            (0..self.buffers.len()).for_each(|worker| self.send(worker));
        }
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
        self.has_sent_many |= !self.sender.is_quiet && !buffer.items.is_empty();
        std::mem::swap(buffer, &mut spare);
        Payload::Many(spare)
    }
}
