//! One key's panes inside a sliding window.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    Saved,
    aggregate::{Aggregate, absorb, merged},
    prefetch::prefetch,
};

/// A queue of panes whose total costs a few merges, however many it holds: the "two stacks".
///
/// Each of the first `front` panes holds the aggregate of itself and the rest of those, so the
/// oldest can leave without a subtraction. The later ones hold their own, and `back` their total.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TwoStacks<S> {
    panes: VecDeque<(i64, S)>,
    front: usize,
    back: Option<S>,
}

impl<S: Clone> TwoStacks<S> {
    pub fn new() -> Self {
        Self { panes: VecDeque::new(), front: 0, back: None }
    }

    /// Merges `state` into the pane at `start`, which is nearly always a new last one.
    #[inline(always)]
    pub fn add<T, A: Aggregate<T, State = S>>(&mut self, by: &A, start: i64, mut state: S) {
        let index = match self.panes.back() {
            Some(last) if last.0 >= start => self.panes.partition_point(|pane| pane.0 < start),
            _ => self.panes.len(),
        };
        let exists = self.panes.get(index).is_some_and(|pane| pane.0 == start);
        if index < self.front {
            self.panes.range_mut(..index).for_each(|pane| by.merge(&mut pane.1, state.clone()));
            if !exists {
                by.merge(&mut state, self.panes[index].1.clone());
                self.front += 1;
            }
        } else if !A::GROWS {
            absorb(by, &mut self.back, state.clone());
        }
        if exists {
            by.merge(&mut self.panes[index].1, state);
        } else if index == self.panes.len() {
            self.panes.push_back((start, state));
        } else {
            self.panes.insert(index, (start, state));
        }
    }

    /// Asks for the two ends, which the next firing will use.
    pub fn prefetch(&self) {
        if let Some((first, last)) = self.panes.front().zip(self.panes.back()) {
            prefetch(first);
            prefetch(std::ptr::from_ref(first).wrapping_add(1));
            prefetch(std::ptr::from_ref(last).wrapping_add(2).wrapping_byte_sub(1));
        }
    }

    /// Drops the panes before `start`. Returns whether any remain.
    #[inline(always)]
    pub fn slide_to<T, A: Aggregate<T, State = S>>(&mut self, by: &A, start: i128) -> bool {
        let mut gone = 0;
        while self.panes.front().is_some_and(|pane| i128::from(pane.0) < start) {
            self.panes.pop_front();
            gone += 1;
        }
        if gone <= self.front {
            self.front -= gone;
        } else if !A::GROWS {
            for later in (1..self.panes.len()).rev() {
                let rest = self.panes[later].1.clone();
                by.merge(&mut self.panes[later - 1].1, rest);
            }
            (self.front, self.back) = (self.panes.len(), None);
        }
        !self.panes.is_empty()
    }

    /// The aggregate of the panes from `start` on.
    #[inline(always)]
    pub fn total<T, A: Aggregate<T, State = S>>(&self, by: &A, start: i64) -> Option<S> {
        let index = match self.panes.front() {
            Some(first) if first.0 < start => self.panes.partition_point(|pane| pane.0 < start),
            _ => 0,
        };
        if index < self.front {
            merged(by, [&self.panes[index].1].into_iter().chain(&self.back))
        } else if index == self.front && !A::GROWS {
            self.back.clone()
        } else {
            merged(by, self.panes.range(index..).map(|pane| &pane.1))
        }
    }

    pub fn save<T>(&self) -> impl Iterator<Item = Saved<S, T>> {
        self.panes.iter().cloned().enumerate().map(|(index, (start, state))| {
            if index < self.front { Saved::Suffix(start, state) } else { Saved::Pane(start, state) }
        })
    }

    /// Takes back a saved `Suffix`. These come first, and in order.
    pub fn restore_suffix(&mut self, start: i64, state: S) {
        self.panes.insert(self.front, (start, state));
        self.front += 1;
    }
}
