//! Out-of-order records that wait for their turn.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use crate::Place;

/// A queue by place, then by arrival. Each partition's out-of-order records come in order, so they are
/// kept as sorted runs, and only the runs are searched.
pub(crate) struct Held<X> {
    /// The runs that are complete, by slot. A slot that is not in use is empty.
    runs: Vec<VecDeque<(Place, X)>>,
    order: RunOrder,
    /// The run that is still growing.
    newest: VecDeque<(Place, X)>,
    len: usize,
}

impl<X> Held<X> {
    pub fn new() -> Self {
        Self { runs: Vec::new(), order: RunOrder::default(), newest: VecDeque::new(), len: 0 }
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
            let slot = self.order.add(first);
            if slot == self.runs.len() {
                self.runs.push(VecDeque::new());
            }
            self.runs[slot] = std::mem::take(&mut self.newest);
        }
    }

    /// Gives `take` all those before `frontier`, in order.
    pub fn release(&mut self, frontier: Place, mut take: impl FnMut(Place, X)) {
        self.close_run();
        while let Some((head, limit)) = self.order.pop_before(frontier) {
            let run = &mut self.runs[head.slot];
            while run.front().is_some_and(|next| (next.0, head.age) < limit)
                && let Some((place, record)) = run.pop_front()
            {
                self.len -= 1;
                take(place, record);
            }
            match run.front() {
                Some(&(first, _)) => self.order.put_back(RunHead { first, ..head }),
                None => {
                    *run = VecDeque::new();
                    self.order.free_slots.push(head.slot);
                }
            }
        }
    }

    /// Shows `visit` all of them. Those of one place come in the order of their arrival.
    pub fn for_each(&self, mut visit: impl FnMut(Place, &X)) {
        let slots = self.order.slots_by_age();
        for index in 0..slots.len() + 1 {
            let run = slots.get(index).map_or(&self.newest, |&slot| &self.runs[slot]);
            for (place, record) in run {
                visit(*place, record);
            }
        }
    }
}

/// Orders runs by their first place, and then by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    first: Place,
    /// How many runs were completed before it.
    age: u64,
    slot: usize,
}

/// Which run comes next. It is apart from the records so that it is compiled only once.
#[derive(Default)]
struct RunOrder {
    heads: BinaryHeap<Reverse<RunHead>>,
    free_slots: Vec<usize>,
    next_age: u64,
}

impl RunOrder {
    /// Adds a run that starts at `first`, and returns its slot.
    fn add(&mut self, first: Place) -> usize {
        let slot = self.free_slots.pop().unwrap_or(self.heads.len());
        self.put_back(RunHead { first, age: self.next_age, slot });
        self.next_age += 1;
        slot
    }

    fn put_back(&mut self, head: RunHead) {
        self.heads.push(Reverse(head));
    }

    /// Removes the first run, if it starts before `frontier`. With it comes the place and age at which
    /// it has to stop: those of the next run, or the frontier.
    fn pop_before(&mut self, frontier: Place) -> Option<(RunHead, (Place, u64))> {
        let Reverse(head) = *self.heads.peek().filter(|head| head.0.first < frontier)?;
        self.heads.pop();
        let next = self.heads.peek().map(|Reverse(next)| (next.first, next.age));
        Some((head, next.map_or((frontier, 0), |next| next.min((frontier, 0)))))
    }

    fn slots_by_age(&self) -> Vec<usize> {
        let mut heads = Vec::from_iter(self.heads.iter().map(|Reverse(head)| head));
        heads.sort_unstable_by_key(|head| head.age);
        heads.iter().map(|head| head.slot).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Each step holds a record at some stamp, or releases those before it.
        #[test]
        fn it_releases_as_a_stable_sort_by_place_would(
            steps in prop::collection::vec((0..20_i64, prop::bool::weighted(0.2)), 0..100),
        ) {
            let (mut held, mut plain) = (Held::new(), Vec::new());
            for (number, (stamp, releases)) in steps.into_iter().enumerate() {
                let place = Place::at(stamp);
                if !releases {
                    held.push(place, number);
                    plain.push((place, number));
                    continue;
                }
                plain.sort();
                let (mut shown, mut released) = (Vec::new(), Vec::new());
                held.for_each(|place, &number| shown.push((place, number)));
                shown.sort_by_key(|&(place, _)| place);
                prop_assert_eq!(&shown, &plain);
                held.release(place, |place, number| released.push((place, number)));
                let due = plain.partition_point(|&(other, _)| other < place);
                prop_assert_eq!(released, Vec::from_iter(plain.drain(..due)));
                prop_assert_eq!(held.len(), plain.len());
            }
        }
    }
}
