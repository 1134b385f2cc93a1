//! Operators that put things in order.

use std::{any::Any, cmp::Ordering};

use crate::{
    BoxOperator, END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output,
    Place, PlaceUse, Placed, ResultCause, Saved, StateSize,
    state::{ReorderBuffer, Timers},
    time::earliest,
    window::{Firing, Windowed},
};

/// Feeds an operator its records in order of time, and those of one time in canonical order.
pub struct InTimeOrder<K, T, S, O> {
    inner: BoxOperator<K, T, S, O>,
    waiting: ReorderBuffer<K, T>,
    /// Room for the records that are passed on together.
    due: Placed<Item<K, T>>,
    watermark: i64,
    /// The largest event time seen, once the input has ended.
    last_time: i64,
    /// Windows judge lateness themselves.
    windows: bool,
    /// Sessions must get each record while it is still ahead, since it continues one that ends at its time.
    sessions: bool,
}

impl<K: Key, T, S, O> InTimeOrder<K, T, S, O> {
    /// Records behind the watermark have missed their turn, and are late.
    pub fn new(inner: BoxOperator<K, T, S, O>) -> Self {
        let (waiting, due) = (ReorderBuffer::new(true), Placed::default());
        Self {
            inner,
            waiting,
            due,
            watermark: NO_WATERMARK,
            last_time: NO_WATERMARK,
            windows: false,
            sessions: false,
        }
    }

    pub(crate) fn windows(inner: BoxOperator<K, T, S, O>, sessions: bool) -> Self {
        Self { windows: true, sessions, ..Self::new(inner) }
    }
}

impl<K: Key, T: Send, S, O> Operator<K, T, S, O> for InTimeOrder<K, T, S, O> {
    fn prepare(&mut self, places: PlaceUse) {
        self.waiting = ReorderBuffer::new(places != PlaceUse::None);
        self.inner.prepare(places);
    }

    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Canonical
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, O>) {
        if item.time > self.watermark {
            self.waiting.push(&place, item);
        } else if self.is_late(item.time, self.watermark) {
            out.late(Late { record: item.record, time: item.time, watermark: self.watermark });
        } else {
            self.inner.record(item, place, out);
        }
    }

    /// A record that is ahead of its stamp only has to wait, so the watermark need not rise before it.
    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        _: i64,
        firing: Firing,
        out: &mut dyn Output<T, O>,
    ) {
        let last = records.last_stamp().unwrap_or(NO_WATERMARK);
        records.drain(|place, item| {
            if item.time > place.stamp.max(self.watermark) {
                self.waiting.push(place, item);
            } else {
                self.advance(place.stamp, firing, out);
                out.because(ResultCause::Record(*place));
                self.record(item, *place, out);
            }
        });
        self.advance(last, firing, out);
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.inner.is_late(time, watermark) || !self.windows && time < watermark
    }

    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, O>) {
        if watermark == END_OF_TIME {
            // Timers before the last record see the same watermark, whichever worker has that record.
            self.advance(self.last_time, firing, out);
        }
        if watermark <= self.watermark {
            return;
        }
        while self.waiting.take_some(watermark, &mut self.due) {
            if self.sessions {
                self.due.drain(|&place, item| {
                    if item.time - 1 > self.watermark {
                        self.watermark = item.time - 1;
                        out.because(ResultCause::Watermark);
                        self.inner.advance(self.watermark, firing, out);
                    }
                    out.because(ResultCause::waited(item.time - 1, place));
                    self.inner.record(item, place, out);
                });
                continue;
            }
            // Only the end of input may take the watermark to the end of time.
            let places = self.due.segments.iter_mut().rev().map(|segment| &mut segment.place);
            places
                .take_while(|place| place.stamp == END_OF_TIME)
                .for_each(|place| place.stamp -= 1);
            let last = self.due.last_stamp().unwrap_or(self.watermark);
            self.inner.sweep(&mut self.due, self.watermark, firing, out);
            self.watermark = last;
        }
        if watermark > self.watermark {
            self.watermark = watermark;
            out.because(ResultCause::Watermark);
            self.inner.advance(watermark, firing, out);
        }
    }

    fn input_ends(&mut self, last_time: i64) {
        self.last_time = last_time;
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

    fn broadcast(&mut self) -> Option<&mut dyn Any> {
        self.inner.broadcast()
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>) {
        self.inner.save(copy, saved);
        self.waiting.save(copy, saved);
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Waiting(time, place, record) = entry else {
            return self.inner.restore(key, entry);
        };
        self.waiting.push(&place, Item { key, time, record });
        true
    }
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
