//! Runs a keyed function: keeps its states and timers, and calls it at the right moments.

use std::{any::Any, sync::Arc};

use foldhash::HashMap;

use super::{
    context::{Context, TimerService},
    function::KeyedFunction,
};
use crate::{
    BroadcastView, END_OF_TIME, Emit, Item, Key, Late, Operator, OrderRequirement, Output, Place,
    PlaceUse, Placed, ResultCause, Saved, StateSize, key_rank,
    state::{KeyState, KeyedStore, Lookahead, SlotGuess, TimerSet},
    timer::Timer,
    window::Firing,
};

const NEVER: i64 = END_OF_TIME;

/// The operator that runs a [`KeyedFunction`].
pub struct Process<K, S, F, V = ()> {
    function: Arc<F>,
    broadcast: V,
    keys: KeyedStore<K, PerKey<S>>,
    /// How many states and timers those hold.
    entries: usize,
    service: TimerService<K>,
    time_to_live: Option<i64>,
    /// The expiries after the last time of the input. Only a record with a later time brings one about.
    after_end: HashMap<K, i64>,
    /// Whether later stages need to know the cause of each result.
    tells_causes: bool,
    copy_state: Option<fn(&S) -> S>,
}

struct PerKey<S> {
    state: Option<S>,
    timers: TimerSet,
    /// The last time at which the state is alive.
    expiry: i64,
}

impl<S> Default for PerKey<S> {
    fn default() -> Self {
        Self { state: None, timers: TimerSet::None, expiry: NEVER }
    }
}

impl<S> PerKey<S> {
    #[inline(always)]
    fn entries(&self) -> usize {
        usize::from(self.state.is_some()) + self.timers.len()
    }
}

impl<S> KeyState for PerKey<S> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.state.is_none() && self.timers.is_empty()
    }

    #[inline(always)]
    fn due(&self) -> Option<i64> {
        let expiry = Some(self.expiry).filter(|&expiry| expiry < NEVER);
        self.timers.first().map_or(expiry, |first| Some(first.min(self.expiry)))
    }
}

impl<K: Key, S, F> Process<K, S, F> {
    /// Starts with no state. It can be saved only if it is given `copy_state`.
    pub fn new(function: Arc<F>, copy_state: Option<fn(&S) -> S>) -> Self {
        Self::with_broadcast(function, copy_state, ())
    }
}

impl<K: Key, S, F, V: BroadcastView> Process<K, S, F, V> {
    /// As [`new`](Process::new), for a function that sees `broadcast`. That is not saved with the rest.
    pub fn with_broadcast(function: Arc<F>, copy_state: Option<fn(&S) -> S>, broadcast: V) -> Self {
        Self {
            function,
            broadcast,
            keys: KeyedStore::default(),
            entries: 0,
            service: TimerService::new(),
            time_to_live: None,
            after_end: HashMap::default(),
            tells_causes: true,
            copy_state,
        }
    }

    /// Drops a key's state so many milliseconds after its latest record.
    pub fn with_time_to_live(self, time_to_live: Option<i64>) -> Self {
        Self { time_to_live, ..self }
    }

    /// Has `restore` build up a key's state, for a function that saves it as entries of its own.
    pub(crate) fn restore_state(
        &mut self,
        key: K,
        restore: impl FnOnce(&mut Option<S>) -> bool,
    ) -> bool {
        let slot = self.keys.slot(SlotGuess::NONE, key);
        let (_, kept) = self.keys.at(slot);
        self.entries -= kept.entries();
        let is_known = restore(&mut kept.state);
        self.entries += kept.entries();
        self.keys.settle(slot);
        is_known
    }

    /// Calls the function for the key in `slot`, at the event time `time`.
    #[inline(always)]
    fn call<O>(
        &mut self,
        slot: usize,
        time: i64,
        out: &mut dyn Emit<O>,
        call: impl FnOnce(&F, &mut Option<S>, &mut Context<K, O, V::State>),
    ) {
        let (key, kept) = self.keys.at(slot);
        let others = self.entries - kept.entries();
        let (timers, broadcast) = (&mut kept.timers, self.broadcast.at(time));
        let mut cx = Context { key, time, timers, service: &mut self.service, broadcast, out };
        call(&self.function, &mut kept.state, &mut cx);
        self.entries = others + kept.entries();
        if self.time_to_live.is_some() && kept.state.is_none() {
            kept.expiry = NEVER;
        }
    }

    #[inline(always)]
    fn take_record<T>(
        &mut self,
        guess: SlotGuess,
        place: &Place,
        Item { key, time, record }: Item<K, T>,
        out: &mut dyn Output<T, F::Output>,
    ) where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        let watermark = self.service.watermark;
        if self.function.is_late(time, watermark) {
            out.because(ResultCause::Record(*place));
            return out.late(Late { record, time, watermark });
        }
        if self.tells_causes {
            out.because(ResultCause::Record(*place));
        }
        let slot = self.keys.slot(guess, key);
        if let Some(time_to_live) = self.time_to_live {
            self.renew(slot, time, time_to_live, out);
        }
        self.call(slot, time, out, |function, state, cx| function.on_record(record, state, cx));
        self.settle(slot, out);
    }

    /// A record has come. It finds no state that had expired by its time, even if the watermark has not
    /// got that far, and it prolongs any other. One that is behind the watermark counts from there.
    fn renew<T>(
        &mut self,
        slot: usize,
        time: i64,
        time_to_live: i64,
        out: &mut dyn Output<T, F::Output>,
    ) where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        let (key, kept) = self.keys.at(slot);
        let old = self.after_end.remove(key).unwrap_or(kept.expiry);
        let new = time.max(self.service.watermark).saturating_add(time_to_live);
        if old < time {
            self.expire(slot, old, out);
        }
        self.keys.at(slot).1.expiry = if old == NEVER { new } else { old.max(new) };
    }

    fn expire<T>(&mut self, slot: usize, time: i64, out: &mut dyn Output<T, F::Output>)
    where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        self.call(slot, time, out, |function, state, cx| {
            state.take().into_iter().for_each(|state| function.on_expiry(state, cx));
        });
    }

    /// Fires a timer at the event time `time`. A state that this creates lives from then.
    fn call_timer<T>(
        &mut self,
        slot: usize,
        timer: Timer,
        time: i64,
        out: &mut dyn Output<T, F::Output>,
    ) where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        let (_, kept) = self.keys.at(slot);
        if let Some(time_to_live) = self.time_to_live.filter(|_| kept.state.is_none()) {
            kept.expiry = time.saturating_add(time_to_live);
        }
        self.call(slot, time, out, |function, state, cx| function.on_timer(timer, state, cx));
    }

    /// Follows each call: does what the key has left due, and then puts it back in the queue.
    #[inline(always)]
    fn settle<T>(&mut self, slot: usize, out: &mut dyn Output<T, F::Output>)
    where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        let watermark = self.service.watermark;
        if self.keys.at(slot).1.due().is_some_and(|due| due < watermark) {
            self.fire(slot, watermark - 1, out);
        }
        self.keys.settle(slot);
    }

    /// Fires the key's event timers and its expiry, as far as they are due by `through`.
    #[inline(never)]
    fn fire<T>(&mut self, slot: usize, through: i64, out: &mut dyn Output<T, F::Output>)
    where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        loop {
            let (_, kept) = self.keys.at(slot);
            let Some(time) = kept.due().filter(|&due| due.min(END_OF_TIME - 1) <= through) else {
                return;
            };
            if kept.timers.first() == Some(time) {
                kept.timers.remove(time);
                self.entries -= 1;
                self.call_timer(slot, Timer::Event(time), time, out);
            } else if time < self.service.last_time {
                self.expire(slot, time, out);
            } else {
                kept.expiry = NEVER;
                self.after_end.insert(self.keys.at(slot).0.clone(), time);
            }
        }
    }

    #[inline(always)]
    fn rise_to<T>(&mut self, watermark: i64, out: &mut dyn Output<T, F::Output>)
    where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        if self.keys.next_due().is_some_and(|due| due < watermark) {
            self.fire_all(watermark, out);
        }
        self.service.watermark = watermark;
    }

    #[inline(never)]
    fn fire_all<T>(&mut self, watermark: i64, out: &mut dyn Output<T, F::Output>)
    where
        F: KeyedFunction<K, T, V::State, State = S>,
    {
        while let Some((time, slot)) = self.keys.pop_due(watermark - 1) {
            // Each timer sees the watermark that a rise through every millisecond would show it.
            let seen = if watermark == END_OF_TIME { watermark } else { time + 1 };
            self.service.watermark = self.service.watermark.max(seen);
            // A suspect record can take the watermark far past the last time. No repeating timer follows.
            self.service.is_past_end |= time >= self.service.last_time;
            if self.tells_causes {
                out.because(ResultCause::timer(time, self.keys.at(slot).0));
            }
            self.fire(slot, time, out);
            self.keys.settle(slot);
        }
        self.service.is_past_end = watermark == END_OF_TIME;
    }
}

impl<K: Key, T, V: BroadcastView, F: KeyedFunction<K, T, V::State>>
    Operator<K, T, F::State, F::Output> for Process<K, F::State, F, V>
{
    fn prepare(&mut self, places: PlaceUse) {
        self.tells_causes = places != PlaceUse::None;
    }

    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Canonical
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, F::Output>) {
        self.take_record(SlotGuess::NONE, &place, item, out);
    }

    fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, F::Output>) {
        let (mut items, mut ahead) = (items.drain(..), Lookahead::default());
        while items.len() > 0 {
            let (guess, item) = self.keys.next(&mut items, |item| &item.key, &mut ahead);
            self.take_record(guess, &Place::FIRST, item, out);
        }
        self.keys.shrink();
    }

    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        _: i64,
        _: Firing,
        out: &mut dyn Output<T, F::Output>,
    ) {
        let mut ahead = Lookahead::default();
        records.drain_segments(|place, count, items| {
            if place.stamp > self.service.watermark {
                self.rise_to(place.stamp, out);
            }
            for _ in 0..count {
                let (guess, item) = self.keys.next(items, |item| &item.key, &mut ahead);
                self.take_record(guess, place, item, out);
            }
        });
        self.keys.shrink();
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.function.is_late(time, watermark)
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, F::Output>) {
        self.service.is_past_end = watermark == END_OF_TIME;
        self.rise_to(watermark, out);
        // Updates must not pile up at a worker that gets no records.
        self.broadcast.at(watermark.saturating_sub(1));
        if watermark == END_OF_TIME {
            let time = self.service.last_time;
            // All timers have fired, so each key that is left has state.
            for slot in Vec::from_iter(self.keys.occupied()) {
                // This comes after the key's timer of the same time.
                let rank = key_rank(self.keys.at(slot).0).wrapping_add(1);
                out.because(ResultCause::Timer { time, rank, branch: 0 });
                self.call(slot, time, out, F::on_end);
                self.keys.settle(slot);
            }
        }
        self.keys.shrink();
    }

    fn input_ends(&mut self, last_time: i64) {
        self.service.last_time = last_time;
    }

    fn next_firing(&self) -> Option<i64> {
        self.keys.next_due().map(|time| time + 1)
    }

    fn reads_clock(&self) -> bool {
        true
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, F::Output>) {
        self.service.now = now;
        while let Some((time, slot)) = self.service.processing.pop_due(now) {
            let (key, timers) = self.service.processing.at(slot);
            let (key, timer) = (key.clone(), Timer::Processing(timers.first().unwrap_or(time)));
            self.service.change(&key, timer, TimerSet::remove);
            let (slot, watermark) = (self.keys.slot(SlotGuess::NONE, key), self.service.watermark);
            self.call_timer(slot, timer, watermark, out);
            self.settle(slot, out);
        }
        self.service.processing.shrink();
        self.keys.shrink();
    }

    fn deadline(&self) -> Option<i64> {
        self.service.processing.next_due()
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.entries + self.service.len + self.broadcast.waiting() }
    }

    fn broadcast(&mut self) -> Option<&mut dyn Any> {
        Some(&mut self.broadcast)
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<F::State, T>)>) {
        let copy = self.copy_state.expect("a job with checkpoints can copy its state");
        for (key, kept) in self.keys.iter() {
            saved.extend(kept.state.as_ref().map(|state| (key.clone(), Saved::State(copy(state)))));
            saved.extend((kept.expiry < NEVER).then(|| (key.clone(), Saved::Expiry(kept.expiry))));
        }
        let mut save_timers = |key: &K, timers: &TimerSet, kind: fn(i64) -> Timer| {
            let timers = timers.times().into_iter().map(kind);
            saved.extend(timers.map(|timer| (key.clone(), Saved::Timer(timer))));
        };
        let TimerService { processing, unfired, .. } = &self.service;
        self.keys.iter().for_each(|(key, kept)| save_timers(key, &kept.timers, Timer::Event));
        unfired.iter().for_each(|(key, timers)| save_timers(key, timers, Timer::Event));
        processing.iter().for_each(|(key, timers)| save_timers(key, timers, Timer::Processing));
    }

    fn restore(&mut self, key: K, entry: Saved<F::State, T>) -> bool {
        let slot = self.keys.slot(SlotGuess::NONE, key);
        let (key, kept) = self.keys.at(slot);
        self.entries -= kept.entries();
        match entry {
            Saved::State(state) => kept.state = Some(state),
            Saved::Expiry(expiry) => kept.expiry = expiry,
            Saved::Timer(Timer::Event(time)) if self.service.watermark < END_OF_TIME => {
                kept.timers.insert(time)
            }
            Saved::Timer(timer) => self.service.change(key, timer, TimerSet::insert),
            _ => return false,
        }
        self.entries += kept.entries();
        self.keys.settle(slot);
        true
    }
}
