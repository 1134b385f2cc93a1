//! Runs an aggregate by hand, merging its states in any order.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde::{Serialize, de::DeserializeOwned};
use weirline::{Aggregate, Bookmark};

/// Folds the records in a tree whose shape `cuts` choose, storing and reading back each branch.
fn state<T, A>(aggregate: &A, records: &[T], cuts: &[Index]) -> A::State
where
    A: Aggregate<T, State: Serialize + DeserializeOwned>,
{
    let Some((cut, cuts)) = cuts.split_first().filter(|_| records.len() > 1) else {
        let mut state = aggregate.create(&records[0]);
        records[1..].iter().for_each(|record| aggregate.add(&mut state, record));
        return state;
    };
    let (left, right) = records.split_at(1 + cut.index(records.len() - 1));
    let mut merged = state(aggregate, right, cuts);
    let stored = Bookmark::of(&state(aggregate, left, cuts)).unwrap();
    aggregate.merge(&mut merged, stored.read().unwrap());
    merged
}

/// The result of `records`, merged in the order that `cuts` choose.
pub fn result<T, A>(aggregate: A, records: &[T], cuts: &[Index]) -> A::Output
where
    A: Aggregate<T, State: Serialize + DeserializeOwned>,
{
    aggregate.finish(state(&aggregate, records, cuts))
}

/// Any order of merging.
pub fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..4)
}
