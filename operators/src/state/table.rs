//! A hash table for the keys of one pane.
//!
//! A pane's keys are added one by one and removed all at once, so entries lie densely in a `Vec`
//! under an index of four bytes a slot. Unlike a library's table, it can prefetch what lookups
//! that are still to come will need.

use std::{hash::BuildHasher, vec::Drain};

use foldhash::fast::RandomState;

use crate::{Key, fail, prefetch::prefetch};

const FEWEST_SLOTS: usize = 8;
const EMPTY: u32 = u32::MAX;
/// A table with no more slots is likely to be in cache.
const CACHED_SLOTS: usize = 65_536;
/// With no more entries, a table can afford a sparse index.
const SMALL: usize = 8192;
/// How many lookups ahead an entry is prefetched. Its slot is prefetched twice as far ahead.
const AHEAD: usize = 16;

pub(crate) struct Table<K, V> {
    /// Linear probing over a power of two. The bits under the mask are an entry's position, and
    /// those above come from its hash.
    slots: Vec<u32>,
    entries: Vec<(K, V)>,
    hasher: RandomState,
    /// Folds that found their key away from its first slot, since the index was last made or emptied.
    detours: usize,
}

impl<K, V> Table<K, V> {
    pub fn with_hasher(hasher: RandomState) -> Self {
        Self { slots: vec![EMPTY; FEWEST_SLOTS], entries: Vec::new(), hasher, detours: 0 }
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self::with_hasher(RandomState::default())
    }
}

impl<K: Key, V> FromIterator<(K, V)> for Table<K, V> {
    /// The keys must be distinct.
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut table = Self { entries: entries.into_iter().collect(), ..Self::default() };
        table.reindex(slots_for(table.len()));
        table
    }
}

/// Few keys should be further from home than a guess looks.
fn slots_for(entries: usize) -> usize {
    entries * if entries <= SMALL / 2 { 5 } else { 2 }
}

/// How records become the value that a table keeps for their key.
pub(crate) trait Fold<T> {
    type Value;
    fn create(&self, time: i64, record: &T) -> Self::Value;
    fn add(&self, value: &mut Self::Value, time: i64, record: &T);
}

/// A key, a time and a record.
pub(crate) type Row<'a, K, T> = (&'a K, i64, &'a T);

/// Lookups in one table that are under way.
pub(crate) struct Lookahead {
    /// Hashes, each of which becomes a guess when its slot has arrived.
    ring: [u32; 4 * AHEAD],
    done: usize,
}

impl Lookahead {
    /// `key(n)` is the key of lookup `n`, from 0, if there are that many.
    #[inline(always)]
    pub fn start<'a, K: Key, V>(table: &Table<K, V>, key: impl Fn(usize) -> Option<&'a K>) -> Self {
        let mut this = Self { ring: [0; 4 * AHEAD], done: 0 };
        let keys = (0..2 * AHEAD).map_while(key);
        let started =
            keys.enumerate().map(|(number, key)| this.fetch_slot(table, number, key)).count();
        (0..started.min(AHEAD)).for_each(|number| this.fetch_entry(table, number));
        this
    }

    /// Where the entry of the next lookup probably is. `key(n)` is the key `n` lookups after it.
    #[inline(always)]
    pub fn next<'a, K: Key, V>(
        &mut self,
        table: &Table<K, V>,
        key: impl Fn(usize) -> Option<&'a K>,
    ) -> u32 {
        if let Some(key) = key(2 * AHEAD) {
            self.fetch_slot(table, self.done + 2 * AHEAD, key);
        }
        self.fetch_entry(table, self.done + AHEAD);
        self.done += 1;
        self.ring[(self.done - 1) % self.ring.len()]
    }

    #[inline(always)]
    fn fetch_slot<K: Key, V>(&mut self, table: &Table<K, V>, number: usize, key: &K) {
        let hash = table.hash(key);
        self.ring[number % self.ring.len()] = hash;
        prefetch(table.slots.as_ptr().wrapping_add((hash & table.mask()) as usize));
    }

    #[inline(always)]
    fn fetch_entry<K: Key, V>(&mut self, table: &Table<K, V>, number: usize) {
        let guess = &mut self.ring[number % (4 * AHEAD)];
        *guess = table.likely(*guess);
        let entry = table.entries.as_ptr().wrapping_add(*guess as usize);
        prefetch(entry);
        prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
    }
}

impl<K: Key, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether lookups are likely to wait for memory.
    pub fn is_large(&self) -> bool {
        self.len() > SMALL || self.slots.len() > CACHED_SLOTS
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub fn at(&mut self, position: usize) -> (&K, &mut V) {
        let (key, value) = &mut self.entries[position];
        (key, value)
    }

    #[inline(always)]
    fn hash(&self, key: &K) -> u32 {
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
            if slot == EMPTY {
                return Err(index as usize);
            }
            // Where the hash bits differ, this is out of range.
            let position = (slot ^ (hash & !mask)) as usize;
            if self.entries.get(position).is_some_and(|entry| entry.0 == *key) {
                return Ok(position);
            }
            index = index.wrapping_add(1) & mask;
        }
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.probe(self.hash(key), key).ok().map(|position| &self.entries[position].1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.probe(self.hash(key), key).ok().map(|position| &mut self.entries[position].1)
    }

    /// Folds `input` into the key's value, or creates the value from it. Returns its position.
    #[inline(always)]
    pub fn upsert<R>(
        &mut self,
        key: K,
        input: R,
        create: impl FnOnce(R) -> V,
        update: impl FnOnce(&mut V, R),
    ) -> usize {
        let hash = self.hash(&key);
        match self.probe(hash, &key) {
            Ok(position) => {
                update(&mut self.entries[position].1, input);
                position
            }
            Err(index) => self.push(hash, index, (key, create(input))),
        }
    }

    #[inline(always)]
    fn push(&mut self, hash: u32, index: usize, entry: (K, V)) -> usize {
        let position = self.entries.len();
        self.entries.push(entry);
        self.slots[index] = (hash & !self.mask()) | position as u32;
        if slots_for(position + 1) > self.slots.len() {
            self.reindex(slots_for(self.len()));
        }
        position
    }

    /// Sets the key's value, and returns its position.
    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.upsert(key, value, |value| value, |old, new| *old = new)
    }

    /// The entry that `hash` probably names, looking at three slots without a branch. Where hash
    /// bits differ or a slot is empty, the position comes out too large to be an entry's.
    #[inline(always)]
    fn likely(&self, hash: u32) -> u32 {
        let near = self.slots.get((hash & self.mask()) as usize..).and_then(<[u32]>::first_chunk);
        let positions = near.unwrap_or(&[EMPTY; 3]).iter().map(|slot| slot ^ (hash & !self.mask()));
        positions.fold(self.len() as u32, u32::min)
    }

    /// As `get_mut`, but quicker if the guess is right.
    #[inline(always)]
    pub fn get_guessed(&mut self, guess: u32, key: &K) -> Option<&mut V> {
        if self.entries.get(guess as usize).is_some_and(|entry| entry.0 == *key) {
            return Some(&mut self.entries[guess as usize].1);
        }
        self.get_mut(key)
    }

    /// Folds in `row(0)` to `row(count - 1)`, prefetching for each.
    #[inline(always)]
    pub fn fold_ahead<'a, T: 'a>(
        &mut self,
        count: usize,
        row: impl Fn(usize) -> Row<'a, K, T>,
        by: &impl Fold<T, Value = V>,
    ) {
        let key = |number| (number < count).then(|| row(number).0);
        let mut lookahead = Lookahead::start(self, key);
        for number in 0..count {
            let guess = lookahead.next(self, |ahead| key(number + ahead));
            let (key, time, record) = row(number);
            match self.entries.get_mut(guess as usize) {
                Some(entry) if entry.0 == *key => by.add(&mut entry.1, time, record),
                _ => _ = self.fold_one((key, time, record), by),
            }
        }
    }

    /// Folds in rows, each into the table that `pick` gives for its time, for as long as each key
    /// is in its first slot. Returns the number of the first that is not. The tables must share
    /// their hasher.
    #[inline(never)]
    pub fn fold_hits<'a, const N: usize, T: 'a>(
        tables: [&mut Self; N],
        pick: impl Fn(i64) -> usize,
        mut rows: impl Iterator<Item = Row<'a, K, T>>,
        by: &impl Fold<T, Value = V>,
    ) -> Option<usize> {
        // As a function of its own, with these at hand, the loop keeps all it needs in registers.
        let hasher = tables[0].hasher.clone();
        let mut tables = tables.map(|table| {
            let mask = table.mask() as usize;
            (mask, &table.slots[..=mask], table.entries.as_mut_slice())
        });
        rows.position(|(key, time, record)| {
            let (mask, slots, entries) = &mut tables[pick(time)];
            let position = slots[hasher.hash_one(key) as usize & *mask] as usize & *mask;
            let hit = entries.get_mut(position).filter(|entry| entry.0 == *key);
            hit.map(|entry| by.add(&mut entry.1, time, record)).is_none()
        })
    }

    /// Takes a row at which `fold_hits` stopped. Each such stop is a mispredicted branch, so a
    /// small table that has many is made sparser.
    #[inline(always)]
    pub fn fold_miss<T>(&mut self, row: Row<K, T>, by: &impl Fold<T, Value = V>) {
        self.detours += usize::from(self.fold_one(row, by));
        let slots = self.slots.len();
        if self.detours > slots / 4 && slots < CACHED_SLOTS.min(48 * self.len()) {
            self.reindex(2 * slots);
        }
    }

    /// Returns whether the key was there.
    #[inline(always)]
    pub fn fold_one<T>(
        &mut self,
        (key, time, record): Row<K, T>,
        by: &impl Fold<T, Value = V>,
    ) -> bool {
        let hash = self.hash(key);
        let found = self.probe(hash, key);
        match found {
            Ok(position) => by.add(&mut self.entries[position].1, time, record),
            Err(index) => _ = self.push(hash, index, (key.clone(), by.create(time, record))),
        }
        found.is_ok()
    }

    /// Makes room for `entries` in all.
    pub fn reserve(&mut self, entries: usize) {
        self.entries.reserve_exact(entries.saturating_sub(self.entries.len()));
        if slots_for(entries) > self.slots.len() {
            self.reindex(slots_for(entries));
        }
    }

    #[cold]
    fn reindex(&mut self, slots: usize) {
        self.detours = 0;
        let slots = slots.next_power_of_two().max(FEWEST_SLOTS);
        let Ok(mask) = u32::try_from(slots - 1) else { fail("over a billion keys in one window") };
        self.slots.clear();
        self.slots.resize(slots, EMPTY);
        for (position, (key, _)) in self.entries.iter().enumerate() {
            let hash = self.hash(key);
            let mut index = hash & mask;
            while self.slots[index as usize] != EMPTY {
                index = index.wrapping_add(1) & mask;
            }
            self.slots[index as usize] = (hash & !mask) | position as u32;
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let before = self.entries.len();
        self.entries.retain_mut(|(key, value)| keep(key, value));
        if self.entries.len() < before {
            self.reindex(slots_for(self.len()));
        }
    }

    /// Empties the table. It keeps its memory, unless it was using little of it.
    pub fn drain(&mut self) -> Drain<'_, (K, V)> {
        if self.slots.len() > 16 * slots_for(self.entries.len() + 8) {
            self.slots = vec![EMPTY; FEWEST_SLOTS];
            self.entries.shrink_to_fit();
        }
        self.slots.fill(EMPTY);
        self.detours = 0;
        self.entries.drain(..)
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

    /// Its result depends on the order of the rows.
    struct Digest;

    impl Fold<()> for Digest {
        type Value = u32;

        fn create(&self, time: i64, (): &()) -> u32 {
            time as u32
        }

        fn add(&self, value: &mut u32, time: i64, (): &()) {
            *value = (*value * 31 + time as u32) % 1009;
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 12, ..Default::default() })]

        #[test]
        fn behaves_as_a_plain_map(steps in vec((0..1000u32, 0..40_000u16), 0..2000), keys in 1..40_000u16) {
            let (mut table, mut map) = (Table::default(), BTreeMap::new());
            for (step, key) in steps {
                let key = Colliding(key % keys);
                match step {
                    0 => {
                        let drained: BTreeMap<_, _> = table.drain().collect();
                        prop_assert_eq!(drained, std::mem::take(&mut map));
                    }
                    1 => {
                        table.retain(|_, sum| *sum % 2 == 0);
                        map.retain(|_, sum| *sum % 2 == 0);
                    }
                    2 => table.reserve(key.0.into()),
                    3..100 => prop_assert_eq!(table.get(&key), map.get(&key)),
                    900.. => {
                        let block: Vec<_> = (0..step as u16).map(|n| Colliding((key.0 + n % 800) % keys)).collect();
                        let rows = block.iter().zip(0..).map(|(key, time)| (key, time, &()));
                        let row = |n: usize| (&block[n], n as i64, &());
                        let mut done = if step % 2 == 0 { block.len() } else { 0 };
                        table.fold_ahead(done, row, &Digest);
                        while let Some(hits) = Table::fold_hits([&mut table], |_| 0, (done..block.len()).map(row), &Digest) {
                            table.fold_miss(row(done + hits), &Digest);
                            done += hits + 1;
                        }
                        for (&key, time, ()) in rows {
                            map.entry(key).and_modify(|v| Digest.add(v, time, &())).or_insert(time as u32);
                        }
                    }
                    _ => {
                        let guess = Lookahead::start(&table, |n| (n == 0).then_some(&key)).next(&table, |_| None);
                        prop_assert_eq!(table.get_guessed(guess, &key), map.get_mut(&key));
                        let position = table.upsert(key, step, |n| n, |sum, n| *sum += n);
                        *map.entry(key).or_default() += step;
                        prop_assert_eq!(table.entries()[position], (key, map[&key]));
                    }
                }
                prop_assert_eq!(table.len(), map.len());
            }
            prop_assert_eq!(table.drain().collect::<BTreeMap<_, _>>(), map);
        }
    }
}
