//! Out-of-order records that wait for their turn.

use std::collections::{BTreeMap, VecDeque};

use crate::Place;

/// A queue by place, then by arrival. Each partition's out-of-order records come in order, so they are kept
/// as sorted runs, and only the runs are searched.
pub(crate) struct Held<X> {
    /// By their first place, and then by age.
    runs: BTreeMap<(Place, u64), VecDeque<(Place, X)>>,
    /// The run that is still growing.
    newest: VecDeque<(Place, X)>,
    age: u64,
    len: usize,
}

impl<X> Held<X> {
    pub fn new() -> Self {
        Self { runs: BTreeMap::new(), newest: VecDeque::new(), age: 0, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, place: Place, record: X) {
        if self.newest.back().is_some_and(|last| last.0 > place) {
            self.close_run();
        }
        self.newest.push_back((place, record));
        self.len += 1;
    }

    fn close_run(&mut self) {
        if let Some(&(first, _)) = self.newest.front() {
            self.runs.insert((first, self.age), std::mem::take(&mut self.newest));
            self.age += 1;
        }
    }

    /// Gives `take` all those before `frontier`, in order.
    pub fn release(&mut self, frontier: Place, mut take: impl FnMut(Place, X)) {
        self.close_run();
        while let Some(first) = self.runs.first_entry().filter(|first| first.key().0 < frontier) {
            let ((_, age), mut run) = first.remove_entry();
            let limit =
                self.runs.keys().next().map_or((frontier, 0), |&next| next.min((frontier, 0)));
            while run.front().is_some_and(|next| (next.0, age) < limit)
                && let Some((place, record)) = run.pop_front()
            {
                self.len -= 1;
                take(place, record);
            }
            if let Some(&(first, _)) = run.front() {
                self.runs.insert((first, age), run);
            }
        }
    }

    /// All of them. Those of one place come in the order of their arrival.
    pub fn iter(&self) -> impl Iterator<Item = &(Place, X)> {
        let mut runs: Vec<_> = self.runs.iter().collect();
        runs.sort_by_key(|&(&(_, age), _)| age);
        runs.into_iter().flat_map(|(_, run)| run).chain(&self.newest)
    }
}
