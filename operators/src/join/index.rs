//! Finds a join's rows by key and time. It holds only hashes and times, and so is compiled once.
//!
//! Time is cut into cells, about as wide as the join's interval. The rows of one side, key and cell
//! form a chain, from the newest to the oldest. A row's position counts up from the first that the side
//! ever had, so a row expires by falling below the oldest position, and no chain has to be mended.

use std::{collections::VecDeque, ops::Range};

use crate::{fail, prefetch::prefetch};

const FEWEST_HEADS: usize = 64;
/// Positions start afresh before they get here.
const LAST_POSITION: usize = 3 << 30;
/// How many rows are looked at to tell whether most have expired.
const SAMPLE: usize = 16;

/// A new row, and the times that its partners may have.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub side: usize,
    /// Its number among the rows that its side has now.
    pub row: usize,
    pub hash: u32,
    pub time: i64,
    pub from: i64,
    pub to: i64,
}

/// A probe, and a row of the other side that has its hash and a time that fits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    pub probe: u32,
    pub row: u32,
}

#[derive(Clone, Copy)]
struct Link {
    time: i64,
    hash: u32,
    /// The position of the next row in its chain.
    older: u32,
}

struct Links {
    /// One for each row, oldest first.
    list: VecDeque<Link>,
    /// The position of the first. It starts at 1, so that 0 ends a chain.
    oldest: u32,
}

impl Links {
    /// Whether the row at `position` is still here. If so, it is prefetched. There is no branch on that.
    #[inline(always)]
    fn fetch(&self, position: u32) -> bool {
        let row = position.wrapping_sub(self.oldest) as usize;
        if let Some(link) = self.list.get(row.min(self.list.len().wrapping_sub(1))) {
            prefetch(link);
        }
        row < self.list.len()
    }
}

/// A probe on its way along the chain of one cell.
#[derive(Clone, Copy, Default)]
struct Walk {
    probe: u32,
    position: u32,
    cell: i64,
}

/// What probing has cost since the cells last changed.
#[derive(Default)]
struct Costs {
    probes: usize,
    cells: usize,
    /// Rows that had a probe's hash. Those that were no candidates had a time just outside its range.
    same_hash: usize,
    candidates: usize,
}

pub(super) struct JoinIndex {
    sides: [Links; 2],
    /// The position of the newest row in each chain, for both sides. A key's cells follow each other,
    /// so a row's own chain and those that it probes mostly share a cache line.
    heads: Vec<[u32; 2]>,
    /// The length of the interval, less one.
    span: u64,
    /// A cell is 2 to this power wide.
    cell_bits: u32,
    costs: Costs,
    /// Where the latest probes start, in their order.
    starts: Vec<Walk>,
    walks: Vec<Walk>,
}

impl JoinIndex {
    pub fn new(span: u64) -> Self {
        Self {
            sides: [0, 1].map(|_| Links { list: VecDeque::new(), oldest: 1 }),
            heads: vec![[0; 2]; FEWEST_HEADS],
            span,
            cell_bits: widest_cell_bits(span),
            costs: Costs::default(),
            starts: Vec::new(),
            walks: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn time(&self, side: usize, row: usize) -> i64 {
        self.sides[side].list[row].time
    }

    #[inline(always)]
    fn head(&self, hash: u32, cell: i64) -> usize {
        (hash as usize).wrapping_add(cell as usize) & (self.heads.len() - 1)
    }

    /// Adds a row without looking for its partners.
    #[inline(always)]
    pub fn insert(&mut self, side: usize, hash: u32, time: i64) {
        let head = self.head(hash, time >> self.cell_bits);
        let links = &mut self.sides[side];
        let position = links.oldest + links.list.len() as u32;
        let older = std::mem::replace(&mut self.heads[head][side], position);
        links.list.push_back(Link { time, hash, older });
    }

    /// Adds the rows of `probes`, and notes where each one's search of the earlier rows starts.
    /// Returns how many such starts there are.
    pub fn add(&mut self, probes: &[Probe]) -> usize {
        self.adapt();
        let bits = self.cell_bits;
        for probe in probes {
            prefetch(&self.heads[self.head(probe.hash, probe.from >> bits)]);
            prefetch(&self.heads[self.head(probe.hash, probe.to >> bits)]);
        }
        let cells = self.span.div_ceil(1 << bits) as usize + 1;
        let mut count = 0;
        for (probe, number) in probes.iter().zip(0..) {
            if self.starts.len() < count + cells {
                self.starts.resize(2 * (count + cells), Walk::default());
            }
            let (first, other) = (probe.from >> bits, (probe.side ^ 1) % 2);
            let last_step = (probe.to >> bits).wrapping_sub(first) as usize;
            for step in 0..cells {
                let cell = first.wrapping_add(step as i64);
                let position = self.heads[self.head(probe.hash, cell)][other];
                self.starts[count] = Walk { probe: number, position, cell };
                count += usize::from(self.sides[other].fetch(position) & (step <= last_step));
            }
            self.insert(probe.side % 2, probe.hash, probe.time);
        }
        self.costs.probes += probes.len();
        self.costs.cells += cells * probes.len();
        count
    }

    /// The end of the starts that belong to the same probe as this one, of all `count`.
    pub fn end_of_probe(&self, start: usize, count: usize) -> usize {
        let probe = self.starts[start].probe;
        start + self.starts[start..count].partition_point(|walk| walk.probe == probe)
    }

    /// Fills `found` from those `starts`, or gives up and returns false once it holds over `most`.
    ///
    /// All chains are walked together, a step at a time, so that they wait for memory together.
    pub fn search(
        &mut self,
        probes: &[Probe],
        starts: Range<usize>,
        most: usize,
        found: &mut Vec<Candidate>,
    ) -> bool {
        let Self { sides, walks, cell_bits, costs, .. } = self;
        walks.clear();
        walks.extend_from_slice(&self.starts[starts]);
        found.clear();
        while !walks.is_empty() && found.len() <= most {
            let (mut going_on, mut count, mut same_hash) = (0, found.len(), 0);
            found.resize(count + walks.len(), Candidate::default());
            for at in 0..walks.len() {
                let walk = walks[at];
                let probe = &probes[walk.probe as usize];
                let links = &sides[(probe.side ^ 1) % 2];
                let row = walk.position - links.oldest;
                let link = links.list[row as usize];
                let is_in_chain =
                    (link.hash == probe.hash) & (link.time >> *cell_bits == walk.cell);
                found[count] = Candidate { probe: walk.probe, row };
                count +=
                    usize::from(is_in_chain & (probe.from <= link.time) & (link.time <= probe.to));
                same_hash += usize::from(is_in_chain);
                walks[going_on] = Walk { position: link.older, ..walk };
                going_on += usize::from(links.fetch(link.older));
            }
            walks.truncate(going_on);
            found.truncate(count);
            costs.same_hash += same_hash;
        }
        costs.candidates += found.len();
        walks.is_empty()
    }

    /// Fits the heads to the number of rows, and the cells to the data. A hot key's burst that lies just
    /// outside the interval makes them narrower, or each probe would pass all of it. Either change has
    /// by then saved more than it costs.
    pub fn adapt(&mut self) {
        let rows = self.sides[0].list.len().max(self.sides[1].list.len());
        let Costs { probes, cells, same_hash, candidates } = self.costs;
        let relinking = 4 * rows + self.heads.len();
        if same_hash > relinking + 8 * (cells + candidates) && self.cell_bits > 0 {
            self.cell_bits -= 1;
        } else if cells > relinking + 4 * same_hash + 3 * probes {
            self.cell_bits += 1;
        } else if rows <= self.heads.len() && self.heads.len() <= FEWEST_HEADS.max(16 * rows) {
            // A long calm must not hide the next burst.
            if probes > relinking {
                self.costs = Costs::default();
            }
            return;
        }
        self.relink(rows);
    }

    #[cold]
    fn relink(&mut self, rows: usize) {
        if rows > LAST_POSITION / 2 {
            fail("a join holds over 1.6 billion records of one side on one worker");
        }
        self.heads = vec![[0; 2]; (2 * rows).max(FEWEST_HEADS).next_power_of_two()];
        (self.costs, self.starts, self.walks) = Default::default();
        for side in 0..2 {
            self.sides[side].list.shrink_to(2 * rows);
            for row in 0..self.sides[side].list.len() {
                let Link { time, hash, .. } = self.sides[side].list[row];
                let (head, links) =
                    (self.head(hash, time >> self.cell_bits), &mut self.sides[side]);
                let position = links.oldest + row as u32;
                links.list[row].older = std::mem::replace(&mut self.heads[head][side], position);
            }
        }
    }

    /// Drops a side's first rows for as long as their times are before `bound`, and returns how many.
    pub fn drop_expired(&mut self, side: usize, bound: i128) -> usize {
        let links = &mut self.sides[side];
        let count = links.list.iter().take_while(|link| i128::from(link.time) < bound).count();
        links.list.drain(..count);
        links.oldest += count as u32;
        count
    }

    /// Whether a few rows that are far ahead keep many expired ones from being dropped, or positions
    /// are about to run out.
    pub fn needs_compacting(&self, side: usize, bound: i128) -> bool {
        let Links { list, oldest } = &self.sides[side];
        let sample = (0..SAMPLE).map(|n| list[(2 * n + 1) * list.len() / (2 * SAMPLE)].time);
        let is_mostly_expired = list.len() > SAMPLE * SAMPLE
            && sample.filter(|&time| i128::from(time) < bound).count() >= SAMPLE * 7 / 8;
        is_mostly_expired || *oldest as usize + list.len() > LAST_POSITION
    }

    /// Drops all of a side's rows whose times are before `bound`.
    pub fn compact(&mut self, side: usize, bound: i128) {
        self.sides[side].list.retain(|link| i128::from(link.time) >= bound);
        self.sides[side].oldest = 1;
        self.relink(self.sides[0].list.len().max(self.sides[1].list.len()));
    }
}

/// Cells of this width make a probe look at two.
fn widest_cell_bits(span: u64) -> u32 {
    span.checked_next_power_of_two().map_or(i64::BITS - 1, u64::ilog2)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds one key's rows a block at a time, and returns how many rows and cells their probes looked at.
    fn cost(index: &mut JoinIndex, side: usize, times: Range<i64>, reach: (i64, i64)) -> usize {
        let probe =
            |time| Probe { side, row: 0, hash: 7, time, from: time + reach.0, to: time + reach.1 };
        let (mut total, mut found) = (0, Vec::new());
        for block in Vec::from_iter(times.map(probe)).chunks(16) {
            let starts = index.add(block);
            let before = index.costs.same_hash;
            index.search(block, 0..starts, usize::MAX, &mut found);
            assert!(found.is_empty());
            total += index.costs.same_hash - before + index.costs.cells / index.costs.probes * 16;
        }
        total
    }

    #[test]
    fn a_burst_just_outside_the_interval_is_not_passed_by_every_probe() {
        let mut index = JoinIndex::new(1 << 20);
        cost(&mut index, 1, 0..4000, (-1 << 20, 0));
        let total = cost(&mut index, 0, 4000..8000, (0, 1 << 20));
        assert!(total < 4000 * 4000 / 4, "{total}");

        // Once there is nothing to pass, the cells widen again.
        index.drop_expired(1, 4000);
        for start in (8000..12_000).step_by(16) {
            index.drop_expired(0, start.into());
            cost(&mut index, 0, start..start + 16, (0, 1 << 20));
        }
        assert!(index.cell_bits >= 19, "{}", index.cell_bits);
    }
}
