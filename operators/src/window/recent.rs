//! The records in all keys' rolling windows: a two-stack queue that the keys share.
//!
//! Records enter at the back in order of time, and each key keeps the total of its own there. When the
//! oldest has to leave, one pass from the newest to the oldest turns the back into the front, where each
//! record holds the total of its key's later ones. So no aggregate needs a subtraction, and the queue is
//! only ever read and written in order.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::{
    Key, Saved,
    aggregate::{Aggregate, absorb, merged},
    state::{BlockQueue, KeyState, KeyedStore, SlotGuess},
};

pub(super) struct Recent<K, S> {
    pub keys: KeyedStore<K, KeyTotals<S>>,
    queue: BlockQueue<Entry<S>>,
    /// Each time in the queue, with how many entries have it.
    times: VecDeque<(i64, usize)>,
    /// How many entries are in the front.
    front: usize,
    /// The entries from a checkpoint, which are in no order of time, until all have come.
    restored: Vec<(i64, Entry<S>)>,
}

struct Entry<S> {
    slot: u32,
    /// In the front: whether the key has no later entry there, so that `state` means nothing.
    is_last: bool,
    /// In the back its own, and in the front the total of its key's later entries there.
    state: S,
}

/// One key's totals.
pub(super) struct KeyTotals<S> {
    front: Option<S>,
    back: Option<S>,
    /// Takes the place of those if states grow, since a total for each entry would then take too much
    /// memory: the state of each entry. The box keeps the slots of other aggregates small.
    #[allow(clippy::box_collection)]
    parts: Option<Box<VecDeque<S>>>,
}

impl<S> Default for KeyTotals<S> {
    fn default() -> Self {
        Self { front: None, back: None, parts: None }
    }
}

impl<S> KeyState for KeyTotals<S> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.front.is_none()
            && self.back.is_none()
            && self.parts.as_ref().is_none_or(|it| it.is_empty())
    }

    fn due(&self) -> Option<i64> {
        None
    }
}

impl<K, S> Default for Recent<K, S> {
    fn default() -> Self {
        let (keys, queue, times, restored) = Default::default();
        Self { keys, queue, times, front: 0, restored }
    }
}

impl<K: Key, S: Clone> Recent<K, S> {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The next `count` entries have this `time`.
    pub fn expect(&mut self, time: i64, count: usize) {
        match self.times.back_mut() {
            Some(last) if last.0 == time => last.1 += count,
            _ => self.times.push_back((time, count)),
        }
    }

    #[inline(always)]
    pub fn add<T, A: Aggregate<T, State = S>>(&mut self, by: &A, slot: usize, state: S) {
        let (_, totals) = self.keys.at(slot);
        if A::GROWS {
            totals.parts.get_or_insert_default().push_back(state.clone());
        } else {
            absorb(by, &mut totals.back, state.clone());
        }
        self.queue.push(Entry { slot: slot as u32, is_last: false, state });
    }

    /// The total of a key that has entries.
    #[inline(always)]
    pub fn total<T, A: Aggregate<T, State = S>>(&self, by: &A, slot: usize) -> S {
        let (_, totals) = self.keys.entry(slot);
        let total = match A::GROWS {
            true => merged(by, totals.parts.iter().flat_map(|parts| parts.iter())),
            false => merged(by, totals.front.iter().chain(&totals.back)),
        };
        total.expect("a record's window holds that record")
    }

    /// Drops the entries up to the time `through`.
    pub fn drop_through<T, A: Aggregate<T, State = S>>(&mut self, by: &A, through: i64) {
        while let Some(&(_, count)) = self.times.front().filter(|oldest| oldest.0 <= through) {
            if self.front == 0 && !A::GROWS {
                self.turn(|state, later| by.merge(state, later));
            }
            self.times.pop_front();
            self.front = self.front.saturating_sub(count);
            self.queue.drain_first(count, |Entry { slot, is_last, state }| {
                let (_, totals) = self.keys.at(slot as usize);
                match &mut totals.parts {
                    Some(parts) if A::GROWS => _ = parts.pop_front(),
                    _ => totals.front = (!is_last).then_some(state),
                }
                self.keys.settle(slot as usize);
            });
        }
    }

    /// Makes the back the front. `merge` adds the total of its key's later entries to an entry's state.
    #[inline(never)]
    fn turn(&mut self, merge: impl Fn(&mut S, S)) {
        self.queue.iter_mut().rev().for_each(|entry| {
            let (_, totals) = self.keys.at(entry.slot as usize);
            if let Some(front) = &mut totals.front {
                std::mem::swap(front, &mut entry.state);
                merge(front, entry.state.clone());
            } else {
                (totals.front, totals.back, entry.is_last) =
                    (Some(entry.state.clone()), None, true);
            }
        });
        self.front = self.queue.len();
    }

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        if self.times.capacity() > 8 * self.times.len() + 1024 {
            self.times.shrink_to(2 * self.times.len());
        }
        if let Some(moved) = self.keys.shrink() {
            self.queue.iter_mut().for_each(|entry| entry.slot = moved[entry.slot as usize]);
        }
    }

    /// Saves each entry with the total of itself and all of its key's later ones or, if states grow,
    /// with its own.
    pub fn save<T, A: Aggregate<T, State = S>>(&self, by: &A, saved: &mut Vec<(K, Saved<S, T>)>) {
        let mut states = Vec::with_capacity(self.queue.len());
        let mut running = HashMap::<u32, S>::default();
        for entry in self.queue.iter().rev().take(self.queue.len() - self.front) {
            let later = running.get(&entry.slot).filter(|_| !A::GROWS);
            states.extend(merged(by, [&entry.state].into_iter().chain(later)));
            running.insert(entry.slot, states[states.len() - 1].clone());
        }
        let (back, mut states) = (states.into_iter().rev(), Vec::new());
        running.clear();
        for entry in self.queue.iter().take(self.front) {
            let (_, totals) = self.keys.entry(entry.slot as usize);
            let in_front = running.insert(entry.slot, entry.state.clone());
            states.extend(merged(
                by,
                in_front.iter().chain(&totals.front).take(1).chain(&totals.back),
            ));
        }
        let times = self.times.iter().flat_map(|&(time, count)| std::iter::repeat_n(time, count));
        for ((entry, time), state) in
            self.queue.iter().zip(times).zip(states.into_iter().chain(back))
        {
            saved
                .push((self.keys.entry(entry.slot as usize).0.clone(), Saved::Suffix(time, state)));
        }
    }

    pub fn restore(&mut self, key: K, time: i64, state: S) {
        let slot = self.keys.slot(SlotGuess::NONE, key) as u32;
        self.restored.push((time, Entry { slot, is_last: false, state }));
    }

    /// Must follow the last [`restore`](Self::restore).
    pub fn finish_restoring<T, A: Aggregate<T, State = S>>(&mut self, by: &A) {
        self.restored.sort_by_key(|&(time, _)| time);
        for (time, entry) in std::mem::take(&mut self.restored) {
            self.expect(time, 1);
            match A::GROWS {
                true => self.add(by, entry.slot as usize, entry.state),
                false => self.queue.push(entry),
            }
        }
        if !A::GROWS {
            self.turn(|_, _| {});
        }
    }
}
