//! Has an operator take its records in order of time.

use std::any::Any;

use crate::{
    BoxOperator, END_OF_TIME, Emit, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement,
    Output, Place, PlaceUse, Placed, ResultCause, Saved, StateSize, key_rank, state::ReorderBuffer,
    time::earliest, window::Firing,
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
    place_use: PlaceUse,
}

/// Gives the results of records that have waited their places: with the rise of the watermark to their
/// time, and so before any record of that time which comes later.
struct Waited<'a, T, O>(&'a mut dyn Output<T, O>);

impl<T, O> Emit<O> for Waited<'_, T, O> {
    fn emit(&mut self, time: i64, result: O) {
        self.0.emit(time, result);
    }

    fn filtered(&mut self) {
        self.0.filtered();
    }
}

impl<T, O> Output<T, O> for Waited<'_, T, O> {
    fn late(&mut self, late: Late<T>) {
        self.0.late(late);
    }

    fn in_no_window(&mut self) {
        self.0.in_no_window();
    }

    fn because(&mut self, cause: ResultCause) {
        self.0.because(match cause {
            ResultCause::Record(place) => ResultCause::waited_past(place.stamp - 1, place),
            other => other,
        });
    }
}

/// Results of one time go on by partition, which need not be the order in which their records were taken.
/// So each key's records of one time swap places until those rise. Each record has a segment of its own.
fn keep_each_keys_order<K: Key, T>(due: &mut Placed<Item<K, T>>) {
    let order = |place: &Place| (place.stamp, place.rank(), place.branch);
    if due.segments.is_sorted_by_key(|segment| order(&segment.place)) {
        return;
    }
    let keys = due.records.iter().map(|item| (item.time, key_rank(&item.key)));
    let mut by_key = Vec::from_iter(keys.zip(0_usize..));
    by_key.sort_unstable();
    for records in by_key.chunk_by(|a, b| a.0 == b.0).filter(|records| records.len() > 1) {
        let mut places = Vec::from_iter(records.iter().map(|&(_, at)| due.segments[at].place));
        places.sort_by_key(order);
        records.iter().zip(places).for_each(|(&(_, at), place)| due.segments[at].place = place);
    }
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
            place_use: PlaceUse::Lateness,
        }
    }

    pub(crate) fn windows(inner: BoxOperator<K, T, S, O>, sessions: bool) -> Self {
        Self { windows: true, sessions, ..Self::new(inner) }
    }
}

impl<K: Key, T: Send, S, O> Operator<K, T, S, O> for InTimeOrder<K, T, S, O> {
    fn prepare(&mut self, places: PlaceUse) {
        self.waiting = ReorderBuffer::new(places != PlaceUse::None);
        self.place_use = places;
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
            if self.place_use == PlaceUse::Order {
                keep_each_keys_order(&mut self.due);
            }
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
            if self.place_use == PlaceUse::None {
                self.inner.sweep(&mut self.due, self.watermark, firing, out);
            } else {
                self.inner.sweep(&mut self.due, self.watermark, firing, &mut Waited(out));
            }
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
