//! The panes that hold data, and which of them each time of a batch belongs to.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::{
        Bound::{Excluded, Included},
        Index, IndexMut, RangeBounds,
    },
};

use crate::{
    Span, vectorised,
    window::{Grid, Window},
};

/// Across more panes than this, searching for each time is quicker than comparing it with each.
const MOST_CUTS: usize = 48;

/// Keeps a `P` for each open pane, in a numbered berth. A closed pane's is used again.
pub(crate) struct Panes<P> {
    grid: Grid,
    /// From a pane's start to its end and its berth.
    by_start: BTreeMap<i64, (i64, u32)>,
    berths: Vec<P>,
    /// The lowest is taken first, which keeps those in use together.
    free: BinaryHeap<Reverse<u32>>,
    in_use: usize,
    /// The pane that was last looked for.
    recent: Option<(Window, u32)>,
}

impl<P> Index<u32> for Panes<P> {
    type Output = P;

    #[inline(always)]
    fn index(&self, berth: u32) -> &P {
        &self.berths[berth as usize]
    }
}

impl<P> IndexMut<u32> for Panes<P> {
    #[inline(always)]
    fn index_mut(&mut self, berth: u32) -> &mut P {
        &mut self.berths[berth as usize]
    }
}

impl<P: Default> Panes<P> {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            by_start: BTreeMap::new(),
            berths: Vec::new(),
            free: BinaryHeap::new(),
            in_use: 0,
            recent: None,
        }
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn len(&self) -> usize {
        self.by_start.len()
    }

    /// What all berths hold, whether or not their pane is open.
    pub fn berths(&mut self) -> &mut [P] {
        &mut self.berths
    }

    /// The berth of the pane that holds `time`, which is opened if need be.
    #[inline(always)]
    pub fn open(&mut self, time: i64) -> u32 {
        self.open_pane(time).1
    }

    /// The same, with the pane.
    #[inline(always)]
    pub fn open_pane(&mut self, time: i64) -> (Window, u32) {
        match self.recent {
            Some((pane, berth)) if (pane.start..pane.end).contains(&time) => (pane, berth),
            _ => self.search(time),
        }
    }

    fn search(&mut self, time: i64) -> (Window, u32) {
        // The last time is in a pane whose end has saturated, but not in one that truly ends there.
        let saturated = |start| time == i64::MAX && self.grid.pane(time).start == start;
        let (pane, berth) = match self.by_start.range(..=time).next_back() {
            Some((&start, &(end, berth))) if time < end || saturated(start) => {
                (Window { start, end }, berth)
            }
            _ => {
                let berth = self.free.pop().map(|free| free.0).unwrap_or_else(|| {
                    self.berths.push(P::default());
                    self.berths.len() as u32 - 1
                });
                self.in_use =
                    if self.by_start.is_empty() { 0 } else { self.in_use }.max(berth as usize + 1);
                let pane = self.grid.pane(time);
                self.by_start.insert(pane.start, (pane.end, berth));
                (pane, berth)
            }
        };
        *self.recent.insert((pane, berth))
    }

    /// As `open`, for each of `times`, whose least and largest `span` gives.
    pub fn open_each(&mut self, times: &[i64], span: Span, berths: &mut Vec<u32>) {
        let (Window { mut end, .. }, first) = self.open_pane(span.least);
        self.open(span.largest);
        let later = self.by_start.range((Excluded(span.least), Included(span.largest)));
        let mut cuts = later.clone().take(MOST_CUTS);
        let adjoin = cuts.all(|(&start, pane)| std::mem::replace(&mut end, pane.0) == start);
        berths.clear();
        if adjoin && span.largest < end {
            berths.resize(times.len(), first);
            later.for_each(|(&start, &(_, berth))| assign_from(start, berth, times, berths));
        } else {
            berths.extend(times.iter().map(|&time| self.open(time)));
        }
    }

    /// The berth of the open pane that starts at `start`.
    pub fn berth(&self, start: i64) -> Option<u32> {
        self.by_start.get(&start).map(|&(_, berth)| berth)
    }

    pub fn first(&self) -> Option<Window> {
        self.by_start.first_key_value().map(|(&start, &(end, _))| Window { start, end })
    }

    /// The first pane, if it ends at or before `watermark`.
    pub fn first_ended(&self, watermark: i64) -> Option<Window> {
        self.first().filter(|pane| pane.end <= watermark)
    }

    /// Closes the pane that starts at `start`. Returns its berth, which must be left empty.
    pub fn close(&mut self, start: i64) -> Option<u32> {
        let (_, berth) = self.by_start.remove(&start)?;
        self.recent = None;
        self.free.push(Reverse(berth));
        Some(berth)
    }

    /// One more than the last berth that has had a pane since none had.
    pub fn berths_in_use(&self) -> usize {
        self.in_use
    }

    /// How many berths have no pane.
    pub fn vacant(&self) -> usize {
        self.free.len()
    }

    /// The open panes that start in `starts`, in order, with their berths.
    pub fn range(&self, starts: impl RangeBounds<i64>) -> impl Iterator<Item = (Window, u32)> {
        let panes = self.by_start.range(starts);
        panes.map(|(&start, &(end, berth))| (Window { start, end }, berth))
    }
}

/// Gives `berth` to each time from `start` on.
fn assign_from(start: i64, berth: u32, times: &[i64], berths: &mut [u32]) {
    vectorised(
        #[inline(always)]
        || {
            for (assigned, &time) in berths.iter_mut().zip(times) {
                *assigned = std::hint::select_unpredictable(time >= start, berth, *assigned);
            }
        },
    );
}
