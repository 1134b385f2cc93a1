//! What a keyed function can see and do.

use crate::{
    END_OF_TIME, Emit, Key, NO_WATERMARK,
    state::{KeyedStore, SlotGuess, TimerSet},
    timer::Timer,
};

/// What a [`KeyedFunction`](super::KeyedFunction) can see and do. `B` is the state of its broadcast,
/// if it has one.
pub struct Context<'a, K, O, B = ()> {
    pub(super) key: &'a K,
    pub(super) time: i64,
    /// The key's event timers.
    pub(super) timers: &'a mut TimerSet,
    pub(super) service: &'a mut TimerService<K>,
    pub(super) broadcast: &'a B,
    pub(super) out: &'a mut dyn Emit<O>,
}

impl<'a, K: Key, O, B> Context<'a, K, O, B> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The event time of the record, the event timer or the expiry. For a processing timer, the
    /// watermark. In [`on_end`](super::KeyedFunction::on_end), the largest event time seen.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The watermark. [`END_OF_TIME`] while the end of input fires the remaining timers.
    pub fn watermark(&self) -> i64 {
        if self.service.is_past_end { END_OF_TIME } else { self.service.watermark }
    }

    /// The state that every key sees.
    pub fn broadcast(&self) -> &'a B {
        self.broadcast
    }

    /// What the clock reads.
    pub fn now(&self) -> i64 {
        self.service.now
    }

    /// Emits a result, with [`time`](Self::time) as its event time.
    #[inline]
    pub fn emit(&mut self, result: O) {
        self.out.emit(self.time, result);
    }

    /// Emits a result with another event time. If that is behind the [`watermark`](Self::watermark),
    /// a later stage may find it late.
    #[inline]
    pub fn emit_at(&mut self, time: i64, result: O) {
        self.out.emit(time, result);
    }

    /// Counts the record as filtered out, and not as accepted. Call it at most once for a record.
    pub fn count_as_filtered(&mut self) {
        self.out.filtered();
    }

    /// Sets a timer. One that is already due fires when this call has returned.
    #[inline]
    pub fn set_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Event(time) if self.service.can_fire(time) || self.timers.contains(time) => {
                self.timers.insert(time);
            }
            _ => self.service.change(self.key, timer, TimerSet::insert),
        }
    }

    /// Cancels a timer, if it is set.
    #[inline]
    pub fn cancel_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Event(time) if self.service.can_fire(time) || self.timers.contains(time) => {
                self.timers.remove(time);
            }
            _ => self.service.change(self.key, timer, TimerSet::remove),
        }
    }

    /// Sets a timer, and cancels the key's others of its kind: the way to move a timeout.
    #[inline]
    pub fn reset_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Event(time) if !self.service.is_past_end => {
                *self.timers = TimerSet::One(time);
            }
            _ => self.reset_by_cancelling(timer),
        }
    }

    /// Makes `time` the key's only event timer. Unlike a user's, it fires even if it is set at the end
    /// of input, so the function must see to it that it stops setting one.
    #[inline]
    pub(crate) fn wake_at(&mut self, time: Option<i64>) {
        *self.timers = time.map_or(TimerSet::None, TimerSet::One);
    }

    /// The latest time for which a user's event timer that is set now would fire.
    #[inline]
    pub(crate) fn latest_timer(&self) -> i64 {
        self.service.latest_timer()
    }

    #[cold]
    fn reset_by_cancelling(&mut self, timer: Timer) {
        self.service.change(self.key, timer, |timers, _| *timers = TimerSet::None);
        if let Timer::Event(kept) = timer {
            let others = self.timers.times().into_iter().filter(|&time| time != kept);
            others.for_each(|time| self.timers.remove(time));
        }
        self.set_timer(timer);
    }
}

/// The time, and the timers that are not kept beside their key's state.
pub(super) struct TimerService<K> {
    pub processing: KeyedStore<K, TimerSet>,
    /// The event timers that were set at the end of input for later than `last_time`.
    pub unfired: KeyedStore<K, TimerSet>,
    /// How many timers those two hold.
    pub len: usize,
    /// The largest event time seen, once the input has ended. Until then, the end of time.
    pub last_time: i64,
    /// Whether it is the end of input that calls the function, or a timer past `last_time`.
    pub is_past_end: bool,
    pub watermark: i64,
    pub now: i64,
}

impl<K: Key> TimerService<K> {
    pub fn new() -> Self {
        Self {
            processing: KeyedStore::default(),
            unfired: KeyedStore::default(),
            len: 0,
            last_time: END_OF_TIME,
            is_past_end: false,
            watermark: NO_WATERMARK,
            now: i64::MIN,
        }
    }

    /// Whether an event timer that is set now for `time` will ever fire.
    #[inline]
    pub fn can_fire(&self, time: i64) -> bool {
        time <= self.latest_timer()
    }

    #[inline]
    fn latest_timer(&self) -> i64 {
        if self.is_past_end { self.last_time } else { END_OF_TIME }
    }

    /// Calls `change` with the key's timers of the kind of `timer`, and with its time.
    #[inline(never)]
    pub fn change(&mut self, key: &K, timer: Timer, change: fn(&mut TimerSet, i64)) {
        let (store, time) = match timer {
            Timer::Event(time) => (&mut self.unfired, time),
            Timer::Processing(time) => (&mut self.processing, time),
        };
        let slot = store.find(key).unwrap_or_else(|| store.slot(SlotGuess::NONE, key.clone()));
        let (_, timers) = store.at(slot);
        self.len -= timers.len();
        change(timers, time);
        self.len += timers.len();
        store.settle(slot);
    }
}
