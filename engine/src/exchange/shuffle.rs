//! The sending side of a stage: keys records, pre-aggregates or batches them, and decides when a
//! watermark is worth a flush.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use weirline_operators::{
    Columns, END_OF_TIME, InputState, Item, Key, Keys, NO_WATERMARK, OrderRequirement, Place,
    PreAggregator, SenderMode, extend_vectorised,
};

use super::{Exchange, Mark, buffers::OutputBuffers};
use crate::{
    KeyOf, Site,
    error::ErrorContext,
    runtime::{Chunk, Consumer, Pace, Signal, ThreadContext},
    status::{Counters, SenderGauge},
};

/// While input flows, a watermark that ends no window waits this many flush intervals.
const LAZY_INTERVALS: u32 = 25;

/// How a stage wants its records.
pub(crate) struct Route<K, T, S> {
    pub order: OrderRequirement,
    /// False where records are judged as they arrive, so that places mean nothing.
    pub stamped: bool,
    pub pre_aggregator: Option<PreAggregator<K, T, S>>,
}

pub(crate) struct Shuffle<K, T, S, F> {
    key: Arc<F>,
    order: OrderRequirement,
    stamped: bool,
    pre_aggregator: Option<PreAggregator<K, T, S>>,
    output: OutputBuffers<K, T, S>,
    counters: Arc<Counters>,
    gauge: Arc<SenderGauge>,
    keys: Vec<K>,
    on_time: Chunk<T>,
    /// The thread's frontier. The output buffers get it once no partial aggregate has to go first.
    frontier: Place,
    /// No worker's watermark is above this or the frontier. `None` from waking until that is known.
    high: Option<i64>,
    /// The first end of a window after the last watermark flushed, where windows are fixed.
    boundary: Option<i64>,
    unflushed: bool,
    pushed: bool,
    pace: Pace,
    last_flush: Instant,
    last_push: Instant,
}

impl<K: Key, T, S, F: KeyOf<T, Key = K>> Shuffle<K, T, S, F> {
    pub fn new(
        key: Arc<F>,
        Route { order, stamped, pre_aggregator }: Route<K, T, S>,
        exchange: Arc<Exchange<K, T, S>>,
        input: usize,
        context: ThreadContext,
    ) -> Self {
        let settings = &context.control.settings;
        let combines = stamped && settings.pre_aggregate && !exchange.delivery.is_immediate;
        Self {
            key,
            boundary: order.next_end(NO_WATERMARK),
            order,
            stamped,
            pre_aggregator: pre_aggregator.filter(|_| combines),
            counters: context.counters(exchange.node),
            gauge: context.control.registry.sender(&context.meter, exchange.node),
            keys: Vec::new(),
            on_time: Chunk::default(),
            frontier: Place::FIRST,
            high: None,
            unflushed: false,
            pushed: false,
            pace: Pace::Busy,
            last_flush: Instant::now(),
            last_push: Instant::now(),
            output: OutputBuffers::new(exchange, input, context),
        }
    }

    fn ship_whole(&mut self, chunk: &mut Chunk<T>) {
        let Self { key, order, output, .. } = self;
        let (key, error_context) = (&**key, ErrorContext::new(Site::Key, output.exchange.node));
        let item =
            |record, time| Item { key: error_context.run(|| key.key(&record)), time, record };
        if self.stamped && order.keeps_places() {
            chunk.drain(|record, time, place| {
                output.item(item(record, time), place.or(Some(Place::FIRST)))
            });
        } else if chunk.places.is_empty() {
            output.items(chunk, item);
        } else {
            chunk.drain(|record, time, place| {
                let held = place.filter(|place| self.stamped && order.holds(time, place.stamp));
                output.item(item(record, time), held);
            });
        }
    }

    /// Pre-aggregates the records that cannot turn out late, wherever a worker's watermark is by now.
    fn pre_aggregate(&mut self, chunk: &mut Chunk<T>, mode: SenderMode, high: i64) {
        let Self { key, order, output, on_time, keys, .. } = self;
        let (key, error_context) = (&**key, ErrorContext::new(Site::Key, output.exchange.node));
        let floor = high.max(self.frontier.stamp);
        let doubtful = |time, place: Option<Place>| {
            order.holds(time, place.map_or(floor, |place| place.stamp.max(floor)))
        };
        chunk.span = chunk.span();
        let any_doubtful = match chunk.places.as_slice() {
            [] => doubtful(chunk.span.least, None),
            places => chunk.times.iter().zip(places).any(|(&time, &p)| doubtful(time, Some(p))),
        };
        let sure = if any_doubtful {
            chunk.drain(|record, time, place| {
                if doubtful(time, place) {
                    let held = place.filter(|place| order.holds(time, place.stamp));
                    output.item(
                        Item { key: error_context.run(|| key.key(&record)), time, record },
                        held,
                    );
                } else {
                    on_time.push(record, time, None);
                }
            });
            on_time
        } else {
            chunk
        };
        let Chunk { records, times, .. } = &*sure;
        let mut borrowed = Vec::new();
        let keys_of_records = error_context.run(|| {
            // A key that owns nothing is as cheap to copy as to point at.
            let borrows = records.first().and_then(|record| key.borrow(record)).is_some();
            if !(borrows && std::mem::needs_drop::<K>()) {
                extend_vectorised(keys, records.iter().map(|record| key.key(record)));
                return Keys::Owned(keys);
            }
            borrowed.extend(
                records
                    .iter()
                    .map(|record| key.borrow(record).expect("every record holds its key")),
            );
            Keys::Borrowed(&borrowed)
        });
        let columns = Columns { keys: keys_of_records, times, span: sure.span(), records };
        let is_taken = ErrorContext::new(Site::Aggregate, output.exchange.node)
            .run(|| self.pre_aggregator.as_mut().is_some_and(|pre| pre.add(mode, columns)));
        keys.clear();
        if is_taken {
            self.counters.taken.add(sure.len());
            return sure.clear();
        }
        sure.drain(|record, time, _| {
            output.item(Item { key: error_context.run(|| key.key(&record)), time, record }, None);
        });
    }

    fn ship_partials(&mut self) {
        for partials in self.pre_aggregator.iter_mut().flat_map(PreAggregator::take_ready) {
            self.output.partials(partials);
        }
    }

    /// Sends all that is batched, the partial aggregates due by `through`, and the frontier.
    fn flush(&mut self, through: i64, mark: Option<Mark>) {
        if let Some(pre_aggregator) = &mut self.pre_aggregator {
            pre_aggregator.flush(through);
        }
        self.ship_partials();
        self.output.frontier = self.frontier;
        self.output.flush(mark);
        self.unflushed = false;
        if self.boundary.is_some_and(|boundary| self.frontier.stamp >= boundary) {
            self.boundary = self.order.next_end(self.frontier.stamp);
        }
    }

    fn progress(&mut self, frontier: Place, state: InputState) {
        if frontier.stamp > self.frontier.stamp {
            self.output.emitted.get_or_insert_with(Instant::now);
        }
        (self.frontier, self.unflushed) = (frontier, true);
        if state != self.output.state {
            self.flush(END_OF_TIME, None);
            if self.output.state == InputState::Idle {
                self.output
                    .exchange
                    .unheard_wakes
                    .fetch_add(self.output.exchange.channels.len(), SeqCst);
                self.high = None;
            }
            self.output.state = state;
            self.output.flush(None);
        } else if self.output.exchange.delivery.is_immediate {
            self.flush(frontier.stamp, None);
        } else if !self.holds_back() {
            self.output.frontier = frontier;
        }
    }

    fn holds_back(&self) -> bool {
        self.pre_aggregator.as_ref().is_some_and(|pre_aggregator| !pre_aggregator.is_empty())
    }

    fn interval(&self) -> Duration {
        self.output.context.control.settings.flush_interval
    }

    fn flush_due(&self) -> Option<Instant> {
        let wait = match (self.boundary, self.pace) {
            // Windows that end in quick succession share a flush, and so a wake-up.
            (Some(boundary), Pace::Busy) if self.frontier.stamp >= boundary => self.interval() / 2,
            (Some(boundary), _) if self.frontier.stamp >= boundary => Duration::ZERO,
            (Some(_), Pace::Busy) => self.interval() * LAZY_INTERVALS,
            (Some(_), _) | (None, Pace::Busy) => self.interval(),
            (None, _) => Duration::ZERO,
        };
        self.unflushed.then(|| self.last_flush + wait)
    }

    /// Once input has dried up there is nothing to gain by holding anything back.
    fn held_due(&self) -> Option<Instant> {
        (self.pace == Pace::Quiet && self.holds_back()).then(|| self.last_push + self.interval())
    }

    fn tick(&mut self, now: Instant, pace: Pace) {
        self.pace = pace;
        if std::mem::take(&mut self.pushed) {
            self.last_push = now;
        }
        let through = if self.held_due().is_some_and(|due| now >= due) {
            END_OF_TIME
        } else if self.flush_due().is_some_and(|due| now >= due) {
            self.frontier.stamp
        } else {
            return;
        };
        self.flush(through, None);
        self.last_flush = now;
    }
}

impl<K: Key, T: Send, S: Send, F: KeyOf<T, Key = K>> Consumer<T> for Shuffle<K, T, S, F> {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        self.counters.received.add(chunk.len());
        (self.pushed, self.unflushed) = (true, true);
        let wanted = self.pre_aggregator.as_mut().map(|pre| pre.next_mode(chunk.len()));
        self.high = self.high.or_else(|| self.output.exchange.settled_high());
        // An idle stage can still fire, and no worker has waited for that.
        let high = self.high.filter(|_| self.output.state != InputState::Idle);
        let mode = high.and(wanted).unwrap_or(SenderMode::Whole);
        self.gauge.publish(mode);
        match high {
            Some(high) if mode != SenderMode::Whole => self.pre_aggregate(chunk, mode, high),
            _ => self.ship_whole(chunk),
        }
        self.ship_partials();
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Progress(frontier, state) => self.progress(frontier, state),
            Signal::Tick { now, pace } => self.tick(now, pace),
            Signal::LastTime(time) => _ = self.output.exchange.last_time.fetch_max(time, SeqCst),
            Signal::Drain => self.flush(END_OF_TIME, Some(Mark::Drain)),
            Signal::Barrier(barrier) => self.flush(END_OF_TIME, Some(Mark::Barrier(barrier))),
            Signal::Open | Signal::Commit | Signal::Close => {}
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.flush_due().into_iter().chain(self.held_due()).min()
    }
}
