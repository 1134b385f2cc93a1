//! Operators that put things in order.

use std::cmp::Ordering;

use crate::{
    BoxOperator, END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output,
    Place, ResultCause, Saved, StateSize,
    state::Timers,
    time::earliest,
    window::{Firing, Windowed},
};

/// Feeds an operator its records in order of time, and those of one time in canonical order.
pub struct InTimeOrder<K, T, S, O> {
    inner: BoxOperator<K, T, S, O>,
    /// A record is `None` only once it has been taken out of a list that is due.
    waiting: Timers<(Place, Option<(K, T)>)>,
    /// Room for the places and positions of one time's records. Sorting these, and not the records,
    /// spares compiling the sort for each type of record.
    order: Vec<(Place, usize)>,
    watermark: i64,
    /// Windows judge lateness themselves, and must get each record while it is still ahead.
    windows: bool,
}

impl<K, T, S, O> InTimeOrder<K, T, S, O> {
    /// Records behind the watermark have missed their turn, and are late.
    pub fn new(inner: BoxOperator<K, T, S, O>) -> Self {
        Self {
            inner,
            waiting: Timers::default(),
            order: Vec::new(),
            watermark: NO_WATERMARK,
            windows: false,
        }
    }

    pub(crate) fn windows(inner: BoxOperator<K, T, S, O>) -> Self {
        Self { windows: true, ..Self::new(inner) }
    }
}

impl<K: Key, T: Send, S, O> Operator<K, T, S, O> for InTimeOrder<K, T, S, O> {
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Placed
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, O>) {
        if item.time > self.watermark {
            self.waiting.push(item.time, (place, Some((item.key, item.record))));
        } else if self.is_late(item.time, self.watermark) {
            out.late(Late { record: item.record, time: item.time, watermark: self.watermark });
        } else {
            self.inner.record(item, place, out);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        if self.windows { self.inner.is_late(time, watermark) } else { time < watermark }
    }

    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, O>) {
        while let Some((time, mut records)) = self.waiting.pop(watermark) {
            if !self.windows {
                self.inner.advance(time.min(END_OF_TIME - 1), firing, out);
            }
            self.order.clear();
            self.order.extend(records.iter().zip(0..).map(|(&(place, _), at)| (place, at)));
            sort_by_place(&mut self.order);
            for &(place, at) in &self.order {
                let Some((key, record)) = records[at].1.take() else { continue };
                // A later stage tells the results of records of one time apart by this.
                out.because(ResultCause::Record(Place { stamp: time, ..place }));
                self.inner.record(Item { key, time, record }, place, out);
            }
            out.because(ResultCause::Watermark);
        }
        self.watermark = watermark;
        self.inner.advance(watermark, firing, out);
    }

    fn input_ends(&mut self, last_time: i64) {
        self.inner.input_ends(last_time);
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.inner.last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        earliest(&[self.waiting.earliest(), self.inner.next_firing()])
    }

    fn reads_clock(&self) -> bool {
        self.inner.reads_clock()
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, O>) {
        self.inner.tick(now, out);
    }

    fn deadline(&self) -> Option<i64> {
        self.inner.deadline()
    }

    fn size(&self) -> StateSize {
        let inner = self.inner.size();
        StateSize { entries: inner.entries + self.waiting.len(), ..inner }
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>) {
        self.inner.save(copy, saved);
        for (time, (place, waiting)) in self.waiting.iter() {
            let Some((key, record)) = waiting else { continue };
            saved.push((key.clone(), Saved::Waiting(time, *place, copy(record))));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Waiting(time, place, record) = entry else {
            return self.inner.restore(key, entry);
        };
        self.waiting.push(time, (place, Some((key, record))));
        true
    }
}

/// Each partition's places come in order, and a stable sort merges such runs quickly.
fn sort_by_place(order: &mut [(Place, usize)]) {
    order.sort_by_key(|&(place, _)| place);
}

/// Gives window results in order of end, start and key. Early results and late updates pass at
/// the moment they happen.
pub struct InResultOrder<K, V> {
    waiting: Timers<Windowed<K, V>>,
    watermark: i64,
}

impl<K, V> Default for InResultOrder<K, V> {
    fn default() -> Self {
        Self { waiting: Timers::default(), watermark: NO_WATERMARK }
    }
}

fn result_order<K: Ord, V>(a: &Windowed<K, V>, b: &Windowed<K, V>) -> Ordering {
    (a.window.end, a.window.start, &a.key).cmp(&(b.window.end, b.window.start, &b.key))
}

impl<K: Ord + Send, V: Send> Operator<(), Windowed<K, V>, (), Windowed<K, V>>
    for InResultOrder<K, V>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Behind
    }

    fn record(
        &mut self,
        Item { time, record, .. }: Item<(), Windowed<K, V>>,
        _: Place,
        out: &mut dyn Output<Windowed<K, V>, Windowed<K, V>>,
    ) {
        if time < self.watermark || record.firing == Firing::Early {
            out.emit(time, record);
        } else {
            self.waiting.push(time, record);
        }
    }

    fn advance(
        &mut self,
        watermark: i64,
        _: Firing,
        out: &mut dyn Output<Windowed<K, V>, Windowed<K, V>>,
    ) {
        self.watermark = watermark;
        while let Some((time, mut results)) = self.waiting.pop(watermark - 1) {
            results.sort_by(result_order);
            results.into_iter().for_each(|result| out.emit(time, result));
        }
    }

    fn next_firing(&self) -> Option<i64> {
        self.waiting.earliest().map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.waiting.len() }
    }

    fn save(
        &self,
        copy: fn(&Windowed<K, V>) -> Windowed<K, V>,
        saved: &mut Vec<((), Saved<(), Windowed<K, V>>)>,
    ) {
        saved.extend(
            self.waiting.iter().map(|(time, result)| ((), Saved::Record(time, copy(result)))),
        );
    }

    fn restore(&mut self, (): (), entry: Saved<(), Windowed<K, V>>) -> bool {
        let Saved::Record(time, result) = entry else { return false };
        self.waiting.push(time, result);
        true
    }
}

/// Passes records on, in the order that its requirement gives them.
#[derive(Clone, Debug)]
pub struct PassThrough(pub OrderRequirement);

impl<T> Operator<(), T, (), T> for PassThrough {
    fn order_requirement(&self) -> OrderRequirement {
        self.0.clone()
    }

    fn record(&mut self, item: Item<(), T>, _: Place, out: &mut dyn Output<T, T>) {
        out.emit(item.time, item.record);
    }

    fn advance(&mut self, _: i64, _: Firing, _: &mut dyn Output<T, T>) {}

    fn next_firing(&self) -> Option<i64> {
        None
    }

    fn size(&self) -> StateSize {
        StateSize::default()
    }

    fn save(&self, _: fn(&T) -> T, _: &mut Vec<((), Saved<(), T>)>) {}

    fn restore(&mut self, (): (), _: Saved<(), T>) -> bool {
        false
    }
}
