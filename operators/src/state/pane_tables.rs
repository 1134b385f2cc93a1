//! A worker's state, by pane and then by key.

use std::{convert::identity, marker::PhantomData, mem::needs_drop, ops::RangeBounds, vec::Drain};

use super::{
    Fold, Panes, Peak, Table,
    shard::{Shard, Shards},
    table::{BLOCK, Guess},
};
use crate::{
    Item, Key, Router, Span, StateSize,
    cache::L3_BYTES,
    window::{Grid, Window},
};

/// Fewer records than this are not worth taking as a batch.
const FEW: usize = 8;

/// A table for each shard of each pane that holds data.
pub(crate) struct PaneTables<K, T, F: Fold<T>> {
    panes: Panes<Shards<K, F::Value, F::Single>>,
    fold: F,
    /// That of the senders. It matters only once they have sent rows by shard.
    router: Router,
    /// The shard's table that was last emptied.
    spare: Table<K, F::Value>,
    /// Table entries and pending rows.
    entries: usize,
    /// The keys of the last pane to end, which is a good guess at the next one's.
    usual_keys: Option<usize>,
    /// Of the keys of the panes that have ended.
    peak: Peak,
    /// The times of the records at hand, and the slots of their panes.
    times: Vec<i64>,
    slots: Vec<u32>,
    records: PhantomData<fn(&T)>,
}

impl<K: Key, T, V: Clone + Send + 'static, F: Fold<T, Value = V>> PaneTables<K, T, F> {
    /// About how many keys fill the cache.
    const MANY_KEYS: usize = L3_BYTES / (size_of::<(K, V)>() + size_of::<u64>());

    pub fn new(grid: Grid, fold: F) -> Self {
        Self {
            panes: Panes::new(grid),
            fold,
            router: Router::new(1),
            spare: Table::default(),
            entries: 0,
            usual_keys: None,
            peak: Peak::default(),
            times: Vec::new(),
            slots: Vec::new(),
            records: PhantomData,
        }
    }

    pub fn grid(&self) -> &Grid {
        self.panes.grid()
    }

    pub fn size(&self) -> StateSize {
        StateSize { panes: self.panes.len(), entries: self.entries }
    }

    pub fn first(&self) -> Option<Window> {
        self.panes.first()
    }

    /// The first pane, if it ends at or before `watermark`.
    pub fn first_ended(&self, watermark: i64) -> Option<Window> {
        self.panes.first_ended(watermark)
    }

    /// Folds in one record, and returns its key's value.
    pub fn add(&mut self, item: &Item<K, T>) -> &V {
        let slot = self.panes.open(item.time);
        let table = &mut self.panes[slot].of_mut(&item.key, self.router).table;
        let (before, guess) = (table.len(), table.guess(&item.key));
        let position = fold(table, guess, item, &self.fold);
        self.entries += table.len() - before;
        table.at(position).1
    }

    /// Folds in the items from time `from` on, and leaves the others.
    pub fn add_from(&mut self, from: i64, items: &mut Vec<Item<K, T>>) {
        if items.len() < FEW {
            return items
                .extract_if(.., |item| item.time >= from)
                .for_each(|item| _ = self.add(&item));
        }
        let mut behind = Vec::new();
        let mut span = self.read_times(items);
        if span.least < from {
            behind.extend(items.extract_if(.., |item| item.time < from));
            span = self.read_times(items);
        }
        if !items.is_empty() {
            self.panes.open_each(&self.times, span, &mut self.slots);
            self.add_all(items);
        }
        items.clear();
        items.append(&mut behind);
    }

    fn read_times(&mut self, items: &[Item<K, T>]) -> Span {
        self.times.clear();
        Span::collect(items.iter().map(|item| item.time), &mut self.times)
    }

    #[inline(never)]
    fn add_all(&mut self, items: &[Item<K, T>]) {
        let panes = self.panes.slots();
        for (items, slots) in items.chunks(BLOCK).zip(self.slots.chunks(BLOCK)) {
            let (mut shards, mut guesses) = ([0; BLOCK], [Guess::default(); BLOCK]);
            for ((item, &slot), shard) in items.iter().zip(slots).zip(&mut shards) {
                *shard = panes[slot as usize].number(&item.key, self.router);
            }
            let rows = items.iter().zip(slots).zip(&shards);
            let lookups = rows
                .clone()
                .map(|((item, &slot), &shard)| (&panes[slot as usize].0[shard].table, &item.key));
            Table::guess_across(lookups, &mut guesses);
            for (((item, &slot), &shard), &guess) in rows.zip(&guesses) {
                let table = &mut panes[slot as usize].0[shard].table;
                let before = table.len();
                fold(table, guess, item, &self.fold);
                self.entries += table.len() - before;
            }
        }
    }

    /// Merges one value into the pane that holds `time`.
    pub fn merge_one(&mut self, key: K, time: i64, value: V, merge: impl FnOnce(&F, &mut V, V)) {
        let slot = self.panes.open(time);
        let table = &mut self.panes[slot].of_mut(&key, self.router).table;
        let before = table.len();
        table.merge_one(key, value, |old, new| merge(&self.fold, old, new));
        self.entries += table.len() - before;
    }

    /// Merges rows into the pane that starts at `start`.
    pub fn merge(&mut self, start: i64, rows: Vec<(K, V)>) {
        let slot = self.panes.open(start);
        if let [Shard { table, .. }] = self.panes[slot].0.as_mut_slice() {
            let before = table.len();
            table.merge(rows, &[], false, identity, |old, new| self.fold.merge(old, new));
            self.entries += table.len() - before;
        } else {
            rows.into_iter().for_each(|(key, value)| self.merge_one(key, start, value, F::merge));
        }
    }

    /// As `merge`, for rows of one of `router`'s shards. They are put off, so that the shard's table
    /// takes many while it is in cache.
    pub fn defer(&mut self, router: Router, start: i64, shard: usize, rows: Vec<(K, F::Single)>) {
        let slot = self.panes.open(start);
        self.router = router;
        self.panes[slot].split(router);
        self.entries += rows.len();
        let usual_keys = match self.usual_keys {
            Some(keys) => keys / router.shards_per_worker(),
            // Senders mostly partition because keys are many. A wrong guess costs a bounded amount
            // of memory, unless the rows own some.
            None if needs_drop::<(K, F::Single)>() => 0,
            None => Self::MANY_KEYS / router.shards(),
        };
        let target = &mut self.panes[slot].0[shard];
        target.push(rows);
        if target.is_overdue(usual_keys) {
            self.merge_pending(slot, shard);
        }
    }

    fn merge_pending(&mut self, slot: u32, shard: usize) -> &mut Table<K, V> {
        let shard = &mut self.panes[slot].0[shard];
        self.entries -= shard.merge_pending(&mut self.spare, &self.fold);
        &mut shard.table
    }

    /// Merges in all pending rows.
    pub fn compact(&mut self) {
        for slot in 0..self.panes.slots().len() as u32 {
            for shard in 0..self.panes[slot].0.len() {
                self.merge_pending(slot, shard);
            }
        }
    }

    /// Removes the first pane, and gives its entries to `take`, a table at a time.
    pub fn pop(&mut self, mut take: impl FnMut(Drain<'_, (K, V)>)) {
        self.pop_shards(|_, _, _, entries| take(entries));
    }

    /// Removes the first pane, and gives `take` each of its keys and values, with that key's value
    /// in the pane that follows at once.
    #[inline(always)]
    pub fn pop_with_next(&mut self, mut take: impl FnMut(K, V, Option<&mut V>)) {
        let Some(Window { end, .. }) = self.first() else { return };
        self.pop_shards(|this, shard, shards, entries| match this.panes.slot(end) {
            Some(next) if this.panes[next].0.len() == shards => {
                // An empty table is about to be built, so it will be in cache.
                let is_cold = this.panes[next].0[shard].table.len() > 0;
                this.merge_pending(next, shard).visit(
                    entries,
                    is_cold,
                    |table, guess, key, value| {
                        let next = table.get_guessed(guess, &key);
                        take(key, value, next);
                    },
                );
            }
            _ => entries.for_each(|(key, value)| {
                let next = this.get_mut(end, &key);
                take(key, value, next);
            }),
        });
    }

    /// `take` gets each shard's number and how many there are. It must open no pane.
    #[inline(always)]
    fn pop_shards(&mut self, mut take: impl FnMut(&mut Self, usize, usize, Drain<'_, (K, V)>)) {
        let Some((_, slot)) = self.panes.close_first_ended(i64::MAX) else { return };
        let (shards, mut keys) = (self.panes[slot].0.len(), 0);
        for shard in 0..shards {
            let mut table = std::mem::take(self.merge_pending(slot, shard));
            keys += table.len();
            take(self, shard, shards, table.drain());
            // The next pane in this slot is likely to need as much, but many vacant slots must not
            // each keep a large table.
            if shards == 1 && self.panes.vacant() * keys <= Self::MANY_KEYS.max(2 * keys) {
                self.panes[slot].0[0].table = table;
            } else {
                self.spare = table;
            }
        }
        self.entries -= keys;
        self.usual_keys = Some(keys);
        self.panes[slot].0.truncate(1);
        if self.peak.has_passed(keys) {
            self.drop_empty_tables();
        }
    }

    /// Frees the tables that were kept for panes to come.
    #[cold]
    fn drop_empty_tables(&mut self) {
        self.spare = Table::default();
        for shard in self.panes.slots().iter_mut().flat_map(|shards| &mut shards.0) {
            if shard.table.len() == 0 {
                shard.table = Table::default();
            }
        }
    }

    /// The key's value in the pane that starts at `start`.
    pub fn get_mut(&mut self, start: i64, key: &K) -> Option<&mut V> {
        let slot = self.panes.slot(start)?;
        let shard = self.panes[slot].number(key, self.router);
        self.merge_pending(slot, shard).get_mut(key)
    }

    /// The key's values in the panes that start in `starts`, in order. No rows may be pending.
    pub fn values(&self, starts: impl RangeBounds<i64>, key: &K) -> impl Iterator<Item = &V> {
        let value = |(_, slot)| self.panes[slot].of(key, self.router).table.get(key);
        self.panes.range(starts).filter_map(value)
    }

    /// Gives `take` a copy of each entry and pending row, after the start of its pane.
    pub fn copy_each(&self, mut take: impl FnMut(i64, K, V)) {
        for (pane, slot) in self.panes.range(..) {
            for shard in &self.panes[slot].0 {
                let pending = shard.pending().cloned().map(|(key, single)| (key, F::widen(single)));
                let rows = shard.table.entries().iter().cloned().chain(pending);
                rows.for_each(|(key, value)| take(pane.start, key, value));
            }
        }
    }
}

/// Folds in a record. Returns the position of its key's entry.
#[inline(always)]
fn fold<K: Key, T, F: Fold<T>>(
    table: &mut Table<K, F::Value>,
    guess: Guess,
    Item { key, time, record }: &Item<K, T>,
    by: &F,
) -> usize {
    let found = table.find_or_add(guess, key, || by.create(*time, record));
    match found {
        Ok(position) => {
            by.add(table.at(position).1, *time, record);
            position
        }
        Err(new_position) => new_position,
    }
}
