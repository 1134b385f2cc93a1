//! Windows that do not overlap, and the part that sliding windows share with them.

use std::sync::Arc;

use super::{Firing, Grid, ResultBatch, Window, Windowed, early::Peek, fire};
use crate::{
    Emit, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Partials, Place,
    PreAggregator, Router, Saved, StateSize,
    aggregate::{Aggregate, merged},
    partial::Rows,
    state::{Fold, PaneTables, Table, TimeMap},
};

/// Folds records into their aggregate alone.
pub(crate) struct Plain<A>(Arc<A>);

impl<T, A: Aggregate<T>> Fold<T> for Plain<A> {
    type Value = A::State;
    type Single = A::State;

    #[inline(always)]
    fn single(&self, _: i64, record: &T) -> A::State {
        self.0.create(record)
    }

    #[inline(always)]
    fn widen(state: A::State) -> A::State {
        state
    }

    #[inline(always)]
    fn add(&self, state: &mut A::State, _: i64, record: &T) {
        self.0.add(state, record);
    }

    #[inline(always)]
    fn merge(&self, state: &mut A::State, other: A::State) {
        self.0.merge(state, other);
    }

    fn is_cheap_to_create(&self) -> bool {
        self.0.is_cheap_to_create()
    }
}

/// The panes of windows that are fixed in time.
pub(crate) struct Store<K, T, A: Aggregate<T>> {
    pub aggregate: Arc<A>,
    /// Panes that no window has fired with yet. All from `open_from` on belong here.
    pub open: PaneTables<K, T, Plain<A>>,
    pub open_from: i64,
    /// Where windows do not overlap, the end of the pane that starts at `open_from`.
    current_end: i64,
    /// Panes that have fired, by start, while allowed lateness needs them.
    pub kept: TimeMap<Table<K, A::State>>,
    pub lateness: i64,
    pub watermark: i64,
}

impl<K: Key, T, A: Aggregate<T>> Store<K, T, A> {
    pub fn new(grid: Grid, aggregate: Arc<A>, lateness: i64) -> Self {
        let (open, kept) =
            (PaneTables::new(grid, Plain(Arc::clone(&aggregate))), TimeMap::default());
        Self {
            aggregate,
            open,
            open_from: i64::MIN,
            current_end: i64::MIN,
            kept,
            lateness,
            watermark: NO_WATERMARK,
        }
    }

    /// Takes all of `items` but those before `open_from`.
    pub fn add_open(&mut self, items: &mut Vec<Item<K, T>>) {
        self.open.add_from(self.open_from, items);
    }

    pub fn merge(&mut self, router: Router, partials: Partials<K, A::State>) {
        let Rows::Plain(rows) = partials.rows else { unreachable!("these are for sessions") };
        match partials.shard {
            Some(shard) => self.open.defer(router, partials.pane, shard, rows),
            None => self.open.merge(partials.pane, rows),
        }
    }

    /// Merges `state` into a pane that has fired, and returns the key's state there.
    pub fn keep(&mut self, start: i64, key: K, state: A::State) -> &A::State {
        let table = self.kept.entry(start);
        let merge = |state: &mut _, other| self.aggregate.merge(state, other);
        let position = table.merge_one(key, state, merge);
        &table.entries()[position].1
    }

    /// Forgets the kept panes that start before `start`.
    pub fn forget_before(&mut self, start: i64) {
        while self.kept.pop_first_if(|first| first < start).is_some() {}
    }

    pub fn pre_aggregator(&self, router: Router) -> PreAggregator<K, T, A::State> {
        let fold = Plain(Arc::clone(&self.aggregate));
        PreAggregator::new(self.open.grid(), 0, router, fold, (Rows::Plain, Rows::Plain))
    }

    pub fn late<O>(&self, item: Item<K, T>, out: &mut dyn Output<T, O>) {
        out.late(Late { record: item.record, time: item.time, watermark: self.watermark });
    }

    pub fn save(&self, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.open.copy_each(|start, key, state| saved.push((key, Saved::Pane(start, state))));
        for (start, table) in self.kept.iter() {
            let entries = table.entries().iter().cloned();
            saved.extend(entries.map(|(key, state)| (key, Saved::Kept(start, state))));
        }
    }

    pub fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        match entry {
            Saved::Pane(start, state) => self.open.merge_one(key, start, state, Plain::merge),
            Saved::Kept(start, state) => _ = self.keep(start, key, state),
            _ => return false,
        }
        true
    }
}

/// Copies entries of a pane that is firing into the table that keeps it.
pub(super) fn keep_all<K: Key, S: Clone>(kept: &mut Table<K, S>, entries: &[(K, S)]) {
    entries.iter().cloned().for_each(|(key, state)| _ = kept.insert(key, state));
}

/// Tumbling windows, and others that do not overlap. Each window is one pane, so firing empties one table.
pub(super) struct Disjoint<K, T, A: Aggregate<T>>(pub Store<K, T, A>);

impl<K: Key, T, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Disjoint<K, T, A>
{
    fn order_requirement(&self) -> OrderRequirement {
        match self.0.open.grid() {
            grid if grid.has_gaps() => OrderRequirement::Behind,
            grid => OrderRequirement::Overdue(grid.clone()),
        }
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if item.time >= self.0.open_from && !self.0.open.grid().has_gaps() {
            self.0.open.add(&item);
            return;
        }
        if self.is_late(item.time, self.0.watermark) {
            return self.0.late(item, out);
        }
        let store = &mut self.0;
        match store.open.grid().only_window(item.time) {
            None => out.in_no_window(),
            Some(window) if window.end > store.watermark => _ = store.open.add(&item),
            Some(window) => {
                let state = store.aggregate.create(&item.record);
                let state = store.keep(window.start, item.key.clone(), state).clone();
                fire(&*store.aggregate, (item.key, state), window, Firing::LateUpdate, out);
            }
        }
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if !self.0.open.grid().has_gaps() {
            self.0.add_open(items);
        }
        items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        let lateness = self.0.lateness;
        time.saturating_add(lateness) < watermark
            && self.0.open.grid().only_window(time).is_none_or(|w| w.is_closed(lateness, watermark))
    }

    fn pre_aggregator(&self, router: Router) -> Option<PreAggregator<K, T, A::State>> {
        (!self.0.open.grid().has_gaps()).then(|| self.0.pre_aggregator(router))
    }

    fn merge(&mut self, router: Router, partials: Partials<K, A::State>) {
        self.0.merge(router, partials);
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        let Store { aggregate, open, kept, lateness, .. } = &mut self.0;
        // It finishes each state, and passes the results to `out.emit_all`.
        let mut results = ResultBatch::new(&**aggregate, firing, out);
        while let Some(window) = open.first_ended(watermark) {
            open.pop(|entries| {
                if !window.is_closed(*lateness, watermark) {
                    keep_all(kept.entry(window.start), entries.as_slice());
                }
                entries.for_each(|(key, state)| results.push(key, state, window));
            });
        }
        results.flush();
        let store = &mut self.0;
        store.watermark = watermark;
        if watermark >= store.current_end {
            Window { start: store.open_from, end: store.current_end } =
                store.open.grid().pane(watermark);
        }
        if !store.kept.is_empty() {
            let unclosed = store.open.grid().pane(watermark.saturating_sub(store.lateness));
            store.forget_before(unclosed.start);
        }
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.0.open.grid().last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        self.0.open.first().map(|window| window.end)
    }

    fn size(&self) -> StateSize {
        self.0.open.size()
    }

    fn compact(&mut self) {
        self.0.open.compact();
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.0.save(saved);
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        self.0.restore(key, entry)
    }
}

impl<K: Key, T, A: Aggregate<T>> Peek<K, A::Output> for Disjoint<K, T, A> {
    fn windows_of(&self, _: &K, time: i64) -> impl Iterator<Item = Window> + use<K, T, A> {
        let (grid, current) = (self.0.open.grid(), self.0.open_from..self.0.current_end);
        // Most records are in the watermark's own window, which spares them a division.
        if current.contains(&time) && !grid.has_gaps() {
            return Some(Window { start: current.start, end: current.end }).into_iter();
        }
        grid.only_window(time).into_iter()
    }

    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let states = self.0.open.values(window.start..=window.start, key);
        if let Some(state) = merged(&*self.0.aggregate, states) {
            fire(&*self.0.aggregate, (key.clone(), state), window, Firing::Early, out);
        }
    }
}
