//! The values of a few panes that mostly have the same keys.
//!
//! Each key gets a number that all the panes share, and a pane is an array by that number. A record
//! then costs one lookup that seldom adds a key, and one update. Memory goes by keys times panes,
//! so whoever keeps a sheet has to bound both.

use super::{
    Fold, Panes, Table,
    cells::{Cells, WORD},
};
use crate::{
    Key, Span, StateSize, fail, vectorised,
    window::{Grid, Window},
};

/// With more bytes of values, they are prefetched.
const CACHED_BYTES: usize = 1 << 16;

pub(crate) struct Sheet<K, V> {
    keys: Table<K, ()>,
    panes: Panes<()>,
    /// Each berth has `width` of them.
    cells: Cells<V>,
    width: usize,
    /// For each row of a batch, its key's number and its pane's berth.
    numbers: Vec<u32>,
    berths: Vec<u32>,
    /// In place of those, the berth of all rows.
    only: Option<u32>,
}

impl<K: Key, V> Sheet<K, V> {
    pub fn new(grid: Grid) -> Self {
        let (keys, numbers, berths, only) = Default::default();
        Self {
            keys,
            panes: Panes::new(grid),
            cells: Cells::new(0),
            width: WORD,
            numbers,
            berths,
            only,
        }
    }

    pub fn panes(&self) -> &Panes<()> {
        &self.panes
    }

    /// How many keys it has numbered, whether or not a pane still holds them.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Makes room to number so many more keys.
    pub fn reserve(&mut self, keys: usize) {
        self.keys.reserve(keys);
    }

    pub fn size(&self) -> StateSize {
        StateSize { panes: self.panes.len(), entries: self.cells.filled() }
    }

    /// The first step of taking a batch: numbers the keys of its `rows`.
    #[inline(always)]
    pub fn number<X>(&mut self, rows: &[X], key: impl Fn(&X) -> &K) {
        self.keys.number(rows, key, &mut self.numbers);
    }

    /// The second step: opens the panes of its times. Returns how many cells the last will need.
    pub fn open(&mut self, times: &[i64], span: Span) -> usize {
        let first = self.panes.open(span.least);
        self.only = (self.panes.open(span.largest) == first).then_some(first);
        if self.only.is_none() {
            self.panes.open_each(times, span, &mut self.berths);
        }
        self.panes.berths_in_use() * self.keys.len()
    }

    /// The last step: folds in its times and records.
    #[inline(never)]
    pub fn fold<'a, T: 'a>(
        &mut self,
        rows: impl Iterator<Item = (i64, &'a T)>,
        by: &impl Fold<T, Value = V>,
    ) {
        self.make_room();
        let (shift, only, numbers, berths) =
            (self.width.ilog2(), self.only, &mut self.numbers, &self.berths);
        vectorised(
            #[inline(always)]
            move || match only {
                Some(berth) => numbers.iter_mut().for_each(|number| *number |= berth << shift),
                None => numbers
                    .iter_mut()
                    .zip(berths)
                    .for_each(|(number, berth)| *number |= berth << shift),
            },
        );
        let create = |(time, record)| by.create(time, record);
        let add = |value: &mut V, (time, record)| by.add(value, time, record);
        if self.keys.len() * self.panes.len() * size_of::<V>() > CACHED_BYTES {
            self.cells.upsert::<true, _>(&self.numbers, rows, create, add);
        } else {
            self.cells.upsert::<false, _>(&self.numbers, rows, create, add);
        }
    }

    /// Makes a cell for each key in each berth.
    #[inline(always)]
    fn make_room(&mut self) {
        if self.keys.len() > self.width
            || self.panes.berths_in_use() * self.width > self.cells.len()
        {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let width = self.width.max(self.keys.len().next_power_of_two());
        let len = width * self.panes.berths_in_use().next_power_of_two();
        if u32::try_from(len).is_err() {
            fail("too many keys in one window");
        }
        let mut cells = Cells::new(len / WORD);
        for (_, berth) in self.panes.range(..) {
            self.cells.drain(row(berth, self.width), |number, value| {
                let index = (row(berth, width).start + number) as u32;
                cells.upsert::<false, _>(&[index], [value], |value| value, |_, _| {});
            });
        }
        (self.cells, self.width) = (cells, width);
    }

    /// Closes a pane, and gives `take` each of its keys and values. Returns how many there were.
    #[inline(always)]
    pub fn close(&mut self, pane: Window, mut take: impl FnMut(&K, V)) -> usize {
        let Some(berth) = self.panes.close(pane.start) else { return 0 };
        let (keys, before) = (self.keys.entries(), self.cells.filled());
        self.cells.drain(row(berth, self.width), |number, value| take(&keys[number].0, value));
        before - self.cells.filled()
    }
}

/// The cells of a berth.
#[inline(always)]
fn row(berth: u32, width: usize) -> std::ops::Range<usize> {
    berth as usize * width..(berth as usize + 1) * width
}
