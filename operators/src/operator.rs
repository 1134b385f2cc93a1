//! What every keyed operator is fed, and what it gives back.

use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::{
    Partials, Place, PreAggregator, Router,
    timer::Timer,
    window::{Firing, Grid, Window},
};

/// What records can be grouped by.
pub trait Key: Hash + Eq + Clone + Send + 'static {}

impl<K: Hash + Eq + Clone + Send + 'static> Key for K {}

/// A whole record on its way to an operator.
#[derive(Clone, Debug)]
pub struct Item<K, T> {
    /// Its key.
    pub key: K,
    /// Its event time.
    pub time: i64,
    /// The record.
    pub record: T,
}

/// The aggregate of a session or count window, or of a part of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedState<S> {
    /// The earliest time of its records.
    pub first: i64,
    /// The latest.
    pub last: i64,
    /// The aggregate's state.
    pub state: S,
}

/// A record that came too late to be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Late<T> {
    /// The record, whole.
    pub record: T,
    /// Its event time.
    pub time: i64,
    /// The watermark that it met.
    pub watermark: i64,
}

/// Why results are being emitted, which settles their place in the canonical run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The watermark passed their time.
    Watermark,
    /// The record at this place arrived.
    Record(Place),
}

/// Takes an operator's results.
pub trait Emit<O> {
    /// Takes a result and its event time.
    fn emit(&mut self, time: i64, result: O);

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
    fn because(&mut self, _cause: Cause) {}
}

/// Which records an operator needs to get in canonical order.
#[derive(Clone, Debug)]
pub enum OrderRequirement {
    /// None: it takes records as they arrive.
    Arrival,
    /// Those behind their stamp.
    Behind,
    /// Those behind their stamp whose pane had ended by then.
    Overdue(Grid),
    /// Those that are out of order: at or behind their stamp.
    OutOfOrder,
    /// Those that are out of order, and it needs to know the place of the others.
    Placed,
    /// All.
    Canonical,
}

impl OrderRequirement {
    /// Whether a record has to wait until no earlier one can come.
    #[inline]
    pub fn holds(&self, time: i64, stamp: i64) -> bool {
        match self {
            Self::Arrival => false,
            Self::Behind => time < stamp,
            Self::Overdue(grid) => time < stamp && grid.pane(time).end <= stamp,
            Self::OutOfOrder | Self::Placed => time <= stamp,
            Self::Canonical => true,
        }
    }

    /// The first watermark after this one at which a window ends, where windows are fixed.
    pub fn next_end(&self, watermark: i64) -> Option<i64> {
        match self {
            Self::Overdue(grid) => Some(grid.next_end(watermark)),
            _ => None,
        }
    }

    /// Whether records that are not held keep their place too.
    pub fn keeps_places(&self) -> bool {
        matches!(self, Self::Arrival | Self::Placed | Self::Canonical)
    }

    /// Whether even a record that is ahead of its stamp must be given its true place.
    pub fn needs_every_place(&self) -> bool {
        matches!(self, Self::Placed | Self::Canonical)
    }
}

/// One entry of one key's state, as a checkpoint holds it.
///
/// The order of the variants and of their fields is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Saved<S, T> {
    /// The aggregate of the pane that starts at this time.
    Pane(i64, S),
    /// The same, kept after firing for allowed lateness.
    Kept(i64, S),
    /// In a sliding window, the aggregate of this pane and of the later `Suffix` ones.
    Suffix(i64, S),
    /// A session or a part of one.
    Session(TimedState<S>),
    /// A count window, and how many more records fill it.
    Counted(u64, TimedState<S>),
    /// An open window, and how many records it has taken since it last fired early.
    Early(Window, u64),
    /// A keyed function's state.
    State(S),
    /// A keyed function's timer.
    Timer(Timer),
    /// A record with its time, kept by a join or a sort.
    Record(i64, T),
    /// A record waiting for its turn in time order.
    Waiting(i64, Place, T),
    /// An out-of-order record waiting for its turn in the canonical run.
    Held(i64, Place, T),
}

impl<S, T> Saved<S, T> {
    /// The same entry, with its state or record converted.
    pub fn map<R, U>(self, state: impl Fn(S) -> R, record: impl Fn(T) -> U) -> Saved<R, U> {
        let fragment = |old: TimedState<S>| TimedState {
            first: old.first,
            last: old.last,
            state: state(old.state),
        };
        match self {
            Self::Pane(start, old) => Saved::Pane(start, state(old)),
            Self::Kept(start, old) => Saved::Kept(start, state(old)),
            Self::Suffix(start, old) => Saved::Suffix(start, state(old)),
            Self::Session(old) => Saved::Session(fragment(old)),
            Self::Counted(room, old) => Saved::Counted(room, fragment(old)),
            Self::Early(window, records) => Saved::Early(window, records),
            Self::State(old) => Saved::State(state(old)),
            Self::Timer(timer) => Saved::Timer(timer),
            Self::Record(time, old) => Saved::Record(time, record(old)),
            Self::Waiting(time, place, old) => Saved::Waiting(time, place, record(old)),
            Self::Held(time, place, old) => Saved::Held(time, place, record(old)),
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
/// It applies the arrival rule, judging each record by the watermark it last got.
/// [`Task`](crate::Task) makes that deterministic by the order in which it feeds it.
pub trait Operator<K, T, S, O>: Send {
    /// Which records it needs in canonical order.
    fn order_requirement(&self) -> OrderRequirement;

    /// Takes a record.
    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, O>);

    /// Takes all of `items`, whose places do not matter.
    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, O>) {
        items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
    }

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

    /// Does the work that it has put off, which makes a save smaller.
    fn compact(&mut self) {}

    /// Appends all of its state to `saved`, using `copy` for records.
    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>);

    /// Takes back one entry, having been advanced to the watermark of the save. A key's entries
    /// come in the order they were saved. Returns false for a kind of entry that it never saves.
    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool;
}

/// An operator whose type is erased. It is called once a batch.
pub type BoxOperator<K, T, S, O> = Box<dyn Operator<K, T, S, O>>;
