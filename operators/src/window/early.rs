//! Results from windows that are still open.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Firing, Window, Windowed};
use crate::{
    Cause, Emit, Item, Key, NO_WATERMARK, Operator, OrderRequirement, Output, Place, Saved,
    StateSize, state::Timers,
};

/// A window operator that can show an open window without disturbing it.
pub(super) trait Peek<K, V> {
    /// Whether windows that touch become one.
    const MERGES: bool = false;

    /// The windows of a record at `time`, before any merging.
    fn windows_of(&self, time: i64) -> impl Iterator<Item = Window> + use<Self, K, V>;

    /// Emits an early result.
    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, V>>);
}

/// Fires a key's open window after every so many records, or every so often if it took any.
pub(super) struct Early<K, W> {
    inner: W,
    records: Option<u64>,
    interval: Option<i64>,
    /// Each key's open windows, with the records that each has taken since it last fired.
    open: HashMap<K, BTreeMap<Window, u64>>,
    ends: Timers<K>,
    /// Keys that have taken records in this interval.
    changed: HashSet<K>,
    deadline: Option<i64>,
    now: i64,
    watermark: i64,
}

impl<K: Key, W> Early<K, W> {
    pub fn new(inner: W, records: Option<u64>, interval: Option<i64>) -> Self {
        let (open, ends, changed) = Default::default();
        let (now, watermark) = (i64::MIN, NO_WATERMARK);
        Self { inner, records, interval, open, ends, changed, deadline: None, now, watermark }
    }

    /// Counts `fresh` records in a window. Returns the window, once merged, if it is to fire.
    fn count(
        &mut self,
        key: &K,
        mut window: Window,
        mut fresh: u64,
        merges: bool,
    ) -> Option<Window> {
        let windows = self.open.entry(key.clone()).or_default();
        let mut known_end = None;
        if merges {
            let reach = Window { start: window.end, end: i64::MAX };
            while let Some((&other, _)) = windows.range(..=reach).next_back()
                && other.end >= window.start
            {
                fresh += windows.remove(&other).unwrap_or(0);
                window =
                    Window { start: window.start.min(other.start), end: window.end.max(other.end) };
                known_end = known_end.max(Some(other.end));
            }
        } else if let Some(earlier) = windows.get(&window) {
            (fresh, known_end) = (fresh + earlier, Some(window.end));
        }
        let fires = self.records.is_some_and(|records| fresh >= records);
        windows.insert(window, if fires { 0 } else { fresh });
        if known_end != Some(window.end) {
            self.ends.push(window.end, key.clone());
        }
        if self.interval.is_some() && !self.changed.contains(key) {
            self.changed.insert(key.clone());
        }
        fires.then_some(window)
    }
}

impl<K: Key, T, S, V, W> Operator<K, T, S, Windowed<K, V>> for Early<K, W>
where
    W: Operator<K, T, S, Windowed<K, V>> + Peek<K, V>,
{
    fn order_requirement(&self) -> OrderRequirement {
        self.inner.order_requirement()
    }

    fn record(&mut self, item: Item<K, T>, place: Place, out: &mut dyn Output<T, Windowed<K, V>>) {
        let (key, windows, watermark) =
            (item.key.clone(), self.inner.windows_of(item.time), self.watermark);
        self.inner.record(item, place, out);
        for window in windows.filter(|window| window.end > watermark) {
            if let Some(window) = self.count(&key, window, 1, W::MERGES) {
                self.inner.peek(&key, window, out);
            }
        }
        self.deadline = self.deadline.or(self.interval.map(|every| self.now.saturating_add(every)));
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.inner.is_late(time, watermark)
    }

    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, Windowed<K, V>>) {
        self.watermark = watermark;
        self.inner.advance(watermark, firing, out);
        while let Some((_, keys)) = self.ends.pop(watermark) {
            for key in keys {
                let Some(windows) = self.open.get_mut(&key) else { continue };
                while let Some(first) = windows.first_entry().filter(|w| w.key().end <= watermark) {
                    first.remove();
                }
                if windows.is_empty() {
                    self.open.remove(&key);
                }
            }
        }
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
        out.because(Cause::Record(Place::FIRST));
        for key in self.changed.drain() {
            for (&window, fresh) in self.open.get_mut(&key).into_iter().flatten() {
                if std::mem::take(fresh) > 0 {
                    self.inner.peek(&key, window, out);
                }
            }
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
        for (key, windows) in &self.open {
            saved.extend(windows.iter().map(|(&w, &fresh)| (key.clone(), Saved::Early(w, fresh))));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Early(window, fresh) = entry else { return self.inner.restore(key, entry) };
        self.count(&key, window, fresh, false);
        self.deadline = self.interval.map(|_| i64::MIN);
        true
    }
}
