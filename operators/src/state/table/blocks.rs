//! Lookups by the block: hash all of its keys, guess all their positions, then use each guess.
//!
//! The lookups of a block wait for memory together, and short steps keep the processor busier than
//! one long one. A table is *cold* if it has not been used lately, so that even a small one is worth
//! prefetching.

use std::vec::Drain;

use super::{Guess, Table};
use crate::{Key, cache::L2_BYTES, prefetch::prefetch, vectorised};

/// How many lookups are taken together.
pub(crate) const BLOCK: usize = 256;
/// How many lookups ahead an entry is prefetched. The processor drops some of a longer burst.
const AHEAD: usize = 16;
/// As many as the bits of a mask.
const LANES: usize = u64::BITS as usize;

/// The [`Guess`]es of a block, in columns.
struct Guesses {
    hashes: [u32; BLOCK],
    positions: [u32; BLOCK],
    /// Whether the entries are likely to be out of cache.
    prefetches: bool,
}

impl Guesses {
    const NEW: Self = Self { hashes: [0; BLOCK], positions: [0; BLOCK], prefetches: false };

    #[inline(always)]
    fn get(&self, row: usize) -> Guess {
        Guess { hash: self.hashes[row % BLOCK], position: self.positions[row % BLOCK] }
    }
}

/// The guesses that have been made for the rows that come next, in one list of rows.
pub(crate) struct Lookahead {
    guesses: Guesses,
    next: usize,
}

impl Default for Lookahead {
    fn default() -> Self {
        Self { guesses: Guesses::NEW, next: BLOCK }
    }
}

impl<K: Key, V> Table<K, V> {
    /// The guess for the first of `rows`, for a caller that asks for each in turn, and may change the
    /// table in between.
    #[inline(always)]
    pub fn guess_next<R>(
        &self,
        rows: &[R],
        key: impl Fn(&R) -> &K,
        ahead: &mut Lookahead,
    ) -> Guess {
        if ahead.next >= BLOCK {
            self.look_ahead(rows, key, ahead);
        }
        let row = ahead.next;
        ahead.next += 1;
        self.prefetch_after(row, &ahead.guesses);
        ahead.guesses.get(row)
    }

    #[inline(never)]
    fn look_ahead<R>(&self, rows: &[R], key: impl Fn(&R) -> &K, ahead: &mut Lookahead) {
        // Whatever else an operator streams through the cache pushes even a small index out.
        let is_cold = self.index.bytes() > L2_BYTES / 2;
        self.guess_block(&rows[..BLOCK.min(rows.len())], key, is_cold, &mut ahead.guesses);
        ahead.next = 0;
    }

    /// The first two steps, for a block of `rows`.
    #[inline(always)]
    fn guess_block<R>(&self, rows: &[R], key: impl Fn(&R) -> &K, is_cold: bool, to: &mut Guesses) {
        let (hasher, pairs) = (self.hasher.clone(), rows.iter().map(key).zip(&mut to.hashes));
        if is_cold || std::mem::needs_drop::<K>() || self.index.bytes() > 2 * L2_BYTES {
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
        self.index.guess_each(&to.hashes[..rows.len()], &mut to.positions);
        to.prefetches = is_cold || self.bytes() > L2_BYTES;
        if to.prefetches {
            to.positions[..AHEAD].iter().for_each(|&position| self.prefetch(position));
        }
    }

    /// The same, where each key has a table of its own.
    #[inline(always)]
    pub fn guess_across<'a>(
        lookups: impl Iterator<Item = (&'a Self, &'a K)> + Clone,
        guesses: &mut [Guess],
    ) where
        V: 'a,
    {
        for ((table, key), guess) in lookups.clone().zip(&mut *guesses) {
            guess.hash = table.hasher.hash(key);
            table.index.prefetch(guess.hash);
        }
        for ((table, _), guess) in lookups.zip(guesses) {
            guess.position = table.index.guess(guess.hash);
            table.prefetch(guess.position);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, position: u32) {
        // A guess that is out of range must not send the processor after an unmapped page.
        let entry = self.entries.as_ptr().wrapping_add(self.len().min(position as usize));
        prefetch(entry);
        if size_of::<(K, V)>() > size_of::<u64>() {
            prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
        }
    }

    /// Prefetches the entry of a row that comes a little after this one.
    #[inline(always)]
    fn prefetch_after(&self, row: usize, guesses: &Guesses) {
        if let Some(&later) = guesses.positions.get(row + AHEAD) {
            self.prefetch(later);
        }
    }

    /// Gives `take` each of `rows`, with the table and a guess for its key.
    #[inline(always)]
    pub fn visit<X>(
        &mut self,
        mut rows: Drain<(K, X)>,
        is_cold: bool,
        mut take: impl FnMut(&mut Self, Guess, K, X),
    ) {
        let mut guesses = Guesses::NEW;
        while rows.len() > 0 {
            let block = &rows.as_slice()[..BLOCK.min(rows.len())];
            self.guess_block(block, |(key, _)| key, is_cold, &mut guesses);
            let next_block = block.as_ptr().wrapping_add(BLOCK);
            for (row, (key, value)) in rows.by_ref().take(BLOCK).enumerate() {
                prefetch(next_block.wrapping_add(row));
                self.prefetch_after(row, &guesses);
                take(self, guesses.get(row), key, value);
            }
        }
    }

    /// Gives `take` each of `rows` whose key is here, with its value. Most of those that are not
    /// are passed over without a branch.
    #[inline(always)]
    pub fn find_each<R>(
        &mut self,
        rows: &[R],
        key: impl Fn(&R) -> &K,
        mut take: impl FnMut(&R, &mut V),
    ) {
        if let [row] = rows {
            return self.get_mut(key(row)).into_iter().for_each(|value| take(row, value));
        }
        let mut guesses = Guesses::NEW;
        for rows in rows.chunks(BLOCK) {
            self.guess_block(rows, &key, true, &mut guesses);
            let (mut candidates, mut count) = ([0; BLOCK], 0);
            for row in 0..rows.len() {
                let Guess { hash, position } = guesses.get(row);
                self.prefetch(position);
                candidates[count % BLOCK] = row as u8;
                let is_guessed = (position as usize) < self.len();
                count += usize::from(is_guessed | self.index.is_crowded(hash));
            }
            for row in candidates[..count].iter().map(|&row| usize::from(row)) {
                if let Some(value) = self.get_guessed(guesses.get(row), key(&rows[row])) {
                    take(&rows[row], value);
                }
            }
        }
    }

    /// Merges in all of `rows`, each as the value that `widen` makes of it. Meanwhile the rows that
    /// are to come `next` are prefetched.
    #[inline(never)]
    pub fn merge<X: Clone>(
        &mut self,
        mut rows: Vec<(K, X)>,
        next: &[(K, X)],
        is_cold: bool,
        widen: impl Fn(X) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        if const { !std::mem::needs_drop::<(K, X)>() } {
            return self.merge_copies(&rows, next, is_cold, widen, merge);
        }
        let mut next = next.as_ptr();
        self.visit(rows.drain(..), is_cold, |table, guess, key, value| {
            prefetch(next);
            next = next.wrapping_add(1);
            if table.holds(guess.position as usize, &key) {
                merge(table.at(guess.position as usize).1, widen(value));
            } else {
                table.reserve(1);
                table.merge_hashed(guess.hash, key, widen(value), &merge);
            }
        });
    }

    /// A branch on whether each key is new could not be predicted, so the known ones go first. That
    /// takes the rows out of order, so they have to be copied.
    #[inline(always)]
    fn merge_copies<X: Clone>(
        &mut self,
        rows: &[(K, X)],
        next: &[(K, X)],
        is_cold: bool,
        widen: impl Fn(X) -> V,
        merge: impl Fn(&mut V, V),
    ) {
        let (mut guesses, mut next) = (Guesses::NEW, next.as_ptr());
        for rows in rows.chunks(BLOCK) {
            self.reserve(rows.len());
            self.guess_block(rows, |(key, _)| key, is_cold, &mut guesses);
            let len = self.len() as u32;
            let columns = guesses.positions.as_chunks().0.iter().zip(guesses.hashes.chunks(LANES));
            for (rows, (positions, hashes)) in rows.chunks(LANES).zip(columns) {
                if guesses.prefetches {
                    positions.iter().for_each(|&position| self.prefetch(position));
                }
                let all = u64::MAX >> (LANES - rows.len());
                let known = all & below(positions, len);
                let (mut others, entries) = (all & !known, self.entries.as_mut_slice());
                for row in ones(known) {
                    prefetch(next.wrapping_add(row));
                    let ((key, value), entry) = (&rows[row], &mut entries[positions[row] as usize]);
                    if entry.0 == *key {
                        merge(&mut entry.1, widen(value.clone()));
                    } else {
                        others |= 1 << row;
                    }
                }
                for row in ones(others) {
                    prefetch(next.wrapping_add(row));
                    let (key, value) = rows[row].clone();
                    self.merge_hashed(hashes[row], key, widen(value), &merge);
                }
                next = next.wrapping_add(LANES);
            }
        }
    }
}

/// A bit for each of `numbers` that is below `limit`.
fn below(numbers: &[u32; LANES], limit: u32) -> u64 {
    let bit = move |(lane, &number)| u64::from(number < limit) << lane;
    vectorised(
        #[inline(always)]
        move || numbers.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit),
    )
}

/// Which bits are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize % LANES);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

impl<K: Key> Table<K, ()> {
    /// Gives the position of the key of each of `rows`, and adds those that are new.
    #[inline(never)]
    pub fn number<R>(&mut self, rows: &[R], key: impl Fn(&R) -> &K, positions: &mut Vec<u32>) {
        let mut guesses = Guesses::NEW;
        positions.clear();
        for rows in rows.chunks(BLOCK) {
            self.guess_block(rows, &key, false, &mut guesses);
            let mut row = 0;
            while let Some(wrong) = self.next_wrong_guess(rows, &key, &guesses, row) {
                guesses.positions[wrong] = self.number_one(guesses.get(wrong), key(&rows[wrong]));
                row = wrong + 1;
            }
            positions.extend_from_slice(&guesses.positions[..rows.len()]);
        }
    }

    /// The first row, from the row `from` on, whose key is not at the position guessed.
    #[inline(always)]
    fn next_wrong_guess<R>(
        &self,
        rows: &[R],
        key: impl Fn(&R) -> &K,
        guesses: &Guesses,
        from: usize,
    ) -> Option<usize> {
        let mut unchecked = rows[from..].iter().zip(&guesses.positions[from..]);
        let is_wrong = |(row, &position): (&R, &u32)| !self.holds(position as usize, key(row));
        let found = if guesses.prefetches {
            (from..).zip(unchecked).position(|(row, pair)| {
                self.prefetch_after(row, guesses);
                is_wrong(pair)
            })
        } else {
            unchecked.position(is_wrong)
        };
        found.map(|distance| from + distance)
    }

    #[cold]
    fn number_one(&mut self, guess: Guess, key: &K) -> u32 {
        self.find_or_add(guess, key, || ()).unwrap_or_else(|new| new) as u32
    }
}
