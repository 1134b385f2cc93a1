//! What every keyed operator is fed, and what it gives back.

use std::{any::Any, hash::Hash};

use serde::Serialize;

use crate::{
    Item, Late, OrderRequirement, Partials, Place, PlaceUse, Placed, PreAggregator, Router, Saved,
    key_rank, window::Firing,
};

/// Why results are being emitted, which settles their place in the canonical run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultCause {
    /// The watermark passed their time.
    Watermark,
    /// The record at this place arrived.
    Record(Place),
    /// The watermark passed a time that something waited for.
    Timer {
        /// That time.
        time: i64,
        /// Orders the causes of one time.
        rank: u64,
        /// Orders those of one rank.
        branch: u32,
    },
}

impl ResultCause {
    /// The watermark passed a `time` that `key` waited for.
    pub(crate) fn timer(time: i64, key: &impl Hash) -> Self {
        Self::Timer { time, rank: key_rank(key), branch: 0 }
    }

    /// The record at `place` had waited for the watermark to pass `time`. It comes before what keys fire then.
    pub(crate) fn waited(time: i64, place: Place) -> Self {
        Self::Timer { time, rank: place.rank(), branch: place.branch }
    }

    /// The same, for a record that comes after what keys fire then.
    pub(crate) fn waited_past(time: i64, place: Place) -> Self {
        Self::Timer { time, rank: place.rank() | 1 << 63, branch: place.branch }
    }
}

/// Takes an operator's results.
pub trait Emit<O> {
    /// Takes a result and its event time.
    fn emit(&mut self, time: i64, result: O);

    /// Counts a record that was left out on purpose, such as a duplicate.
    fn filtered(&mut self) {}

    /// Takes all of `results`, whose event times are `times`.
    fn emit_all(&mut self, times: &[i64], results: &mut Vec<O>) {
        times.iter().zip(results.drain(..)).for_each(|(&time, result)| self.emit(time, result));
    }
}

/// Takes all that comes of records of type `T`: results of type `O`, and the records not used.
pub trait Output<T, O>: Emit<O> {
    /// Takes a late record.
    fn late(&mut self, late: Late<T>);

    /// Counts a record that fell between windows.
    fn in_no_window(&mut self) {}

    /// Learns the cause of what follows.
    fn because(&mut self, _cause: ResultCause) {}
}

impl<K, T> Placed<Item<K, T>> {
    /// For an operator that only sets records aside until the watermark has passed them. Gives `take`
    /// those that are not behind the watermark as it rises from `watermark` through their stamps, and
    /// `out` the others as late. Returns the watermark after the last.
    #[inline(always)]
    pub(crate) fn drain_on_time<O>(
        &mut self,
        mut watermark: i64,
        out: &mut dyn Output<T, O>,
        mut take: impl FnMut(&Place, Item<K, T>),
    ) -> i64 {
        self.drain(|place, item| {
            watermark = watermark.max(place.stamp);
            if item.time >= watermark {
                return take(place, item);
            }
            out.because(ResultCause::Record(*place));
            out.late(Late { record: item.record, time: item.time, watermark });
        });
        watermark
    }
}

/// Gathers results, to emit many with one call. They all get the cause that holds then.
pub(crate) struct ResultBuffer<O> {
    times: Vec<i64>,
    results: Vec<O>,
}

impl<O> ResultBuffer<O> {
    const AT_ONCE: usize = 256;

    pub fn new() -> Self {
        Self { times: Vec::new(), results: Vec::new() }
    }

    /// Emits a result at once if it has a `cause` of its own, and otherwise with the next few.
    #[inline(always)]
    pub fn push<T>(
        &mut self,
        cause: Option<ResultCause>,
        time: i64,
        result: O,
        out: &mut dyn Output<T, O>,
    ) {
        if let Some(cause) = cause {
            out.because(cause);
            return out.emit(time, result);
        }
        self.times.push(time);
        self.results.push(result);
        if self.times.len() == Self::AT_ONCE {
            self.flush(out);
        }
    }

    /// Must follow the last result.
    pub fn flush(&mut self, out: &mut dyn Emit<O>) {
        if !self.times.is_empty() {
            out.emit_all(&self.times, &mut self.results);
            self.times.clear();
        }
    }
}

/// How much an operator holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StateSize {
    /// Stretches of time with data that has not fired. For tumbling windows, the open windows.
    pub panes: usize,
    /// One for each key in each of them, or for each key, timer or record that is kept. A partial
    /// aggregate that waits to be merged counts too.
    pub entries: usize,
}

/// A keyed state machine: it turns records `T` with keys `K` into results `O`, keeping states `S`.
///
/// It judges each record late or not by the watermark that it last got, as Flink does.
/// [`Task`](crate::Task) makes that deterministic by the order in which it feeds it.
pub trait Operator<K, T, S, O>: Send {
    /// Learns, before anything else, what later stages use the places of its results for.
    fn prepare(&mut self, _places: PlaceUse) {}

    /// Which records it needs in canonical order.
    fn order_requirement(&self) -> OrderRequirement;

    /// Takes a record.
    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, O>);

    /// Takes all of `items`, whose places do not matter.
    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, O>) {
        items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
    }

    /// Takes all of `records`, which are in canonical order. Before each, the watermark rises to its
    /// stamp if it is lower. `watermark` is where it stands now.
    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        mut watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, O>,
    ) {
        records.drain(|&place, item| {
            if place.stamp > watermark {
                watermark = place.stamp;
                out.because(ResultCause::Watermark);
                self.advance(watermark, firing, out);
            }
            out.because(ResultCause::Record(place));
            self.record(item, place, out);
        });
    }

    /// As [`records`](Self::records), while input flows: it may leave work for [`catch_up`](Self::catch_up),
    /// or for a rise of the watermark, if that is cheaper. If it has left any, it returns a watermark that does all of that.
    fn put_off(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, O>) -> Option<i64> {
        self.records(items, out);
        None
    }

    /// Does all that it has put off. This must come before a save.
    fn catch_up(&mut self, _out: &mut dyn Output<T, O>) {}

    /// Whether a record that meets `watermark` is late, whatever else has come.
    fn is_late(&self, _time: i64, _watermark: i64) -> bool {
        false
    }

    /// What a sender can pre-aggregate its input with, if anything.
    fn pre_aggregator(&self, _router: Router) -> Option<PreAggregator<K, T, S>> {
        None
    }

    /// Takes what one of its pre-aggregators made for this worker. All must have been given `router`.
    fn merge(&mut self, _router: Router, _partials: Partials<K, S>) {
        unreachable!("partial aggregates come only from an operator's own pre-aggregator");
    }

    /// The watermark rose. Windows that this ends are marked with `firing`.
    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, O>);

    /// No more records will arrive, and the watermark is about to rise to the end of time.
    /// `last_time` is the largest event time that was seen.
    fn input_ends(&mut self, _last_time: i64) {}

    /// The latest event time of a result that records up to `last_time` are sure to allow.
    fn last_result_time(&self, last_time: i64) -> i64 {
        last_time
    }

    /// The lowest watermark at which something may fire.
    fn next_firing(&self) -> Option<i64>;

    /// Whether it needs [`tick`](Self::tick).
    fn reads_clock(&self) -> bool {
        false
    }

    /// Learns what the clock reads.
    fn tick(&mut self, _now: i64, _out: &mut dyn Output<T, O>) {}

    /// The clock's reading at which it next needs a tick.
    fn deadline(&self) -> Option<i64> {
        None
    }

    /// How much it holds.
    fn size(&self) -> StateSize;

    /// Its copy of the state that every key sees: a [`BroadcastView`](crate::BroadcastView).
    fn broadcast(&mut self) -> Option<&mut dyn Any> {
        None
    }

    /// Does the work that it has put off, which makes a save smaller.
    fn compact(&mut self) {}

    /// Appends all of its state to `saved`, using `copy` for records.
    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>);

    /// Takes back one entry, having been advanced to the watermark of the save. A key's entries
    /// come in the order they were saved. Returns false for a kind of entry that it never saves.
    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool;

    /// All entries have been taken back.
    fn finish_restoring(&mut self) {}
}

/// An operator whose type is erased. It is called once a batch.
pub type BoxOperator<K, T, S, O> = Box<dyn Operator<K, T, S, O>>;
