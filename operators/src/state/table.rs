//! A hash table for the keys of one pane.
//!
//! A pane's keys are added one by one and removed all at once, so entries lie densely in a `Vec`
//! under an index of four bytes a slot. Unlike a library's table, it can be prefetched.

use std::{hash::BuildHasher, vec::Drain};

use foldhash::fast::RandomState;

use crate::{Key, fail};

const FEWEST_SLOTS: usize = 8;

pub(crate) struct Table<K, V> {
    /// Linear probing over a power of two. Zero is empty; otherwise the bits under the mask are
    /// an entry's position plus one, and those above come from its hash.
    slots: Vec<u32>,
    entries: Vec<(K, V)>,
    hasher: RandomState,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { slots: vec![0; FEWEST_SLOTS], entries: Vec::new(), hasher: RandomState::default() }
    }
}

impl<K: Key, V> FromIterator<(K, V)> for Table<K, V> {
    /// The keys must be distinct.
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut table = Self { entries: entries.into_iter().collect(), ..Self::default() };
        table.reindex();
        table
    }
}

/// A collision costs a mispredicted branch, so an index that fits in cache is kept very sparse.
fn slots_for(entries: usize) -> usize {
    let sparseness = match entries {
        0..=4096 => 8,
        4097..=262_144 => 4,
        _ => 2,
    };
    entries * sparseness
}

impl<K: Key, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub fn at(&mut self, position: usize) -> (&K, &mut V) {
        let (key, value) = &mut self.entries[position];
        (key, value)
    }

    #[inline(always)]
    pub fn hash(&self, key: &K) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline(always)]
    fn mask(&self) -> u32 {
        (self.slots.len() - 1) as u32
    }

    /// The position of the key's entry, or else the free slot where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u32, key: &K) -> Result<usize, usize> {
        let mask = self.mask();
        let mut index = hash & mask;
        loop {
            let slot = self.slots[index as usize];
            // Where the hash bits differ or the slot is empty, this is out of range.
            let position = (slot ^ (hash & !mask)).wrapping_sub(1) as usize;
            if self.entries.get(position).is_some_and(|entry| entry.0 == *key) {
                return Ok(position);
            }
            if slot == 0 {
                return Err(index as usize);
            }
            index = index.wrapping_add(1) & mask;
        }
    }

    #[inline]
    pub fn find(&self, hash: u32, key: &K) -> Option<usize> {
        self.probe(hash, key).ok()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.find(self.hash(key), key).map(|position| &self.entries[position].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.find(self.hash(key), key).map(|position| &mut self.entries[position].1)
    }

    /// Folds `input` into the key's value, or creates the value from it. Returns its position.
    #[inline(always)]
    pub fn upsert<R>(
        &mut self,
        hash: u32,
        key: K,
        input: R,
        create: impl FnOnce(R) -> V,
        update: impl FnOnce(&mut V, R),
    ) -> usize {
        match self.probe(hash, &key) {
            Ok(position) => {
                update(&mut self.entries[position].1, input);
                position
            }
            Err(index) => {
                self.entries.push((key, create(input)));
                self.slots[index] = (hash & !self.mask()) | self.entries.len() as u32;
                if slots_for(self.entries.len()) > self.slots.len() {
                    self.reindex();
                }
                self.entries.len() - 1
            }
        }
    }

    /// Sets the key's value, and returns its position.
    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.upsert(self.hash(&key), key, value, |value| value, |old, new| *old = new)
    }

    #[cold]
    fn reindex(&mut self) {
        let slots = slots_for(self.entries.len()).next_power_of_two().max(FEWEST_SLOTS);
        let Ok(mask) = u32::try_from(slots - 1) else { fail("over 2^31 keys in one window") };
        self.slots.clear();
        self.slots.resize(slots, 0);
        for (position, (key, _)) in self.entries.iter().enumerate() {
            let hash = self.hash(key);
            let mut index = hash & mask;
            while self.slots[index as usize] != 0 {
                index = index.wrapping_add(1) & mask;
            }
            self.slots[index as usize] = (hash & !mask) | (position as u32 + 1);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let before = self.entries.len();
        self.entries.retain_mut(|(key, value)| keep(key, value));
        if self.entries.len() < before {
            self.reindex();
        }
    }

    /// Empties the table. It keeps its memory, unless it was using little of it.
    pub fn drain(&mut self) -> Drain<'_, (K, V)> {
        if self.slots.len() > 16 * slots_for(self.entries.len() + 8) {
            self.slots = vec![0; FEWEST_SLOTS];
            self.entries.shrink_to_fit();
        }
        self.slots.fill(0);
        self.entries.drain(..)
    }

    /// The first step of a lookup that is to come.
    #[inline(always)]
    pub fn prefetch_slot(&self, hash: u32) {
        prefetch(self.slots.as_ptr().wrapping_add((hash & self.mask()) as usize));
    }

    /// The second step.
    #[inline(always)]
    pub fn prefetch_entry(&self, hash: u32) {
        let position = self.slots[(hash & self.mask()) as usize] & self.mask();
        let end = self.entries.as_ptr().wrapping_add(position as usize);
        prefetch(end.wrapping_sub(1));
        prefetch(end.wrapping_byte_sub(1));
    }
}

#[inline(always)]
#[allow(unsafe_code, unused_unsafe, unused_variables)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that reads nothing, so any address will do.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        hash::{Hash, Hasher},
    };

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Four keys share each hash.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    struct Colliding(u16);

    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.0 / 4).hash(state);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn behaves_as_a_plain_map(steps in vec((0..400u32, 0..600u16), 0..2000)) {
            let (mut table, mut map) = (Table::default(), BTreeMap::new());
            for (step, key) in steps {
                let key = Colliding(key);
                match step {
                    0 => {
                        let drained: BTreeMap<_, _> = table.drain().collect();
                        prop_assert_eq!(drained, std::mem::take(&mut map));
                    }
                    1..5 => {
                        table.retain(|_, sum| *sum % 2 == 0);
                        map.retain(|_, sum| *sum % 2 == 0);
                    }
                    5..100 => prop_assert_eq!(table.get(&key), map.get(&key)),
                    _ => {
                        let hash = table.hash(&key);
                        table.prefetch_slot(hash);
                        table.prefetch_entry(hash);
                        let position = table.upsert(hash, key, step, |n| n, |sum, n| *sum += n);
                        *map.entry(key).or_default() += step;
                        prop_assert_eq!(table.entries()[position], (key, map[&key]));
                    }
                }
                prop_assert_eq!(table.len(), map.len());
            }
        }
    }
}
