//! Windows of a number of records.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{Firing, Window, Windowed, fire};
use crate::{
    END_OF_TIME, Item, Key, Operator, OrderRequirement, Output, Place, Saved, StateSize,
    TimedState, aggregate::Aggregate,
};

/// A key's window starts at every `slide`th of its records, and fires at its `size`th.
pub(super) struct Counting<K, T, A: Aggregate<T>> {
    pub size: u64,
    pub slide: u64,
    pub aggregate: Arc<A>,
    pub watermark: i64,
    pub open: HashMap<K, Unfilled<A::State>>,
}

/// A key's open windows, oldest first, with how many more records fill each.
type Unfilled<S> = VecDeque<(u64, TimedState<S>)>;

fn span<S>(window: &TimedState<S>) -> Window {
    Window { start: window.first, end: window.last.saturating_add(1) }
}

impl<K: Key, T, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Counting<K, T, A>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Arrival
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        let Item { key, time, record } = item;
        let windows = self.open.entry(key.clone()).or_default();
        let starts = windows.back().is_none_or(|(missing, _)| self.size - missing == self.slide);
        for (missing, window) in windows.iter_mut() {
            *missing -= 1;
            (window.first, window.last) = (window.first.min(time), window.last.max(time));
            self.aggregate.add(&mut window.state, &record);
        }
        if starts {
            let state = self.aggregate.create(&record);
            windows.push_back((self.size - 1, TimedState { first: time, last: time, state }));
        }
        if windows[0].0 == 0
            && let Some((_, full)) = windows.pop_front()
        {
            if windows.is_empty() {
                self.open.remove(&key);
            }
            let window = span(&full);
            fire(&*self.aggregate, (key, full.state), window, Firing::OnTime, out);
        }
    }

    fn advance(
        &mut self,
        watermark: i64,
        _: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if watermark < END_OF_TIME {
            self.watermark = watermark;
            return;
        }
        for (key, windows) in self.open.drain() {
            for (_, unfilled) in windows {
                let (window, value) = (span(&unfilled), self.aggregate.finish(unfilled.state));
                // The watermark may have long passed the window's own times.
                let result = Windowed { key: key.clone(), window, value, firing: Firing::Partial };
                out.emit(unfilled.last.max(self.watermark), result);
            }
        }
    }

    fn next_firing(&self) -> Option<i64> {
        None
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.open.len() }
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        for (key, windows) in &self.open {
            let windows = windows.iter().cloned();
            saved.extend(windows.map(|(missing, w)| (key.clone(), Saved::Counted(missing, w))));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        let Saved::Counted(missing, window) = entry else { return false };
        self.open.entry(key).or_default().push_back((missing, window));
        (1..self.size).contains(&missing)
    }
}
