//! Things that wait for a time.

use foldhash::HashSet;

use super::TimeMap;
use crate::Key;

/// Those of one time stay in the order they were added.
pub(crate) struct Timers<X> {
    by_time: TimeMap<Vec<X>>,
    len: usize,
}

impl<X> Default for Timers<X> {
    fn default() -> Self {
        Self { by_time: TimeMap::default(), len: 0 }
    }
}

impl<X> Timers<X> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, time: i64, waiting: X) {
        self.len += 1;
        self.by_time.entry(time).push(waiting);
    }

    pub fn earliest(&self) -> Option<i64> {
        self.by_time.first_time()
    }

    /// Removes all those of the earliest time, if it is at most `through`.
    pub fn pop(&mut self, through: i64) -> Option<(i64, Vec<X>)> {
        let (time, due) = self.by_time.pop_first_if(|time| time <= through)?;
        self.len -= due.len();
        Some((time, due))
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &X)> {
        self.by_time.iter().flat_map(|(time, all)| all.iter().map(move |one| (time, one)))
    }
}

/// Timers that can be cancelled. A key has at most one for each time.
pub(crate) struct TimerQueue<K> {
    by_time: TimeMap<HashSet<K>>,
    len: usize,
}

impl<K> Default for TimerQueue<K> {
    fn default() -> Self {
        Self { by_time: TimeMap::default(), len: 0 }
    }
}

impl<K: Key> TimerQueue<K> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn set(&mut self, time: i64, key: K) {
        self.len += usize::from(self.by_time.entry(time).insert(key));
    }

    pub fn has(&self, time: i64, key: &K) -> bool {
        self.by_time.get(time).is_some_and(|keys| keys.contains(key))
    }

    pub fn cancel(&mut self, time: i64, key: &K) {
        if let Some(keys) = self.by_time.get_mut(time) {
            self.len -= usize::from(keys.remove(key));
            if keys.is_empty() {
                self.by_time.remove(time);
            } else if keys.capacity() > 8 * keys.len() {
                keys.shrink_to_fit();
            }
        }
    }

    pub fn earliest(&self) -> Option<i64> {
        self.by_time.first_time()
    }

    /// Removes the timers of one time.
    pub fn take(&mut self, time: i64) -> HashSet<K> {
        let keys = self.by_time.remove(time).unwrap_or_default();
        self.len -= keys.len();
        keys
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &K)> {
        self.by_time.iter().flat_map(|(time, keys)| keys.iter().map(move |key| (time, key)))
    }
}
