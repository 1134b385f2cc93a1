//! Results from windows that are still open.

use super::{Firing, Window, Windowed};
use crate::{
    Emit, Item, Key, NO_WATERMARK, Operator, OrderRequirement, Output, Place, Placed, ResultCause,
    Saved, StateSize,
    state::{KeyState, KeyedStore, Lookahead, SlotGuess, SmallMap},
};

/// A window operator that can show an open window without disturbing it.
pub(super) trait Peek<K, V> {
    /// Whether windows that touch become one.
    const MERGES: bool = false;

    /// The windows of a record that it has just taken, before any merging.
    fn windows_of(&self, key: &K, time: i64) -> impl Iterator<Item = Window> + use<Self, K, V>;

    /// Emits an early result.
    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, V>>);
}

/// Fires a key's open window after every so many records, or every so often if it took any.
pub(super) struct Early<K, W> {
    inner: W,
    records: Option<u64>,
    interval: Option<i64>,
    open: KeyedStore<K, OpenWindows>,
    /// Keys that have taken records in this interval.
    changed: Vec<K>,
    deadline: Option<i64>,
    now: i64,
    watermark: i64,
}

impl<K: Key, W> Early<K, W> {
    pub fn new(inner: W, records: Option<u64>, interval: Option<i64>) -> Self {
        Self {
            inner,
            records,
            interval,
            open: KeyedStore::default(),
            changed: Vec::new(),
            deadline: None,
            now: i64::MIN,
            watermark: NO_WATERMARK,
        }
    }

    /// Passes a record on, and counts it in each of its windows that is open.
    #[inline(always)]
    fn take<T, S, V>(
        &mut self,
        guess: SlotGuess,
        place: Place,
        item: Item<K, T>,
        out: &mut dyn Output<T, Windowed<K, V>>,
    ) where
        W: Operator<K, T, S, Windowed<K, V>> + Peek<K, V>,
    {
        let (key, time, watermark) = (item.key.clone(), item.time, self.watermark);
        self.inner.record(item, place, out);
        let slot = self.open.slot(guess, key);
        let (key, open) = self.open.at(slot);
        for window in self.inner.windows_of(key, time).filter(|window| window.end > watermark) {
            let window = if W::MERGES { open.merge(window) } else { window };
            if open.count(window, self.records) {
                self.inner.peek(key, window, out);
            }
        }
        self.note_change(slot);
        self.deadline = self.deadline.or(self.interval.map(|every| self.now.saturating_add(every)));
    }

    /// Follows each change to the windows of the key in `slot`, and lists the key for the next interval.
    #[inline]
    fn note_change(&mut self, slot: usize) {
        let (key, open) = self.open.at(slot);
        if self.interval.is_some() && !open.has_changed {
            open.has_changed = true;
            self.changed.push(key.clone());
        }
        self.open.settle(slot);
    }
}

/// One key's open windows.
#[derive(Default)]
struct OpenWindows {
    /// The records that each has taken since it last fired.
    fresh: SmallMap<Window, u64>,
    /// Whether the key is listed among those that have changed.
    has_changed: bool,
}

impl KeyState for OpenWindows {
    /// A key that is listed as changed stays, to be listed only once.
    #[inline]
    fn is_empty(&self) -> bool {
        self.fresh.is_empty() && !self.has_changed
    }

    #[inline]
    fn due(&self) -> Option<i64> {
        self.fresh.first().map(|(window, _)| window.last())
    }
}

impl OpenWindows {
    /// Counts a record in a window, and returns whether that now has `enough` to fire.
    #[inline]
    fn count(&mut self, window: Window, enough: Option<u64>) -> bool {
        let fresh = self.fresh.get_or_insert_with(window, || 0);
        let fires = enough.is_some_and(|enough| *fresh + 1 >= enough);
        *fresh = if fires { 0 } else { *fresh + 1 };
        fires
    }

    /// Makes one session of `span` and all that it touches, and returns it.
    fn merge(&mut self, span: Window) -> Window {
        let (mut session, mut fresh) = (span, 0);
        while let Some((other, _)) =
            self.fresh.last_up_to(Window { start: span.end, end: i64::MAX })
            && other.end >= span.start
        {
            fresh += self.fresh.remove(other).unwrap_or(0);
            session = session.joined_with(other);
        }
        self.fresh.add(session, fresh);
        session
    }

    /// Forgets those that end by `watermark`.
    fn close(&mut self, watermark: i64) {
        while let Some((first, _)) = self.fresh.first().filter(|first| first.0.end <= watermark) {
            self.fresh.remove(first);
        }
    }

    /// Has `fire` fire each that has taken records since it last fired.
    fn fire_changed(&mut self, fire: &mut dyn FnMut(Window)) {
        self.has_changed = false;
        for (window, fresh) in self.fresh.iter_mut() {
            if std::mem::take(fresh) > 0 {
                fire(window);
            }
        }
    }
}

impl<K: Key, T, S, V, W> Operator<K, T, S, Windowed<K, V>> for Early<K, W>
where
    W: Operator<K, T, S, Windowed<K, V>> + Peek<K, V>,
{
    fn order_requirement(&self) -> OrderRequirement {
        match self.records {
            // Which record is a window's tenth depends on the order of them all.
            Some(_) => OrderRequirement::Canonical,
            None => self.inner.order_requirement(),
        }
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, Windowed<K, V>>) {
        self.take(SlotGuess::NONE, place, item, out);
    }

    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, T>>,
        _: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, V>>,
    ) {
        let mut ahead = Lookahead::default();
        records.drain_segments(|&place, count, items| {
            if place.stamp > self.watermark {
                out.because(ResultCause::Watermark);
                self.advance(place.stamp, firing, out);
            }
            out.because(ResultCause::Record(place));
            for _ in 0..count {
                let (guess, item) = self.open.next(items, |item| &item.key, &mut ahead);
                self.take(guess, place, item, out);
            }
        });
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.inner.is_late(time, watermark)
    }

    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, Windowed<K, V>>) {
        self.watermark = watermark;
        self.inner.advance(watermark, firing, out);
        while let Some((_, slot)) = self.open.pop_due(watermark.saturating_sub(1)) {
            self.open.at(slot).1.close(watermark);
            self.open.settle(slot);
        }
        self.open.shrink();
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.inner.last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        self.inner.next_firing()
    }

    fn reads_clock(&self) -> bool {
        self.interval.is_some()
    }

    fn tick(&mut self, now: i64, out: &mut dyn Output<T, Windowed<K, V>>) {
        self.now = now;
        if self.deadline.take_if(|deadline| *deadline <= now).is_none() {
            return;
        }
        out.because(ResultCause::Record(Place::FIRST));
        for key in std::mem::take(&mut self.changed) {
            let Some(slot) = self.open.find(&key) else { continue };
            self.open.at(slot).1.fire_changed(&mut |window| self.inner.peek(&key, window, out));
            self.open.settle(slot);
        }
    }

    fn deadline(&self) -> Option<i64> {
        self.deadline
    }

    fn size(&self) -> StateSize {
        self.inner.size()
    }

    fn save(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>) {
        self.inner.save(copy, saved);
        for (key, open) in self.open.iter() {
            for (window, &fresh) in open.fresh.iter() {
                saved.push((key.clone(), Saved::Early(window, fresh)));
            }
        }
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Early(window, fresh) = entry else { return self.inner.restore(key, entry) };
        let slot = self.open.slot(SlotGuess::NONE, key);
        self.open.at(slot).1.fresh.add(window, fresh);
        self.note_change(slot);
        self.deadline = self.interval.map(|_| i64::MIN);
        true
    }
}
