//! A worker's state, by pane and then by key.

use std::{marker::PhantomData, ops::RangeBounds, vec::Drain};

use super::{
    Fold, Panes, Table,
    shard::{Shard, Shards},
    table::BLOCK,
};
use crate::{
    Item, Key, Parcel, Router, Span, StateSize, TimedState,
    window::{Grid, Window},
};

/// Emptied panes keep their memory while it is for about so many keys in all. Two always may,
/// and so may tiny ones.
const SPARE: usize = 1 << 18;
/// Fewer records than this are not worth taking as a batch.
const FEW: usize = 8;
/// With nothing to go by, a pane that gets parcels is taken to have this many keys.
const MANY_KEYS: usize = 1 << 18;

/// A table for each shard of each pane that holds data.
pub(crate) struct Tables<K, T, F: Fold<T>> {
    panes: Panes<Shards<K, F::Value, F::Seed>>,
    fold: F,
    /// That of the parcels, once there have been any.
    router: Router,
    /// The table that was last emptied.
    spare: Table<K, F::Value>,
    entries: usize,
    /// The keys of the last pane to end, which is a good guess at the next one's.
    usual: Option<usize>,
    /// The times of a batch, and the berths of their panes.
    times: Vec<i64>,
    berths: Vec<u32>,
    records: PhantomData<fn(&T)>,
}

impl<K: Key, T, V: Clone + 'static, X: Clone + 'static, F: Fold<T, Value = V, Seed = X>>
    Tables<K, T, F>
{
    pub fn new(grid: Grid, fold: F) -> Self {
        let (spare, entries, usual, times, berths, records) = Default::default();
        let (panes, router) = (Panes::new(grid), Router::new(1));
        Self { panes, fold, router, spare, entries, usual, times, berths, records }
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

    /// Folds in one record.
    pub fn add(&mut self, item: &Item<K, T>) {
        let berth = self.panes.open(item.time);
        let table = &mut self.panes[berth].of_mut(&item.key, &self.router).table;
        self.entries += usize::from(fold(table, None, item, &self.fold));
    }

    /// Folds in the items from time `from` on, and leaves the others.
    pub fn take_from(&mut self, from: i64, items: &mut Vec<Item<K, T>>) {
        if items.len() < FEW {
            return items.extract_if(.., |item| item.time >= from).for_each(|item| self.add(&item));
        }
        let mut behind = Vec::new();
        let mut span = Span::of_items(items, &mut self.times);
        if span.least < from {
            behind.extend(items.extract_if(.., |item| item.time < from));
            span = Span::of_items(items, &mut self.times);
        }
        if !items.is_empty() {
            self.panes.open_each(&self.times, span, &mut self.berths);
            self.add_all(items);
        }
        items.clear();
        items.append(&mut behind);
    }

    #[inline(never)]
    fn add_all(&mut self, items: &[Item<K, T>]) {
        let (panes, router, mut added) = (self.panes.berths(), &self.router, 0);
        for (items, berths) in items.chunks(BLOCK).zip(self.berths.chunks(BLOCK)) {
            let rows = items.iter().zip(berths);
            let lookups = rows.clone().map(|(Item { key, .. }, &berth)| {
                (&panes[berth as usize].of(key, router).table, key)
            });
            let mut guesses = [0; BLOCK];
            Table::guess_across(lookups, &mut guesses);
            for ((item, &berth), guess) in rows.zip(guesses) {
                let table = &mut panes[berth as usize].of_mut(&item.key, router).table;
                added += usize::from(fold(table, Some(guess), item, &self.fold));
            }
        }
        self.entries += added;
    }

    /// Merges in all of `fragments`, each as the value that `value` makes of it.
    pub fn merge<S: Clone>(
        &mut self,
        fragments: &mut Vec<(K, TimedState<S>)>,
        value: impl Fn(TimedState<S>) -> V,
    ) {
        let mut fragments = fragments.drain(..);
        while let [(_, TimedState { last: time, .. }), rest @ ..] = fragments.as_slice() {
            let (time, (Window { start, end }, berth)) = (*time, self.panes.open_pane(*time));
            let in_pane = |(_, other): &&(K, TimedState<S>)| (start..end).contains(&other.last);
            let count = 1 + rest.iter().take_while(in_pane).count();
            match self.panes[berth].0.as_mut_slice() {
                [Shard { table, .. }] if count >= FEW => {
                    let before = table.len();
                    table
                        .merge(&mut fragments, count, &value, |old, new| self.fold.merge(old, new));
                    self.entries += table.len() - before;
                }
                _ => fragments
                    .by_ref()
                    .take(count)
                    .for_each(|(key, each)| self.merge_one(key, time, value(each))),
            }
        }
    }

    /// Merges in one value.
    #[inline]
    pub fn merge_one(&mut self, key: K, time: i64, value: V) {
        let berth = self.panes.open(time);
        let table = &mut self.panes[berth].of_mut(&key, &self.router).table;
        let (before, merge) = (table.len(), |old: &mut V, new| self.fold.merge(old, new));
        self.entries += usize::from(table.upsert(key, value, |value| value, merge) == before);
    }

    /// Takes all of `parcels`, which were sorted by `router`.
    pub fn take_parcels(&mut self, router: &Router, parcels: &mut Vec<Parcel>) {
        self.router = router.clone();
        let usual = self.usual.unwrap_or(MANY_KEYS) / router.shards_each();
        for parcel in parcels.drain(..) {
            let Parcel { start, shard, records, .. } = parcel;
            let berth = self.panes.open(start);
            self.panes[berth].split(router);
            let shard = &mut self.panes[berth].0[shard];
            shard.push(parcel.into_contents());
            self.entries += records;
            if shard.is_overdue(usual) {
                self.entries -= shard.settle(&mut self.spare, &self.fold);
            }
        }
    }

    /// Removes the first pane, and gives its entries to `take`, a table at a time.
    pub fn pop(&mut self, mut take: impl FnMut(Drain<'_, (K, V)>)) {
        self.pop_shards(|_, _, entries| take(entries));
    }

    /// Removes the first pane, and gives `take` each of its keys and values, with that key's value
    /// in the pane that follows at once.
    #[inline(always)]
    pub fn pop_meeting(&mut self, mut take: impl FnMut(K, V, Option<&mut V>)) {
        let Some(Window { end, .. }) = self.first() else { return };
        self.pop_shards(|this, (number, shards), mut entries| match this.panes.berth(end) {
            Some(next) if this.panes[next].0.len() == shards => {
                let count = entries.len();
                this.meet_in((next, number), &mut entries, count, &mut take);
            }
            _ => this.meet(end, entries, &mut take),
        });
    }

    /// `take` gets each shard's number and how many there are. It must open no pane.
    #[inline(always)]
    fn pop_shards(&mut self, mut take: impl FnMut(&mut Self, (usize, usize), Drain<'_, (K, V)>)) {
        let Some(berth) = self.first().and_then(|pane| self.panes.close(pane.start)) else {
            return;
        };
        let (mut shards, mut keys) = (std::mem::take(&mut self.panes[berth].0), 0);
        let (count, split) = (shards.len(), shards.len() > 1);
        for (number, shard) in shards.iter_mut().enumerate() {
            self.entries -= shard.settle(&mut self.spare, &self.fold);
            keys += shard.table.len();
            take(self, (number, count), shard.table.drain());
            if split {
                self.spare = std::mem::take(&mut shard.table);
            }
        }
        (self.entries, self.usual) = (self.entries - keys, Some(keys));
        let reused = !split && (keys <= FEW || self.panes.vacant() * keys <= SPARE.max(2 * keys));
        self.panes[berth] = if reused { Shards(shards) } else { Shards::default() };
    }

    /// The key's value in the pane that starts at `start`.
    pub fn get_mut(&mut self, start: i64, key: &K) -> Option<&mut V> {
        let berth = self.panes.berth(start)?;
        let shard = self.panes[berth].of_mut(key, &self.router);
        self.entries -= shard.settle(&mut self.spare, &self.fold);
        shard.table.get_mut(key)
    }

    /// Gives `take` each of `rows`, with its key's value in the pane that starts at `start`. It is
    /// quickest if they come a shard at a time.
    pub fn meet<Y>(
        &mut self,
        start: i64,
        mut rows: Drain<(K, Y)>,
        mut take: impl FnMut(K, Y, Option<&mut V>),
    ) {
        let Some(berth) = self.panes.berth(start) else {
            return rows.for_each(|(key, row)| take(key, row, None));
        };
        while let [first, rest @ ..] = rows.as_slice() {
            let shard_of = |(key, _): &(K, Y)| self.panes[berth].number(key, &self.router);
            let number = shard_of(first);
            let count = 1 + rest.iter().take_while(|row| shard_of(row) == number).count();
            self.meet_in((berth, number), &mut rows, count, &mut take);
        }
    }

    /// As `meet`, for the next `count` of `rows`, which belong to one shard.
    #[inline(never)]
    fn meet_in<Y>(
        &mut self,
        (berth, number): (u32, usize),
        rows: &mut Drain<(K, Y)>,
        count: usize,
        take: &mut impl FnMut(K, Y, Option<&mut V>),
    ) {
        let shard = &mut self.panes[berth].0[number];
        // A table that is only now made is in cache.
        let cold = shard.table.len() > 0;
        self.entries -= shard.settle(&mut self.spare, &self.fold);
        shard.table.visit(rows, count, cold, |table, guess, key, row| {
            let value = table.get_guessed(guess, &key);
            take(key, row, value);
        });
    }

    /// The key's values in the panes that start in `starts`, in order. No parcel may be waiting.
    pub fn values(&self, starts: impl RangeBounds<i64>, key: &K) -> impl Iterator<Item = &V> {
        let value = |(_, berth)| self.panes[berth].of(key, &self.router).table.get(key);
        self.panes.range(starts).filter_map(value)
    }

    /// Folds in all parcels.
    pub fn compact(&mut self) {
        for shard in self.panes.berths().iter_mut().flat_map(|shards| &mut shards.0) {
            self.entries -= shard.settle(&mut self.spare, &self.fold);
        }
    }

    /// Gives `take` a copy of each value, with its key and the start of its pane. Each record that
    /// waits in a parcel is a value of its own.
    pub fn copy_each(&self, mut take: impl FnMut(i64, K, V)) {
        for (Window { start, .. }, berth) in self.panes.range(..) {
            for shard in &self.panes[berth].0 {
                let waiting =
                    shard.waiting().cloned().map(|(key, seed)| (key, self.fold.grow(seed)));
                let values = shard.table.entries().iter().cloned().chain(waiting);
                values.for_each(|(key, value)| take(start, key, value));
            }
        }
    }
}

/// Folds in a record, looking first at a guess. Returns whether its key is new.
#[inline(always)]
fn fold<K: Key, T, F: Fold<T>>(
    table: &mut Table<K, F::Value>,
    guess: Option<u32>,
    Item { key, time, record }: &Item<K, T>,
    by: &F,
) -> bool {
    let found = table.find_or_add(guess, key, || by.create(*time, record));
    found.map(|position| by.add(table.at(position).1, *time, record)).is_err()
}
