//! The panes that hold data, and which of them each time of a batch belongs to.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, btree_map},
    ops::{
        Bound::{self, Excluded, Included},
        Index, IndexMut, RangeBounds,
    },
};

use crate::{
    Span, vectorised,
    window::{Grid, Window},
};

/// Across more panes than this, searching for each time is quicker than comparing it with each.
const MOST_CUTS: usize = 48;

/// Keeps a `P` for each open pane, in a numbered slot. A closed pane's is used again.
pub(crate) struct Panes<P> {
    numbers: PaneSlots,
    slots: Vec<P>,
}

impl<P> Index<u32> for Panes<P> {
    type Output = P;

    #[inline(always)]
    fn index(&self, slot: u32) -> &P {
        &self.slots[slot as usize]
    }
}

impl<P> IndexMut<u32> for Panes<P> {
    #[inline(always)]
    fn index_mut(&mut self, slot: u32) -> &mut P {
        &mut self.slots[slot as usize]
    }
}

impl<P: Default> Panes<P> {
    pub fn new(grid: Grid) -> Self {
        Self { numbers: PaneSlots::new(grid), slots: Vec::new() }
    }

    pub fn grid(&self) -> &Grid {
        &self.numbers.grid
    }

    pub fn len(&self) -> usize {
        self.numbers.by_start.len()
    }

    /// What all slots hold, whether or not their pane is open.
    pub fn slots(&mut self) -> &mut [P] {
        &mut self.slots
    }

    /// The slot of the pane that holds `time`, which is opened if need be.
    #[inline(always)]
    pub fn open(&mut self, time: i64) -> u32 {
        match self.numbers.recent(time) {
            Some((_, slot)) => slot,
            None => self.search(time),
        }
    }

    fn search(&mut self, time: i64) -> u32 {
        let (_, slot) = self.numbers.search(time);
        self.fill_new_slots();
        slot
    }

    /// As `open`, for each of `times`, whose least and largest `span` gives.
    pub fn open_each(&mut self, times: &[i64], span: Span, slots: &mut Vec<u32>) {
        self.numbers.open_each(times, span, slots);
        self.fill_new_slots();
    }

    fn fill_new_slots(&mut self) {
        while self.slots.len() < self.len() + self.vacant() {
            self.slots.push(P::default());
        }
    }

    /// The slot of the open pane that starts at `start`.
    pub fn slot(&self, start: i64) -> Option<u32> {
        self.numbers.slot(start)
    }

    pub fn first(&self) -> Option<Window> {
        self.numbers.first()
    }

    /// The first pane, if it ends at or before `watermark`.
    pub fn first_ended(&self, watermark: i64) -> Option<Window> {
        self.first().filter(|pane| pane.end <= watermark)
    }

    /// Closes the first pane, if it ends at or before `watermark`. Its slot must be left empty.
    pub fn close_first_ended(&mut self, watermark: i64) -> Option<(Window, u32)> {
        let pane = self.first_ended(watermark)?;
        Some((pane, self.numbers.close(pane.start)?))
    }

    /// One more than the last slot that has had a pane since none had.
    pub fn slots_in_use(&self) -> usize {
        self.numbers.in_use
    }

    /// How many slots have no pane.
    pub fn vacant(&self) -> usize {
        self.numbers.free.len()
    }

    /// The open panes that start in `starts`, in order, with their slots.
    pub fn range(&self, starts: impl RangeBounds<i64>) -> impl Iterator<Item = (Window, u32)> {
        let panes =
            self.numbers.range((starts.start_bound().cloned(), starts.end_bound().cloned()));
        panes.map(|(&start, &(end, slot))| (Window { start, end }, slot))
    }
}

/// The slot of each open pane. It is apart from what the slots hold so that it is compiled only once.
struct PaneSlots {
    grid: Grid,
    /// From a pane's start to its end and its slot.
    by_start: BTreeMap<i64, (i64, u32)>,
    /// The lowest is taken first, which keeps those in use together.
    free: BinaryHeap<Reverse<u32>>,
    in_use: usize,
    /// The pane that was last looked for.
    recent: Option<(Window, u32)>,
}

impl PaneSlots {
    fn new(grid: Grid) -> Self {
        Self { grid, by_start: BTreeMap::new(), free: BinaryHeap::new(), in_use: 0, recent: None }
    }

    #[inline(always)]
    fn recent(&self, time: i64) -> Option<(Window, u32)> {
        self.recent.filter(|(pane, _)| (pane.start..pane.end).contains(&time))
    }

    #[inline(always)]
    fn open(&mut self, time: i64) -> (Window, u32) {
        self.recent(time).unwrap_or_else(|| self.search(time))
    }

    fn search(&mut self, time: i64) -> (Window, u32) {
        // The last time is in a pane whose end has saturated, but not in one that truly ends there.
        let saturated = |start| time == i64::MAX && self.grid.pane(time).start == start;
        let (pane, slot) = match self.by_start.range(..=time).next_back() {
            Some((&start, &(end, slot))) if time < end || saturated(start) => {
                (Window { start, end }, slot)
            }
            _ => {
                let slot = self.free.pop().map_or(self.by_start.len() as u32, |free| free.0);
                self.in_use =
                    if self.by_start.is_empty() { 0 } else { self.in_use }.max(slot as usize + 1);
                let pane = self.grid.pane(time);
                self.by_start.insert(pane.start, (pane.end, slot));
                (pane, slot)
            }
        };
        *self.recent.insert((pane, slot))
    }

    fn open_each(&mut self, times: &[i64], span: Span, slots: &mut Vec<u32>) {
        let (Window { mut end, .. }, first) = self.open(span.least);
        self.open(span.largest);
        let later = self.by_start.range((Excluded(span.least), Included(span.largest)));
        let mut cuts = later.clone().take(MOST_CUTS);
        let adjoin = cuts.all(|(&start, pane)| std::mem::replace(&mut end, pane.0) == start);
        slots.clear();
        if adjoin && span.largest < end {
            slots.resize(times.len(), first);
            later.for_each(|(&start, &(_, slot))| assign_from(start, slot, times, slots));
        } else {
            slots.extend(times.iter().map(|&time| self.open(time).1));
        }
    }

    fn slot(&self, start: i64) -> Option<u32> {
        self.by_start.get(&start).map(|&(_, slot)| slot)
    }

    fn first(&self) -> Option<Window> {
        self.by_start.first_key_value().map(|(&start, &(end, _))| Window { start, end })
    }

    fn close(&mut self, start: i64) -> Option<u32> {
        let (_, slot) = self.by_start.remove(&start)?;
        self.recent = None;
        self.free.push(Reverse(slot));
        Some(slot)
    }

    fn range(&self, starts: (Bound<i64>, Bound<i64>)) -> btree_map::Range<'_, i64, (i64, u32)> {
        self.by_start.range(starts)
    }
}

/// Gives `slot` to each time from `start` on.
fn assign_from(start: i64, slot: u32, times: &[i64], slots: &mut [u32]) {
    vectorised(
        #[inline(always)]
        || {
            for (assigned, &time) in slots.iter_mut().zip(times) {
                *assigned = std::hint::select_unpredictable(time >= start, slot, *assigned);
            }
        },
    );
}
