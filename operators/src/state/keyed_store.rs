//! Each key's state, and the time at which it is next due.
//!
//! A key has one entry in the timer queue, for the time that was due when it was made. Moving that
//! time later changes only the key's state: when the entry comes up too early, it is queued again.
//!
//! A key whose state is gone keeps its slot, since it often comes back, until most slots are vacant.

use std::vec::Drain;

use super::{
    table::{Guess, Lookahead, Table},
    time_queue::TimeQueue,
};
use crate::{END_OF_TIME, Key};

/// How many due keys ahead a slot is prefetched.
const AHEAD: usize = 16;
/// So many vacant slots or stale entries of the queue are not worth removing.
const SLACK: usize = 1024;
/// The two values of `queued_for` that are no times. It holds the first time of all as the second.
const NOT_QUEUED: i64 = END_OF_TIME;
const VACANT: i64 = i64::MIN;

/// What a [`KeyedStore`] keeps for a key. It starts as the default.
pub(crate) trait KeyState: Default {
    /// Whether there is nothing to keep.
    fn is_empty(&self) -> bool;

    /// The earliest time at which there is something to do.
    fn due(&self) -> Option<i64>;
}

/// A key's slot stays where it is until the store [shrinks](Self::shrink).
pub(crate) struct KeyedStore<K, V> {
    table: Table<K, Slot<V>>,
    vacant: usize,
    /// Times and slots. An entry is stale unless its slot is `queued_for` that time.
    queue: TimeQueue<(i64, u32)>,
    /// What is left of the entries of one time that were taken off the queue, the next one last.
    taken: Vec<(i64, u32)>,
}

struct Slot<V> {
    state: V,
    queued_for: i64,
}

/// Where a key probably is, if that has been looked up ahead.
#[derive(Clone, Copy)]
pub(crate) struct SlotGuess(Option<Guess>);

impl SlotGuess {
    pub const NONE: Self = Self(None);
}

impl<K, V> Default for KeyedStore<K, V> {
    fn default() -> Self {
        Self { table: Table::default(), vacant: 0, queue: TimeQueue::default(), taken: Vec::new() }
    }
}

impl<K: Key, V: KeyState> KeyedStore<K, V> {
    pub fn len(&self) -> usize {
        self.table.len() - self.vacant
    }

    /// The next of `rows`, with a guess of its key's slot. There must be a next one.
    #[inline(always)]
    pub fn next<R>(
        &self,
        rows: &mut Drain<R>,
        key: impl Fn(&R) -> &K,
        ahead: &mut Lookahead,
    ) -> (SlotGuess, R) {
        let guess = self.table.guess_next(rows.as_slice(), key, ahead);
        (SlotGuess(Some(guess)), rows.next().expect("there is a next row"))
    }

    /// The key's state, which may be empty.
    #[inline(always)]
    pub fn get(&mut self, guess: SlotGuess, key: &K) -> Option<&V> {
        let guess = guess.0.unwrap_or_else(|| self.table.guess(key));
        self.table.get_guessed(guess, key).map(|slot| &slot.state)
    }

    /// The key's slot, which is new if it had none. Once its state is changed, [`settle`](Self::settle) it.
    #[inline(always)]
    pub fn slot(&mut self, guess: SlotGuess, key: K) -> usize {
        let guess = guess.0.unwrap_or_else(|| self.table.guess(&key));
        let create = || Slot { state: V::default(), queued_for: NOT_QUEUED };
        let slot = self.table.find_or_add(guess, &key, create).unwrap_or_else(|new| new);
        let (_, Slot { queued_for, .. }) = self.table.at(slot);
        if *queued_for == VACANT {
            *queued_for = NOT_QUEUED;
            self.vacant -= 1;
        }
        slot
    }

    pub fn find(&self, key: &K) -> Option<usize> {
        self.table.position(key).filter(|&slot| self.table.entries()[slot].1.queued_for != VACANT)
    }

    #[inline(always)]
    pub fn at(&mut self, slot: usize) -> (&K, &mut V) {
        let (key, slot) = self.table.at(slot);
        (key, &mut slot.state)
    }

    /// As `at`, to look.
    #[inline(always)]
    pub fn entry(&self, slot: usize) -> (&K, &V) {
        let (key, slot) = &self.table.entries()[slot];
        (key, &slot.state)
    }

    /// Vacates the slot if its state is empty, and otherwise sees to it that it comes up when it is due.
    #[inline(always)]
    pub fn settle(&mut self, slot: usize) {
        let (_, Slot { state, queued_for }) = self.table.at(slot);
        if state.is_empty() {
            self.vacant += usize::from(*queued_for != VACANT);
            (*state, *queued_for) = (V::default(), VACANT);
        } else if let Some(due) = state.due().map(queue_time).filter(|due| due < queued_for) {
            *queued_for = due.max(VACANT + 1);
            self.queue.push((due, slot as u32));
        }
    }

    /// No key is due before this time.
    #[inline]
    pub fn next_due(&self) -> Option<i64> {
        self.queue.earliest().filter(|_| self.len() > 0)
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
                self.table.prefetch(later);
            }
            let (_, Slot { state, queued_for }) = self.table.at(slot as usize);
            if *queued_for != time.max(VACANT + 1) {
                continue;
            }
            *queued_for = NOT_QUEUED;
            match state.due().map(queue_time) {
                Some(due) if due <= time => return Some((time, slot as usize)),
                Some(due) => {
                    *queued_for = due;
                    self.queue.push((due, slot));
                }
                None => {}
            }
        }
    }

    fn take_next(&mut self, through: i64) -> Option<()> {
        self.queue.take_next(through, &mut self.taken).then_some(())?;
        self.taken.iter().take(AHEAD).for_each(|&(_, slot)| self.table.prefetch(slot));
        self.taken.reverse();
        Some(())
    }

    /// Gives memory back, if most slots are vacant or most of the queue is stale. That moves slots, and
    /// it then returns where each has gone.
    #[inline]
    pub fn shrink(&mut self) -> Option<Vec<u32>> {
        let len = self.len();
        (self.vacant > len + SLACK || self.queue.len() > 4 * len + SLACK).then(|| self.rebuild())
    }

    #[cold]
    fn rebuild(&mut self) -> Vec<u32> {
        let (mut moved, mut kept) = (Vec::with_capacity(self.table.len()), 0);
        self.table.retain(|_, slot| {
            let is_kept = std::mem::replace(&mut slot.queued_for, NOT_QUEUED) != VACANT;
            moved.push(kept);
            kept += u32::from(is_kept);
            is_kept
        });
        self.table.shrink();
        (self.queue, self.taken, self.vacant) = (TimeQueue::default(), Vec::new(), 0);
        (0..self.table.len()).for_each(|slot| self.settle(slot));
        moved
    }

    /// The slots that are in use.
    pub fn occupied(&self) -> impl Iterator<Item = usize> {
        (0..self.table.len()).filter(|&slot| self.table.entries()[slot].1.queued_for != VACANT)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.occupied().map(|slot| self.entry(slot))
    }
}

#[inline(always)]
fn queue_time(due: i64) -> i64 {
    due.min(NOT_QUEUED - 1)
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
        let (guess, key) =
            store.next(&mut vec![key].drain(..), |key| key, &mut Lookahead::default());
        let slot = store.slot(guess, key);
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
        assert_eq!((store.table.len(), store.queue.len()), (1, 1));
        assert_eq!(store.pop_due(END_OF_TIME), Some((1 << 40, 0)));
    }
}
