//! Things that wait for a time.

use super::TimeMap;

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
