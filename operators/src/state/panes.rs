//! State by pane, then by key: the per-record path of every time window.

use std::{collections::BTreeMap, ops::RangeBounds, vec::Drain};

use foldhash::fast::RandomState;

use super::{Fold, Lookahead, Row, Table};
use crate::{
    Fragment, Item, Key, Span, StateSize,
    window::{Grid, Window},
};

/// Emptied tables that keep their memory.
const SPARE: usize = 32;
/// The most rows that are sorted into panes at a time.
const BLOCK: usize = 2048;
/// With more bytes of entries in all, the tables are unlikely to be in cache.
const CACHED_BYTES: usize = 576_000;
/// Fewer rows than this are not worth sorting.
const FEW: usize = 8;

/// A table for each pane that holds data.
pub(crate) struct Panes<K, V> {
    grid: Grid,
    /// From a pane's start to its end and its position in `tables`.
    by_start: BTreeMap<i64, (i64, usize)>,
    tables: Vec<Table<K, V>>,
    hasher: RandomState,
    free: Vec<usize>,
    /// The pane that was last looked for.
    recent: Option<(Window, usize)>,
    entries: usize,
    /// The size of the last pane to end, which is a good guess at the next one's.
    usual: usize,
    /// The numbers of a block's rows, and room to sort them by pane.
    sorting: (Vec<u32>, Vec<[u32; BLOCK]>),
}

impl<K: Key, V> Panes<K, V> {
    pub fn new(grid: Grid) -> Self {
        let (by_start, tables, hasher, free, sorting) = Default::default();
        Self { grid, by_start, tables, hasher, free, recent: None, entries: 0, usual: 0, sorting }
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn size(&self) -> StateSize {
        StateSize { panes: self.by_start.len(), entries: self.entries }
    }

    /// Whether the last pane to end was too large for several like it to be in cache.
    pub fn are_large(&self) -> bool {
        self.usual * size_of::<(K, V)>() > CACHED_BYTES
    }

    #[inline(always)]
    fn pane(&self, time: i64) -> Window {
        match self.recent {
            Some((pane, _)) if (pane.start..pane.end).contains(&time) => pane,
            _ => self.grid.pane(time),
        }
    }

    /// Adds to the table of the pane that holds `time`.
    #[inline(always)]
    fn with_table(&mut self, time: i64, add: impl FnOnce(&mut Table<K, V>)) {
        let position = match self.recent {
            Some((pane, position)) if (pane.start..pane.end).contains(&time) => position,
            _ => self.find(time),
        };
        self.add_to(position, add);
    }

    #[inline(always)]
    fn add_to(&mut self, position: usize, add: impl FnOnce(&mut Table<K, V>)) {
        let table = &mut self.tables[position];
        let before = table.len();
        add(table);
        self.entries += table.len() - before;
        // A table that is set to be as large as the last gets there in one step, with less waste.
        if before < self.usual / 16 && table.len() >= self.usual / 16 {
            table.reserve(self.usual + self.usual / 32);
        }
    }

    fn find(&mut self, time: i64) -> usize {
        // The last time is in a pane whose end has saturated, but not in one that truly ends there.
        let saturated = |start| time == i64::MAX && self.grid.pane(time).start == start;
        let (pane, position) = match self.by_start.range(..=time).next_back() {
            Some((&start, &(end, position))) if time < end || saturated(start) => {
                (Window { start, end }, position)
            }
            _ => {
                let (pane, position) =
                    (self.grid.pane(time), self.free.pop().unwrap_or(self.tables.len()));
                if position == self.tables.len() {
                    self.tables.push(Table::with_hasher(self.hasher.clone()));
                }
                self.by_start.insert(pane.start, (pane.end, position));
                (pane, position)
            }
        };
        self.recent = Some((pane, position));
        position
    }

    pub fn fold_one<T>(&mut self, row: Row<K, T>, by: &impl Fold<T, Value = V>) {
        self.with_table(row.1, |table| _ = table.fold_one(row, by));
    }

    /// Folds in `count` rows whose times lie in `span`. `from` gives those from any number on,
    /// and `row` any one.
    #[inline(always)]
    pub fn fold<'a, T: 'a, R: Iterator<Item = Row<'a, K, T>>>(
        &mut self,
        count: usize,
        (from, row): (impl Fn(usize) -> R, impl Fn(usize) -> Row<'a, K, T> + Copy),
        span: Span,
        by: &impl Fold<T, Value = V>,
    ) {
        let small = |time| {
            let (_, &(end, position)) = self.by_start.range(..=time).next_back()?;
            (time < end && !self.tables[position].is_large()).then_some((end, position))
        };
        let first = small(span.least);
        match (first, first.and_then(|(end, _)| small(end))) {
            (Some((end, only)), _) if span.largest < end => {
                self.fold_small([only], |_| 0, from, by)
            }
            (Some((cut, first)), Some((end, second))) if span.largest < end => {
                self.fold_small([first, second], move |time| usize::from(time >= cut), from, by);
            }
            _ if span.largest < self.pane(span.least).end => {
                self.with_table(span.least, |table| table.fold_ahead(count, row, by));
            }
            _ => self.fold_by_pane(count, row, span, by),
        }
    }

    #[inline(always)]
    fn fold_small<'a, const N: usize, T: 'a, R: Iterator<Item = Row<'a, K, T>>>(
        &mut self,
        positions: [usize; N],
        pick: impl Fn(i64) -> usize + Copy,
        from: impl Fn(usize) -> R,
        by: &impl Fold<T, Value = V>,
    ) {
        let mut done = 0;
        loop {
            let tables =
                self.tables.get_disjoint_mut(positions).expect("each pane has its own table");
            let Some(hits) = Table::fold_hits(tables, pick, from(done), by) else { return };
            let Some(row) = from(done + hits).next() else { return };
            self.add_to(positions[pick(row.1)], |table| table.fold_miss(row, by));
            done += hits + 1;
        }
    }

    #[inline(always)]
    fn fold_by_pane<'a, T: 'a>(
        &mut self,
        count: usize,
        row: impl Fn(usize) -> Row<'a, K, T> + Copy,
        span: Span,
        by: &impl Fold<T, Value = V>,
    ) {
        let (mut numbers, mut quarters) = std::mem::take(&mut self.sorting);
        quarters.resize(4, [0; BLOCK]);
        let scratch = quarters.first_chunk_mut().expect("there are four");
        // Each part of a block is quartered in time until it lies in one pane.
        let mut parts = Vec::new();
        for first in (0..count).step_by(BLOCK) {
            numbers.clear();
            numbers.extend(first as u32..count.min(first + BLOCK) as u32);
            parts.push((0..numbers.len(), span));
            while let Some((range, span)) = parts.pop() {
                let (part, pane) = (&mut numbers[range.clone()], self.pane(span.least));
                let row_of = |index: usize| row(part[index] as usize);
                if part.len() < FEW || pane.end == i64::MAX {
                    (0..part.len()).for_each(|index| self.fold_one(row_of(index), by));
                } else if span.largest < pane.end {
                    self.with_table(span.least, |table| table.fold_ahead(part.len(), row_of, by));
                } else {
                    let cuts = self.cuts(span);
                    let lengths = quarter(part, cuts, move |number| row(number).1, scratch);
                    if lengths.contains(&part.len()) {
                        parts.push((
                            range,
                            Span::of(part.iter().map(|&number| row(number as usize).1)),
                        ));
                        continue;
                    }
                    let (mut start, mut least) = (range.start, span.least);
                    for (length, next) in
                        lengths.into_iter().zip(cuts.map(Some).into_iter().chain([None]))
                    {
                        let largest = next.map_or(span.largest, |cut| span.largest.min(cut - 1));
                        parts.extend(
                            (length > 0)
                                .then(|| (start..start + length, Span { least, largest, ..span })),
                        );
                        (start, least) = (start + length, largest.saturating_add(1));
                    }
                }
            }
        }
        self.sorting = (numbers, quarters);
    }

    /// Three starts of panes, in rising order after the span's first, that cut it about evenly.
    fn cuts(&self, Span { least, largest, .. }: Span) -> [i64; 3] {
        let (middle, mut cut) = (least.midpoint(largest), least);
        [least.midpoint(middle), middle, middle.midpoint(largest)].map(|time| {
            cut = self.grid.pane(time).start.max(self.grid.pane(cut).end);
            cut
        })
    }

    /// Folds in items whose times lie in `span`.
    #[inline(never)]
    pub fn fold_items<T>(
        &mut self,
        items: &[Item<K, T>],
        span: Span,
        by: &impl Fold<T, Value = V>,
    ) {
        if items.len() < FEW {
            items.iter().for_each(|item| self.fold_one(item.row(), by));
        } else {
            self.fold(
                items.len(),
                (
                    move |first| items[first..].iter().map(Item::row),
                    move |number| items[number].row(),
                ),
                span,
                by,
            );
        }
    }

    /// Folds in the items from time `from` on, and leaves the others.
    pub fn take_from<T>(
        &mut self,
        from: i64,
        items: &mut Vec<Item<K, T>>,
        by: &impl Fold<T, Value = V>,
    ) {
        let span_of = |items: &[Item<K, T>]| Span::of(items.iter().map(|item| item.time));
        let (mut span, mut behind) = (span_of(items), Vec::new());
        if span.least < from {
            behind.extend(items.extract_if(.., |item| item.time < from));
            span = span_of(items);
        }
        self.fold_items(items, span, by);
        items.clear();
        items.append(&mut behind);
    }

    /// Merges in all of `fragments`, each as the value that `value` makes of it.
    pub fn merge<S>(
        &mut self,
        mut fragments: Drain<(K, Fragment<S>)>,
        value: impl Fn(Fragment<S>) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        fn key_of<K, F>(entries: &[(K, F)], number: usize) -> Option<&K> {
            entries.get(number).map(|(key, _)| key)
        }
        while let [(_, Fragment { last: time, .. }), rest @ ..] = fragments.as_slice() {
            let pane = self.pane(*time);
            let in_pane =
                |(_, other): &&(K, Fragment<S>)| (pane.start..pane.end).contains(&other.last);
            let count = 1 + rest.iter().take_while(in_pane).count();
            self.with_table(*time, |table| {
                let first_keys = |number| key_of(&fragments.as_slice()[..count], number);
                let mut lookahead = table.is_large().then(|| Lookahead::start(table, first_keys));
                for _ in 0..count {
                    if let Some(lookahead) = &mut lookahead {
                        lookahead.next(table, |ahead| key_of(fragments.as_slice(), ahead));
                    }
                    let Some((key, fragment)) = fragments.next() else { break };
                    table.upsert(key, value(fragment), |value| value, &merge);
                }
            });
        }
    }

    /// Merges in one value.
    pub fn merge_one(&mut self, key: K, time: i64, value: V, merge: impl FnOnce(&mut V, V)) {
        self.with_table(time, |table| _ = table.upsert(key, value, |value| value, merge));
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
        let mut table =
            std::mem::replace(&mut self.tables[position], Table::with_hasher(self.hasher.clone()));
        (self.recent, self.usual) = (None, table.len());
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

/// Sorts `numbers` by which of the cuts their times have reached, keeping their order otherwise,
/// and returns the four lengths.
#[inline(never)]
fn quarter(
    numbers: &mut [u32],
    cuts: [i64; 3],
    time: impl Fn(usize) -> i64,
    scratch: &mut [[u32; BLOCK]; 4],
) -> [usize; 4] {
    // The four lengths share a register: in memory, each row would wait for the one before.
    let mut packed = 0_u64;
    for &number in &*numbers {
        let time = time(number as usize);
        let quarter = cuts.iter().filter(|&&cut| time >= cut).count();
        scratch[quarter][(packed >> (16 * quarter)) as usize % BLOCK] = number;
        packed += 1 << (16 * quarter);
    }
    let (lengths, mut rest) =
        ([0, 16, 32, 48].map(|shift| (packed >> shift) as u16 as usize), numbers);
    for (quarter, length) in scratch.iter().zip(lengths) {
        let (sorted, later) = rest.split_at_mut(length);
        sorted.copy_from_slice(&quarter[..length]);
        rest = later;
    }
    lengths
}
