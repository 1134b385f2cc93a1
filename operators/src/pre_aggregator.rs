//! Pre-aggregation at the source, which steps aside when it does not pay.

use crate::{END_OF_TIME, NO_WATERMARK, Parcel, Span, StateSize, TimedState};

/// The fragments that each of the engine's senders may hold. A combiner that has more keys than
/// this forgets them.
pub const MOST_FRAGMENTS: usize = 1 << 18;
/// What a pane costs, in entries.
const PANE_WEIGHT: usize = 16;
/// Pre-aggregation pays where it folds at least this many records into each fragment.
pub(crate) const PAYING_RATIO: usize = 2;
/// The first and the longest rest, in multiples of the records of a trial that did not pay.
const RESTS: (usize, usize) = (16, 256);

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

/// Takes all the fragments of a list.
pub type Ship<'a, K, S> = &'a mut dyn FnMut(&mut Vec<(K, TimedState<S>)>);

/// Folds records that cannot be late into fragments, ahead of the shuffle.
pub trait Combine<K, T, S>: Send {
    /// Folds in records.
    fn add(&mut self, columns: Columns<K, T>);

    /// Gives up the fragments that must reach a worker before `watermark` does.
    fn flush(&mut self, watermark: i64, ship: Ship<K, S>);

    /// How much it holds.
    fn size(&self) -> StateSize;
}

/// Sorts records that cannot be late into [`Parcel`]s, ahead of the shuffle.
pub trait Sort<K, T>: Send {
    /// Whether the next `records` should be added.
    fn wants(&mut self, records: usize) -> bool;

    /// Takes records, and appends the parcels that they fill to `ready`. Returns false, having taken
    /// none, if they are spread over too many panes.
    fn add(&mut self, columns: &Columns<K, T>, ready: &mut Vec<Parcel>) -> bool;

    /// Appends the parcels that must reach a worker before `watermark` does.
    fn flush(&mut self, watermark: i64, ready: &mut Vec<Parcel>);

    /// Whether keys have lately repeated so often that a combiner would pay.
    fn sees_repeats(&self) -> bool;

    /// Whether it holds nothing.
    fn is_empty(&self) -> bool;
}

/// Runs a combiner within a budget, and rests it for longer and longer while keys do not repeat.
/// Meanwhile a sorter, if it has one, takes the records.
pub struct PreAggregator<K, T, S> {
    combiner: Box<dyn Combine<K, T, S>>,
    sorter: Option<Box<dyn Sort<K, T>>>,
    /// Whether the next records are for the sorter.
    sorting: bool,
    parcels: Vec<Parcel>,
    budget: usize,
    /// Records taken and entries made in the current trial.
    taken: usize,
    made: usize,
    untried: bool,
    rest_left: usize,
    next_rest: usize,
}

impl<K, T, S> PreAggregator<K, T, S> {
    /// Lets `combiner` hold about `budget` fragments at most.
    pub fn new(combiner: Box<dyn Combine<K, T, S>>, budget: usize) -> Self {
        let (sorter, sorting, parcels, [taken, made, rest_left]) = Default::default();
        Self {
            combiner,
            sorter,
            sorting,
            parcels,
            budget,
            taken,
            made,
            untried: true,
            rest_left,
            next_rest: RESTS.0,
        }
    }

    /// Gives it a sorter. Its [`parcels`](Self::parcels) must then be taken after each `add` and
    /// `flush`.
    pub fn with_sorter(self, sorter: Option<Box<dyn Sort<K, T>>>) -> Self {
        Self { sorter, ..self }
    }

    /// The parcels that are ready.
    pub fn parcels(&mut self) -> impl Iterator<Item = Parcel> {
        self.parcels.drain(..)
    }

    /// Whether the next `records` should be added. If not, they are to be shipped whole.
    pub fn wants(&mut self, records: usize) -> bool {
        let futile =
            self.sorting && self.sorter.as_ref().is_some_and(|sorter| !sorter.sees_repeats());
        let rests = self.rest_left > 0 || futile;
        self.rest_left = self.rest_left.saturating_sub(records);
        self.sorting = rests && self.sorter.as_mut().is_some_and(|sorter| sorter.wants(records));
        !rests || self.sorting
    }

    /// As [`Combine::add`], and ships what is over the budget.
    pub fn add(&mut self, columns: Columns<K, T>, ship: Ship<K, S>) {
        if let Some(sorter) = self.sorter.as_mut().filter(|_| self.sorting) {
            if !sorter.add(&columns, &mut self.parcels) {
                self.combiner.add(columns);
                self.combiner.flush(END_OF_TIME, ship);
            }
            return;
        }
        let before = self.weight();
        self.taken += columns.records.len();
        self.combiner.add(columns);
        self.made += self.weight().saturating_sub(before);
        // Where hardly a key of a quarter of the budget came twice, there are likely too many. Keys
        // that come round in turn look the same, so only a first trial ends early.
        let hopeless =
            self.untried && 4 * self.made >= self.budget && 12 * self.taken < 13 * self.made;
        if self.made >= self.budget || hopeless && self.sorter.is_some() {
            self.untried = false;
            if self.taken < PAYING_RATIO * self.made {
                self.rest_left = self.next_rest * self.taken;
                self.next_rest = (4 * self.next_rest).min(RESTS.1);
            } else {
                self.next_rest = RESTS.0;
            }
            (self.taken, self.made) = (0, 0);
        }
        let full = self.rest_left > 0 || self.weight() >= self.budget;
        self.combiner.flush(if full { END_OF_TIME } else { NO_WATERMARK }, ship);
    }

    /// Gives up the fragments that must reach a worker before `watermark` does.
    pub fn flush(&mut self, watermark: i64, ship: Ship<K, S>) {
        self.combiner.flush(watermark, ship);
        self.sorter.iter_mut().for_each(|sorter| sorter.flush(watermark, &mut self.parcels));
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.weight() == 0 && self.sorter.iter().all(|sorter| sorter.is_empty())
    }

    fn weight(&self) -> usize {
        let size = self.combiner.size();
        size.entries + PANE_WEIGHT * size.panes
    }
}
