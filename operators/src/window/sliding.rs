//! Windows that overlap. A record updates one pane, whatever the overlap.

use std::sync::Arc;

use super::{
    Firing, Grid, ResultBatch, Window, Windowed,
    early::Peek,
    fire,
    fixed::{Store, keep_all},
    two_stacks::TwoStacks,
};
use crate::{
    Emit, Item, Key, Operator, OrderRequirement, Output, Partials, Place, PreAggregator, Router,
    Saved, StateSize,
    aggregate::{Aggregate, absorb},
    state::Table,
};

pub(super) struct Overlapping<K, T, A: Aggregate<T>> {
    grid: Grid,
    store: Store<K, T, A>,
    /// The panes before `store.open_from` that the next window holds, by key.
    queues: Table<K, TwoStacks<A::State>>,
    /// The reading at the start of the first window that has not ended.
    next: i128,
}

#[inline(always)]
fn queue_of<K: Key, S: Clone>(queues: &mut Table<K, TwoStacks<S>>, key: K) -> &mut TwoStacks<S> {
    let position = queues.merge_one(key, TwoStacks::new(), |_, _| {});
    queues.at(position).1
}

impl<K: Key, T, A: Aggregate<T>> Overlapping<K, T, A> {
    pub fn new(grid: Grid, aggregate: Arc<A>, lateness: i64) -> Self {
        let store = Store::new(grid.clone(), aggregate, lateness);
        Self { next: grid.first_start(store.watermark), grid, store, queues: Table::default() }
    }

    /// The reading at the start of the first window that has not fired and holds data.
    fn next_with_data(&self) -> Option<i128> {
        match self.queues.len() {
            0 => {
                self.store.open.first().map(|pane| self.grid.first_start(pane.start).max(self.next))
            }
            _ => Some(self.next),
        }
    }

    fn first_unclosed(&self) -> i128 {
        self.grid.first_start(self.store.watermark.saturating_sub(self.store.lateness))
    }

    /// Fires the key's windows that hold `time`, have ended, and are not closed. A queue slides over
    /// the kept panes, so that each is looked at once however many of the windows hold it.
    fn fire_again(&self, key: &K, time: i64, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let first = self.grid.first_start(time).max(self.first_unclosed());
        let last = self.grid.last_start(time).min(self.next - 1);
        let (aggregate, mut queue) = (&*self.store.aggregate, TwoStacks::new());
        let mut panes = self.store.kept.iter_from(self.grid.window(first).start).peekable();
        let mut results = ResultBatch::new(aggregate, Firing::LateUpdate, out);
        for window in self.grid.windows(first, last) {
            queue.slide_to(aggregate, window.start.into());
            while let Some((start, table)) = panes.next_if(|&(start, _)| start < window.end) {
                if let Some(state) = table.get(key) {
                    queue.add(aggregate, start, state.clone());
                }
            }
            if let Some(state) = queue.total(aggregate, window.start) {
                results.push(key.clone(), state, window);
            }
        }
        results.flush();
    }

    fn fire(&mut self, start: i128, firing: Firing, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let Store { aggregate, open, kept, lateness, .. } = &mut self.store;
        let (aggregate, window) = (&**aggregate, self.grid.window(start));
        self.queues.entries().iter().for_each(|(_, queue)| queue.prefetch());
        while let Some(pane) = open.first_ended(window.end) {
            // Ends that saturate look alike, so the start has to tell.
            if i128::from(pane.start) >= self.grid.end_time(start) {
                break;
            }
            open.pop(|entries| {
                if *lateness > 0 {
                    keep_all(kept.entry(pane.start), entries.as_slice());
                }
                for (key, state) in entries {
                    queue_of(&mut self.queues, key).add(aggregate, pane.start, state);
                }
            });
        }
        self.next = start + self.grid.slide();
        let next_start = self.grid.time_of(self.next);
        let mut results = ResultBatch::new(aggregate, firing, out);
        self.queues.retain(|key, queue| {
            if let Some(state) = queue.total(aggregate, window.start) {
                results.push(key.clone(), state, window);
            }
            queue.slide_to(aggregate, next_start)
        });
        results.flush();
    }
}

impl<K: Key, T, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Overlapping<K, T, A>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Overdue(self.grid.clone())
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if item.time >= self.store.open_from {
            self.store.open.add(&item);
            return;
        }
        if self.is_late(item.time, self.store.watermark) {
            return self.store.late(item, out);
        }
        let Item { key, time, record } = item;
        let (pane, last) = (self.grid.pane(time), self.grid.last_start(time));
        let state = self.store.aggregate.create(&record);
        if self.store.lateness > 0 {
            self.store.keep(pane.start, key.clone(), state.clone());
            self.fire_again(&key, time, out);
        }
        if last >= self.next {
            queue_of(&mut self.queues, key).add(&*self.store.aggregate, pane.start, state);
        }
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        self.store.add_open(items);
        items.drain(..).for_each(|item| self.record(item, Place::FIRST, out));
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.grid.window(self.grid.last_start(time)).is_closed(self.store.lateness, watermark)
    }

    fn pre_aggregator(&self, router: Router) -> Option<PreAggregator<K, T, A::State>> {
        Some(self.store.pre_aggregator(router))
    }

    fn merge(&mut self, router: Router, partials: Partials<K, A::State>) {
        self.store.merge(router, partials);
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        while let Some(start) =
            self.next_with_data().filter(|&s| self.grid.window(s).end <= watermark)
        {
            self.fire(start, firing, out);
        }
        self.next = self.grid.first_start(watermark);
        self.store.watermark = watermark;
        self.store.open_from = self.grid.window(self.next - self.grid.slide()).end;
        if !self.store.kept.is_empty() {
            self.store.forget_before(self.grid.window(self.first_unclosed()).start);
        }
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        self.grid.last_result_time(last_time)
    }

    fn next_firing(&self) -> Option<i64> {
        self.next_with_data().map(|start| self.grid.window(start).end)
    }

    fn size(&self) -> StateSize {
        let (open, queues) = (self.store.open.size(), self.queues.len());
        StateSize { panes: open.panes + queues.min(1), entries: open.entries + queues }
    }

    fn compact(&mut self) {
        self.store.open.compact();
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        self.store.save(saved);
        for (key, queue) in self.queues.entries() {
            saved.extend(queue.save().map(|entry| (key.clone(), entry)));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        match entry {
            Saved::Suffix(start, state) => {
                queue_of(&mut self.queues, key).restore_suffix(start, state)
            }
            Saved::Pane(start, state) if start < self.store.open_from => {
                queue_of(&mut self.queues, key).add(&*self.store.aggregate, start, state);
            }
            entry => return self.store.restore(key, entry),
        }
        true
    }
}

impl<K: Key, T, A: Aggregate<T>> Peek<K, A::Output> for Overlapping<K, T, A> {
    fn windows_of(&self, _: &K, time: i64) -> impl Iterator<Item = Window> + use<K, T, A> {
        self.grid.windows_of(time)
    }

    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let aggregate = &*self.store.aggregate;
        let mut all = self.queues.get(key).and_then(|queue| queue.total(aggregate, window.start));
        for state in self.store.open.values(window.start..window.end, key) {
            absorb(aggregate, &mut all, state.clone());
        }
        if let Some(all) = all {
            fire(aggregate, (key.clone(), all), window, Firing::Early, out);
        }
    }
}
