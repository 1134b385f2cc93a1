//! Results from windows that are still open.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Firing, Window, Windowed};
use crate::{
    Emit, Item, Key, NO_WATERMARK, Operator, OrderRequirement, Output, Place, ResultCause, Saved,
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
    open: HashMap<K, OpenWindows>,
    ends: Timers<K>,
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
            open: HashMap::default(),
            ends: Timers::default(),
            changed: Vec::new(),
            deadline: None,
            now: i64::MIN,
            watermark: NO_WATERMARK,
        }
    }

    /// Counts `fresh` records in a window. Returns the window, once merged, if it is to fire.
    #[inline(never)]
    fn count(&mut self, key: &K, window: Window, fresh: u64, merges: bool) -> Option<Window> {
        let open = self.open.entry(key.clone()).or_default();
        let counted = open.count(window, fresh, merges, self.records);
        if counted.has_new_end {
            self.ends.push(counted.window.end, key.clone());
        }
        if self.interval.is_some() && !open.has_changed {
            open.has_changed = true;
            self.changed.push(key.clone());
        }
        counted.fires.then_some(counted.window)
    }
}

/// One key's open windows.
#[derive(Default)]
struct OpenWindows {
    /// The records that each has taken since it last fired.
    fresh: BTreeMap<Window, u64>,
    /// Whether the key is listed among those that have changed.
    has_changed: bool,
}

/// A window that has taken records.
struct CountedWindow {
    /// After any merging.
    window: Window,
    /// Whether none of the key's windows ended there before.
    has_new_end: bool,
    fires: bool,
}

impl OpenWindows {
    /// Counts `fresh` records in a window, which fires once it has `enough`.
    fn count(
        &mut self,
        mut window: Window,
        mut fresh: u64,
        merges: bool,
        enough: Option<u64>,
    ) -> CountedWindow {
        let mut known_end = None;
        if merges {
            let reach = Window { start: window.end, end: i64::MAX };
            while let Some((&other, _)) = self.fresh.range(..=reach).next_back()
                && other.end >= window.start
            {
                fresh += self.fresh.remove(&other).unwrap_or(0);
                window =
                    Window { start: window.start.min(other.start), end: window.end.max(other.end) };
                known_end = known_end.max(Some(other.end));
            }
        } else if let Some(earlier) = self.fresh.get(&window) {
            (fresh, known_end) = (fresh + earlier, Some(window.end));
        }
        let fires = enough.is_some_and(|enough| fresh >= enough);
        self.fresh.insert(window, if fires { 0 } else { fresh });
        CountedWindow { window, has_new_end: known_end != Some(window.end), fires }
    }

    /// Forgets those that end by `watermark`.
    fn close(&mut self, watermark: i64) {
        while let Some(first) = self.fresh.first_entry().filter(|it| it.key().end <= watermark) {
            first.remove();
        }
    }

    /// Whether the key can be forgotten. One that is listed as changed stays, to be listed only once.
    fn is_unused(&self) -> bool {
        self.fresh.is_empty() && !self.has_changed
    }

    /// Has `fire` fire each that has taken records since it last fired.
    fn fire_changed(&mut self, fire: &mut dyn FnMut(Window)) {
        self.has_changed = false;
        for (&window, fresh) in &mut self.fresh {
            if std::mem::take(fresh) > 0 {
                fire(window);
            }
        }
    }

    fn for_each(&self, visit: &mut dyn FnMut(Window, u64)) {
        self.fresh.iter().for_each(|(&window, &fresh)| visit(window, fresh));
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
                let Some(open) = self.open.get_mut(&key) else { continue };
                open.close(watermark);
                if open.is_unused() {
                    self.open.remove(&key);
                }
            }
        }
        if self.open.capacity() > 16 * (self.open.len() + 8) {
            self.open.shrink_to_fit();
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
        out.because(ResultCause::Record(Place::FIRST));
        for key in std::mem::take(&mut self.changed) {
            let Some(open) = self.open.get_mut(&key) else { continue };
            open.fire_changed(&mut |window| self.inner.peek(&key, window, out));
            if open.is_unused() {
                self.open.remove(&key);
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
        for (key, open) in &self.open {
            open.for_each(&mut |window, fresh| {
                saved.push((key.clone(), Saved::Early(window, fresh)))
            });
        }
    }

    fn restore(&mut self, key: K, entry: Saved<S, T>) -> bool {
        let Saved::Early(window, fresh) = entry else { return self.inner.restore(key, entry) };
        self.count(&key, window, fresh, false);
        self.deadline = self.interval.map(|_| i64::MIN);
        true
    }
}
