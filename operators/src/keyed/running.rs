//! Aggregates with no window, brought up to date at the end of each interval of event time.
//!
//! An interval's records are gathered as those of a tumbling window are, so senders pre-aggregate
//! them. When the watermark ends the interval, each key in it is merged into that key's total.

use std::{sync::Arc, time::Duration};

use super::updates::{NewValue, Publish, Revision};
use crate::{
    BoxOperator, ConfigError, END_OF_TIME, InTimeOrder, Item, Key, NO_WATERMARK, Operator,
    OrderRequirement, Output, Partials, Place, PlaceUse, PreAggregator, ResultCause, Router, Saved,
    StateSize,
    aggregate::{Aggregate, absorb},
    positive_millis_of,
    state::{KeyState, KeyedStore, Lookahead, SlotGuess},
    time::earliest,
    window::{Firing, Grid, Store},
};

/// The settings of a running aggregate.
#[derive(Clone, Copy, Debug)]
pub struct RunningOptions {
    /// How much event time lies between updates.
    pub interval: Duration,
    /// For how many milliseconds a key is kept after the last interval in which it had records.
    pub time_to_live: Option<i64>,
    /// Add records in order of time.
    pub in_time_order: bool,
}

/// Checks the settings, and makes one worker's operator.
pub fn running<K: Key, T: Send + 'static, A: Aggregate<T, Output: PartialEq>, O: 'static>(
    aggregate: Arc<A>,
    options: RunningOptions,
    publish: Publish<K, A::Output, O>,
) -> Result<BoxOperator<K, T, A::State, O>, ConfigError> {
    aggregate.check()?;
    let grid = Grid::tumbling(positive_millis_of("the interval of updates", options.interval)?);
    let operator = Box::new(Running {
        intervals: Store::new(grid, Arc::clone(&aggregate), 0),
        totals: RunningTotals {
            aggregate,
            keys: KeyedStore::default(),
            publish,
            tells_causes: true,
        },
        time_to_live: options.time_to_live,
        last_time: NO_WATERMARK,
    });
    Ok(if options.in_time_order {
        Box::new(InTimeOrder::windows(operator, false))
    } else {
        operator
    })
}

struct Running<K, T, A: Aggregate<T>, O> {
    /// The records of the intervals that have not ended.
    intervals: Store<K, T, A>,
    totals: RunningTotals<K, T, A, O>,
    time_to_live: Option<i64>,
    /// The largest event time seen, once the input has ended.
    last_time: i64,
}

/// Each key's aggregate of the intervals that have ended.
struct RunningTotals<K, T, A: Aggregate<T>, O> {
    aggregate: Arc<A>,
    keys: KeyedStore<K, RunningTotal<A::State>>,
    publish: Publish<K, A::Output, O>,
    /// Whether later stages need to know the cause of each result.
    tells_causes: bool,
}

struct RunningTotal<S> {
    state: Option<S>,
    /// The end of the interval at which the key is forgotten, unless it has had records by then.
    expiry: i64,
}

impl<S> Default for RunningTotal<S> {
    fn default() -> Self {
        Self { state: None, expiry: END_OF_TIME }
    }
}

impl<S> KeyState for RunningTotal<S> {
    fn is_empty(&self) -> bool {
        self.state.is_none()
    }

    fn due(&self) -> Option<i64> {
        Some(self.expiry).filter(|&expiry| expiry < END_OF_TIME)
    }
}

impl<K: Key, T, A: Aggregate<T, Output: PartialEq>, O> RunningTotals<K, T, A, O> {
    /// Merges in the state of the interval that ends at `as_of`, and publishes any difference.
    #[inline]
    fn merge(&mut self, slot: usize, state: A::State, as_of: i64, out: &mut dyn Output<T, O>) {
        let (aggregate, total) = (&*self.aggregate, &mut self.keys.at(slot).1.state);
        let old = total.as_ref().map(|total| aggregate.peek(total));
        absorb(aggregate, total, state);
        let new = aggregate.peek(total.as_ref().expect("a state was just merged in"));
        match total.take_if(|total| aggregate.is_empty(total)) {
            Some(_) if old.is_some() => self.publish(slot, as_of, old, NewValue::Empty(new), out),
            None if old.as_ref() != Some(&new) => {
                self.publish(slot, as_of, old, NewValue::Value(new), out);
            }
            _ => {}
        }
    }

    /// Forgets the keys that expire at or before `through`.
    fn expire(&mut self, through: i64, out: &mut dyn Output<T, O>) {
        while let Some((expiry, slot)) = self.keys.pop_due(through) {
            let old = self.keys.at(slot).1.state.take().map(|total| self.aggregate.finish(total));
            self.publish(slot, expiry, old, NewValue::Expired, out);
            self.keys.settle(slot);
        }
    }

    #[inline]
    fn publish(
        &mut self,
        slot: usize,
        as_of: i64,
        old: Option<A::Output>,
        new: NewValue<A::Output>,
        out: &mut dyn Output<T, O>,
    ) {
        let (key, _) = self.keys.at(slot);
        if self.tells_causes {
            out.because(ResultCause::timer(as_of - 1, key));
        }
        (self.publish)(Revision { key, as_of, old, new }, out);
    }
}

impl<K: Key, T, A: Aggregate<T, Output: PartialEq>, O> Operator<K, T, A::State, O>
    for Running<K, T, A, O>
{
    fn prepare(&mut self, places: PlaceUse) {
        self.totals.tells_causes = places != PlaceUse::None;
    }

    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Overdue(self.intervals.open.grid().clone())
    }

    fn record(&mut self, item: Item<K, T>, _: Place, _: &mut dyn Output<T, O>) {
        // A record whose interval has ended joins the first one that has not.
        let time = item.time.max(self.intervals.open_from);
        self.intervals.open.add(&Item { time, ..item });
    }

    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, O>) {
        self.intervals.add_open(items);
        items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
    }

    fn pre_aggregator(&self, router: Router) -> Option<PreAggregator<K, T, A::State>> {
        Some(self.intervals.pre_aggregator(router))
    }

    fn merge(&mut self, router: Router, partials: Partials<K, A::State>) {
        self.intervals.merge(router, partials);
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, O>) {
        let (open, totals) = (&mut self.intervals.open, &mut self.totals);
        // The end of input expires no key that was still alive then.
        let now = if watermark == END_OF_TIME { self.last_time } else { watermark };
        while let Some(interval) = open.first_ended(watermark) {
            totals.expire(interval.start.min(now), out);
            let expiry = self.time_to_live.map_or(END_OF_TIME, |time_to_live| {
                open.grid().next_end(interval.end.saturating_add(time_to_live - 1))
            });
            open.pop(|mut entries| {
                let mut ahead = Lookahead::default();
                while entries.len() > 0 {
                    let (guess, (key, state)) =
                        totals.keys.next(&mut entries, |(key, _)| key, &mut ahead);
                    let slot = totals.keys.slot(guess, key);
                    totals.merge(slot, state, interval.end, out);
                    totals.keys.at(slot).1.expiry = expiry;
                    totals.keys.settle(slot);
                }
            });
        }
        totals.expire(now, out);
        if watermark == END_OF_TIME {
            totals.keys = KeyedStore::default();
        }
        totals.keys.shrink();
        self.intervals.open_from = open.grid().pane(watermark).start;
    }

    fn input_ends(&mut self, last_time: i64) {
        self.last_time = last_time;
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.intervals.open.grid().last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        let interval_end = self.intervals.open.first().map(|interval| interval.end);
        earliest(&[interval_end, self.totals.keys.next_due()])
    }

    fn size(&self) -> StateSize {
        let open = self.intervals.open.size();
        StateSize { entries: open.entries + self.totals.keys.len(), ..open }
    }

    fn compact(&mut self) {
        self.intervals.open.compact();
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.intervals.save(saved);
        for (key, total) in self.totals.keys.iter() {
            saved.extend(total.state.clone().map(|state| (key.clone(), Saved::State(state))));
            saved.extend(total.due().map(|expiry| (key.clone(), Saved::Expiry(expiry))));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        if let Saved::Pane(..) = entry {
            return self.intervals.restore(key, entry);
        }
        let slot = self.totals.keys.slot(SlotGuess::NONE, key);
        let (_, total) = self.totals.keys.at(slot);
        match entry {
            Saved::State(state) => total.state = Some(state),
            Saved::Expiry(expiry) => total.expiry = expiry,
            _ => return false,
        }
        self.totals.keys.settle(slot);
        true
    }
}
