//! Records that wait for their turn in the canonical run.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque, binary_heap::PeekMut},
};

use crate::{
    Place, Placed,
    placed::{Segment, lengths},
    prefetch::prefetch,
};

/// A batch whose sorted runs are shorter than this on average is sorted, and not cut into them.
const SHORTEST_RUN: usize = 16;
/// So many emptied buffers are kept however little is held.
const SPARE_BUFFERS: usize = 4;

/// A queue by place, then by arrival. A partition's records come in order, so they stay in the
/// batches that they came in, and those are merged as they are taken.
pub(crate) struct Held<X> {
    /// By slot. A slot that is not in use is empty.
    runs: Vec<Run<X>>,
    order: RunOrder,
    spare: Vec<Placed<X>>,
    len: usize,
}

/// What is left of a batch that is in order.
struct Run<X> {
    records: VecDeque<X>,
    segments: Vec<Segment>,
    /// How many segments and records have been taken.
    next_segment: usize,
    taken: usize,
}

impl<X> From<Placed<X>> for Run<X> {
    fn from(Placed { records, segments }: Placed<X>) -> Self {
        Self { records: records.into(), segments, next_segment: 0, taken: 0 }
    }
}

impl<X> Run<X> {
    #[inline(always)]
    fn first(&self) -> Option<Place> {
        self.segments.get(self.next_segment).map(|segment| segment.place)
    }

    /// Moves its first segments to `due` while `is_due` says so, until that holds `most`.
    #[inline(always)]
    fn take(&mut self, due: &mut Placed<X>, most: usize, is_due: impl Fn(Place) -> bool) {
        let (len, room) = (self.taken + self.records.len(), most - due.len());
        let mut count = 0;
        while let Some(place) = self.first().filter(|&place| count < room && is_due(place)) {
            due.segments.push(Segment { place, start: due.len() + count });
            let end = self.segments.get(self.next_segment + 1).map_or(len, |next| next.start);
            count = room.min(end - self.taken);
            self.next_segment += usize::from(self.taken + count == end);
        }
        due.records.extend((0..count).map(|_| {
            prefetch(self.records.as_slices().0.as_ptr().wrapping_byte_add(2048));
            self.records.pop_front().expect("its segments cover its records")
        }));
        self.taken += count;
    }
}

impl<X> Held<X> {
    pub fn new() -> Self {
        Self { runs: Vec::new(), order: RunOrder::default(), spare: Vec::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Takes all of `batch`, and may leave another buffer in its place.
    pub fn add(&mut self, batch: &mut Placed<X>) {
        self.len += batch.len();
        let runs = batch.segments.chunk_by(|one, next| one.place <= next.place).count();
        if runs > 1 && runs * SHORTEST_RUN > batch.len() {
            let mut sources = sort_segments(&mut batch.segments, batch.records.len());
            permute(&mut batch.records, &mut sources);
        } else if runs > 1 {
            return self.add_each_run(batch);
        }
        // A large buffer is not tied up for a few records.
        let run = match 4 * batch.len() < batch.records.capacity() {
            true => batch.take_exactly(),
            false => std::mem::replace(batch, self.spare.pop().unwrap_or_default()),
        };
        self.add_run(run);
    }

    fn add_each_run(&mut self, batch: &mut Placed<X>) {
        let mut run = Placed::default();
        batch.drain_segments(|&place, count, records| {
            if run.segments.last().is_some_and(|last| last.place > place) {
                self.add_run(std::mem::take(&mut run));
            }
            run.start_segment(place);
            run.records.extend(records.take(count));
        });
        self.add_run(run);
    }

    fn add_run(&mut self, run: Placed<X>) {
        let run = Run::from(run);
        let Some(first) = run.first() else { return };
        match self.order.add(first) {
            slot if slot == self.runs.len() => self.runs.push(run),
            slot => self.runs[slot] = run,
        }
    }

    /// Moves the first records before `frontier` to `due`, in order, until that holds `most`.
    /// Returns whether it holds any.
    pub fn take_some(&mut self, frontier: Place, due: &mut Placed<X>, most: usize) -> bool {
        let before = due.len();
        while due.len() < most
            && let Some((head, limit)) = self.order.first_before(frontier)
        {
            let run = &mut self.runs[head.slot];
            run.take(due, most, |place| (place, head.age) < limit);
            self.order.move_first(run.first());
            if run.records.is_empty() {
                let Run { records, mut segments, .. } =
                    std::mem::replace(run, Placed::default().into());
                segments.clear();
                self.spare.push(Placed { records: records.into(), segments });
                self.spare.truncate(SPARE_BUFFERS + self.order.len());
            }
        }
        self.len -= due.len() - before;
        !due.is_empty()
    }

    /// Shows `visit` all of them. Those of one place come in the order of their arrival.
    pub fn for_each(&self, mut visit: impl FnMut(Place, &X)) {
        for slot in self.order.slots_by_age() {
            let Run { records, segments, taken, .. } = &self.runs[slot];
            let places = lengths(segments, taken + records.len());
            let places = places.flat_map(|(&place, count)| std::iter::repeat_n(place, count));
            places.skip(*taken).zip(records).for_each(|(place, record)| visit(place, record));
        }
    }
}

/// Sorts the segments of `len` records stably, and returns the old index of the record that now
/// belongs at each. The records are left out of this, which spares compiling a sort for each type.
fn sort_segments(segments: &mut Vec<Segment>, len: usize) -> Vec<usize> {
    let counts = lengths(segments, len).map(|(_, count)| count);
    let mut sorted = Vec::from_iter(segments.iter().copied().zip(counts));
    sorted.sort_by_key(|(segment, _)| segment.place);
    let mut sources = Vec::with_capacity(len);
    segments.clear();
    for (Segment { place, start }, count) in sorted {
        segments.push(Segment { place, start: sources.len() });
        sources.extend(start..start + count);
    }
    sources
}

/// Moves the record at `sources[n]` to `n`, one cycle after another.
fn permute<X>(records: &mut [X], sources: &mut [usize]) {
    for start in 0..records.len() {
        let mut at = start;
        while sources[at] != start {
            let source = std::mem::replace(&mut sources[at], at);
            records.swap(at, source);
            at = source;
        }
        sources[at] = at;
    }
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
                let mut batch = Placed::default();
                for (place, number) in stamps.into_iter().map(Place::at).zip(&mut numbers) {
                    batch.list_for(&place, true).push(number);
                    plain.push((place, number));
                }
                plain.sort();
                held.add(&mut batch);
                prop_assert!(batch.is_empty());
                let (mut shown, mut taken) = (Vec::new(), Vec::new());
                held.for_each(|place, &number| shown.push((place, number)));
                shown.sort_by_key(|&(place, _)| place);
                prop_assert_eq!(&shown, &plain);
                held.take_some(Place::at(frontier), &mut batch, most);
                batch.drain(|&place, number| taken.push((place, number)));
                let due = plain.partition_point(|(place, _)| place.stamp < frontier).min(most);
                prop_assert_eq!(taken, Vec::from_iter(plain.drain(..due)));
                prop_assert_eq!(held.len(), plain.len());
            }
        }
    }
}
