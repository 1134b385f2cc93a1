//! Pre-aggregation at the source, which steps aside when it does not pay.

use std::borrow::Borrow;

use crate::{
    END_OF_TIME, Fragment, Key, Span, StateSize,
    state::{Fold, Panes},
};

/// Records beside their keys and times.
pub struct Columns<'a, K, T> {
    /// The keys.
    pub keys: Keys<'a, K>,
    /// The times.
    pub times: &'a [i64],
    /// Where the times lie.
    pub span: Span,
    /// The records.
    pub records: &'a [T],
}

/// A key for each record.
pub enum Keys<'a, K> {
    /// Made from the records.
    Owned(&'a [K]),
    /// Parts of the records.
    Borrowed(&'a [&'a K]),
}

/// Folds records that cannot be late into fragments, ahead of the shuffle.
pub trait Combine<K, T, S>: Send {
    /// Folds in records.
    fn add(&mut self, columns: Columns<K, T>);

    /// Gives up the fragments that must reach a worker before `watermark` does.
    fn flush(&mut self, watermark: i64, ship: &mut dyn FnMut(K, Fragment<S>));

    /// How much it holds.
    fn size(&self) -> StateSize;
}

pub(crate) struct Combiner<K, V, S, F> {
    pub panes: Panes<K, V>,
    /// How long before its end the watermark can reach into a pane.
    pub reach: i64,
    pub fold: F,
    pub fragment: fn(i64, V) -> Fragment<S>,
}

impl<K: Key, V, S, F> Combiner<K, V, S, F> {
    #[inline(never)]
    fn fold<T>(&mut self, keys: &[impl Borrow<K>], times: &[i64], span: Span, records: &[T])
    where
        F: Fold<T, Value = V>,
    {
        let (times, records) = (&times[..keys.len()], &records[..keys.len()]);
        let from = move |first: usize| {
            let rows = keys[first..].iter().zip(&times[first..]).zip(&records[first..]);
            rows.map(|((key, &time), record)| (key.borrow(), time, record))
        };
        let row = move |number: usize| (keys[number].borrow(), times[number], &records[number]);
        self.panes.fold(keys.len(), (from, row), span, &self.fold);
    }
}

impl<K: Key, T, V: Send, S, F: Fold<T, Value = V> + Send> Combine<K, T, S>
    for Combiner<K, V, S, F>
{
    fn add(&mut self, Columns { keys, times, span, records }: Columns<K, T>) {
        match keys {
            Keys::Owned(keys) => self.fold(keys, times, span, records),
            Keys::Borrowed(keys) => self.fold(keys, times, span, records),
        }
    }

    fn flush(&mut self, watermark: i64, ship: &mut dyn FnMut(K, Fragment<S>)) {
        while let Some(pane) = self.panes.first_ended(watermark.saturating_add(self.reach)) {
            self.panes.pop(|entries, _| {
                entries.for_each(|(key, value)| ship(key, (self.fragment)(pane.start, value)));
            });
        }
    }

    fn size(&self) -> StateSize {
        self.panes.size()
    }
}

/// What a pane costs, in entries.
const PANE_WEIGHT: usize = 16;
/// Pre-aggregation pays where it folds at least this many records into each fragment.
const PAYING_RATIO: usize = 2;
/// The first and the longest rest, in multiples of the records of a trial that did not pay.
const RESTS: (usize, usize) = (16, 256);

/// Runs a combiner within a budget, and rests it for longer and longer while keys do not repeat.
pub struct PreAggregator<K, T, S> {
    combiner: Box<dyn Combine<K, T, S>>,
    budget: usize,
    /// Records taken and entries made in the current trial.
    taken: usize,
    made: usize,
    rest_left: usize,
    next_rest: usize,
}

impl<K, T, S> PreAggregator<K, T, S> {
    /// Lets `combiner` hold about `budget` fragments at most.
    pub fn new(combiner: Box<dyn Combine<K, T, S>>, budget: usize) -> Self {
        Self { combiner, budget, taken: 0, made: 0, rest_left: 0, next_rest: RESTS.0 }
    }

    /// Whether the next `records` should be added. If not, they are to be shipped whole.
    pub fn wants(&mut self, records: usize) -> bool {
        let wanted = self.rest_left == 0;
        self.rest_left = self.rest_left.saturating_sub(records);
        wanted
    }

    /// As [`Combine::add`], and ships what is over the budget.
    pub fn add(&mut self, columns: Columns<K, T>, ship: &mut dyn FnMut(K, Fragment<S>)) {
        let before = self.weight();
        self.taken += columns.records.len();
        self.combiner.add(columns);
        self.made += self.weight() - before;
        if self.made >= self.budget {
            if self.taken < PAYING_RATIO * self.made {
                self.rest_left = self.next_rest * self.taken;
                self.next_rest = (4 * self.next_rest).min(RESTS.1);
            } else {
                self.next_rest = RESTS.0;
            }
            (self.taken, self.made) = (0, 0);
        }
        if self.rest_left > 0 || self.weight() >= self.budget {
            self.flush(END_OF_TIME, ship);
        }
    }

    /// Gives up the fragments that must reach a worker before `watermark` does.
    pub fn flush(&mut self, watermark: i64, ship: &mut dyn FnMut(K, Fragment<S>)) {
        self.combiner.flush(watermark, ship);
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.weight() == 0
    }

    fn weight(&self) -> usize {
        let size = self.combiner.size();
        size.entries + PANE_WEIGHT * size.panes
    }
}
