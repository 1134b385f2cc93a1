//! Operators whose result for a record depends on all of its key's records up to its time, including
//! those of the same time that come after it.

use std::sync::Arc;

use crate::{
    END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Place,
    PlaceUse, ResultCause, Saved, StateSize,
    state::{KeyState, KeyedStore, ReorderBuffer, SlotGuess},
    window::Firing,
};

/// Takes records of type `T` one time after another, in two passes over those of each time.
pub trait TimeFunction<T>: Send + Sync + 'static {
    /// What is kept for each key.
    type State: Send + 'static;
    /// What is left of a record between the passes.
    type Pending: Send + 'static;
    /// What it emits.
    type Output;

    /// Whether the order of the records of one time matters.
    const DEPENDS_ON_TIES: bool;

    /// The first pass: adds a record to its key's state. One that returns `None` has no second.
    fn add(&self, state: &mut Option<Self::State>, time: i64, record: T) -> Option<Self::Pending>;

    /// The second pass: the record's result, if it has one.
    fn finish(
        &self,
        state: &mut Option<Self::State>,
        time: i64,
        pending: Self::Pending,
    ) -> Option<Self::Output>;

    /// The last time at which `state` is of use.
    fn expiry(&self, state: &Self::State) -> i64;

    /// Asks for memory that `state` owns, and that is about to be used.
    fn prefetch(&self, _state: &Self::State) {}
}

/// The operator that runs a [`TimeFunction`]. A record behind the watermark is late.
pub struct ByTime<K, T, F: TimeFunction<T>> {
    function: Arc<F>,
    waiting: ReorderBuffer<K, T>,
    keys: KeyedStore<K, Expiring<F::State>>,
    /// Room for the records that are due, and for those of one time between the passes, by slot.
    due: Vec<(Place, Item<K, T>)>,
    pending: Vec<(usize, F::Pending)>,
    /// The places of the pending records, if their results need an order.
    places: Vec<Place>,
    /// The slots that were left without a state, and go when no pending record can have them.
    emptied: Vec<usize>,
    is_ordered: bool,
    watermark: i64,
    copy_state: Option<fn(&F::State) -> F::State>,
}

struct Expiring<S> {
    state: Option<S>,
    expiry: i64,
}

impl<S> Default for Expiring<S> {
    fn default() -> Self {
        Self { state: None, expiry: END_OF_TIME }
    }
}

impl<S> KeyState for Expiring<S> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.state.is_none()
    }

    #[inline(always)]
    fn due(&self) -> Option<i64> {
        Some(self.expiry)
    }
}

impl<K: Key, T, F: TimeFunction<T>> ByTime<K, T, F> {
    /// Starts with no state. It can be saved only if it is given `copy_state`.
    pub fn new(function: Arc<F>, copy_state: Option<fn(&F::State) -> F::State>) -> Self {
        Self {
            function,
            waiting: ReorderBuffer::new(false),
            keys: KeyedStore::default(),
            due: Vec::new(),
            pending: Vec::new(),
            places: Vec::new(),
            emptied: Vec::new(),
            is_ordered: false,
            watermark: NO_WATERMARK,
            copy_state,
        }
    }

    #[inline(always)]
    fn accept(
        &mut self,
        item: Item<K, T>,
        place: Place,
        watermark: i64,
        out: &mut dyn Output<T, F::Output>,
    ) {
        if item.time < watermark {
            out.because(ResultCause::Record(place));
            out.late(Late { record: item.record, time: item.time, watermark });
        } else {
            self.waiting.push(place, item);
        }
    }

    /// Makes both passes over the records that are due, which are all those of some times.
    fn take_due(&mut self, out: &mut dyn Output<T, F::Output>) {
        let mut due = std::mem::take(&mut self.due);
        let mut current = due[0].1.time;
        let mut records = due.drain(..);
        while records.len() > 0 {
            let guesses = self.keys.guess(records.as_slice(), |(_, item)| &item.key);
            let guesses = &guesses[..guesses.len().min(records.len())];
            for &guess in guesses {
                if let Some(Expiring { state: Some(state), .. }) = self.keys.peek(guess) {
                    self.function.prefetch(state);
                }
            }
            for (&guess, (place, Item { key, time, record })) in guesses.iter().zip(&mut records) {
                if time != current {
                    self.finish(std::mem::replace(&mut current, time), out);
                }
                let slot = self.keys.slot(guess, key);
                if let Some(pending) =
                    self.function.add(&mut self.keys.at(slot).1.state, time, record)
                {
                    self.pending.push((slot, pending));
                    if self.is_ordered {
                        self.places.push(place);
                    }
                }
                self.settle(slot);
            }
        }
        self.finish(current, out);
        drop(records);
        self.due = due;
    }

    #[inline(always)]
    fn settle(&mut self, slot: usize) {
        let (_, kept) = self.keys.at(slot);
        let Some(state) = &kept.state else { return self.emptied.push(slot) };
        kept.expiry = self.function.expiry(state);
        self.keys.settle(slot);
    }

    /// Drops the states that are of no use after the time `through`.
    fn expire(&mut self, through: i64) {
        while let Some((_, slot)) = self.keys.pop_due(through) {
            self.keys.at(slot).1.state = None;
            self.keys.settle(slot);
        }
    }

    /// The second pass over the records of `time`.
    fn finish(&mut self, time: i64, out: &mut dyn Output<T, F::Output>) {
        for (number, (slot, pending)) in self.pending.drain(..).enumerate() {
            let state = &mut self.keys.at(slot).1.state;
            let Some(result) = self.function.finish(state, time, pending) else {
                out.filtered();
                continue;
            };
            if let Some(&place) = self.places.get(number) {
                out.because(ResultCause::waited(time, place));
            }
            out.emit(time, result);
        }
        self.places.clear();
        self.emptied.drain(..).for_each(|slot| self.keys.settle(slot));
    }
}

impl<K: Key, T: Send, F: TimeFunction<T>> Operator<K, T, F::State, F::Output> for ByTime<K, T, F> {
    fn prepare(&mut self, places: PlaceUse) {
        self.is_ordered = places == PlaceUse::Order;
        self.waiting = ReorderBuffer::new(self.is_ordered);
    }

    fn order_requirement(&self) -> OrderRequirement {
        match F::DEPENDS_ON_TIES || self.is_ordered {
            true => OrderRequirement::Canonical,
            false => OrderRequirement::Behind,
        }
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, F::Output>) {
        self.accept(item, place, self.watermark, out);
    }

    fn sweep(
        &mut self,
        records: &mut Vec<(Place, Item<K, T>)>,
        _: i64,
        firing: Firing,
        out: &mut dyn Output<T, F::Output>,
    ) {
        let mut watermark = self.watermark;
        for (place, item) in records.drain(..) {
            watermark = watermark.max(place.stamp);
            self.accept(item, place, watermark, out);
        }
        if watermark > self.watermark {
            self.advance(watermark, firing, out);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        time < watermark
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, F::Output>) {
        self.watermark = watermark;
        let through = if watermark == END_OF_TIME { watermark } else { watermark - 1 };
        out.because(ResultCause::Watermark);
        while self.waiting.take_some(through, &mut self.due) {
            let last = self.due[self.due.len() - 1].1.time;
            self.take_due(out);
            self.expire(last.min(END_OF_TIME - 2));
        }
        self.expire(watermark - 1);
        self.keys.shrink();
        self.pending.shrink_to(self.due.capacity());
    }

    fn next_firing(&self) -> Option<i64> {
        self.waiting.earliest().map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.keys.len() + self.waiting.len() }
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<F::State, T>)>) {
        let copy_state = self.copy_state.expect("a job with checkpoints can copy its state");
        for (key, kept) in self.keys.iter() {
            saved.extend(
                kept.state.iter().map(|state| (key.clone(), Saved::State(copy_state(state)))),
            );
        }
        self.waiting.save(copy, saved);
    }

    fn restore(&mut self, key: K, entry: Saved<F::State, T>) -> bool {
        match entry {
            Saved::Waiting(time, place, record) => {
                self.waiting.push(place, Item { key, time, record })
            }
            Saved::State(state) => {
                let slot = self.keys.slot(SlotGuess::NONE, key);
                self.keys.at(slot).1.state = Some(state);
                self.settle(slot);
            }
            _ => return false,
        }
        true
    }
}
