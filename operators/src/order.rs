//! Operators that put a gathered stream in order.

use std::cmp::Ordering;

use crate::{
    Item, NO_WATERMARK, Operator, OrderRequirement, Output, Place, Saved, StateSize,
    state::Timers,
    window::{Firing, Windowed},
};

/// Gives window results in order of end, start and key. Early results and late updates pass at
/// the moment they happen.
pub struct InResultOrder<K, V> {
    waiting: Timers<Windowed<K, V>>,
    watermark: i64,
}

impl<K, V> Default for InResultOrder<K, V> {
    fn default() -> Self {
        Self { waiting: Timers::default(), watermark: NO_WATERMARK }
    }
}

fn result_order<K: Ord, V>(a: &Windowed<K, V>, b: &Windowed<K, V>) -> Ordering {
    (a.window.end, a.window.start, &a.key).cmp(&(b.window.end, b.window.start, &b.key))
}

impl<K: Ord + Send, V: Send> Operator<(), Windowed<K, V>, (), Windowed<K, V>>
    for InResultOrder<K, V>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Behind
    }

    fn record(
        &mut self,
        Item { time, record, .. }: Item<(), Windowed<K, V>>,
        _: Place,
        out: &mut dyn Output<Windowed<K, V>, Windowed<K, V>>,
    ) {
        if time < self.watermark || record.firing == Firing::Early {
            out.emit(time, record);
        } else {
            self.waiting.push(time, record);
        }
    }

    fn advance(
        &mut self,
        watermark: i64,
        _: Firing,
        out: &mut dyn Output<Windowed<K, V>, Windowed<K, V>>,
    ) {
        self.watermark = watermark;
        while let Some((time, mut results)) = self.waiting.pop(watermark - 1) {
            results.sort_by(result_order);
            results.into_iter().for_each(|result| out.emit(time, result));
        }
    }

    fn next_firing(&self) -> Option<i64> {
        self.waiting.earliest().map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.waiting.len() }
    }

    fn save(
        &self,
        copy: fn(&Windowed<K, V>) -> Windowed<K, V>,
        saved: &mut Vec<((), Saved<(), Windowed<K, V>>)>,
    ) {
        saved.extend(
            self.waiting.iter().map(|(time, result)| ((), Saved::Record(time, copy(result)))),
        );
    }

    fn restore(&mut self, (): (), entry: Saved<(), Windowed<K, V>>) -> bool {
        let Saved::Record(time, result) = entry else { return false };
        self.waiting.push(time, result);
        true
    }
}

/// Passes records on, in the order that its requirement gives them.
#[derive(Clone, Debug)]
pub struct PassThrough(pub OrderRequirement);

impl<T> Operator<(), T, (), T> for PassThrough {
    fn order_requirement(&self) -> OrderRequirement {
        self.0.clone()
    }

    fn record(&mut self, item: Item<(), T>, _: Place, out: &mut dyn Output<T, T>) {
        out.emit(item.time, item.record);
    }

    fn advance(&mut self, _: i64, _: Firing, _: &mut dyn Output<T, T>) {}

    fn next_firing(&self) -> Option<i64> {
        None
    }

    fn size(&self) -> StateSize {
        StateSize::default()
    }

    fn save(&self, _: fn(&T) -> T, _: &mut Vec<((), Saved<(), T>)>) {}

    fn restore(&mut self, (): (), _: Saved<(), T>) -> bool {
        false
    }
}
