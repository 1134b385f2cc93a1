//! Finds a join's rows by key and time. It holds only hashes and times, and so is compiled once.
//!
//! The rows of one side and key form a chain, from the newest to the oldest. Where probes would pass many
//! rows that are outside their interval, time is cut into cells, each with chains of its own. A row's position counts up from the first that the side
//! ever had, so a row expires by falling below the oldest position, and no chain has to be mended.

use std::{collections::BTreeSet, ops::Range};

use crate::{fail, prefetch::prefetch};

/// The fewest heads, and links of a side.
const FEWEST: usize = 512;
/// How many probes ahead a head is prefetched.
const AHEAD: usize = 24;
/// With so many bits to a cell, all times from the epoch on are in one.
const ALL_TIME: u32 = i64::BITS - 1;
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

#[derive(Clone, Copy, Default)]
struct Link {
    time: i64,
    hash: u32,
    /// The position of the next row in its chain.
    older: u32,
}

/// A link for each row of one side, in a ring as long as the list of heads: a power of two.
struct Links {
    ring: Vec<Link>,
    /// The position of the oldest row. It starts at 1, so that 0 ends a chain.
    oldest: u32,
    len: usize,
}

impl Links {
    fn new(room: usize) -> Self {
        Self { ring: vec![Link::default(); room], oldest: 1, len: 0 }
    }

    #[inline(always)]
    fn index(&self, position: u32) -> usize {
        position as usize & (self.ring.len() - 1)
    }

    #[inline(always)]
    fn row(&self, row: usize) -> Link {
        self.ring[self.index(self.oldest + row as u32)]
    }

    fn iter(&self) -> impl Iterator<Item = Link> {
        (0..self.len).map(|row| self.row(row))
    }

    #[inline(always)]
    fn push(&mut self, link: Link) {
        let index = self.index(self.oldest + self.len as u32);
        self.ring[index] = link;
        self.len += 1;
    }

    /// Whether the row at `position` is still here. If so, it is prefetched. There is no branch on that.
    #[inline(always)]
    fn fetch(&self, position: u32) -> bool {
        prefetch(self.ring.as_ptr().wrapping_add(self.index(position.max(self.oldest))));
        position >= self.oldest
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
    /// Set where even cells that fit the interval hold many rows outside it, as in a hot key's burst.
    /// Each time is then a cell, and these are each side's hashes and times, to find those with rows.
    occupied: Option<[BTreeSet<(u32, i64)>; 2]>,
    costs: Costs,
    /// Where the latest probes start, in their order.
    starts: Vec<Walk>,
    walks: Vec<Walk>,
}

impl JoinIndex {
    pub fn new(span: u64) -> Self {
        Self {
            sides: [0, 1].map(|_| Links::new(FEWEST)),
            heads: vec![[0; 2]; FEWEST],
            span,
            cell_bits: ALL_TIME,
            occupied: None,
            costs: Costs::default(),
            starts: Vec::new(),
            walks: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn time(&self, side: usize, row: usize) -> i64 {
        self.sides[side].row(row).time
    }

    /// Adds a row without looking for its partners.
    pub fn insert(&mut self, side: usize, hash: u32, time: i64) {
        self.adapt(1);
        link(&mut self.heads, &mut self.sides[side], side, self.cell_bits, hash, time);
        self.occupied.iter_mut().for_each(|occupied| _ = occupied[side].insert((hash, time)));
    }

    /// Adds the rows of `probes`, and notes where each one's search of the earlier rows starts.
    /// Returns how many such starts there are.
    pub fn add(&mut self, probes: &[Probe]) -> usize {
        self.adapt(probes.len());
        let Self { sides, heads, starts, costs, occupied, cell_bits: bits, .. } = self;
        let (bits, heads) = (*bits, heads.as_mut_slice());
        let fetch_head = |heads: &[_], probe: &Probe| {
            prefetch(&heads[head(heads, probe.hash, probe.time >> bits)])
        };
        probes.iter().take(AHEAD).for_each(|probe| fetch_head(heads, probe));
        let mut count = 0;
        for (number, probe) in probes.iter().enumerate() {
            probes.get(number + AHEAD).into_iter().for_each(|later| fetch_head(heads, later));
            let (side, other) = (probe.side % 2, (probe.side ^ 1) % 2);
            let mut start_at = |cell| {
                if count == starts.len() {
                    starts.resize(2 * count + FEWEST, Walk::default());
                }
                let position = heads[head(heads, probe.hash, cell)][other];
                starts[count] = Walk { probe: number as u32, position, cell };
                count += usize::from(sides[other].fetch(position));
            };
            if let Some(occupied) = occupied {
                cells_with_rows(occupied, probe).into_iter().for_each(start_at);
            } else {
                let (first, last) = (probe.from >> bits, probe.to >> bits);
                start_at(first);
                if last > first {
                    start_at(last);
                }
            }
            link(heads, &mut sides[side], side, bits, probe.hash, probe.time);
        }
        costs.probes += probes.len();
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
                let link = links.ring[links.index(walk.position)];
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

    /// Makes room for so many `more` rows, and fits the cells to the data. They get narrower once probes
    /// have passed so many rows in vain that the change is paid for.
    pub fn adapt(&mut self, more: usize) {
        let rows = self.sides[0].len.max(self.sides[1].len) + more;
        let Costs { probes, same_hash, candidates } = self.costs;
        let relinking = 4 * rows + self.heads.len();
        let passes_over = |each| same_hash > relinking + each * (probes + candidates);
        // With cells as wide as the interval, a probe looks at two.
        let fitting = self.span.checked_next_power_of_two().map_or(ALL_TIME, u64::ilog2);
        if self.cell_bits > fitting && passes_over(3) {
            self.cell_bits = fitting;
        } else if self.cell_bits > 0 && passes_over(16) {
            (self.cell_bits, self.occupied) = (0, Some(Default::default()));
        } else if self.occupied.is_some() && probes > relinking {
            // The burst may be over.
            (self.cell_bits, self.occupied) = (fitting, None);
        } else if self.heads.len() > FEWEST.max(8 * rows) {
            (self.cell_bits, self.occupied) = (ALL_TIME, None);
        } else if rows <= self.heads.len() {
            // A long calm must not hide the next burst.
            if probes > relinking {
                self.costs = Costs::default();
            }
            return;
        }
        self.relink(rows, [i128::MIN; 2]);
    }

    /// Starts afresh with room for so many `rows`, and with those of each side from its time in `bounds` on.
    #[cold]
    fn relink(&mut self, rows: usize, bounds: [i128; 2]) {
        if rows > LAST_POSITION / 4 {
            fail("a join holds over 800 million records of one side on one worker");
        }
        let room = (rows + rows / 4).max(FEWEST).next_power_of_two();
        self.heads = vec![[0; 2]; room];
        (self.costs, self.starts, self.walks) = Default::default();
        for (side, links) in self.sides.iter_mut().enumerate() {
            let old = std::mem::replace(links, Links::new(room));
            for Link { time, hash, .. } in
                old.iter().filter(|link| i128::from(link.time) >= bounds[side])
            {
                link(&mut self.heads, links, side, self.cell_bits, hash, time);
            }
            if let Some(occupied) = &mut self.occupied {
                occupied[side] = links.iter().map(|link| (link.hash, link.time)).collect();
            }
        }
    }

    /// Drops a side's first rows for as long as their times are before `bound`, and returns how many.
    pub fn drop_expired(&mut self, side: usize, bound: i128) -> usize {
        let links = &mut self.sides[side];
        let count = links.iter().take_while(|link| i128::from(link.time) < bound).count();
        links.len -= count;
        links.oldest += count as u32;
        count
    }

    /// Whether a few rows that are far ahead keep many expired ones from being dropped, or positions
    /// are about to run out.
    pub fn needs_compacting(&self, side: usize, bound: i128) -> bool {
        let links = &self.sides[side];
        let sample = (0..SAMPLE).map(|n| links.row((2 * n + 1) * links.len / (2 * SAMPLE)).time);
        let is_mostly_expired = links.len > self.heads.len() / 4
            && sample.filter(|&time| i128::from(time) < bound).count() >= SAMPLE * 7 / 8;
        is_mostly_expired || links.oldest as usize + links.len > LAST_POSITION
    }

    /// Drops all of a side's rows whose times are before `bound`.
    pub fn compact(&mut self, side: usize, bound: i128) {
        let mut bounds = [i128::MIN; 2];
        bounds[side] = bound;
        self.relink(self.sides[0].len.max(self.sides[1].len), bounds);
    }
}

/// Notes the probe's own time, and returns those in its range at which the other side has had rows.
#[inline(never)]
fn cells_with_rows(occupied: &mut [BTreeSet<(u32, i64)>; 2], probe: &Probe) -> Vec<i64> {
    occupied[probe.side].insert((probe.hash, probe.time));
    let later = occupied[probe.side ^ 1].range((probe.hash, probe.from)..);
    later.take_while(|&&cell| cell <= (probe.hash, probe.to)).map(|&(_, time)| time).collect()
}

/// Where in `heads` the chains of a key and cell start.
#[inline(always)]
fn head(heads: &[[u32; 2]], hash: u32, cell: i64) -> usize {
    (hash as usize).wrapping_add(cell as usize) & (heads.len() - 1)
}

/// Adds a row to the `links` of its `side`, at the head of its chain.
#[inline(always)]
fn link(
    heads: &mut [[u32; 2]],
    links: &mut Links,
    side: usize,
    cell_bits: u32,
    hash: u32,
    time: i64,
) {
    let head = &mut heads[head(heads, hash, time >> cell_bits)][side];
    let older = std::mem::replace(head, links.oldest + links.len as u32);
    links.push(Link { time, hash, older });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds one key's rows a block at a time, and returns how many rows their probes passed.
    fn cost(index: &mut JoinIndex, side: usize, times: impl Iterator<Item = i64>) -> usize {
        let (least, most) = [(1, 1 << 20), (-1 << 20, -1)][side];
        let probe =
            |time| Probe { side, row: 0, hash: 7, time, from: time + least, to: time + most };
        let (mut total, mut found) = (0, Vec::new());
        for block in Vec::from_iter(times.map(probe)).chunks(16) {
            let starts = index.add(block);
            let before = index.costs.same_hash;
            index.search(block, 0..starts, usize::MAX, &mut found);
            assert!(found.is_empty());
            total += index.costs.same_hash - before;
        }
        total
    }

    #[test]
    fn a_burst_just_outside_the_interval_is_not_passed_by_every_probe() {
        for spread in [0, 1] {
            let mut index = JoinIndex::new((1 << 20) - 1);
            cost(&mut index, 1, (0..4000).map(|n| 5000 - spread * n));
            let total = cost(&mut index, 0, (0..4000).map(|n| 5000 + spread * n));
            assert!(total < 100 * 4000, "{total}");

            // Once there is nothing to pass, the cells widen again.
            index.drop_expired(1, 5001);
            index.drop_expired(0, i128::MAX);
            cost(&mut index, 0, 9000..9100);
            assert!(index.occupied.is_none());
        }
    }
}
