//! One pane's values by key, in shards small enough for each one's table to fit in cache.

use super::Table;
use crate::{Key, Router};

/// A shard's pending rows are merged once there are this many for each key that it is likely to have.
/// With fewer, bringing its table into cache would be much of the work.
const ROWS_PER_KEY: usize = 8;

/// One shard, until the pane gets rows by shard. From then on, as many as the router gives a worker.
pub(super) struct Shards<K, V>(pub Vec<Shard<K, V>>);

impl<K, V> Default for Shards<K, V> {
    fn default() -> Self {
        Self(vec![Shard::default()])
    }
}

impl<K: Key, V> Shards<K, V> {
    pub fn is_split(&self) -> bool {
        self.0.len() > 1
    }

    /// The number of the key's shard.
    #[inline(always)]
    pub fn number(&self, key: &K, router: Router) -> usize {
        if self.is_split() { router.local(router.shard(key)) } else { 0 }
    }

    #[inline(always)]
    pub fn of(&self, key: &K, router: Router) -> &Shard<K, V> {
        &self.0[self.number(key, router)]
    }

    #[inline(always)]
    pub fn of_mut(&mut self, key: &K, router: Router) -> &mut Shard<K, V> {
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
pub(super) struct Shard<K, V> {
    pub table: Table<K, V>,
    pending: Vec<Vec<(K, V)>>,
    pending_rows: usize,
}

impl<K, V> Default for Shard<K, V> {
    fn default() -> Self {
        Self { table: Table::default(), pending: Vec::new(), pending_rows: 0 }
    }
}

impl<K: Key, V: Clone> Shard<K, V> {
    pub fn push(&mut self, rows: Vec<(K, V)>) {
        self.pending_rows += rows.len();
        self.pending.push(rows);
    }

    /// The table's entries, and then the pending rows.
    pub fn rows(&self) -> impl Iterator<Item = &(K, V)> {
        self.table.entries().iter().chain(self.pending.iter().flatten())
    }

    /// Whether too many rows are pending, if it is likely to have `usual_keys`.
    pub fn is_overdue(&self, usual_keys: usize) -> bool {
        self.pending_rows > ROWS_PER_KEY * self.table.len().max(usual_keys)
    }

    /// Merges in the pending rows, and returns how many of them found their key there. Rather than
    /// grow an empty table it takes `spare`, which may also be in cache.
    #[inline]
    pub fn merge_pending(&mut self, spare: &mut Table<K, V>, merge: impl Fn(&mut V, V)) -> usize {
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
            self.table.merge(list, next, rows < keys, &merge);
        }
        keys + rows - self.table.len()
    }
}
