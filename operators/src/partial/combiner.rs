//! Folds the records of each key and pane into one row.
//!
//! Each key gets a number that all the open panes share, and a pane is an array by that number. A
//! record then costs one lookup, which seldom adds a key, and one update.

use super::{
    Columns, Keys,
    batch::RowList,
    tuning::{EVICTED_KEY_COST, FEW_KEYS, KEYS_PER_ROW, NEW_KEY_COST},
};
use crate::{
    END_OF_TIME, Key, Router, Span,
    cache::{L1_BYTES, L2_BYTES, L3_BYTES},
    prefetch::prefetch,
    state::{Fold, Panes, Peak, Table},
    vectorised,
    window::Grid,
};

/// How many records ahead a value is prefetched.
const AHEAD: usize = 32;

pub(super) struct Combiner<K, V> {
    router: Router,
    /// Whether a large pane goes by shard. That slows a worker which later gets whole records.
    may_shard: bool,
    /// A key's position here is its number.
    keys: Table<K, ()>,
    /// By number, the shard of each key that has been shipped.
    shards: Vec<u16>,
    panes: Panes<()>,
    /// A run of `width` for each pane's slot, by key number.
    values: Vec<Option<V>>,
    /// How many of those are `Some`.
    rows: usize,
    /// At least the number of keys.
    width: usize,
    /// For each record of the chunk at hand, its key's number, and then the index of its value.
    indices: Vec<u32>,
    /// For each record of that chunk, its pane's slot. Empty if all have the same.
    slots: Vec<u32>,
    /// The most rows that a pane has had since the keys were last forgotten, or a burst passed.
    fullest: usize,
    /// Of the rows of the panes that have been shipped.
    peak: Peak,
    /// What numbering and evicting keys has cost since that was last asked.
    key_cost: usize,
    pub ready: Vec<RowList<K, V>>,
}

impl<K: Key, V> Combiner<K, V> {
    /// About how many keys fit, with an index at half load and two panes open.
    pub const MOST_KEYS: usize =
        L3_BYTES / (size_of::<K>() + 2 * size_of::<u32>() + 2 * size_of::<Option<V>>());

    pub fn new(grid: Grid, router: Router, may_shard: bool) -> Self {
        Self {
            router,
            may_shard,
            keys: Table::default(),
            shards: Vec::new(),
            panes: Panes::new(grid),
            values: Vec::new(),
            rows: 0,
            width: 1,
            indices: Vec::new(),
            slots: Vec::new(),
            fullest: 0,
            peak: Peak::default(),
            key_cost: 0,
            ready: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.panes.len() == 0
    }

    pub fn take_key_cost(&mut self) -> usize {
        std::mem::take(&mut self.key_cost)
    }

    /// Folds in the records, unless their panes and keys alone would overfill it. What it has no more
    /// room for goes to `ready`.
    pub fn add<T>(
        &mut self,
        Columns { keys, times, span, records }: Columns<K, T>,
        fold: &impl Fold<T, Value = V>,
    ) -> bool {
        self.fullest = self.fullest.max(self.rows / self.panes.len().max(1));
        if self.keys.len() > FEW_KEYS.max(KEYS_PER_ROW * self.fullest) {
            self.forget_keys();
        }
        let mut first_slot = self.locate(&keys, times, span);
        if self.is_overfull(records.len()) {
            self.key_cost += EVICTED_KEY_COST * self.keys.len();
            self.forget_keys();
            first_slot = self.locate(&keys, times, span);
            if self.is_overfull(records.len()) {
                self.forget_keys();
                return false;
            }
        }
        self.make_room();
        index_values(&mut self.indices, first_slot, &self.slots, self.width as u32);
        if self.keys.len() * self.panes.len() * size_of::<Option<V>>() > 2 * L1_BYTES {
            self.fold::<true, T>(times, records, fold);
        } else {
            self.fold::<false, T>(times, records, fold);
        }
        true
    }

    /// Numbers a chunk's keys and opens its panes. Returns the slot of the first pane.
    fn locate(&mut self, keys: &Keys<K>, times: &[i64], span: Span) -> u32 {
        let known = self.keys.len();
        match keys {
            Keys::Owned(keys) => self.keys.number(keys, |key| key, &mut self.indices),
            Keys::Borrowed(keys) => self.keys.number(keys, |key| key, &mut self.indices),
        }
        self.key_cost += NEW_KEY_COST * (self.keys.len() - known);
        let first_slot = self.panes.open(span.least);
        self.slots.clear();
        if self.panes.open(span.largest) != first_slot {
            self.panes.open_each(times, span, &mut self.slots);
        }
        first_slot
    }

    /// Whether lookups would go to main memory. Two values for each of a chunk's `records`
    /// always fit, whatever their size.
    fn is_overfull(&self, records: usize) -> bool {
        let values = self.panes.slots_in_use() * self.keys.len();
        values > 2 * records && self.keys.bytes() + values * size_of::<Option<V>>() > L3_BYTES
    }

    #[inline(never)]
    fn fold<const PREFETCHES: bool, T>(
        &mut self,
        times: &[i64],
        records: &[T],
        by: &impl Fold<T, Value = V>,
    ) {
        let (values, indices) = (self.values.as_mut_slice(), self.indices.as_slice());
        let inputs = indices.iter().zip(times).zip(records);
        for (number, ((&index, &time), record)) in inputs.enumerate() {
            if PREFETCHES && let Some(&later) = indices.get(number + AHEAD) {
                prefetch(values.as_ptr().wrapping_add(later as usize));
            }
            match &mut values[index as usize] {
                Some(value) => by.add(value, time, record),
                empty => {
                    *empty = Some(by.create(time, record));
                    self.rows += 1;
                }
            }
        }
    }

    /// Makes room for each key in each slot.
    fn make_room(&mut self) {
        if self.keys.len() > self.width {
            let width = self.keys.len().next_power_of_two();
            let mut old = std::mem::take(&mut self.values).into_iter();
            self.values.reserve_exact(self.panes.slots_in_use() * width);
            for slot in 1..=self.panes.slots_in_use() {
                self.values.extend(old.by_ref().take(self.width));
                self.values.resize_with(slot * width, || None);
            }
            self.width = width;
        }
        let len = self.values.len().max(self.panes.slots_in_use() * self.width);
        self.values.resize_with(len, || None);
    }

    /// Moves the panes that end by `through` to `ready`.
    pub fn close_panes(&mut self, through: i64) {
        while let Some((pane, slot)) = self.panes.close_first_ended(through) {
            self.ship(pane.start, slot as usize * self.width);
        }
    }

    fn ship(&mut self, pane: i64, first_index: usize) {
        let (router, keys) = (self.router, self.keys.entries());
        // A pane that was opened for a chunk which did not fit may have no values.
        let end = self.values.len().min(first_index + self.width.min(keys.len()));
        let values = &mut self.values[first_index.min(end)..end];
        let count = values.iter().flatten().count();
        if count == 0 {
            return;
        }
        self.rows -= count;
        self.fullest = if self.peak.has_passed(count) { count } else { self.fullest.max(count) };
        let unrouted = &keys[self.shards.len()..];
        self.shards.extend(unrouted.iter().map(|(key, ())| router.shard(key) as u16));

        // A worker's table for the whole pane is the quickest, as long as it fits in cache.
        let by_shard = self.may_shard && count * size_of::<(K, V)>() > L2_BYTES * router.workers();
        let list_count = if by_shard { router.shards() } else { router.workers() };
        let shift = (router.shards() / list_count).ilog2();
        let expected = count / list_count;
        let new_list = |_| Vec::with_capacity(expected + 4 * expected.isqrt());
        let mut lists = Vec::from_iter((0..list_count).map(new_list));
        for ((value, (key, ())), &shard) in values.iter_mut().zip(keys).zip(&self.shards) {
            if let Some(value) = value.take() {
                lists[usize::from(shard) >> shift].push((key.clone(), value));
            }
        }
        for (list, rows) in lists.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let worker = router.worker_of(list << shift);
            self.ready.push(RowList {
                worker,
                shard: by_shard.then(|| router.local(list)),
                pane,
                rows,
            });
        }
    }

    /// Moves all panes to `ready`, and starts afresh.
    #[cold]
    pub fn forget_keys(&mut self) {
        self.close_panes(END_OF_TIME);
        let ready = std::mem::take(&mut self.ready);
        *self = Self {
            key_cost: self.key_cost,
            ready,
            ..Self::new(self.panes.grid().clone(), self.router, self.may_shard)
        };
    }
}

/// Turns key numbers into the indices of values. Without `slots`, all are in `only_slot`.
fn index_values(numbers: &mut [u32], only_slot: u32, slots: &[u32], width: u32) {
    vectorised(
        #[inline(always)]
        move || {
            if slots.is_empty() {
                numbers.iter_mut().for_each(|number| *number += only_slot * width);
            }
            numbers.iter_mut().zip(slots).for_each(|(number, slot)| *number += slot * width);
        },
    );
}
