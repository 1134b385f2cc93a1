//! When sealed sessions end.

use std::{cmp::Reverse, collections::BTreeSet};

/// The ends and positions of the sessions that have not fired. All are in the last sealed pane,
/// since those of any earlier one have ended.
#[derive(Default)]
pub(super) struct Ends {
    /// Those that were there when it was sealed, latest first.
    sealed: Vec<(i64, usize)>,
    /// Those that stragglers have made or joined since.
    joined: BTreeSet<(i64, usize)>,
}

impl Ends {
    pub fn load(&mut self, mut ends: Vec<(i64, usize)>) {
        ends.sort_unstable_by_key(|&(end, _)| Reverse(end));
        self.sealed = ends;
    }

    pub fn add(&mut self, end: i64, position: usize) {
        self.joined.insert((end, position));
    }

    pub fn pop(&mut self, through: i64) -> Vec<(i64, usize)> {
        let mut due = self.sealed.split_off(self.sealed.partition_point(|&(end, _)| end > through));
        if self.joined.first().is_some_and(|&(end, _)| end <= through) {
            let later = self.joined.split_off(&(through, usize::MAX));
            due.extend(std::mem::replace(&mut self.joined, later));
            due.sort_unstable();
            due.dedup();
        }
        due
    }

    pub fn earliest(&self) -> Option<i64> {
        self.sealed.last().into_iter().chain(self.joined.first()).map(|&(end, _)| end).min()
    }

    pub fn len(&self) -> usize {
        self.sealed.len() + self.joined.len()
    }
}
