//! Windows that do not overlap, and the part that sliding windows share with them.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use super::{Firing, Grid, Window, Windowed, early::Peek, fire};
use crate::{
    Combine, Emit, Fragment, Intake, Item, Key, Late, NO_WATERMARK, Operator, Output, Place, Saved,
    StateSize,
    aggregate::Aggregate,
    combiner::Combiner,
    state::{Fold, Panes, Table},
};

/// Folds records into their aggregate alone.
struct Plain<P>(P);

impl<T, A: Aggregate<T>, P: Deref<Target = A>> Fold<T> for Plain<P> {
    type Value = A::State;

    #[inline(always)]
    fn create(&self, _: i64, record: &T) -> A::State {
        self.0.create(record)
    }

    #[inline(always)]
    fn add(&self, state: &mut A::State, _: i64, record: &T) {
        self.0.add(state, record);
    }
}

/// The panes of windows that are fixed in time.
pub(super) struct Store<K, T, A: Aggregate<T>> {
    pub aggregate: Arc<A>,
    /// Panes that no window has fired with yet. All from `open_from` on belong here.
    pub open: Panes<K, A::State>,
    pub open_from: i64,
    /// The others, by start, while allowed lateness needs them.
    pub kept: BTreeMap<i64, Table<K, A::State>>,
    pub lateness: i64,
    pub watermark: i64,
}

impl<K: Key, T, A: Aggregate<T>> Store<K, T, A> {
    pub fn new(grid: Grid, aggregate: Arc<A>, lateness: i64) -> Self {
        let (open, kept) = (Panes::new(grid), BTreeMap::new());
        Self { aggregate, open, open_from: i64::MIN, kept, lateness, watermark: NO_WATERMARK }
    }

    pub fn add(&mut self, item: Item<K, T>) {
        self.open.fold_one(item.row(), &Plain(&*self.aggregate));
    }

    /// Takes all of `items` but those before `open_from`.
    pub fn add_open(&mut self, items: &mut Vec<Item<K, T>>) {
        self.open.take_from(self.open_from, items, &Plain(&*self.aggregate));
    }

    pub fn fragments(&mut self, fragments: &mut Vec<(K, Fragment<A::State>)>) {
        let merge = |state: &mut _, other| self.aggregate.merge(state, other);
        self.open.merge(fragments.drain(..), |fragment| fragment.state, merge);
    }

    /// Merges `state` into a pane that has fired, and returns the key's state there.
    pub fn keep(&mut self, start: i64, key: K, state: A::State) -> &A::State {
        let table = self.kept.entry(start).or_default();
        let merge = |state: &mut _, other| self.aggregate.merge(state, other);
        let position = table.upsert(key, state, |state| state, merge);
        &table.entries()[position].1
    }

    /// Forgets the kept panes that start before `start`.
    pub fn forget_before(&mut self, start: i64) {
        while let Some(first) = self.kept.first_entry().filter(|first| *first.key() < start) {
            first.remove();
        }
    }

    pub fn combiner(&self) -> Box<dyn Combine<K, T, A::State>> {
        Box::new(Combiner {
            panes: Panes::new(self.open.grid().clone()),
            reach: 0,
            fold: Plain(Arc::clone(&self.aggregate)),
            fragment: |start, state| Fragment { first: start, last: start, state },
        })
    }

    pub fn late<O>(&self, item: Item<K, T>, out: &mut dyn Output<T, O>) {
        out.late(Late { record: item.record, time: item.time, watermark: self.watermark });
    }

    pub fn save(&self, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        let open = self.open.iter();
        saved.extend(
            open.map(|(start, key, state)| (key.clone(), Saved::Pane(start, state.clone()))),
        );
        for (&start, table) in &self.kept {
            let entries = table.entries().iter().cloned();
            saved.extend(entries.map(|(key, state)| (key, Saved::Kept(start, state))));
        }
    }

    pub fn restore(&mut self, key: K, piece: Saved<A::State, T>) -> bool {
        match piece {
            Saved::Pane(start, state) => self
                .open
                .merge_one(key, start, state, |state, other| self.aggregate.merge(state, other)),
            Saved::Kept(start, state) => _ = self.keep(start, key, state),
            _ => return false,
        }
        true
    }
}

/// Each window is one pane, so firing empties one table.
pub(super) struct Disjoint<K, T, A: Aggregate<T>>(pub Store<K, T, A>);

impl<K: Key, T, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Disjoint<K, T, A>
{
    fn intake(&self) -> Intake {
        match self.0.open.grid() {
            grid if grid.has_gaps() => Intake::Behind,
            grid => Intake::Overdue(grid.clone()),
        }
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if self.is_late(item.time, self.0.watermark) {
            return self.0.late(item, out);
        }
        let store = &mut self.0;
        match store.open.grid().window(item.time) {
            None => out.in_no_window(),
            Some(window) if window.end > store.watermark => store.add(item),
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
            && self.0.open.grid().window(time).is_none_or(|w| w.is_closed(lateness, watermark))
    }

    fn combiner(&self) -> Option<Box<dyn Combine<K, T, A::State>>> {
        (!self.0.open.grid().has_gaps()).then(|| self.0.combiner())
    }

    fn fragments(&mut self, fragments: &mut Vec<(K, Fragment<A::State>)>) {
        self.0.fragments(fragments);
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        let Store { aggregate, open, kept, lateness, .. } = &mut self.0;
        while let Some(window) = open.first_ended(watermark) {
            open.pop(|entries, _| {
                if !window.is_closed(*lateness, watermark) {
                    kept.insert(window.start, entries.as_slice().iter().cloned().collect());
                }
                entries.for_each(|entry| fire(&**aggregate, entry, window, firing, out));
            });
        }
        let store = &mut self.0;
        store.watermark = watermark;
        store.open_from = store.open.grid().pane(watermark).start;
        if !store.kept.is_empty() {
            let unclosed = store.open.grid().pane(watermark.saturating_sub(store.lateness));
            store.forget_before(unclosed.start);
        }
    }

    fn next_firing(&self) -> Option<i64> {
        self.0.open.first().map(|window| window.end)
    }

    fn size(&self) -> StateSize {
        self.0.open.size()
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.0.save(saved);
    }

    fn restore(&mut self, key: K, piece: Saved<A::State, T>) -> bool {
        self.0.restore(key, piece)
    }
}

impl<K: Key, T, A: Aggregate<T>> Peek<K, A::Output> for Disjoint<K, T, A> {
    fn windows_of(&self, time: i64) -> impl Iterator<Item = Window> + use<K, T, A> {
        self.0.open.grid().window(time).into_iter()
    }

    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let mut panes = self.0.open.range(window.start..=window.start);
        if let Some(state) = panes.find_map(|(_, table)| table.get(key)) {
            fire(&*self.0.aggregate, (key.clone(), state.clone()), window, Firing::Early, out);
        }
    }
}
