//! Makes a row of each record, and appends it to a list for its pane and shard.
//!
//! Looking a key up in a large table waits for memory, but appending to a list does not. The worker
//! keeps the lists as they come, and merges one shard at a time into a table that fits in cache.

use super::{
    Columns, Keys,
    batch::RowList,
    tuning::{LIST_BYTES, MOST_LISTS},
};
use crate::{
    END_OF_TIME, Key, Router,
    prefetch::prefetch,
    state::{Fold, Panes},
    vectorised,
    window::Grid,
};

/// How far past the end of a list is prefetched, in bytes.
const PREFETCH_DISTANCE: usize = 192;

pub(super) struct Partitioner<K, V> {
    router: Router,
    panes: Panes<()>,
    /// For each pane's slot, a list for each shard.
    lists: Vec<Vec<(K, V)>>,
    /// For each record of the chunk at hand, its pane's slot, and then the index of its list.
    indices: Vec<u32>,
    pub ready: Vec<RowList<K, V>>,
}

impl<K: Key, V> Partitioner<K, V> {
    pub fn new(grid: Grid, router: Router) -> Self {
        Self {
            router,
            panes: Panes::new(grid),
            lists: Vec::new(),
            indices: Vec::new(),
            ready: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.panes.len() == 0
    }

    /// Takes the records, unless they alone are in too many panes. Full lists go to `ready`.
    pub fn add<T>(
        &mut self,
        Columns { keys, times, span, records }: Columns<K, T>,
        fold: &impl Fold<T, Single = V>,
    ) -> bool {
        let most_panes = (MOST_LISTS / self.router.shards()).max(2);
        self.panes.open_each(times, span, &mut self.indices);
        if self.panes.len() > most_panes {
            self.close_panes(END_OF_TIME);
            self.panes.open_each(times, span, &mut self.indices);
            if self.panes.len() > most_panes {
                self.close_panes(END_OF_TIME);
                return false;
            }
        }
        let lists = self.lists.len().max(self.panes.slots_in_use() * self.router.shards());
        self.lists.resize_with(lists, Vec::new);
        let keys = match keys {
            Keys::Owned(keys) => keys,
            Keys::Borrowed(keys) => &mut keys.iter().copied().cloned().collect(),
        };
        self.append(keys, times, records, fold);
        true
    }

    #[inline(never)]
    fn append<T>(
        &mut self,
        keys: &mut Vec<K>,
        times: &[i64],
        records: &[T],
        fold: &impl Fold<T, Single = V>,
    ) {
        let (router, grid) = (self.router, self.panes.grid());
        let pairs = keys.iter().zip(&mut self.indices);
        vectorised(
            #[inline(always)]
            move || {
                for (key, index) in pairs {
                    *index = *index * router.shards() as u32 + router.shard(key) as u32;
                }
            },
        );
        let lists = self.lists.as_mut_slice();
        let count = keys.len();
        let (times, records, indices) =
            (&times[..count], &records[..count], &self.indices[..count]);
        keys.drain(..).enumerate().for_each(|(number, key)| {
            let (list, time) = (&mut lists[indices[number] as usize], times[number]);
            let row = (key, fold.single(time, &records[number]));
            if list.len() == list.capacity() {
                Self::start_list(list, row, router, grid.pane(time).start, &mut self.ready);
            } else {
                // There are more lists than the hardware's prefetcher can follow.
                prefetch(list.as_ptr_range().end.wrapping_byte_add(PREFETCH_DISTANCE));
                list.push(row);
            }
        });
    }

    /// Moves a full `list` to `ready`, and starts another with the row `first`.
    #[cold]
    fn start_list(
        list: &mut Vec<(K, V)>,
        first: (K, V),
        router: Router,
        pane: i64,
        ready: &mut Vec<RowList<K, V>>,
    ) {
        // Lists that began alike would fill in step, and compete for the same sets of the cache.
        let shard = router.shard(&first.0);
        let eighths = if list.capacity() == 0 { 1 + shard % 8 } else { 8 };
        let capacity = (LIST_BYTES * eighths / 8).div_ceil(size_of::<(K, V)>().max(1));
        let full = std::mem::replace(list, Vec::with_capacity(capacity));
        for bytes in (0..=PREFETCH_DISTANCE).step_by(64) {
            prefetch(list.as_ptr().wrapping_byte_add(bytes));
        }
        list.push(first);
        ship(router, pane, shard, full, ready);
    }

    /// Moves the panes that end by `through` to `ready`.
    pub fn close_panes(&mut self, through: i64) {
        let shards = self.router.shards();
        while let Some((pane, slot)) = self.panes.close_first_ended(through) {
            let lists = self.lists.iter_mut().skip(slot as usize * shards).take(shards);
            for (shard, list) in lists.enumerate() {
                ship(self.router, pane.start, shard, std::mem::take(list), &mut self.ready);
            }
        }
    }
}

fn ship<K, V>(
    router: Router,
    pane: i64,
    shard: usize,
    mut rows: Vec<(K, V)>,
    ready: &mut Vec<RowList<K, V>>,
) {
    // The worker may keep the list until the pane ends.
    if rows.len() < rows.capacity() / 2 {
        rows.shrink_to_fit();
    }
    if !rows.is_empty() {
        let (worker, shard) = (router.worker_of(shard), Some(router.local(shard)));
        ready.push(RowList { worker, shard, pane, rows });
    }
}
