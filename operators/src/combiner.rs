//! Folds records into fragments at the source.

use crate::{
    Columns, Combine, END_OF_TIME, Key, Keys, MOST_FRAGMENTS, Ship, Span, StateSize, TimedState,
    state::{Fold, Sheet},
    window::Grid,
};

/// Beyond this many, keys are also forgotten when no pane has held a quarter of them.
const FEW_KEYS: usize = 1 << 14;
/// The most bytes of cells that all panes together may use, unless two need more.
const MOST_BYTES: usize = 8 << 20;

/// How many fragments are made before they are shipped.
const AT_ONCE: usize = 128;

pub(crate) struct Combiner<K, V, S, F, G> {
    sheet: Sheet<K, V>,
    /// Fragments that have left the sheet, or that it had no room for. They go with the next flush.
    ready: Vec<(K, TimedState<S>)>,
    /// The most keys in a pane since they were last forgotten.
    fullest: usize,
    /// How many were forgotten, until room is made for as many again.
    forgotten: usize,
    /// How long before its end the watermark can reach into a pane.
    reach: i64,
    fold: F,
    /// Makes a fragment of a value, given any time in its pane.
    fragment: G,
}

impl<K: Key, V, S, F, G: Fn(i64, V) -> TimedState<S>> Combiner<K, V, S, F, G> {
    pub fn new(grid: Grid, reach: i64, fold: F, fragment: G) -> Self {
        Self {
            sheet: Sheet::new(grid),
            ready: Vec::new(),
            fullest: 0,
            forgotten: 0,
            reach,
            fold,
            fragment,
        }
    }

    /// Moves the panes that end by `through` into `ready`, and lets `take` empty that as it fills.
    fn close(&mut self, through: i64, take: Ship<K, S>) {
        while let Some(pane) = self.sheet.panes().first_ended(through) {
            let keys = self.sheet.close(pane, |key, value| {
                self.ready.push((key.clone(), (self.fragment)(pane.start, value)));
                if self.ready.len() >= AT_ONCE {
                    take(&mut self.ready);
                }
            });
            self.fullest = self.fullest.max(keys);
        }
        take(&mut self.ready);
    }

    fn evict(&mut self) {
        self.close(END_OF_TIME, &mut |_| {});
    }

    fn forget_keys(&mut self) {
        self.evict();
        self.forgotten = self.sheet.keys();
        (self.sheet, self.fullest) = (Sheet::new(self.sheet.panes().grid().clone()), 0);
    }

    /// Opens the panes of a batch, if need be in place of all others. Returns whether they fit.
    fn open(&mut self, times: &[i64], span: Span) -> bool {
        let most = (MOST_BYTES / size_of::<V>().max(8)).max(2 * self.sheet.keys());
        (0..2).any(|_| {
            let fits = self.sheet.open(times, span) <= most;
            if !fits {
                self.evict();
            }
            fits
        })
    }

    #[inline(always)]
    fn add_by<X, T>(
        &mut self,
        keys: &[X],
        key: impl Fn(&X) -> &K,
        times: &[i64],
        span: Span,
        records: &[T],
    ) where
        F: Fold<T, Value = V>,
    {
        self.sheet.number(keys, &key);
        let rows = times.iter().copied().zip(records);
        if self.open(times, span) {
            return self.sheet.fold(rows, &self.fold);
        }
        let fragments =
            rows.map(|(time, record)| (self.fragment)(time, self.fold.create(time, record)));
        self.ready.extend(keys.iter().map(key).cloned().zip(fragments));
    }
}

impl<
    K: Key,
    T,
    V: Send,
    S: Send,
    F: Fold<T, Value = V> + Send,
    G: Fn(i64, V) -> TimedState<S> + Send,
> Combine<K, T, S> for Combiner<K, V, S, F, G>
{
    fn add(&mut self, Columns { keys, times, span, records }: Columns<K, T>) {
        let StateSize { panes, entries } = self.sheet.size();
        self.fullest = self.fullest.max(entries / panes.max(1));
        if self.sheet.keys() > (4 * self.fullest).clamp(FEW_KEYS, MOST_FRAGMENTS) {
            self.forget_keys();
        }
        self.sheet.reserve(std::mem::take(&mut self.forgotten));
        match keys {
            _ if records.is_empty() => {}
            Keys::Owned(keys) => self.add_by(keys, |key| key, times, span, records),
            Keys::Borrowed(keys) => self.add_by(keys, |key| key, times, span, records),
        }
    }

    fn flush(&mut self, watermark: i64, ship: Ship<K, S>) {
        self.close(watermark.saturating_add(self.reach), ship);
        self.ready.shrink_to(AT_ONCE);
        if watermark == END_OF_TIME && self.sheet.keys() > FEW_KEYS {
            self.forget_keys();
        }
    }

    fn size(&self) -> StateSize {
        let sheet = self.sheet.size();
        StateSize { entries: sheet.entries + self.ready.len(), ..sheet }
    }
}
