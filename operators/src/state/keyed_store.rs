//! Each key's state, and the time at which it is next due.
//!
//! A key has one entry in the timer queue, for the time that was due when it was made. Moving that
//! time later changes only the key's state: when the entry comes up too early, it is queued again.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::time_queue::TimeQueue;
use crate::{END_OF_TIME, Key, fail, prefetch::prefetch};

/// How many keys are looked up ahead, so that they wait for memory together.
const BLOCK: usize = 64;
/// How many due keys ahead a slot is prefetched.
const AHEAD: usize = 16;
/// So many spare slots or stale entries of the queue are not worth removing.
const SLACK: usize = 1024;
const NOT_QUEUED: i64 = END_OF_TIME;

/// What a [`KeyedStore`] keeps for a key. It starts as the default.
pub(crate) trait KeyState: Default {
    /// Whether there is nothing to keep.
    fn is_empty(&self) -> bool;

    /// The earliest time at which there is something to do.
    fn due(&self) -> Option<i64>;
}

/// A key's slot stays where it is until the key is removed or the store [shrinks](Self::shrink).
pub(crate) struct KeyedStore<K, V> {
    index: HashTable<u32>,
    hasher: RandomState,
    slots: Vec<Option<Entry<K, V>>>,
    free: Vec<u32>,
    /// Times and slots. An entry is stale unless its slot is `queued_for` that time.
    queue: TimeQueue<(i64, u32)>,
    /// What is left of the entries of one time that were taken off the queue, the next one last.
    taken: Vec<(i64, u32)>,
}

struct Entry<K, V> {
    key: K,
    state: V,
    queued_for: i64,
}

/// The slot in which a key probably is.
#[derive(Clone, Copy)]
pub(crate) struct SlotGuess(u32);

impl SlotGuess {
    pub const NONE: Self = Self(u32::MAX);
}

impl<K, V> Default for KeyedStore<K, V> {
    fn default() -> Self {
        Self {
            index: HashTable::new(),
            hasher: RandomState::default(),
            slots: Vec::new(),
            free: Vec::new(),
            queue: TimeQueue::default(),
            taken: Vec::new(),
        }
    }
}

#[inline(always)]
fn in_use<X>(slot: Option<X>) -> X {
    slot.expect("the slot is in use")
}

impl<K: Key, V: KeyState> KeyedStore<K, V> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Guesses the slots of the first few `rows`, and prefetches them. This reads only the index.
    #[inline(always)]
    pub fn guess<R>(&self, rows: &[R], key: impl Fn(&R) -> &K) -> [SlotGuess; BLOCK] {
        let mut guesses = [SlotGuess::NONE; BLOCK];
        for (row, guess) in rows.iter().zip(&mut guesses) {
            if let Some(&slot) = self.index.find(self.hasher.hash_one(key(row)), |_| true) {
                *guess = SlotGuess(slot);
                self.prefetch(slot);
            }
        }
        guesses
    }

    /// Asks for both ends of a slot, which may lie in two cache lines.
    #[inline(always)]
    fn prefetch(&self, slot: u32) {
        let start = self.slots.as_ptr().wrapping_add(slot as usize);
        prefetch(start);
        prefetch(start.wrapping_add(1).wrapping_byte_sub(1));
    }

    /// The state in a guessed slot, which may be another key's.
    #[inline(always)]
    pub fn peek(&self, guess: SlotGuess) -> Option<&V> {
        Some(&self.slots.get(guess.0 as usize)?.as_ref()?.state)
    }

    /// The key's slot, which is new if it had none. Once its state is changed, [`settle`](Self::settle) it.
    #[inline(always)]
    pub fn slot(&mut self, guess: SlotGuess, key: K) -> usize {
        match self.slots.get(guess.0 as usize) {
            Some(Some(entry)) if entry.key == key => guess.0 as usize,
            _ => self.find_or_add(key),
        }
    }

    pub fn find(&self, key: &K) -> Option<usize> {
        let is_it = |&slot: &u32| in_use(self.slots[slot as usize].as_ref()).key == *key;
        self.index.find(self.hasher.hash_one(key), is_it).map(|&slot| slot as usize)
    }

    #[inline(never)]
    fn find_or_add(&mut self, key: K) -> usize {
        self.find(&key).unwrap_or_else(|| self.add(key, V::default()))
    }

    fn add(&mut self, key: K, state: V) -> usize {
        let Self { index, hasher, slots, free, .. } = self;
        let slot = free.pop().unwrap_or_else(|| {
            slots.push(None);
            u32::try_from(slots.len()).unwrap_or_else(|_| fail("over 4 billion keys on one worker"))
                - 1
        });
        let rehash = |&slot: &u32| hasher.hash_one(&in_use(slots[slot as usize].as_ref()).key);
        index.insert_unique(hasher.hash_one(&key), slot, rehash);
        slots[slot as usize] = Some(Entry { key, state, queued_for: NOT_QUEUED });
        slot as usize
    }

    #[inline(always)]
    pub fn at(&mut self, slot: usize) -> (&K, &mut V) {
        let entry = in_use(self.slots[slot].as_mut());
        (&entry.key, &mut entry.state)
    }

    /// Removes the key if its state is empty, and otherwise sees to it that it comes up when it is due.
    #[inline(always)]
    pub fn settle(&mut self, slot: usize) {
        let Some(entry) = &mut self.slots[slot] else { return };
        if entry.state.is_empty() {
            self.remove(slot);
        } else if let Some(due) = queue_time(&entry.state)
            && due < entry.queued_for
        {
            entry.queued_for = due;
            self.queue.push((due, slot as u32));
        }
    }

    #[inline(never)]
    fn remove(&mut self, slot: usize) {
        let hash = self.hasher.hash_one(in_use(self.slots[slot].take()).key);
        if let Ok(entry) = self.index.find_entry(hash, |&other| other == slot as u32) {
            entry.remove();
        }
        self.free.push(slot as u32);
    }

    /// No key is due before this time.
    #[inline]
    pub fn next_due(&self) -> Option<i64> {
        self.queue.earliest().filter(|_| !self.index.is_empty())
    }

    /// The time and slot of the key that is due first, if that is at most `through`. The caller has to
    /// do what is due, and [`settle`](Self::settle) the slot. The end of time counts as 1 ms earlier.
    #[inline(always)]
    pub fn pop_due(&mut self, through: i64) -> Option<(i64, usize)> {
        loop {
            let Some((time, slot)) = self.taken.pop() else {
                self.take_next(through)?;
                continue;
            };
            if let Some(&(_, later)) = self.taken.get(self.taken.len().wrapping_sub(AHEAD)) {
                self.prefetch(later);
            }
            if let Some(entry) = &mut self.slots[slot as usize]
                && entry.queued_for == time
            {
                entry.queued_for = NOT_QUEUED;
                if queue_time(&entry.state) == Some(time) {
                    return Some((time, slot as usize));
                }
                self.settle(slot as usize);
            }
        }
    }

    fn take_next(&mut self, through: i64) -> Option<()> {
        self.queue.take_next(through, &mut self.taken).then_some(())?;
        self.taken.iter().take(AHEAD).for_each(|&(_, slot)| self.prefetch(slot));
        self.taken.reverse();
        Some(())
    }

    /// Gives memory back, if most slots are free or most of the queue is stale. That moves slots.
    #[inline]
    pub fn shrink(&mut self) {
        let used = self.slots.len().max(self.queue.len());
        if used > 4 * self.len() + SLACK {
            self.rebuild();
        }
    }

    #[cold]
    fn rebuild(&mut self) {
        for entry in std::mem::take(self).slots.into_iter().flatten() {
            let slot = self.add(entry.key, entry.state);
            self.settle(slot);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.slots.iter().flatten().map(|entry| (&entry.key, &entry.state))
    }

    /// The slots that are in use.
    pub fn occupied(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&slot| self.slots[slot].is_some()).collect()
    }
}

#[inline(always)]
fn queue_time(state: &impl KeyState) -> Option<i64> {
    state.due().map(|due| due.min(NOT_QUEUED - 1))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;

    impl KeyState for Option<i64> {
        fn is_empty(&self) -> bool {
            self.is_none()
        }

        fn due(&self) -> Option<i64> {
            *self
        }
    }

    fn set(store: &mut KeyedStore<u32, Option<i64>>, key: u32, due: Option<i64>) {
        let slot = store.slot(store.guess(&[key], |key| key)[0], key);
        *store.at(slot).1 = due;
        store.settle(slot);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each step makes a key due after a delay or removes it, and then moves time on.
        #[test]
        fn keys_come_up_when_they_are_due(
            steps in vec((0..8_u32, option::of(0..600_i64), 0..90_i64, any::<bool>()), 0..100),
        ) {
            let (mut store, mut plain, mut now) = (KeyedStore::default(), BTreeMap::new(), -500);
            for (key, delay, wait, rebuilds) in steps {
                set(&mut store, key, delay.map(|delay| now + delay));
                plain.remove(&key);
                plain.extend(delay.map(|delay| (key, now + delay)));
                if rebuilds {
                    store.rebuild();
                }
                now += wait;
                let mut popped = Vec::new();
                while let Some((time, slot)) = store.pop_due(now) {
                    let (&key, due) = store.at(slot);
                    prop_assert_eq!((due.take(), plain.remove(&key)), (Some(time), Some(time)));
                    store.settle(slot);
                    popped.push(time);
                }
                prop_assert!(popped.is_sorted() && plain.values().all(|&due| due > now));
                prop_assert_eq!(store.len(), plain.len());
            }
        }
    }

    #[test]
    fn slots_and_cancelled_times_do_not_pile_up() {
        let mut store = KeyedStore::default();
        (0..10_000).for_each(|key| set(&mut store, key, Some(1 << 40)));
        (1..10_000).for_each(|key| set(&mut store, key, None));
        store.shrink();
        assert_eq!((store.slots.len(), store.queue.len()), (1, 1));
        assert_eq!(store.pop_due(END_OF_TIME), Some((1 << 40, 0)));
    }
}
