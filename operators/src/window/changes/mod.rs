//! Window results as changes: each takes back those that it replaces.
//!
//! This stands around any operator for windows in time, which keeps its own speed. That operator gives
//! states in place of results, so that a copy can be kept, and finished again for the retraction.

mod rows;
mod unfinished;

use std::sync::Arc;

use self::rows::InsertedRows;
pub(super) use self::unfinished::Unfinished;
use super::{Firing, Windowed, assigner::Gap};
use crate::{
    BoxOperator, Change, END_OF_TIME, Emit, Item, Key, Late, Operator, OrderRequirement, Output,
    Partials, Place, PlaceUse, PreAggregator, ResultCause, Router, Saved, StateSize,
    aggregate::Aggregate, time::earliest,
};

type ChangeOf<K, T, A> = Change<Windowed<K, <A as Aggregate<T>>::Output>>;

/// How an aggregate's state `R` is saved among the inner operator's states `S`.
pub struct Wrapping<R, S> {
    pub(super) wrap: fn(R) -> S,
    pub(super) unwrap: fn(S) -> Option<R>,
}

pub(super) struct AsChanges<K, T, S, A: Aggregate<T>> {
    inner: BoxOperator<K, T, S, Windowed<K, A::State>>,
    rows: InsertedRows<K, T, A>,
    /// Only sessions have one.
    gap: Option<Gap<T>>,
    wrapping: Wrapping<A::State, S>,
}

impl<K: Key, T, S, A: Aggregate<T>> AsChanges<K, T, S, A> {
    pub fn new(
        inner: BoxOperator<K, T, S, Windowed<K, A::State>>,
        aggregate: Arc<A>,
        lateness: i64,
        gap: Option<Gap<T>>,
        wrapping: Wrapping<A::State, S>,
    ) -> Self {
        Self { inner, rows: InsertedRows::new(aggregate, lateness, gap.is_some()), gap, wrapping }
    }
}

/// The inner operator's output.
struct Replacing<'a, K, T, A: Aggregate<T>> {
    rows: &'a mut InsertedRows<K, T, A>,
    out: &'a mut dyn Output<T, ChangeOf<K, T, A>>,
}

impl<K: Key, T, A: Aggregate<T>> Emit<Windowed<K, A::State>> for Replacing<'_, K, T, A> {
    fn emit(&mut self, _: i64, result: Windowed<K, A::State>) {
        self.rows.replace(result, self.out);
    }
}

impl<K: Key, T, A: Aggregate<T>> Output<T, Windowed<K, A::State>> for Replacing<'_, K, T, A> {
    fn late(&mut self, late: Late<T>) {
        self.out.late(late);
    }

    fn in_no_window(&mut self) {
        self.out.in_no_window();
    }

    fn because(&mut self, cause: ResultCause) {
        self.out.because(cause);
    }
}

impl<K: Key, T, S, A: Aggregate<T>> Operator<K, T, S, ChangeOf<K, T, A>> for AsChanges<K, T, S, A> {
    fn prepare(&mut self, places: PlaceUse) {
        self.inner.prepare(places);
    }

    fn order_requirement(&self) -> OrderRequirement {
        self.inner.order_requirement()
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        place: Place,
        out: &mut dyn Output<T, ChangeOf<K, T, A>>,
    ) {
        if let Some(gap) = &self.gap {
            self.rows.outgrow(&item.key, gap.session(item.time, &item.record), out);
        }
        self.inner.record(item, place, &mut Replacing { rows: &mut self.rows, out });
    }

    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, ChangeOf<K, T, A>>) {
        if self.gap.is_some() {
            items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
        } else {
            self.inner.records(items, &mut Replacing { rows: &mut self.rows, out });
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.inner.is_late(time, watermark)
    }

    /// Partial aggregates outgrow no row: they are ahead of the watermark, and windows that fire early
    /// take none.
    fn pre_aggregator(&self, router: Router) -> Option<PreAggregator<K, T, S>> {
        self.inner.pre_aggregator(router)
    }

    fn merge(&mut self, router: Router, partials: Partials<K, S>) {
        self.inner.merge(router, partials);
    }

    /// It stops at each retraction, so that they come in the same places however far a rise goes.
    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, ChangeOf<K, T, A>>,
    ) {
        if watermark == END_OF_TIME {
            // With a stop on the way, a trigger's timers would not see that the input has ended.
            self.rows.retract_outgrown(watermark, out);
        }
        while self.rows.watermark < watermark {
            let step = self.rows.next_retraction().map_or(watermark, |next| next.min(watermark));
            self.rows.watermark = step;
            self.inner.advance(step, firing, &mut Replacing { rows: &mut self.rows, out });
            out.because(ResultCause::Watermark);
            self.rows.retract_outgrown(step, out);
            self.rows.forget_final();
        }
    }

    fn input_ends(&mut self, last_time: i64) {
        self.inner.input_ends(last_time);
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.inner.last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        earliest(&[self.inner.next_firing(), self.rows.next_retraction()])
    }

    fn reads_clock(&self) -> bool {
        self.inner.reads_clock()
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, ChangeOf<K, T, A>>) {
        self.inner.tick(now, &mut Replacing { rows: &mut self.rows, out });
    }

    fn deadline(&self) -> Option<i64> {
        self.inner.deadline()
    }

    fn size(&self) -> StateSize {
        let inner = self.inner.size();
        StateSize { entries: inner.entries + self.rows.keys(), ..inner }
    }

    fn compact(&mut self) {
        self.inner.compact();
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>) {
        self.inner.save(copy, saved);
        self.rows.save(self.wrapping.wrap, saved);
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Inserted { window, firing, is_outgrown, state } = entry else {
            return self.inner.restore(key, entry);
        };
        let Some(value) = (self.wrapping.unwrap)(state) else { return false };
        self.rows.restore(Windowed { key, window, value, firing }, is_outgrown);
        true
    }
}
