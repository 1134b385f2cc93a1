//! Runs windows that are written as a keyed function.
//!
//! [`Process`] gives them their order, keyed store, timers and time to live. This adds what a window
//! needs beyond a function: outputs for the records that it does not take, the mark of a drain, and
//! entries of its own in a checkpoint.

use std::sync::Arc;

use super::{Firing, Windowed};
use crate::{
    Emit, Item, Key, Late, Operator, OrderRequirement, Output, Place, PlaceUse, Placed,
    ResultCause, Saved, StateSize,
    process::{KeyedFunction, Process},
};

/// What a [`WindowFunction`] emits.
pub(super) enum Outcome<K, T, V> {
    Fired(Windowed<K, V>),
    /// A result of the watermark's reaching a window's end, which a drain marks as partial.
    Ended(Windowed<K, V>),
    Late(Late<T>),
    InNoWindow,
}

pub(super) trait WindowFunction<K, T>:
    KeyedFunction<K, T, State: Clone, Output = Outcome<K, T, Self::Value>>
{
    /// The value of a result.
    type Value;
    /// The state that its entries in a checkpoint hold.
    type Part;
    /// Whether it emits [`Outcome::Late`]. The status counts those by the place of their cause.
    const EMITS_LATE: bool;

    /// Gives `save` the entries for one key's state.
    fn save(state: Self::State, save: impl FnMut(Saved<Self::Part, T>));

    /// Takes back one of those entries, or returns false if it is not one.
    fn restore(&self, state: &mut Option<Self::State>, entry: Saved<Self::Part, T>) -> bool;

    /// As [`Operator::last_result_time`].
    fn last_result_time(&self, last_time: i64) -> i64 {
        last_time
    }
}

pub(super) struct FunctionOperator<K, S, F> {
    function: Arc<F>,
    process: Process<K, S, F>,
}

impl<K: Key, S: Clone, F> FunctionOperator<K, S, F> {
    pub fn new(function: F, time_to_live: Option<i64>) -> Self {
        let function = Arc::new(function);
        let process = Process::new(Arc::clone(&function), Some(S::clone));
        Self { function, process: process.with_time_to_live(time_to_live) }
    }
}

/// Passes each outcome to the output that it is for.
struct Outcomes<'a, K, T, V> {
    out: &'a mut dyn Output<T, Windowed<K, V>>,
    /// The mark of windows that end.
    firing: Firing,
}

impl<K, T, V> Emit<Outcome<K, T, V>> for Outcomes<'_, K, T, V> {
    fn emit(&mut self, time: i64, outcome: Outcome<K, T, V>) {
        match outcome {
            Outcome::Fired(result) => self.out.emit(time, result),
            Outcome::Ended(result) => {
                self.out.emit(time, Windowed { firing: self.firing, ..result })
            }
            Outcome::Late(late) => self.out.late(late),
            Outcome::InNoWindow => self.out.in_no_window(),
        }
    }
}

impl<K, T, V> Output<T, Outcome<K, T, V>> for Outcomes<'_, K, T, V> {
    fn late(&mut self, late: Late<T>) {
        self.out.late(late);
    }

    fn because(&mut self, cause: ResultCause) {
        self.out.because(cause);
    }
}

impl<K: Key, T, F: WindowFunction<K, T>> Operator<K, T, F::Part, Windowed<K, F::Value>>
    for FunctionOperator<K, F::State, F>
{
    fn prepare(&mut self, places: PlaceUse) {
        if !F::EMITS_LATE {
            self.process.prepare(places);
        }
    }

    fn order_requirement(&self) -> OrderRequirement {
        self.process.order_requirement()
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        place: Place,
        out: &mut dyn Output<T, Windowed<K, F::Value>>,
    ) {
        self.process.record(item, place, &mut Outcomes { out, firing: Firing::OnTime });
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, Windowed<K, F::Value>>,
    ) {
        self.process.records(items, &mut Outcomes { out, firing: Firing::OnTime });
    }

    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, F::Value>>,
    ) {
        self.process.sweep(records, watermark, firing, &mut Outcomes { out, firing });
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.function.is_late(time, watermark)
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, F::Value>>,
    ) {
        self.process.advance(watermark, firing, &mut Outcomes { out, firing });
    }

    fn input_ends(&mut self, last_time: i64) {
        self.process.input_ends(last_time);
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.function.last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        self.process.next_firing()
    }

    fn reads_clock(&self) -> bool {
        self.process.reads_clock()
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, Windowed<K, F::Value>>) {
        self.process.tick(now, &mut Outcomes { out, firing: Firing::OnTime });
    }

    fn deadline(&self) -> Option<i64> {
        self.process.deadline()
    }

    fn size(&self) -> StateSize {
        self.process.size()
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<F::Part, T>)>) {
        let mut entries = Vec::new();
        self.process.save(copy, &mut entries);
        for (key, entry) in entries {
            match entry {
                Saved::State(state) => F::save(state, |part| saved.push((key.clone(), part))),
                Saved::Timer(timer) => saved.push((key, Saved::Timer(timer))),
                Saved::Expiry(expiry) => saved.push((key, Saved::Expiry(expiry))),
                _ => unreachable!("a keyed function saves nothing else"),
            }
        }
    }

    fn restore(&mut self, key: K, entry: Saved<F::Part, T>) -> bool {
        match entry {
            Saved::Timer(timer) => self.process.restore(key, Saved::Timer(timer)),
            Saved::Expiry(expiry) => self.process.restore(key, Saved::Expiry(expiry)),
            part => self.process.restore_state(key, |state| self.function.restore(state, part)),
        }
    }
}
