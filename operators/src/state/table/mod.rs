//! A hash table whose keys are added one by one and removed all at once.
//!
//! Entries lie densely in a `Vec`, under an [`Index`]. Unlike a library's table, it can take a block
//! of lookups a step at a time, which is what `blocks.rs` does.

mod blocks;
mod index;
#[cfg(test)]
mod tests;

use std::vec::Drain;

pub(super) use blocks::BLOCK;
pub(crate) use blocks::Lookahead;

use self::index::Index;
use crate::{Key, hash::KeyHasher};

/// A table gives memory back once it has room for this many times the entries that it needed.
const SPARE_ROOM: usize = 16;

pub(crate) struct Table<K, V> {
    index: Index,
    entries: Vec<(K, V)>,
    hasher: KeyHasher,
}

/// A key's hash, and the position where its entry probably is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guess {
    hash: u32,
    position: u32,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { index: Index::default(), entries: Vec::new(), hasher: KeyHasher::default() }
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

    /// The memory that lookups touch, apart from any that keys and values own.
    pub fn bytes(&self) -> usize {
        self.index.bytes() + size_of_val(self.entries())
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
    pub fn guess(&self, key: &K) -> Guess {
        let hash = self.hasher.hash(key);
        Guess { hash, position: self.index.guess(hash) }
    }

    #[inline(always)]
    fn holds(&self, position: usize, key: &K) -> bool {
        self.entries.get(position).is_some_and(|entry| entry.0 == *key)
    }

    /// The position of the key's entry, or else the free bucket where it belongs.
    #[inline(always)]
    fn find(&self, hash: u32, key: &K) -> Result<usize, usize> {
        self.index.find(hash, |position| self.holds(position, key))
    }

    #[inline]
    pub fn position(&self, key: &K) -> Option<usize> {
        self.find(self.hasher.hash(key), key).ok()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.position(key).map(|position| &self.entries[position].1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.find(self.hasher.hash(key), key).ok().map(|position| self.at(position).1)
    }

    /// As `get_mut`, but quicker if the guess is right.
    #[inline(always)]
    pub fn get_guessed(&mut self, guess: Guess, key: &K) -> Option<&mut V> {
        let mut position = guess.position as usize;
        if !self.holds(position, key) {
            position = self.find(guess.hash, key).ok()?;
        }
        Some(self.at(position).1)
    }

    /// The position of the key's entry. If there is none, the error holds the position of a new one.
    #[inline(always)]
    pub fn find_or_add(
        &mut self,
        guess: Guess,
        key: &K,
        create: impl FnOnce() -> V,
    ) -> Result<usize, usize> {
        if self.holds(guess.position as usize, key) {
            return Ok(guess.position as usize);
        }
        self.reserve(1);
        let found = self.find(guess.hash, key);
        found.map_err(|bucket| self.push(bucket, guess.hash, (key.clone(), create())))
    }

    /// Merges `value` into the key's, or adds it. Returns its position.
    #[inline(always)]
    pub fn merge_one(&mut self, key: K, value: V, merge: impl FnOnce(&mut V, V)) -> usize {
        self.reserve(1);
        self.merge_hashed(self.hasher.hash(&key), key, value, merge)
    }

    /// There must be room for it.
    #[inline(always)]
    fn merge_hashed(
        &mut self,
        hash: u32,
        key: K,
        value: V,
        merge: impl FnOnce(&mut V, V),
    ) -> usize {
        match self.find(hash, &key) {
            Ok(position) => {
                merge(self.at(position).1, value);
                position
            }
            Err(bucket) => self.push(bucket, hash, (key, value)),
        }
    }

    /// Sets the key's value, and returns its position.
    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.merge_one(key, value, |old, new| *old = new)
    }

    #[inline(always)]
    fn push(&mut self, bucket: usize, hash: u32, entry: (K, V)) -> usize {
        let position = self.len();
        self.entries.push(entry);
        self.index.set(bucket, hash, position);
        position
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize) {
        if self.len() + more > self.index.room() {
            self.reindex(self.len() + more);
        }
    }

    #[cold]
    fn reindex(&mut self, room: usize) {
        self.index = Index::with_room(room);
        for (position, (key, _)) in self.entries.iter().enumerate() {
            self.index.add(self.hasher.hash(key), position);
        }
    }

    /// Removes the entries that `keep` refuses, and gives memory back if few are left.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let before = self.len();
        self.entries.retain_mut(|(key, value)| keep(key, value));
        if self.len() < before {
            self.reindex(self.len());
            if self.entries.capacity() > SPARE_ROOM * (self.len() + 8) {
                self.entries.shrink_to(2 * self.len());
            }
        }
    }

    /// Gives back the room of entries that are gone, apart from enough to grow as far again.
    pub fn shrink(&mut self) {
        self.entries.shrink_to(4 * self.len());
    }

    /// Empties the table. It keeps its memory, unless it was using little of it.
    pub fn drain(&mut self) -> Drain<'_, (K, V)> {
        if self.index.room() > SPARE_ROOM * (self.len() + 8) {
            self.index = Index::default();
            self.entries.shrink_to_fit();
        }
        self.index.clear();
        self.entries.drain(..)
    }
}
