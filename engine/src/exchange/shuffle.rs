//! The sending side of a stage: keys a thread's records, and pre-aggregates them or ships them whole.

use std::{sync::Arc, time::Instant};

use weirline_operators::{
    Columns, END_OF_TIME, InputState, Item, Key, Keys, OrderRequirement, Place, PreAggregator,
    SenderMode, extend_vectorised,
};

use super::{
    BatchSender, Placing, WorkerMessage, buffers::OutputBuffers, flush::FlushPolicy,
    waking::Wakefulness,
};
use crate::{
    KeyOf, Site,
    error::ErrorContext,
    runtime::{BroadcastVisit, Chunk, Consumer, Pace, Signal},
    status::{Counters, SenderGauge},
};

pub(crate) struct Shuffle<K, T, S, F> {
    key: Arc<F>,
    /// Which records could be late at a worker, and which need their places.
    placing: Placing,
    pre_aggregator: Option<PreAggregator<K, T, S>>,
    output: OutputBuffers<K, T, S>,
    flush_policy: FlushPolicy,
    /// What is known of the workers' watermarks, which go on without an idle sender.
    wakefulness: Wakefulness,
    /// The thread's frontier. Batches keep an older one while partial aggregates are held.
    frontier: Place,
    counters: Arc<Counters>,
    gauge: Arc<SenderGauge>,
    /// What the gauge was last told.
    mode: SenderMode,
    /// Room for a chunk's keys, and for those of its records that cannot be late.
    keys: Vec<K>,
    on_time: Chunk<T>,
}

impl<K: Key, T: Send + 'static, S: Send + 'static, F: KeyOf<T, Key = K>> Shuffle<K, T, S, F> {
    /// `order` is what the operator asks for, which tells when its windows end.
    pub fn new(
        key: Arc<F>,
        order: OrderRequirement,
        placing: Placing,
        pre_aggregator: Option<PreAggregator<K, T, S>>,
        sender: BatchSender,
    ) -> Self {
        let (context, node) = (&sender.context, sender.exchange.node);
        let interval = context.control.settings.flush_interval;
        Self {
            key,
            flush_policy: FlushPolicy::new(interval, order, Instant::now()),
            placing,
            pre_aggregator,
            wakefulness: Wakefulness::default(),
            frontier: Place::FIRST,
            counters: context.counters(node),
            gauge: context.control.registry.sender(&context.meter, node),
            mode: SenderMode::Whole,
            keys: Vec::new(),
            on_time: Chunk::default(),
            output: OutputBuffers::new(sender),
        }
    }

    fn error_context(&self, site: Site) -> ErrorContext {
        ErrorContext::new(site, self.output.sender.exchange.node)
    }

    /// Ships all of a chunk whole, without places.
    fn ship_unplaced(&mut self, chunk: &mut Chunk<T>) {
        let (key, error_context) = (&*self.key, self.error_context(Site::Key));
        let key = |record: &T| error_context.run(|| key.key(record));
        self.output.add_chunk(chunk, key, |buffer, _| &mut buffer.items);
    }

    /// Ships all of a chunk whole, with places.
    fn ship_placed(&mut self, chunk: &mut Chunk<T>) {
        let (key, error_context) = (&*self.key, self.error_context(Site::Key));
        let key = |record: &T| error_context.run(|| key.key(record));
        let (mut places, shares) = (std::mem::take(&mut chunk.places), self.placing.shares_places);
        places.resize(chunk.len(), Place::FIRST);
        self.output
            .add_chunk(chunk, key, |buffer, index| buffer.placed.list_for(&places[index], shares));
        places.clear();
        chunk.places = places;
    }

    /// Ships a chunk's records whole, each with its place if it needs one. Given a watermark that no
    /// worker has passed, it moves those that cannot be late to `on_time` instead.
    fn ship_each(&mut self, chunk: &mut Chunk<T>, watermark: Option<i64>) {
        let (key, error_context) = (&*self.key, self.error_context(Site::Key));
        for (index, record) in chunk.records.drain(..).enumerate() {
            let (time, place) = (chunk.times[index], chunk.places.get(index).copied());
            if watermark.is_some_and(|watermark| !self.placing.may_be_late(time, place, watermark))
            {
                self.on_time.push(record, time, None);
            } else {
                let item = Item { key: error_context.run(|| key.key(&record)), time, record };
                self.output.add_item(item, self.placing.place(time, place));
            }
        }
        chunk.clear();
    }

    /// Pre-aggregates the records that cannot be late, given a `watermark` that no worker has passed.
    fn pre_aggregate(&mut self, chunk: &mut Chunk<T>, mode: SenderMode, watermark: i64) {
        chunk.span = chunk.span();
        if self.placing.may_any_be_late(&chunk.times, chunk.span, &chunk.places, watermark) {
            self.ship_each(chunk, Some(watermark));
            std::mem::swap(chunk, &mut self.on_time);
        }
        let (key_context, aggregate_context) =
            (self.error_context(Site::Key), self.error_context(Site::Aggregate));
        let mut borrowed = Vec::new();
        let keys =
            key_context.run(|| keys_of(&*self.key, &chunk.records, &mut self.keys, &mut borrowed));
        let columns =
            Columns { keys, times: &chunk.times, span: chunk.span(), records: &chunk.records };
        let is_taken = match &mut self.pre_aggregator {
            Some(pre_aggregator) => aggregate_context.run(|| pre_aggregator.add(mode, columns)),
            None => false,
        };
        self.keys.clear();
        if is_taken {
            self.counters.taken.add(chunk.len());
            chunk.clear();
        } else {
            self.ship_unplaced(chunk);
        }
    }

    fn ship_partials(&mut self) {
        if let Some(pre_aggregator) = &mut self.pre_aggregator {
            for partials in pre_aggregator.take_ready() {
                self.output.add_partials(partials);
            }
        }
    }

    fn holds_partials(&self) -> bool {
        self.pre_aggregator.as_ref().is_some_and(|pre_aggregator| !pre_aggregator.is_empty())
    }

    /// Sends all that is batched, the partial aggregates due by `through`, and the frontier.
    #[inline(never)]
    fn flush(&mut self, through: i64) {
        if let Some(pre_aggregator) = &mut self.pre_aggregator {
            pre_aggregator.flush(through);
            self.ship_partials();
        }
        self.output.sender.frontier = self.frontier;
        self.output.flush();
        self.flush_policy.note_flush();
    }

    fn progress(&mut self, frontier: Place, state: InputState) {
        let sender = &mut self.output.sender;
        if frontier.stamp > self.frontier.stamp && sender.emitted.is_none() {
            sender.emitted = Some(Instant::now());
        }
        self.frontier = frontier;
        self.flush_policy.note_progress(frontier.stamp);
        if state != sender.state {
            self.flush(END_OF_TIME);
            self.wakefulness.change_to(state, &self.output.sender.exchange.wakings);
            self.output.sender.state = state;
            self.flush(END_OF_TIME);
        } else if sender.exchange.delivery.is_immediate {
            self.flush(frontier.stamp);
        } else if !self.holds_partials() {
            self.output.sender.frontier = frontier;
        }
    }
}

/// The keys of `records`, in one of the two empty lists.
fn keys_of<'a, T, F: KeyOf<T>>(
    key: &F,
    records: &'a [T],
    owned: &'a mut Vec<F::Key>,
    borrowed: &'a mut Vec<&'a F::Key>,
) -> Keys<'a, F::Key> {
    // A key that owns nothing is as cheap to copy as to point at.
    if const { std::mem::needs_drop::<F::Key>() }
        && records.first().and_then(|record| key.borrow(record)).is_some()
    {
        let borrow = |record| key.borrow(record).expect("every record holds its key");
        borrowed.extend(records.iter().map(borrow));
        return Keys::Borrowed(borrowed);
    }
    extend_vectorised(owned, records.iter().map(|record| key.key(record)));
    Keys::Owned(owned)
}

impl<K: Key, T: Send + 'static, S: Send + 'static, F: KeyOf<T, Key = K>> Consumer<T>
    for Shuffle<K, T, S, F>
{
    fn push(&mut self, chunk: &mut Chunk<T>) {
        self.counters.received.add(chunk.len());
        self.flush_policy.note_records();
        let mut mode = SenderMode::Whole;
        let mut watermark = None;
        if let Some(pre_aggregator) = &mut self.pre_aggregator {
            let wanted = pre_aggregator.next_mode(chunk.len());
            let wakings = &self.output.sender.exchange.wakings;
            watermark = self.wakefulness.workers_at_most(self.frontier.stamp, wakings);
            if watermark.is_some() {
                mode = wanted;
            }
        }
        if self.mode != mode {
            self.mode = mode;
            self.gauge.publish(mode);
        }
        match watermark {
            Some(watermark) if mode != SenderMode::Whole => {
                self.pre_aggregate(chunk, mode, watermark)
            }
            _ if self.placing.places_all() => self.ship_placed(chunk),
            _ if chunk.places.is_empty() || !self.placing.uses_places => self.ship_unplaced(chunk),
            _ => self.ship_each(chunk, None),
        }
        self.ship_partials();
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Progress(frontier, state) => self.progress(frontier, state),
            // The thread ticks after each chunk. This is where a pane that has ended gets shipped.
            Signal::Tick { now, pace } => {
                self.output.sender.is_quiet = pace == Pace::Quiet;
                if let Some(through) = self.flush_policy.tick(now, pace, self.holds_partials()) {
                    self.flush(through);
                }
                if pace == Pace::Quiet && self.pre_aggregator.is_none() {
                    self.output.note_quiet();
                }
                self.output.sender.is_quiet = false;
            }
            // Each worker gets these after all that came before them.
            Signal::Barrier(_) | Signal::LastTime(_) | Signal::Drain => {
                self.flush(END_OF_TIME);
                self.output.broadcast(|| WorkerMessage::Signal(signal));
            }
            Signal::Open | Signal::Commit | Signal::Close => {}
        }
    }

    fn visit_broadcast(&mut self, visit: BroadcastVisit) {
        self.output.broadcast(|| WorkerMessage::Broadcast(Arc::clone(&visit)));
    }

    fn deadline(&self) -> Option<Instant> {
        self.flush_policy.deadline(self.holds_partials())
    }
}
