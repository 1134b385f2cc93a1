//! A map that is ordered by time.
//!
//! A `BTreeMap` is slow to compile, again for each type of value, and a stage would have
//! several. So the tree here holds only slot numbers, and is compiled once.

use std::{
    collections::{BTreeMap, btree_map},
    ops::Range,
};

pub(crate) struct TimeMap<V> {
    index: TimeIndex,
    /// A slot that is not in use holds the default.
    slots: Vec<V>,
}

impl<V> Default for TimeMap<V> {
    fn default() -> Self {
        Self { index: TimeIndex::default(), slots: Vec::new() }
    }
}

impl<V: Default> TimeMap<V> {
    pub fn is_empty(&self) -> bool {
        self.index.slots.is_empty()
    }

    pub fn get(&self, time: i64) -> Option<&V> {
        Some(&self.slots[self.index.get(time)?])
    }

    /// The value at `time`, which is added as the default if need be.
    pub fn entry(&mut self, time: i64) -> &mut V {
        let slot = self.index.get_or_add(time);
        if slot == self.slots.len() {
            self.slots.push(V::default());
        }
        &mut self.slots[slot]
    }

    pub fn first_time(&self) -> Option<i64> {
        self.index.first_time()
    }

    /// Removes the first entry, if its time is due.
    pub fn pop_first_if(&mut self, is_due: impl FnOnce(i64) -> bool) -> Option<(i64, V)> {
        let time = self.first_time()?;
        is_due(time).then(|| (time, std::mem::take(&mut self.slots[self.index.remove_first()])))
    }

    pub fn last_mut(&mut self) -> Option<&mut V> {
        Some(&mut self.slots[self.index.last()?])
    }

    /// The first entry at or after `time`.
    pub fn first_from_mut(&mut self, time: i64) -> Option<(i64, &mut V)> {
        let (time, slot) = self.index.iter_from(time).next()?;
        Some((time, &mut self.slots[slot]))
    }

    pub fn range(&self, times: Range<i64>) -> impl Iterator<Item = &V> {
        self.index.range(times).map(|(_, slot)| &self.slots[slot])
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &V)> {
        self.iter_from(i64::MIN)
    }

    /// The entries at or after `time`.
    pub fn iter_from(&self, time: i64) -> impl Iterator<Item = (i64, &V)> {
        self.index.iter_from(time).map(|(time, slot)| (time, &self.slots[slot]))
    }
}

/// The slot of each time.
#[derive(Default)]
struct TimeIndex {
    slots: BTreeMap<i64, usize>,
    free: Vec<usize>,
}

impl TimeIndex {
    fn get(&self, time: i64) -> Option<usize> {
        self.slots.get(&time).copied()
    }

    fn get_or_add(&mut self, time: i64) -> usize {
        let unused = self.slots.len();
        *self.slots.entry(time).or_insert_with(|| self.free.pop().unwrap_or(unused))
    }

    fn remove_first(&mut self) -> usize {
        let (_, slot) = self.slots.pop_first().expect("there is a first time");
        self.free.push(slot);
        slot
    }

    fn first_time(&self) -> Option<i64> {
        self.slots.first_key_value().map(|(&time, _)| time)
    }

    fn last(&self) -> Option<usize> {
        self.slots.last_key_value().map(|(_, &slot)| slot)
    }

    fn range(&self, times: Range<i64>) -> TimeSlots<'_> {
        TimeSlots(self.slots.range(times))
    }

    fn iter_from(&self, time: i64) -> TimeSlots<'_> {
        TimeSlots(self.slots.range(time..))
    }
}

/// Times and their slots, in order.
struct TimeSlots<'a>(btree_map::Range<'a, i64, usize>);

impl Iterator for TimeSlots<'_> {
    type Item = (i64, usize);

    fn next(&mut self) -> Option<(i64, usize)> {
        self.0.next().map(|(&time, &slot)| (time, slot))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_behaves_as_a_btree_map(steps in prop::collection::vec((0..4, 0..12_i64), 0..100)) {
            let (mut map, mut plain) = (TimeMap::<u32>::default(), BTreeMap::<i64, u32>::new());
            for (step, time) in steps {
                match step {
                    0 => prop_assert_eq!(map.get(time), plain.get(&time)),
                    1 => {
                        let first = plain.first_entry().filter(|first| *first.key() <= time);
                        let first = first.map(|first| first.remove_entry());
                        prop_assert_eq!(map.pop_first_if(|first| first <= time), first);
                    }
                    _ => {
                        *map.entry(time) += 1;
                        *plain.entry(time).or_default() += 1;
                    }
                }
                prop_assert!(map.iter().eq(plain.iter().map(|(&time, value)| (time, value))));
                prop_assert!(map.range(0..time).eq(plain.range(0..time).map(|(_, value)| value)));
                let next = plain.range_mut(time..).next().map(|(&time, value)| (time, value));
                prop_assert_eq!(map.first_from_mut(time), next);
                prop_assert_eq!(map.last_mut(), plain.values_mut().last());
            }
        }
    }
}
