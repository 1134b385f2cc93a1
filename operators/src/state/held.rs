//! Records that wait for their turn in the canonical run.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque, binary_heap::PeekMut},
};

use crate::Place;

/// A batch whose sorted runs are shorter than this on average is sorted, and not cut into them.
const SHORTEST_RUN: usize = 16;
/// So many emptied buffers are kept however little is held.
const SPARE_BUFFERS: usize = 4;

/// A queue by place, then by arrival. A partition's records come in order, so they stay in the
/// batches that they came in, and those are merged as they are taken.
pub(crate) struct Held<X> {
    /// By slot. A slot that is not in use is empty.
    runs: Vec<VecDeque<(Place, X)>>,
    order: RunOrder,
    spare: Vec<Vec<(Place, X)>>,
    len: usize,
}

impl<X> Held<X> {
    pub fn new() -> Self {
        Self { runs: Vec::new(), order: RunOrder::default(), spare: Vec::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Takes all of `batch`, and may leave another buffer in its place.
    pub fn add(&mut self, batch: &mut Vec<(Place, X)>) {
        self.len += batch.len();
        let starts_run = |&at: &usize| batch[at].0 < batch[at - 1].0;
        let starts = Vec::from_iter((1..batch.len()).filter(starts_run));
        if starts.len() * SHORTEST_RUN > batch.len() {
            sort_by_place(batch);
        } else if !starts.is_empty() {
            let mut records = batch.drain(..);
            for (start, end) in [0].iter().chain(&starts).zip(&starts) {
                self.add_run(records.by_ref().take(end - start).collect());
            }
            return self.add_run(records.collect());
        }
        // A large buffer is not tied up for a few records.
        let run = match 4 * batch.len() < batch.capacity() {
            true => batch.drain(..).collect(),
            false => std::mem::replace(batch, self.spare.pop().unwrap_or_default()),
        };
        self.add_run(run);
    }

    fn add_run(&mut self, run: Vec<(Place, X)>) {
        if let Some(&(first, _)) = run.first() {
            let slot = self.order.add(first);
            if slot == self.runs.len() {
                self.runs.push(VecDeque::new());
            }
            self.runs[slot] = run.into();
        }
    }

    /// Moves the first records before `frontier` to `due`, in order, until that holds `most`.
    /// Returns whether it holds any.
    pub fn take_some(&mut self, frontier: Place, due: &mut Vec<(Place, X)>, most: usize) -> bool {
        let before = due.len();
        while due.len() < most
            && let Some((head, limit)) = self.order.first_before(frontier)
        {
            let run = &mut self.runs[head.slot];
            let is_due = |record: &&(Place, X)| (record.0, head.age) < limit;
            let count = run.iter().take(most - due.len()).take_while(is_due).count();
            due.extend(run.drain(..count));
            self.order.move_first(run.front().map(|next| next.0));
            if run.is_empty() {
                self.spare.push(std::mem::take(run).into());
                self.spare.truncate(SPARE_BUFFERS + self.order.len());
            }
        }
        self.len -= due.len() - before;
        !due.is_empty()
    }

    /// Shows `visit` all of them. Those of one place come in the order of their arrival.
    pub fn for_each(&self, mut visit: impl FnMut(Place, &X)) {
        for slot in self.order.slots_by_age() {
            self.runs[slot].iter().for_each(|(place, record)| visit(*place, record));
        }
    }
}

/// A stable sort. It sorts positions, which spares compiling a sort for each type of record.
fn sort_by_place<X>(batch: &mut [(Place, X)]) {
    let mut sources = sorted_positions(batch.iter().map(|record| record.0).zip(0..).collect());
    for start in 0..batch.len() {
        let mut at = start;
        while sources[at] != start {
            let source = std::mem::replace(&mut sources[at], at);
            batch.swap(at, source);
            at = source;
        }
        sources[at] = at;
    }
}

fn sorted_positions(mut places: Vec<(Place, usize)>) -> Vec<usize> {
    places.sort_by_key(|&(place, _)| place);
    places.iter().map(|&(_, position)| position).collect()
}

/// Orders runs by their first place, and then by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    first: Place,
    /// How many runs were added before it.
    age: u64,
    slot: usize,
}

/// Which run comes next. It is apart from the records so that it is compiled only once.
#[derive(Default)]
struct RunOrder {
    /// The run that is being taken from, which is in neither heap.
    current: Option<RunHead>,
    /// Runs that have been taken from. There is about one for each partition, so taking turns is cheap.
    started: BinaryHeap<Reverse<RunHead>>,
    unstarted: BinaryHeap<Reverse<RunHead>>,
    free_slots: Vec<usize>,
    next_age: u64,
}

impl RunOrder {
    fn len(&self) -> usize {
        usize::from(self.current.is_some()) + self.started.len() + self.unstarted.len()
    }

    /// Adds a run that starts at `first`, and returns its slot.
    fn add(&mut self, first: Place) -> usize {
        let slot = self.free_slots.pop().unwrap_or(self.len());
        self.unstarted.push(Reverse(RunHead { first, age: self.next_age, slot }));
        self.next_age += 1;
        slot
    }

    /// The first run, if it starts before `frontier`. With it comes the place and age at which it has
    /// to stop: those of the next run, or the frontier.
    #[inline]
    fn first_before(&mut self, frontier: Place) -> Option<(RunHead, (Place, u64))> {
        let mut head = self.current.or_else(|| Some(self.started.pop()?.0));
        if let Some(head) = &mut head
            && let Some(mut other) = self.started.peek_mut().filter(|other| other.0 < *head)
        {
            std::mem::swap(head, &mut other.0);
        }
        if let Some(new) = self.unstarted.peek_mut()
            && new.0.first < frontier
            && head.is_none_or(|head| new.0 < head)
        {
            self.started.extend(head.replace(PeekMut::pop(new).0).map(Reverse));
        }
        self.current = head;
        let others = self.started.peek().into_iter().chain(self.unstarted.peek());
        let limit = others.fold((frontier, 0), |limit, next| limit.min((next.0.first, next.0.age)));
        head.filter(|head| head.first < frontier).map(|head| (head, limit))
    }

    /// The run that `first_before` gave now starts at `first`, or is used up.
    #[inline]
    fn move_first(&mut self, first: Option<Place>) {
        match (self.current.take(), first) {
            (Some(head), Some(first)) => self.current = Some(RunHead { first, ..head }),
            (head, _) => self.free_slots.extend(head.map(|head| head.slot)),
        }
    }

    fn slots_by_age(&self) -> Vec<usize> {
        let waiting = self.started.iter().chain(&self.unstarted).map(|head| head.0);
        let mut heads = Vec::from_iter(waiting.chain(self.current));
        heads.sort_unstable_by_key(|head| head.age);
        heads.iter().map(|head| head.slot).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Stamps in no order, or in a few long runs.
    fn batch() -> impl Strategy<Value = Vec<i64>> {
        let run = vec(0..20_i64, 0..50).prop_map(|mut run| {
            run.sort();
            run
        });
        prop_oneof![vec(0..20_i64, 0..20), vec(run, 1..4).prop_map(|runs| runs.concat())]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each step holds a batch, and then takes some of those before a stamp.
        #[test]
        fn it_releases_as_a_stable_sort_by_place_would(
            steps in vec((batch(), 0..21_i64, 1..80_usize), 0..20),
        ) {
            let (mut held, mut plain, mut numbers) = (Held::new(), Vec::new(), 0..);
            for (stamps, frontier, most) in steps {
                let mut batch = Vec::from_iter(stamps.into_iter().map(Place::at).zip(&mut numbers));
                plain.extend(&batch);
                plain.sort();
                held.add(&mut batch);
                prop_assert_eq!(batch, []);
                let (mut shown, mut taken) = (Vec::new(), Vec::new());
                held.for_each(|place, &number| shown.push((place, number)));
                shown.sort_by_key(|&(place, _)| place);
                prop_assert_eq!(&shown, &plain);
                held.take_some(Place::at(frontier), &mut taken, most);
                let due = plain.partition_point(|(place, _)| place.stamp < frontier).min(most);
                prop_assert_eq!(taken, Vec::from_iter(plain.drain(..due)));
                prop_assert_eq!(held.len(), plain.len());
            }
        }
    }
}
