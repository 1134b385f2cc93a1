//! A user's own keyed logic, with state and timers.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::HashMap;

pub use crate::timer::Timer;
use crate::{
    END_OF_TIME, Emit, Item, Key, NO_WATERMARK, Operator, OrderRequirement, Output, Place,
    ResultCause, Saved, StateSize, state::TimerQueue, window::Firing,
};

/// Reacts to each record and timer of a key. Flink calls this a `KeyedProcessFunction`.
pub trait KeyedFunction<K, T>: Send + Sync + 'static {
    /// What is kept for each key. It starts as `None`; set it to `None` again to free it.
    /// In a job with checkpoints it must also be `Clone`, `Serialize` and `Deserialize`.
    type State: Send + 'static;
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

    /// The input has ended or was drained, the last timers have fired, and this key still has
    /// state: the moment to emit what it holds. No timer that is set here fires.
    ///
    /// State that is left as `Some` is dropped, and counted in the job's report as discarded.
    fn on_end(&self, _state: &mut Option<Self::State>, _cx: &mut Context<K, Self::Output>) {}
}

/// What a [`KeyedFunction`] can see and do.
pub struct Context<'a, K, O> {
    key: &'a K,
    time: i64,
    timers: &'a mut TimerService<K>,
    out: &'a mut dyn Emit<O>,
}

impl<K: Key, O> Context<'_, K, O> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The event time of the record or event timer. For a processing timer, the watermark. In
    /// [`on_end`](KeyedFunction::on_end), the largest event time seen.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The watermark. [`END_OF_TIME`] while the end of input fires the remaining timers.
    pub fn watermark(&self) -> i64 {
        self.timers.watermark
    }

    /// What the clock reads.
    pub fn now(&self) -> i64 {
        self.timers.now
    }

    /// Emits a result, with [`time`](Self::time) as its event time.
    pub fn emit(&mut self, result: O) {
        self.out.emit(self.time, result);
    }

    /// Sets a timer. One that is already due fires when this call has returned.
    pub fn set_timer(&mut self, timer: Timer) {
        let TimerService { watermark, last_time, .. } = *self.timers;
        let is_too_late =
            watermark == END_OF_TIME && matches!(timer, Timer::Event(time) if time > last_time);
        let (queue, time) = self.timers.queue_for(timer);
        if is_too_late && !queue.has(time, self.key) {
            self.timers.unfired.set(time, self.key.clone());
        } else {
            queue.set(time, self.key.clone());
        }
    }

    /// Cancels a timer, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        let (queue, time) = self.timers.queue_for(timer);
        queue.cancel(time, self.key);
        if matches!(timer, Timer::Event(_)) {
            self.timers.unfired.cancel(time, self.key);
        }
    }
}

struct TimerService<K> {
    event: TimerQueue<K>,
    processing: TimerQueue<K>,
    /// The event timers that were set at the end of input for later than `last_time`.
    unfired: TimerQueue<K>,
    /// The largest event time seen, once the input has ended.
    last_time: i64,
    watermark: i64,
    now: i64,
}

impl<K> TimerService<K> {
    fn queue_for(&mut self, timer: Timer) -> (&mut TimerQueue<K>, i64) {
        match timer {
            Timer::Event(time) => (&mut self.event, time),
            Timer::Processing(time) => (&mut self.processing, time),
        }
    }
}

/// The operator that runs a [`KeyedFunction`].
pub struct Process<K, S, F> {
    function: Arc<F>,
    /// Each is `Some`, except during a call.
    states: HashMap<K, Option<S>>,
    timers: TimerService<K>,
    copy_state: Option<fn(&S) -> S>,
}

impl<K: Key, S, F> Process<K, S, F> {
    /// Starts with no state. It can be saved only if it is given `copy_state`.
    pub fn new(function: Arc<F>, copy_state: Option<fn(&S) -> S>) -> Self {
        let timers = TimerService {
            event: TimerQueue::default(),
            processing: TimerQueue::default(),
            unfired: TimerQueue::default(),
            last_time: NO_WATERMARK,
            watermark: NO_WATERMARK,
            now: i64::MIN,
        };
        Self { function, states: HashMap::default(), timers, copy_state }
    }

    fn call<O>(
        &mut self,
        key: K,
        time: i64,
        out: &mut dyn Emit<O>,
        call: impl FnOnce(&F, &mut Option<S>, &mut Context<K, O>),
    ) {
        let mut entry = match self.states.entry(key.clone()) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(None),
        };
        let mut cx = Context { key: &key, time, timers: &mut self.timers, out };
        call(&self.function, entry.get_mut(), &mut cx);
        if entry.get().is_none() {
            entry.remove();
        }
    }

    /// Fires `timer` for every key that has it.
    fn fire<T>(&mut self, timer: Timer, time: i64, out: &mut dyn Emit<F::Output>)
    where
        F: KeyedFunction<K, T, State = S>,
    {
        let (queue, at) = self.timers.queue_for(timer);
        for key in queue.take(at) {
            self.call(key, time, out, |function, state, cx| function.on_timer(timer, state, cx));
        }
    }

    fn fire_event_timers<T>(&mut self, watermark: i64, out: &mut dyn Emit<F::Output>)
    where
        F: KeyedFunction<K, T, State = S>,
    {
        let due = |&time: &i64| time < watermark || watermark == END_OF_TIME;
        while let Some(time) = self.timers.event.earliest().filter(due) {
            // Each timer sees the watermark that a rise through every millisecond would show it.
            let seen = if watermark == END_OF_TIME { watermark } else { time + 1 };
            self.timers.watermark = self.timers.watermark.max(seen);
            self.fire(Timer::Event(time), time, out);
        }
        self.timers.watermark = watermark;
    }
}

impl<K: Key, T, F: KeyedFunction<K, T>> Operator<K, T, F::State, F::Output>
    for Process<K, F::State, F>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Arrival
    }

    fn record(&mut self, item: Item<K, T>, _: Place, out: &mut dyn Output<T, F::Output>) {
        self.call(item.key, item.time, out, |function, state, cx| {
            function.on_record(item.record, state, cx);
        });
        self.fire_event_timers(self.timers.watermark, out);
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<T, F::Output>) {
        self.fire_event_timers(watermark, out);
        if watermark == END_OF_TIME {
            let time = self.timers.last_time;
            self.states.retain(|key, state| {
                let mut cx = Context { key, time, timers: &mut self.timers, out };
                self.function.on_end(state, &mut cx);
                state.is_some()
            });
        }
    }

    fn input_ends(&mut self, last_time: i64) {
        self.timers.last_time = last_time;
    }

    fn next_firing(&self) -> Option<i64> {
        self.timers.event.earliest().map(|time| time.saturating_add(1))
    }

    fn reads_clock(&self) -> bool {
        true
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, F::Output>) {
        self.timers.now = now;
        while let Some(time) = self.timers.processing.earliest().filter(|&time| time <= now) {
            out.because(ResultCause::Watermark);
            self.fire(Timer::Processing(time), self.timers.watermark, out);
            self.fire_event_timers(self.timers.watermark, out);
        }
    }

    fn deadline(&self) -> Option<i64> {
        self.timers.processing.earliest()
    }

    fn size(&self) -> StateSize {
        let TimerService { event, processing, unfired, .. } = &self.timers;
        let timers = event.len() + processing.len() + unfired.len();
        StateSize { panes: 0, entries: self.states.len() + timers }
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<F::State, T>)>) {
        let copy = self.copy_state.expect("a job with checkpoints can copy its state");
        for (key, state) in &self.states {
            saved.extend(state.as_ref().map(|state| (key.clone(), Saved::State(copy(state)))));
        }
        let event = self.timers.event.iter().chain(self.timers.unfired.iter());
        let event = event.map(|(time, key)| (key, Timer::Event(time)));
        let processing =
            self.timers.processing.iter().map(|(time, key)| (key, Timer::Processing(time)));
        saved
            .extend(event.chain(processing).map(|(key, timer)| (key.clone(), Saved::Timer(timer))));
    }

    fn restore(&mut self, key: K, entry: Saved<F::State, T>) -> bool {
        let mut known = true;
        self.call(key, NO_WATERMARK, &mut NoResults, |_, state, cx| match entry {
            Saved::State(saved) => *state = Some(saved),
            Saved::Timer(timer) => cx.set_timer(timer),
            _ => known = false,
        });
        known
    }
}

struct NoResults;

impl Emit<()> for NoResults {
    fn emit(&mut self, _: i64, (): ()) {}
}
