//! When sealed sessions end.

use std::{cmp::Reverse, collections::BTreeSet};

/// How many times the ends are searched through before they are sorted.
const SCANS: usize = 12;

/// The ends and positions of the sessions that have not fired. All are in the last sealed pane,
/// since those of any earlier one have ended.
#[derive(Default)]
pub(super) struct Ends {
    /// Those that were there when it was sealed: by position, and once scans run out, latest first.
    sealed: Vec<(i64, usize)>,
    earliest: Option<i64>,
    scans_left: usize,
    /// Those that out-of-order records have made or joined since.
    joined: BTreeSet<(i64, usize)>,
}

impl Ends {
    pub fn load(&mut self, ends: Vec<(i64, usize)>) {
        self.earliest = ends.iter().map(|&(end, _)| end).min();
        (self.sealed, self.scans_left) = (ends, SCANS);
    }

    pub fn add(&mut self, end: i64, position: usize) {
        self.joined.insert((end, position));
    }

    /// Takes those that end by `through`, in order of position.
    pub fn pop(&mut self, through: i64) -> Vec<(i64, usize)> {
        let mut due = match self.earliest {
            Some(end) if end <= through && self.scans_left > 0 => self.scan(through),
            Some(end) if end <= through => {
                let due =
                    self.sealed.split_off(self.sealed.partition_point(|&(end, _)| end > through));
                self.earliest = self.sealed.last().map(|&(end, _)| end);
                due
            }
            _ => Vec::new(),
        };
        if self.sealed.is_empty() {
            self.sealed = Vec::new();
        }
        if self.joined.first().is_some_and(|&(end, _)| end <= through) {
            let later = self.joined.split_off(&(through, usize::MAX));
            due.extend(std::mem::replace(&mut self.joined, later));
        }
        due.sort_unstable_by_key(|&(end, position)| (position, end));
        due.dedup();
        due
    }

    fn scan(&mut self, through: i64) -> Vec<(i64, usize)> {
        // Each is written to both lists and counted in one, since a branch could not be predicted.
        let (mut due, mut kept) = (vec![(0, 0); self.sealed.len()], 0);
        for index in 0..self.sealed.len() {
            let entry = self.sealed[index];
            (due[index - kept], self.sealed[kept]) = (entry, entry);
            kept += usize::from(entry.0 > through);
        }
        due.truncate(self.sealed.len() - kept);
        self.sealed.truncate(kept);
        self.earliest = self.sealed.iter().map(|&(end, _)| end).min();
        self.scans_left -= 1;
        if self.scans_left == 0 {
            self.sealed.sort_unstable_by_key(|&(end, _)| Reverse(end));
        }
        due
    }

    pub fn earliest(&self) -> Option<i64> {
        self.earliest.into_iter().chain(self.joined.first().map(|&(end, _)| end)).min()
    }

    pub fn len(&self) -> usize {
        self.sealed.len() + self.joined.len()
    }
}
