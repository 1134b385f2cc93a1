//! A rolling aggregate over time: a window for each record, which ends with it.

use std::sync::Arc;

use super::{Firing, recent::Recent};
use crate::{
    END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Place,
    PlaceUse, Placed, ResultCause, Saved, StateSize,
    aggregate::Aggregate,
    operator::ResultBuffer,
    prefetch::drain_prefetching,
    state::{Lookahead, ReorderBuffer},
    time::passed_by,
};

/// Gives each record with the aggregate of its key's records in `(time - size, time]`. A record behind
/// the watermark is late.
pub struct Rolling<K, T, A: Aggregate<T>> {
    size: i64,
    aggregate: Arc<A>,
    waiting: ReorderBuffer<K, T>,
    recent: Recent<K, A::State>,
    /// Room for the records that are due, and for those of one time that have been added, with their slots.
    due: Placed<Item<K, T>>,
    added: Placed<(usize, T)>,
    results: ResultBuffer<(T, A::Output)>,
    /// Whether a later stage depends on the order of the results.
    is_ordered: bool,
    /// Whether the aggregate has to see the records of one time in canonical order.
    orders_ties: bool,
    watermark: i64,
}

impl<K: Key, T, A: Aggregate<T>> Rolling<K, T, A> {
    /// `size` is in milliseconds, and above zero. If it `orders_ties`, the aggregate sees the records
    /// of one time in canonical order.
    pub fn new(size: i64, aggregate: Arc<A>, orders_ties: bool) -> Self {
        Self {
            size,
            aggregate,
            waiting: ReorderBuffer::new(false),
            recent: Recent::default(),
            due: Placed::default(),
            added: Placed::default(),
            results: ResultBuffer::new(),
            is_ordered: false,
            orders_ties,
            watermark: NO_WATERMARK,
        }
    }

    /// Drops what is outside the window that ends at `time`.
    fn slide_to(&mut self, time: i64) {
        if let Some(through) = time.checked_sub(self.size) {
            self.recent.drop_through(&*self.aggregate, through);
        }
    }

    /// All records of one time are added before any gets its result.
    fn take_due(&mut self, out: &mut dyn Output<T, (T, A::Output)>) {
        let (mut due, mut ahead) = (std::mem::take(&mut self.due), Lookahead::default());
        due.drain_segments(|&place, count, items| {
            if self.added.last_stamp() != Some(place.stamp) {
                self.give_results(out);
                self.slide_to(place.stamp);
            }
            self.added.start_segment(place);
            self.recent.expect(place.stamp, count);
            for _ in 0..count {
                let (guess, item) = self.recent.keys.next(items, |item| &item.key, &mut ahead);
                let slot = self.recent.keys.slot(guess, item.key);
                self.recent.add(&*self.aggregate, slot, self.aggregate.create(&item.record));
                self.added.records.push((slot, item.record));
            }
        });
        self.give_results(out);
        self.due = due;
    }

    fn give_results(&mut self, out: &mut dyn Output<T, (T, A::Output)>) {
        let Self { aggregate, recent, results, is_ordered, .. } = self;
        self.added.drain_segments(|&place, count, added| {
            let cause = is_ordered.then(|| ResultCause::waited(place.stamp, place));
            for (slot, record) in added.take(count) {
                let value = aggregate.finish(recent.total(&**aggregate, slot));
                results.push(cause, place.stamp, (record, value), out);
            }
        });
    }
}

impl<K: Key, T: Send, A: Aggregate<T>> Operator<K, T, A::State, (T, A::Output)>
    for Rolling<K, T, A>
{
    fn prepare(&mut self, places: PlaceUse) {
        self.is_ordered = places == PlaceUse::Order;
        self.waiting = ReorderBuffer::new(self.is_ordered);
    }

    fn order_requirement(&self) -> OrderRequirement {
        if self.is_ordered || self.orders_ties {
            OrderRequirement::Canonical
        } else {
            OrderRequirement::Behind
        }
    }

    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, (T, A::Output)>) {
        drain_prefetching(items, |item| self.record(item, Place::FIRST, out));
    }

    #[inline(always)]
    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, (T, A::Output)>) {
        if item.time < self.watermark {
            return out.late(Late {
                record: item.record,
                time: item.time,
                watermark: self.watermark,
            });
        }
        self.waiting.push(&place, item);
    }

    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, (T, A::Output)>,
    ) {
        let risen =
            records.drain_on_time(watermark, out, |place, item| self.waiting.push(place, item));
        if risen > watermark {
            self.advance(risen, firing, out);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        time < watermark
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, (T, A::Output)>) {
        self.watermark = watermark;
        out.because(ResultCause::Watermark);
        while self.waiting.take_some(passed_by(watermark), &mut self.due) {
            self.take_due(out);
        }
        self.results.flush(out);
        self.added.shrink_to(self.due.records.capacity());
        match watermark {
            END_OF_TIME => self.recent = Recent::default(),
            _ => self.slide_to(watermark),
        }
        self.recent.shrink();
    }

    fn next_firing(&self) -> Option<i64> {
        self.waiting.earliest().map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.recent.len() + self.waiting.len() }
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.recent.save(&*self.aggregate, saved);
        self.waiting.save(copy, saved);
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        match entry {
            Saved::Waiting(time, place, record) => {
                self.waiting.push(&place, Item { key, time, record })
            }
            Saved::Suffix(time, state) => self.recent.restore(key, time, state),
            _ => return false,
        }
        true
    }

    fn finish_restoring(&mut self) {
        self.recent.finish_restoring(&*self.aggregate);
    }
}
