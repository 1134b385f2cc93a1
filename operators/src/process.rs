//! A user's own keyed logic, with state and timers.

use std::{
    collections::{BTreeMap, hash_map::Entry},
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Cause, END_OF_TIME, Emit, Intake, Item, Key, NO_WATERMARK, Operator, Output, Place, Saved,
    StateSize, window::Firing,
};

/// Reacts to each record and timer of a key. Flink calls this a `KeyedProcessFunction`.
pub trait KeyedFunction<K, T>: Send + Sync + 'static {
    /// What is kept for each key. It starts as `None`; set it to `None` again to free it.
    type State: Clone + Send + 'static;
    /// What it emits.
    type Output: Send + 'static;

    /// Takes a record.
    fn on_record(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<K, Self::Output>,
    );

    /// A timer of this key fired.
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut Option<Self::State>,
        _cx: &mut Context<K, Self::Output>,
    ) {
    }
}

/// A moment at which to call a [`KeyedFunction`] back. A key has each timer at most once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Timer {
    /// Once the watermark is past this time. The end of input fires all that are set, and ignores
    /// any that those set in turn, so that a repeating timer ends too.
    Event(i64),
    /// Once the clock has reached this time, unless the input ends first.
    Processing(i64),
}

/// What a [`KeyedFunction`] can see and do.
pub struct Context<'a, K, O> {
    key: &'a K,
    id: u64,
    timers_set: &'a mut usize,
    time: i64,
    agenda: &'a mut Agenda<K>,
    out: &'a mut dyn Emit<O>,
}

impl<K: Clone, O> Context<'_, K, O> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The event time of the record or event timer. For a processing timer, the watermark.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The watermark. [`END_OF_TIME`] while the end of input fires the remaining timers.
    pub fn watermark(&self) -> i64 {
        self.agenda.watermark
    }

    /// What the clock reads.
    pub fn now(&self) -> i64 {
        self.agenda.now
    }

    /// Emits a result, with [`time`](Self::time) as its event time.
    pub fn emit(&mut self, result: O) {
        self.out.emit(self.time, result);
    }

    /// Sets a timer. One that is already due fires when this call has returned.
    pub fn set_timer(&mut self, timer: Timer) {
        if self.agenda.watermark < END_OF_TIME {
            let (timers, time) = self.agenda.timers_for(timer);
            *self.timers_set +=
                usize::from(timers.insert((time, self.id), self.key.clone()).is_none());
        }
    }

    /// Cancels a timer, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        let (timers, time) = self.agenda.timers_for(timer);
        *self.timers_set -= usize::from(timers.remove(&(time, self.id)).is_some());
    }
}

/// Timers by time and the id of their key.
type Schedule<K> = BTreeMap<(i64, u64), K>;

struct Agenda<K> {
    event: Schedule<K>,
    processing: Schedule<K>,
    watermark: i64,
    now: i64,
}

impl<K> Agenda<K> {
    fn timers_for(&mut self, timer: Timer) -> (&mut Schedule<K>, i64) {
        match timer {
            Timer::Event(time) => (&mut self.event, time),
            Timer::Processing(time) => (&mut self.processing, time),
        }
    }
}

fn earliest<K>(timers: &Schedule<K>) -> Option<i64> {
    timers.keys().next().map(|&(time, _)| time)
}

/// A key that has state or timers.
struct Slot<S> {
    id: u64,
    timers_set: usize,
    state: Option<S>,
}

/// The operator that runs a [`KeyedFunction`].
pub struct Process<K, S, F> {
    function: Arc<F>,
    slots: HashMap<K, Slot<S>>,
    ids: u64,
    agenda: Agenda<K>,
}

impl<K: Key, S, F> Process<K, S, F> {
    /// Starts with no state.
    pub fn new(function: Arc<F>) -> Self {
        let (event, processing) = Default::default();
        let agenda = Agenda { event, processing, watermark: NO_WATERMARK, now: i64::MIN };
        Self { function, slots: HashMap::default(), ids: 0, agenda }
    }

    fn call<O>(
        &mut self,
        key: K,
        time: i64,
        out: &mut dyn Emit<O>,
        call: impl FnOnce(&F, &mut Option<S>, &mut Context<K, O>),
    ) {
        let mut entry = match self.slots.entry(key.clone()) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                self.ids += 1;
                entry.insert_entry(Slot { id: self.ids, timers_set: 0, state: None })
            }
        };
        let Slot { id, timers_set, state } = entry.get_mut();
        let mut cx =
            Context { key: &key, id: *id, timers_set, time, agenda: &mut self.agenda, out };
        call(&self.function, state, &mut cx);
        if state.is_none() && *timers_set == 0 {
            entry.remove();
        }
    }

    /// Fires the first timer of a kind, which is `timer`.
    fn fire<T>(&mut self, timer: Timer, time: i64, out: &mut dyn Emit<F::Output>)
    where
        F: KeyedFunction<K, T, State = S>,
    {
        let Some((_, key)) = self.agenda.timers_for(timer).0.pop_first() else { return };
        self.call(key, time, out, |function, state, cx| {
            *cx.timers_set -= 1;
            function.on_timer(timer, state, cx);
        });
    }

    fn fire_event_timers<T>(&mut self, watermark: i64, out: &mut dyn Emit<F::Output>)
    where
        F: KeyedFunction<K, T, State = S>,
    {
        let due = |&time: &i64| time < watermark || watermark == END_OF_TIME;
        while let Some(time) = earliest(&self.agenda.event).filter(due) {
            // Each timer sees the watermark that a rise through every millisecond would show it.
            let seen = if watermark == END_OF_TIME { watermark } else { time + 1 };
            self.agenda.watermark = self.agenda.watermark.max(seen);
            self.fire(Timer::Event(time), time, out);
        }
        self.agenda.watermark = watermark;
    }
}

impl<K: Key, T, F: KeyedFunction<K, T>> Operator<K, T, F::State, F::Output>
    for Process<K, F::State, F>
{
    fn intake(&self) -> Intake {
        Intake::Arrival
    }

    fn record(&mut self, item: Item<K, T>, _: Place, out: &mut dyn Output<T, F::Output>) {
        self.call(item.key, item.time, out, |function, state, cx| {
            function.on_record(item.record, state, cx);
        });
        self.fire_event_timers(self.agenda.watermark, out);
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, F::Output>) {
        self.fire_event_timers(watermark, out);
    }

    fn next_firing(&self) -> Option<i64> {
        earliest(&self.agenda.event).map(|time| time.saturating_add(1))
    }

    fn reads_clock(&self) -> bool {
        true
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, F::Output>) {
        self.agenda.now = now;
        while let Some(time) = earliest(&self.agenda.processing).filter(|&time| time <= now) {
            out.because(Cause::Watermark);
            self.fire(Timer::Processing(time), self.agenda.watermark, out);
            self.fire_event_timers(self.agenda.watermark, out);
        }
    }

    fn deadline(&self) -> Option<i64> {
        earliest(&self.agenda.processing)
    }

    fn size(&self) -> StateSize {
        let timers = self.agenda.event.len() + self.agenda.processing.len();
        StateSize { panes: 0, entries: self.slots.len() + timers }
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<F::State, T>)>) {
        for (key, slot) in &self.slots {
            saved.extend(slot.state.clone().map(|state| (key.clone(), Saved::State(state))));
        }
        let event = self.agenda.event.iter().map(|(at, key)| (key, Timer::Event(at.0)));
        let processing =
            self.agenda.processing.iter().map(|(at, key)| (key, Timer::Processing(at.0)));
        saved
            .extend(event.chain(processing).map(|(key, timer)| (key.clone(), Saved::Timer(timer))));
    }

    fn restore(&mut self, key: K, piece: Saved<F::State, T>) -> bool {
        let mut known = true;
        self.call(key, NO_WATERMARK, &mut Silence, |_, state, cx| match piece {
            Saved::State(saved) => *state = Some(saved),
            Saved::Timer(timer) => cx.set_timer(timer),
            _ => known = false,
        });
        known
    }
}

struct Silence;

impl Emit<()> for Silence {
    fn emit(&mut self, _: i64, (): ()) {}
}
