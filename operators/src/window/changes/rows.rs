//! The results that have been inserted, and may still have to be retracted.

use std::sync::Arc;

use crate::{
    Change, Emit, Key, NO_WATERMARK, Saved,
    aggregate::Aggregate,
    state::{KeyState, KeyedStore, SlotGuess, SmallMap, Timers},
    window::{Firing, Window, Windowed},
};

/// What a window's latest result was made of.
struct Row<S> {
    firing: Firing,
    state: S,
    /// Whether its session has grown since, so that no result will have this window again.
    is_outgrown: bool,
}

/// One key's rows. They end in the order that they start.
struct KeyRows<S> {
    by_window: SmallMap<Window, Row<S>>,
    /// The last watermark at which the first row can change.
    first_kept_until: i64,
}

impl<S> Default for KeyRows<S> {
    fn default() -> Self {
        Self { by_window: SmallMap::default(), first_kept_until: i64::MAX }
    }
}

impl<S> KeyState for KeyRows<S> {
    fn is_empty(&self) -> bool {
        self.by_window.is_empty()
    }

    fn due(&self) -> Option<i64> {
        Some(self.first_kept_until)
    }
}

impl<S> KeyRows<S> {
    /// The windows of the sessions that `span` touches, in order.
    fn touched_by(&self, span: Window) -> Vec<Window> {
        let (mut touched, mut latest_start) = (Vec::new(), Some(span.end));
        while let Some(start) = latest_start
            && let Some((window, _)) = self.by_window.last_up_to(Window { start, end: i64::MAX })
            && window.end >= span.start
        {
            touched.push(window);
            latest_start = window.start.checked_sub(1);
        }
        touched.reverse();
        touched
    }
}

type Changes<'a, K, V> = dyn Emit<Change<Windowed<K, V>>> + 'a;

pub(super) struct InsertedRows<K, T, A: Aggregate<T>> {
    aggregate: Arc<A>,
    lateness: i64,
    /// Whether the windows are sessions.
    merges: bool,
    keys: KeyedStore<K, KeyRows<A::State>>,
    /// The rows of early results that are outgrown, by their times.
    outgrown: Timers<(K, Window)>,
    /// The watermark that the operator has, or is rising to.
    pub watermark: i64,
}

impl<K: Key, T, A: Aggregate<T>> InsertedRows<K, T, A> {
    pub fn new(aggregate: Arc<A>, lateness: i64, merges: bool) -> Self {
        let (keys, outgrown) = (KeyedStore::default(), Timers::default());
        Self { aggregate, lateness, merges, keys, outgrown, watermark: NO_WATERMARK }
    }

    /// How many keys have rows.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Retracts the rows that a result replaces, and inserts it.
    pub fn replace(&mut self, result: Windowed<K, A::State>, out: &mut Changes<K, A::Output>) {
        let Windowed { key, window, value: state, firing } = result;
        let slot = self.keys.slot(SlotGuess::NONE, key.clone());
        if self.merges {
            // A session that it only touches has closed, and is about to be forgotten.
            let touched = self.keys.at(slot).1.touched_by(window);
            for inside in touched.into_iter().filter(|&old| window.joined_with(old) == window) {
                self.retract(slot, inside, out);
            }
        } else {
            self.retract(slot, window, out);
        }
        let is_final = firing != Firing::Early && self.lateness == 0;
        if !is_final {
            let row = Row { firing, state: state.clone(), is_outgrown: false };
            self.keys.at(slot).1.by_window.add(window, row);
        }
        self.settle(slot);
        let value = self.aggregate.finish(state);
        out.emit(window.last(), Change::Insert(Windowed { key, window, value, firing }));
    }

    /// Retracts a row, if it is there. The retraction has the row's own time, so that it falls in the
    /// same window of a later stage.
    fn retract(&mut self, slot: usize, window: Window, out: &mut Changes<K, A::Output>) {
        let (key, rows) = self.keys.at(slot);
        if let Some(row) = rows.by_window.remove(window) {
            let (value, firing) = (self.aggregate.finish(row.state), row.firing);
            let row = Windowed { key: key.clone(), window, value, firing };
            out.emit(window.last(), Change::Retract(row));
        }
    }

    /// A record with the session `span` has come. A row whose session it has grown would wait for
    /// the next result of that session, but must go before the watermark has left its time behind.
    pub fn outgrow(&mut self, key: &K, span: Window, out: &mut Changes<K, A::Output>) {
        let Some(slot) = self.keys.find(key) else { return };
        for window in self.keys.at(slot).1.touched_by(span) {
            if window.joined_with(span) == window {
                continue;
            }
            if window.end <= self.watermark {
                self.retract(slot, window, out);
            } else if let Some(row) = self.keys.at(slot).1.by_window.get_mut(window)
                && !row.is_outgrown
            {
                row.is_outgrown = true;
                self.outgrown.push(window.last(), (key.clone(), window));
            }
        }
        self.settle(slot);
    }

    /// The lowest watermark at which an outgrown row may have to be retracted.
    pub fn next_retraction(&self) -> Option<i64> {
        self.outgrown.earliest().map(|time| time + 1)
    }

    /// Retracts the outgrown rows that end by `watermark`.
    pub fn retract_outgrown(&mut self, watermark: i64, out: &mut Changes<K, A::Output>) {
        while let Some((_, due)) = self.outgrown.pop(watermark - 1) {
            for (key, window) in due {
                if let Some(slot) = self.keys.find(&key) {
                    self.retract(slot, window, out);
                    self.settle(slot);
                }
            }
        }
    }

    /// Forgets the rows whose windows have closed.
    pub fn forget_final(&mut self) {
        while let Some((_, slot)) = self.keys.pop_due(self.watermark - 1) {
            let rows = &mut self.keys.at(slot).1.by_window;
            if let Some((first, _)) = rows.first() {
                rows.remove(first);
            }
            self.settle(slot);
        }
        self.keys.shrink();
    }

    /// Follows each change to a key's rows.
    fn settle(&mut self, slot: usize) {
        let (_, rows) = self.keys.at(slot);
        if let Some((first, _)) = rows.by_window.first() {
            rows.first_kept_until = first.last_kept(self.lateness);
        }
        self.keys.settle(slot);
    }

    pub fn save<S>(&self, wrap: fn(A::State) -> S, saved: &mut Vec<(K, Saved<S, T>)>) {
        for (key, rows) in self.keys.iter() {
            for (window, row) in rows.by_window.iter() {
                let Row { firing, is_outgrown, .. } = *row;
                let state = wrap(row.state.clone());
                saved.push((key.clone(), Saved::Inserted { window, firing, is_outgrown, state }));
            }
        }
    }

    pub fn restore(&mut self, row: Windowed<K, A::State>, is_outgrown: bool) {
        let Windowed { key, window, value: state, firing } = row;
        if is_outgrown {
            self.outgrown.push(window.last(), (key.clone(), window));
        }
        let slot = self.keys.slot(SlotGuess::NONE, key);
        self.keys.at(slot).1.by_window.add(window, Row { firing, state, is_outgrown });
        self.settle(slot);
    }
}
