//! A hash table whose keys are added one by one and removed all at once.
//!
//! Entries lie densely in a `Vec`, under an [`Index`]. Unlike a library's table, it can take a block
//! of lookups a step at a time: hash them all, guess all their positions, then use each. They wait
//! for memory together that way, and short steps keep the processor busier than one long one.

use std::vec::Drain;

use super::index::Index;
use crate::{Key, hash::KeyHasher, prefetch::prefetch, vectorised};

/// With no more entries, a table that is in use is likely to be in cache.
const SMALL: usize = 16_384;
/// How many lookups ahead an entry is prefetched. The processor drops some of a longer burst.
const AHEAD: usize = 16;
/// How many lookups are taken together.
pub(super) const BLOCK: usize = 256;

pub(crate) struct Table<K, V> {
    index: Index,
    entries: Vec<(K, V)>,
    hasher: KeyHasher,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        let (index, entries, hasher) = Default::default();
        Self { index, entries, hasher }
    }
}

impl<K: Key, V> From<Vec<(K, V)>> for Table<K, V> {
    /// The keys must be distinct.
    fn from(entries: Vec<(K, V)>) -> Self {
        let mut table = Self { entries, ..Self::default() };
        table.reindex(table.len());
        table
    }
}

impl<K: Key, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    #[inline(always)]
    pub fn at(&mut self, position: usize) -> (&K, &mut V) {
        let (key, value) = &mut self.entries[position];
        (key, value)
    }

    #[inline(always)]
    fn hash(&self, key: &K) -> u32 {
        self.hasher.hash(key)
    }

    #[inline(always)]
    fn holds(&self, position: usize, key: &K) -> bool {
        self.entries.get(position).is_some_and(|entry| entry.0 == *key)
    }

    /// The position of the key's entry, or else the free slot where it belongs.
    #[inline(always)]
    fn find(&self, hash: u32, key: &K) -> Result<usize, usize> {
        self.index.find(hash, |position| self.holds(position, key))
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.find(self.hash(key), key).ok().map(|position| &self.entries[position].1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.find(self.hash(key), key).ok().map(|position| self.at(position).1)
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
        self.reserve(1);
        self.upsert_hashed(self.hash(&key), key, input, create, update)
    }

    /// There must be room for it.
    #[inline(always)]
    fn upsert_hashed<R>(
        &mut self,
        hash: u32,
        key: K,
        input: R,
        create: impl FnOnce(R) -> V,
        update: impl FnOnce(&mut V, R),
    ) -> usize {
        match self.find(hash, &key) {
            Ok(position) => {
                update(self.at(position).1, input);
                position
            }
            Err(slot) => self.push(slot, hash, (key, create(input))),
        }
    }

    #[inline(always)]
    fn push(&mut self, slot: usize, hash: u32, entry: (K, V)) -> usize {
        let position = self.len();
        self.entries.push(entry);
        self.index.set(slot, hash, position);
        position
    }

    /// Sets the key's value, and returns its position.
    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.upsert(key, value, |value| value, |old, new| *old = new)
    }

    /// The position of the key's entry, looking first at a guess. If there is none, it is an error
    /// that holds the position of a new one.
    #[inline(always)]
    pub fn find_or_add(
        &mut self,
        guess: Option<u32>,
        key: &K,
        create: impl FnOnce() -> V,
    ) -> Result<usize, usize> {
        if let Some(guess) = guess.filter(|&guess| self.holds(guess as usize, key)) {
            return Ok(guess as usize);
        }
        self.reserve(1);
        let hash = self.hash(key);
        self.find(hash, key).map_err(|slot| self.push(slot, hash, (key.clone(), create())))
    }

    #[inline(always)]
    pub fn reserve(&mut self, more: usize) {
        if self.len() + more > self.index.room() {
            self.reindex(self.len() + more);
        }
    }

    #[cold]
    fn reindex(&mut self, room: usize) {
        self.index = Index::with_room(room);
        for (position, (key, _)) in self.entries.iter().enumerate() {
            let hash = self.hash(key);
            if let Err(slot) = self.index.find(hash, |_| false) {
                self.index.set(slot, hash, position);
            }
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let before = self.len();
        self.entries.retain_mut(|(key, value)| keep(key, value));
        if self.len() < before {
            self.reindex(self.len());
        }
    }

    /// Empties the table. It keeps its memory, unless it was using little of it.
    pub fn drain(&mut self) -> Drain<'_, (K, V)> {
        if self.index.room() > 16 * (self.len() + 8) {
            self.index = Index::default();
            self.entries.shrink_to_fit();
        }
        self.index.clear();
        self.entries.drain(..)
    }
}

/// Lookups by the block. A table is `cold` if it has not been used lately.
impl<K: Key, V> Table<K, V> {
    #[inline(always)]
    fn hash_each<'a>(&self, keys: impl Iterator<Item = &'a K>, hashes: &mut [u32], fetch: bool) {
        let (hasher, pairs) = (self.hasher.clone(), keys.zip(hashes));
        if fetch {
            for (key, hash) in pairs {
                *hash = hasher.hash(key);
                self.index.prefetch(*hash);
            }
        } else {
            vectorised(
                #[inline(always)]
                move || pairs.for_each(|(key, hash)| *hash = hasher.hash(key)),
            );
        }
    }

    /// Turns hashes into the positions that they probably name.
    #[inline(always)]
    fn guess_each(&self, hashes: &mut [u32], fetch: bool) {
        self.index.guess_each(hashes);
        if fetch {
            hashes.iter().take(AHEAD).for_each(|&guess| self.prefetch(guess));
        }
    }

    #[inline(always)]
    fn prefetch(&self, guess: u32) {
        // A guess that is out of range must not send the processor after an unmapped page.
        let entry = self.entries.as_ptr().wrapping_add(self.len().min(guess as usize));
        prefetch(entry);
        if size_of::<(K, V)>() > 8 {
            prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
        }
    }

    /// The guess of this turn. It prefetches for a later one.
    #[inline(always)]
    fn ahead(&self, guesses: &[u32], turn: usize) -> u32 {
        if let Some(&later) = guesses.get(turn + AHEAD) {
            self.prefetch(later);
        }
        guesses[turn]
    }

    /// Gives the position where each key's entry probably is.
    #[inline(always)]
    fn guess<'a>(&self, keys: impl Iterator<Item = &'a K>, guesses: &mut [u32], cold: bool) {
        self.hash_each(
            keys,
            guesses,
            cold || std::mem::needs_drop::<K>() || self.len() > 8 * SMALL,
        );
        self.guess_each(guesses, cold || self.len() > SMALL);
    }

    /// As `guess`, where each key has a table of its own.
    #[inline(always)]
    pub fn guess_across<'a>(
        lookups: impl Iterator<Item = (&'a Self, &'a K)> + Clone,
        guesses: &mut [u32],
    ) where
        V: 'a,
    {
        for ((table, key), hash) in lookups.clone().zip(&mut *guesses) {
            *hash = table.hash(key);
            table.index.prefetch(*hash);
        }
        for ((table, _), guess) in lookups.zip(guesses) {
            *guess = table.index.guess(*guess);
            table.prefetch(*guess);
        }
    }

    /// As `get_mut`, but quicker if the guess is right.
    #[inline(always)]
    pub fn get_guessed(&mut self, guess: u32, key: &K) -> Option<&mut V> {
        if self.holds(guess as usize, key) {
            Some(self.at(guess as usize).1)
        } else {
            self.get_mut(key)
        }
    }

    /// Gives `take` each of `rows` whose key is here, with its value. Most of those that are not
    /// are passed over without a branch.
    #[inline(always)]
    pub fn find_each<X>(&mut self, rows: &[(K, X)], mut take: impl FnMut(&(K, X), &mut V)) {
        let mut hashes = [0; BLOCK];
        for rows in rows.chunks(BLOCK) {
            self.hash_each(rows.iter().map(|(key, _)| key), &mut hashes, true);
            let (mut guesses, mut maybe, mut count) = (hashes, [0; BLOCK], 0);
            self.index.guess_each(&mut guesses[..rows.len()]);
            for turn in 0..rows.len() {
                self.prefetch(guesses[turn]);
                maybe[count % BLOCK] = turn as u8;
                let guessed = (guesses[turn] as usize) < self.len();
                count += usize::from(guessed | self.index.is_crowded(hashes[turn]));
            }
            for turn in maybe[..count].iter().map(|&turn| usize::from(turn)) {
                if let Some(value) = self.get_guessed(guesses[turn], &rows[turn].0) {
                    take(&rows[turn], value);
                }
            }
        }
    }

    /// Gives `take` the next `count` of `rows`, each with the table and a guess at its position.
    #[inline(always)]
    pub fn visit<X>(
        &mut self,
        rows: &mut Drain<(K, X)>,
        count: usize,
        cold: bool,
        mut take: impl FnMut(&mut Self, u32, K, X),
    ) {
        for done in (0..count).step_by(BLOCK) {
            let guesses = &mut [0; BLOCK][..BLOCK.min(count - done)];
            self.guess(rows.as_slice().iter().map(|(key, _)| key), guesses, cold);
            let next = rows.as_slice().as_ptr().wrapping_add(BLOCK);
            for (turn, (key, row)) in rows.take(guesses.len()).enumerate() {
                prefetch(next.wrapping_add(turn));
                take(self, self.ahead(guesses, turn), key, row);
            }
        }
    }

    /// Merges in the next `count` of `rows`, each as the value that `value` makes of it.
    #[inline(always)]
    pub fn merge<X: Clone>(
        &mut self,
        rows: &mut Drain<(K, X)>,
        count: usize,
        value: impl Fn(X) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        if !std::mem::needs_drop::<(K, X)>() {
            self.merge_copies(&rows.as_slice()[..count], &[], false, value, merge);
            return rows.take(count).for_each(drop);
        }
        self.visit(rows, count, true, |table, guess, key, row| match guess as usize {
            guess if table.holds(guess, &key) => merge(table.at(guess).1, value(row)),
            _ => _ = table.upsert(key, value(row), |value| value, &merge),
        });
    }

    /// As `merge`, for rows that are cheap to copy. Meanwhile `next` is prefetched.
    ///
    /// A branch on whether each key is new could not be predicted, so the known ones go first.
    #[inline(never)]
    pub fn merge_copies<X: Clone>(
        &mut self,
        rows: &[(K, X)],
        next: &[(K, X)],
        cold: bool,
        value: impl Fn(X) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        let (mut hashes, mut next) = ([0; BLOCK], next.as_ptr());
        for rows in rows.chunks(BLOCK) {
            self.reserve(rows.len());
            let cold = cold || self.len() > 2 * SMALL;
            self.hash_each(rows.iter().map(|(key, _)| key), &mut hashes, cold);
            let (mut guesses, len) = (hashes, self.len());
            self.index.guess_each(&mut guesses[..rows.len()]);
            let words = guesses.as_chunks::<64>().0.iter().zip(hashes.as_chunks::<64>().0);
            for (rows, (guesses, hashes)) in rows.chunks(64).zip(words) {
                if cold {
                    guesses.iter().for_each(|&guess| self.prefetch(guess));
                }
                let all = u64::MAX >> (64 - rows.len());
                let known = all & below(guesses, len as u32);
                let (mut others, entries) = (all & !known, self.entries.as_mut_slice());
                for turn in ones(known) {
                    prefetch(next.wrapping_add(turn));
                    let ((key, row), entry) = (&rows[turn], &mut entries[guesses[turn] as usize]);
                    if entry.0 == *key {
                        merge(&mut entry.1, value(row.clone()));
                    } else {
                        others |= 1 << turn;
                    }
                }
                for turn in ones(others) {
                    prefetch(next.wrapping_add(turn));
                    let (key, row) = rows[turn].clone();
                    self.upsert_hashed(hashes[turn], key, value(row), |value| value, &merge);
                }
                next = next.wrapping_add(64);
            }
        }
    }
}

/// A bit for each of `numbers` that is below `limit`.
fn below(numbers: &[u32; 64], limit: u32) -> u64 {
    let bit = move |(place, &number)| u64::from(number < limit) << place;
    vectorised(
        #[inline(always)]
        move || numbers.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit),
    )
}

/// The places of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize % 64);
        bits &= bits.wrapping_sub(1);
        place
    })
}

impl<K: Key> Table<K, ()> {
    /// Gives the position of the key of each of `rows`, and adds those that are new.
    #[inline(never)]
    pub fn number<X>(&mut self, rows: &[X], key: impl Fn(&X) -> &K, positions: &mut Vec<u32>) {
        positions.resize(rows.len(), 0);
        for (rows, positions) in rows.chunks(BLOCK).zip(positions.chunks_mut(BLOCK)) {
            self.guess(rows.iter().map(&key), positions, false);
            if self.len() > SMALL {
                for (turn, key) in rows.iter().map(&key).enumerate() {
                    if !self.holds(self.ahead(positions, turn) as usize, key) {
                        positions[turn] = self.number_one(key);
                    }
                }
                continue;
            }
            let mut unchecked = rows.iter().map(&key).zip(positions);
            while let Some((key, position)) =
                unchecked.find(|(key, guess)| !self.holds(**guess as usize, key))
            {
                *position = self.number_one(key);
            }
        }
    }

    #[cold]
    fn number_one(&mut self, key: &K) -> u32 {
        self.find_or_add(None, key, || ()).unwrap_or_else(|new| new) as u32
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

    /// Its result depends on the order of the values.
    fn digest(value: &mut u32, other: u32) {
        *value = (*value * 31 + other) % 1009;
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 12, ..Default::default() })]

        #[test]
        fn behaves_as_a_plain_map(steps in vec((0..1000u32, 0..40_000u16), 0..2000), keys in 1..40_000u16) {
            let (mut table, mut map) = (Table::default(), BTreeMap::new());
            for (step, key) in steps {
                let key = Colliding(key % keys);
                let block = || Vec::from_iter((0..step).map(|n| (Colliding((key.0 + n as u16 % 800) % keys), n)));
                match step {
                    0 => {
                        let drained: BTreeMap<_, _> = table.drain().collect();
                        prop_assert_eq!(drained, std::mem::take(&mut map));
                    }
                    1 => {
                        table.retain(|_, sum| *sum % 2 == 0);
                        map.retain(|_, sum| *sum % 2 == 0);
                    }
                    2 => table = Vec::from_iter(table.drain()).into(),
                    3..100 => prop_assert_eq!(table.get(&key), map.get(&key)),
                    880..900 => {
                        let mut found = Vec::new();
                        table.find_each(&block(), |&(_, n), &mut value| found.push((n, value)));
                        let expected = block().into_iter().filter_map(|(key, n)| Some((n, *map.get(&key)?)));
                        prop_assert_eq!(found, Vec::from_iter(expected));
                    }
                    900.. => {
                        let (mut rows, count) = (block(), step as usize - 7);
                        let mut rows = rows.drain(..);
                        table.merge(&mut rows, count, |n| n, digest);
                        prop_assert_eq!(rows.len(), 7);
                        // Rows that own something take another way.
                        let mut boxed = Vec::from_iter(block().into_iter().map(|(key, n)| (key, Box::new(n))));
                        table.merge(&mut boxed.drain(..), count, |n| *n, digest);
                        for &(key, n) in &block()[..count].repeat(2) {
                            map.entry(key).and_modify(|value| digest(value, n)).or_insert(n);
                        }
                    }
                    _ => {
                        let mut guess = [0];
                        Table::guess_across([(&table, &key)].into_iter(), &mut guess);
                        let found = table.find_or_add(Some(guess[0]), &key, || 0);
                        prop_assert_eq!(found.is_ok(), map.contains_key(&key));
                        let position = table.upsert(key, step, |n| n, |sum, n| *sum += n);
                        *map.entry(key).or_default() += step;
                        prop_assert_eq!(found.unwrap_or_else(|new| new), position);
                        prop_assert_eq!(table.entries()[position], (key, map[&key]));
                    }
                }
                prop_assert_eq!(table.len(), map.len());
            }
            prop_assert_eq!(table.drain().collect::<BTreeMap<_, _>>(), map);
        }

        #[test]
        fn numbers_keys_in_the_order_that_they_first_come(blocks in vec(vec(0..60_000u16, 0..3000), 0..24)) {
            let (mut table, mut map, mut numbers) = (Table::default(), BTreeMap::new(), Vec::new());
            for block in blocks {
                let keys = Vec::from_iter(block.into_iter().map(Colliding));
                table.number(&keys, |key| key, &mut numbers);
                let number = |&key| {
                    let next = map.len() as u32;
                    *map.entry(key).or_insert(next)
                };
                prop_assert_eq!(&numbers, &Vec::from_iter(keys.iter().map(number)));
            }
        }
    }
}
