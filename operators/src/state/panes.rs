//! State by pane, then by key: the per-record path of every time window.

use std::{collections::BTreeMap, ops::RangeBounds, vec::Drain};

use super::Table;
use crate::{
    Key, StateSize,
    window::{Grid, Window},
};

/// Panes that can be found without a search.
const RECENT: usize = 64;
/// Emptied tables that keep their memory.
const SPARE: usize = 32;
/// Bytes of entries past which tables are unlikely to be in cache.
const CACHED: usize = 576_000;
/// Lookups that wait for memory together.
const BLOCK: usize = 64;

/// A table for each pane that holds data.
pub(crate) struct Panes<K, V> {
    grid: Grid,
    /// From a pane's start to its end and its position in `tables`.
    by_start: BTreeMap<i64, (i64, usize)>,
    tables: Vec<Table<K, V>>,
    free: Vec<usize>,
    recent: Box<[Recent; RECENT]>,
    origin: i64,
    reciprocal: u64,
    entries: usize,
}

#[derive(Clone, Copy, Default)]
struct Recent {
    start: i64,
    length: u64,
    table: usize,
}

impl<K: Key, V> Panes<K, V> {
    pub fn new(grid: Grid) -> Self {
        let (origin, period) = grid.period();
        Self {
            grid,
            by_start: BTreeMap::new(),
            tables: Vec::new(),
            free: Vec::new(),
            recent: Box::new([Recent::default(); RECENT]),
            origin,
            reciprocal: (u64::MAX / period as u64).saturating_add(1),
            entries: 0,
        }
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn size(&self) -> StateSize {
        StateSize { panes: self.by_start.len(), entries: self.entries }
    }

    /// A multiplication stands in for the division. It need not be exact: a hit is checked.
    #[inline(always)]
    fn guess(&self, time: i64) -> usize {
        let elapsed = time.wrapping_sub(self.origin) as u64;
        ((u128::from(elapsed) * u128::from(self.reciprocal)) >> 64) as usize % RECENT
    }

    #[inline(always)]
    fn locate(&mut self, time: i64) -> usize {
        let recent = self.recent[self.guess(time)];
        if (time.wrapping_sub(recent.start) as u64) < recent.length {
            recent.table
        } else {
            self.open(time)
        }
    }

    #[cold]
    fn open(&mut self, time: i64) -> usize {
        let Window { start, end } = self.grid.pane(time);
        let (_, table) = *self.by_start.entry(start).or_insert_with(|| {
            let table = self.free.pop().unwrap_or(self.tables.len());
            if table == self.tables.len() {
                self.tables.push(Table::default());
            }
            (end, table)
        });
        self.recent[self.guess(time)] = Recent { start, length: end.abs_diff(start), table };
        table
    }

    /// Folds each `(key, time, input)` into the value of its key and pane.
    #[inline]
    pub fn fold<R>(
        &mut self,
        mut rows: impl ExactSizeIterator<Item = (K, i64, R)>,
        create: impl Fn(R) -> V,
        update: impl Fn(&mut V, R),
    ) {
        let mut created = 0;
        let mut create = |input| {
            created += 1;
            create(input)
        };
        if self.entries * size_of::<(K, V)>() < CACHED || rows.len() < 4 {
            for (key, time, input) in rows {
                let table = self.locate(time);
                let table = &mut self.tables[table];
                table.upsert(table.hash(&key), key, input, &mut create, &update);
            }
        } else {
            let mut block = Vec::with_capacity(BLOCK);
            while rows.len() > 0 {
                block.extend(rows.by_ref().take(BLOCK).map(|(key, time, input)| {
                    let table = self.locate(time);
                    let hash = self.tables[table].hash(&key);
                    self.tables[table].prefetch_slot(hash);
                    (table as u32, hash, key, input)
                }));
                for &(table, hash, ..) in &block {
                    self.tables[table as usize].prefetch_entry(hash);
                }
                for (table, hash, key, input) in block.drain(..) {
                    self.tables[table as usize].upsert(hash, key, input, &mut create, &update);
                }
            }
        }
        self.entries += created;
    }

    pub fn first(&self) -> Option<Window> {
        self.by_start.first_key_value().map(|(&start, &(end, _))| Window { start, end })
    }

    /// The first pane, if it ends at or before `watermark`.
    pub fn first_ended(&self, watermark: i64) -> Option<Window> {
        self.first().filter(|pane| pane.end <= watermark)
    }

    /// Removes the first pane, and gives its entries to `take` along with the panes that remain.
    pub fn pop(&mut self, take: impl FnOnce(Drain<'_, (K, V)>, &mut Self)) {
        let Some((_, (_, position))) = self.by_start.pop_first() else { return };
        for recent in self.recent.iter_mut().filter(|recent| recent.table == position) {
            recent.length = 0;
        }
        let mut table = std::mem::take(&mut self.tables[position]);
        self.entries -= table.len();
        take(table.drain(), self);
        if self.free.len() < SPARE {
            self.tables[position] = table;
        }
        self.free.push(position);
    }

    /// The table of the pane that starts at `start`. Entries must not be added or removed.
    pub fn table_mut(&mut self, start: i64) -> Option<&mut Table<K, V>> {
        self.by_start.get(&start).map(|&(_, table)| &mut self.tables[table])
    }

    /// The panes that start in `starts`, in order.
    pub fn range(
        &self,
        starts: impl RangeBounds<i64>,
    ) -> impl Iterator<Item = (i64, &Table<K, V>)> {
        self.by_start.range(starts).map(|(&start, &(_, table))| (start, &self.tables[table]))
    }

    /// Every value with its key and the start of its pane.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &K, &V)> {
        self.range(..)
            .flat_map(|(start, table)| table.entries().iter().map(move |(k, v)| (start, k, v)))
    }
}
