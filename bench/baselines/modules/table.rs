//! In place of `state/table/`: the standard library's table (hashbrown) with foldhash. Callers need
//! positions, so it maps each key to its place in a `Vec`.

use std::{collections::hash_map::Entry, vec::Drain};

use foldhash::HashMap;

use crate::Key;

pub(crate) const BLOCK: usize = 256;

#[derive(Clone, Copy, Default)]
pub(crate) struct Guess;

#[derive(Default)]
pub(crate) struct Lookahead;

pub(crate) struct Table<K, V> {
    positions: HashMap<K, u32>,
    entries: Vec<(K, V)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { positions: HashMap::default(), entries: Vec::new() }
    }
}

impl<K: Key, V> From<Vec<(K, V)>> for Table<K, V> {
    fn from(entries: Vec<(K, V)>) -> Self {
        Self { positions: entries.iter().map(|(key, _)| key.clone()).zip(0..).collect(), entries }
    }
}

impl<K: Key, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// As the engine's own table counts them, so that senders choose the same modes.
    pub fn bytes(&self) -> usize {
        2 * size_of::<u32>() * self.positions.capacity() + size_of_val(self.entries())
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub fn at(&mut self, position: usize) -> (&K, &mut V) {
        let (key, value) = &mut self.entries[position];
        (key, value)
    }

    pub fn guess(&self, _: &K) -> Guess {
        Guess
    }

    pub fn guess_across<'a>(_: impl Iterator<Item = (&'a Self, &'a K)>, _: &mut [Guess])
    where
        V: 'a,
    {
    }

    pub fn guess_next<R>(&self, _: &[R], _: impl Fn(&R) -> &K, _: &mut Lookahead) -> Guess {
        Guess
    }

    pub fn prefetch(&self, position: u32) {
        crate::prefetch::prefetch(self.entries.as_ptr().wrapping_add(position as usize));
    }

    pub fn position(&self, key: &K) -> Option<usize> {
        self.positions.get(key).map(|&position| position as usize)
    }

    pub fn shrink(&mut self) {
        self.entries.shrink_to(4 * self.len());
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries[*self.positions.get(key)? as usize].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries[*self.positions.get(key)? as usize].1)
    }

    pub fn get_guessed(&mut self, _: Guess, key: &K) -> Option<&mut V> {
        self.get_mut(key)
    }

    #[inline(always)]
    pub fn find_or_add(
        &mut self,
        _: Guess,
        key: &K,
        create: impl FnOnce() -> V,
    ) -> Result<usize, usize> {
        match self.positions.get(key) {
            Some(&position) => Ok(position as usize),
            None => Err(self.insert(key.clone(), create())),
        }
    }

    #[inline(always)]
    pub fn merge_one(&mut self, key: K, value: V, merge: impl FnOnce(&mut V, V)) -> usize {
        match self.positions.entry(key) {
            Entry::Occupied(found) => {
                merge(&mut self.entries[*found.get() as usize].1, value);
                *found.get() as usize
            }
            Entry::Vacant(vacant) => {
                self.entries.push((vacant.key().clone(), value));
                *vacant.insert(self.entries.len() as u32 - 1) as usize
            }
        }
    }

    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.merge_one(key, value, |old, new| *old = new)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.entries.retain_mut(|(key, value)| keep(key, value));
        if self.len() < self.positions.len() {
            *self = std::mem::take(&mut self.entries).into();
        }
    }

    pub fn drain(&mut self) -> Drain<'_, (K, V)> {
        self.positions.clear();
        self.entries.drain(..)
    }

    pub fn visit<X>(
        &mut self,
        rows: Drain<(K, X)>,
        _: bool,
        mut take: impl FnMut(&mut Self, Guess, K, X),
    ) {
        rows.for_each(|(key, value)| take(self, Guess, key, value));
    }

    pub fn find_each<R>(
        &mut self,
        rows: &[R],
        key: impl Fn(&R) -> &K,
        mut take: impl FnMut(&R, &mut V),
    ) {
        for row in rows {
            self.get_mut(key(row)).into_iter().for_each(|value| take(row, value));
        }
    }

    pub fn merge<X>(
        &mut self,
        rows: Vec<(K, X)>,
        _: &[(K, X)],
        _: bool,
        widen: impl Fn(X) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        rows.into_iter().for_each(|(key, row)| _ = self.merge_one(key, widen(row), &merge));
    }
}

impl<K: Key> Table<K, ()> {
    pub fn number<R>(&mut self, rows: &[R], key: impl Fn(&R) -> &K, positions: &mut Vec<u32>) {
        let number =
            |row| self.find_or_add(Guess, key(row), || ()).unwrap_or_else(|new| new) as u32;
        positions.clear();
        positions.extend(rows.iter().map(number));
    }
}
