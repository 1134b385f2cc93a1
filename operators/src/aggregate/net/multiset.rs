//! The values that were inserted and not retracted.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, btree_map::Entry},
    iter, mem,
};

use serde::{Deserialize, Serialize};

use crate::aggregate::compare::ascending;

/// Values in order, each with the number of times that it was inserted less the number of times
/// that it was retracted. That is negative for a retraction whose insertion is in another state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "V: Deserialize<'de> + PartialOrd"))]
pub struct Multiset<V> {
    /// No count is zero.
    counts: BTreeMap<Ascending<V>, i64>,
    /// How many of the counts are positive.
    distinct: u64,
}

impl<V: PartialOrd> Multiset<V> {
    pub(super) fn of(value: V, count: i64) -> Self {
        let mut multiset = Self { counts: BTreeMap::new(), distinct: 0 };
        multiset.add(value, count);
        multiset
    }

    pub(super) fn add(&mut self, value: V, count: i64) {
        let before = match self.counts.entry(Ascending(value)) {
            Entry::Vacant(entry) => {
                entry.insert(count);
                0
            }
            Entry::Occupied(entry) if entry.get() + count == 0 => entry.remove(),
            Entry::Occupied(mut entry) => entry.insert(entry.get() + count),
        };
        self.distinct = self.distinct + u64::from(before + count > 0) - u64::from(before > 0);
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if other.counts.len() > self.counts.len() {
            mem::swap(self, &mut other);
        }
        other.counts.into_iter().for_each(|(value, count)| self.add(value.0, count));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// How many different values it holds.
    pub fn distinct(&self) -> u64 {
        self.distinct
    }

    /// The values from the least to the greatest, and then any NaN. Each comes as often as it is
    /// held.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.counts
            .iter()
            .flat_map(|(value, &count)| iter::repeat_n(&value.0, count.max(0) as usize))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ascending<V>(V);

impl<V: PartialOrd> Ord for Ascending<V> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        ascending(&self.0, &other.0)
    }
}

impl<V: PartialOrd> PartialOrd for Ascending<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V: PartialOrd> PartialEq for Ascending<V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<V: PartialOrd> Eq for Ascending<V> {}
