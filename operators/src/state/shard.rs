//! One pane's values by key, in shards small enough for each one's table to fit in cache.

use super::{Fold, Table};
use crate::{Key, Router};

/// Parcels are folded in when they have so many records for each key that is likely to be there.
const RECORDS_PER_KEY: usize = 8;
/// Or else when they have this many bytes, and as many records as keys.
const WAITING_BYTES: usize = 2 << 20;

/// One shard, until the pane gets a parcel. From then on, as many as the router gives a worker.
pub(super) struct Shards<K, V, X>(pub Vec<Shard<K, V, X>>);

impl<K, V, X> Default for Shards<K, V, X> {
    fn default() -> Self {
        Self(vec![Shard::default()])
    }
}

impl<K: Key, V, X> Shards<K, V, X> {
    /// The number of the key's shard.
    #[inline(always)]
    pub fn number(&self, key: &K, router: &Router) -> usize {
        if self.0.len() == 1 { 0 } else { router.local(router.shard(key)) }
    }

    #[inline(always)]
    pub fn of(&self, key: &K, router: &Router) -> &Shard<K, V, X> {
        &self.0[self.number(key, router)]
    }

    #[inline(always)]
    pub fn of_mut(&mut self, key: &K, router: &Router) -> &mut Shard<K, V, X> {
        let number = self.number(key, router);
        &mut self.0[number]
    }

    pub fn split(&mut self, router: &Router) {
        if self.0.len() < router.shards_each() {
            let mut whole = std::mem::take(&mut self.0[0].table);
            self.0.resize_with(router.shards_each(), Shard::default);
            whole
                .drain()
                .for_each(|(key, value)| _ = self.of_mut(&key, router).table.insert(key, value));
        }
    }
}

/// A table, and the contents of parcels that wait to be folded into it.
pub(super) struct Shard<K, V, X> {
    pub table: Table<K, V>,
    parcels: Vec<Vec<(K, X)>>,
    waiting: usize,
}

impl<K, V, X> Default for Shard<K, V, X> {
    fn default() -> Self {
        Self { table: Table::default(), parcels: Vec::new(), waiting: 0 }
    }
}

impl<K: Key, V, X: Clone> Shard<K, V, X> {
    pub fn push(&mut self, parcel: Vec<(K, X)>) {
        self.waiting += parcel.len();
        self.parcels.push(parcel);
    }

    /// The records that wait.
    pub fn waiting(&self) -> impl Iterator<Item = &(K, X)> {
        self.parcels.iter().flatten()
    }

    /// Whether too much waits, if it is likely to have `usual` keys.
    pub fn is_overdue(&self, usual: usize) -> bool {
        let (keys, bytes) = (self.table.len().max(usual), self.waiting * size_of::<(K, X)>());
        self.waiting > keys && (bytes > WAITING_BYTES || self.waiting > RECORDS_PER_KEY * keys)
    }

    /// Folds in all that waits, and returns how many of those records found their key there. If
    /// its table is empty it takes `spare`, which may be in cache.
    #[inline]
    pub fn settle<T>(
        &mut self,
        spare: &mut Table<K, V>,
        by: &impl Fold<T, Value = V, Seed = X>,
    ) -> usize {
        let (keys, records) = (self.table.len(), std::mem::take(&mut self.waiting));
        if records == 0 {
            return 0;
        } else if keys == 0 {
            std::mem::swap(&mut self.table, spare);
        }
        let mut parcels = self.parcels.drain(..);
        while let Some(parcel) = parcels.next() {
            let (next, cold) = (parcels.as_slice().first().unwrap_or(&parcel), records < keys);
            self.table.merge_copies(
                &parcel,
                next,
                cold,
                |seed| by.grow(seed),
                |old, new| by.merge(old, new),
            );
        }
        keys + records - self.table.len()
    }
}
