//! One pane's values by key, in shards small enough for each one's table to fit in cache.

use std::mem::needs_drop;

use super::{Fold, Table};
use crate::{Key, Router, cache::L2_BYTES};

/// A shard's pending rows are merged once there are this many for each key that it is likely to have.
/// With fewer, bringing its table into cache would be much of the work.
const ROWS_PER_KEY: usize = 8;
/// The same, where memory matters more: rows that own an unknown amount of it, or many bytes of rows.
const COSTLY_ROWS_PER_KEY: usize = 2;
const MANY_BYTES: usize = 4 * L2_BYTES;

/// One shard, until the pane gets rows by shard. From then on, as many as the router gives a worker.
pub(super) struct Shards<K, V, X>(pub Vec<Shard<K, V, X>>);

impl<K, V, X> Default for Shards<K, V, X> {
    fn default() -> Self {
        Self(vec![Shard::default()])
    }
}

impl<K: Key, V, X> Shards<K, V, X> {
    pub fn is_split(&self) -> bool {
        self.0.len() > 1
    }

    /// The number of the key's shard.
    #[inline(always)]
    pub fn number(&self, key: &K, router: Router) -> usize {
        if self.is_split() { router.local(router.shard(key)) } else { 0 }
    }

    #[inline(always)]
    pub fn of(&self, key: &K, router: Router) -> &Shard<K, V, X> {
        &self.0[self.number(key, router)]
    }

    #[inline(always)]
    pub fn of_mut(&mut self, key: &K, router: Router) -> &mut Shard<K, V, X> {
        let number = self.number(key, router);
        &mut self.0[number]
    }

    pub fn split(&mut self, router: Router) {
        if self.0.len() < router.shards_per_worker() {
            let mut whole = std::mem::take(&mut self.0[0].table);
            self.0.resize_with(router.shards_per_worker(), Shard::default);
            for (key, value) in whole.drain() {
                self.of_mut(&key, router).table.insert(key, value);
            }
        }
    }
}

/// A table, and the rows that wait to be merged into it.
pub(super) struct Shard<K, V, X> {
    pub table: Table<K, V>,
    pending: Vec<Vec<(K, X)>>,
    pending_rows: usize,
}

impl<K, V, X> Default for Shard<K, V, X> {
    fn default() -> Self {
        Self { table: Table::default(), pending: Vec::new(), pending_rows: 0 }
    }
}

impl<K: Key, V, X: Clone> Shard<K, V, X> {
    pub fn push(&mut self, rows: Vec<(K, X)>) {
        self.pending_rows += rows.len();
        self.pending.push(rows);
    }

    pub fn pending(&self) -> impl Iterator<Item = &(K, X)> {
        self.pending.iter().flatten()
    }

    /// Whether too many rows are pending, if it is likely to have `usual_keys`.
    pub fn is_overdue(&self, usual_keys: usize) -> bool {
        let is_costly =
            needs_drop::<(K, X)>() || self.pending_rows * size_of::<(K, X)>() > MANY_BYTES;
        let rows_per_key = if is_costly { COSTLY_ROWS_PER_KEY } else { ROWS_PER_KEY };
        self.pending_rows > rows_per_key * self.table.len().max(usual_keys)
    }

    /// Merges in the pending rows, and returns how many of them found their key there. Rather than
    /// grow an empty table it takes `spare`, which may also be in cache.
    #[inline]
    pub fn merge_pending<T, F: Fold<T, Value = V, Single = X>>(
        &mut self,
        spare: &mut Table<K, V>,
        fold: &F,
    ) -> usize {
        let (keys, rows) = (self.table.len(), std::mem::take(&mut self.pending_rows));
        if rows == 0 {
            return 0;
        }
        if keys == 0 && self.table.bytes() < spare.bytes() {
            std::mem::swap(&mut self.table, spare);
        }
        let mut lists = self.pending.drain(..);
        while let Some(list) = lists.next() {
            let next = lists.as_slice().first().map_or(&[][..], Vec::as_slice);
            self.table.merge(list, next, rows < keys, F::widen, |old, new| fold.merge(old, new));
        }
        keys + rows - self.table.len()
    }
}
