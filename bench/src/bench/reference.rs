//! The right answer to a run, worked out on one thread with plain maps and none of the engine.
//!
//! Events are summed into cells of time that no window cuts through, and cells into windows once no
//! more events can fall in them, so memory follows the open windows and not the length of the run.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use weirline::Window;

use super::{
    Setup,
    stream::Events,
    workload::{Digest, EventKey, checksum, digest},
};
use crate::args::WindowSpec;

/// What a run's results come to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    pub results: u64,
    pub checksum: u64,
}

/// Some events of one key.
#[derive(Clone)]
struct Group {
    count: u64,
    sum: u64,
    /// Kept only for a median.
    values: Vec<u64>,
    first: i64,
    last: i64,
    /// An earlier session joins it if that ends here or later.
    reach: i64,
}

impl Default for Group {
    fn default() -> Self {
        let (first, last, reach) = (i64::MAX, i64::MIN, i64::MAX);
        Self { count: 0, sum: 0, values: Vec::new(), first, last, reach }
    }
}

impl Group {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.values.extend(&other.values);
        self.cover(other.first, other.last, other.reach);
    }

    fn cover(&mut self, first: i64, last: i64, reach: i64) {
        self.first = self.first.min(first);
        self.last = self.last.max(last);
        self.reach = self.reach.min(reach);
    }
}

impl Answer {
    fn add(&mut self, key: u64, window: Window, mut group: Group) {
        group.values.sort_unstable();
        let median = group.values.get((group.count as usize - 1) / 2);
        self.add_row(key, window, (group.count, median.copied().unwrap_or(group.sum)));
    }

    pub(super) fn add_row(&mut self, key: u64, window: Window, values: (u64, u64)) {
        let term = checksum(&key, window, values);
        *self = Self { results: self.results + 1, checksum: self.checksum.wrapping_add(term) };
    }

    fn add_session(&mut self, key: u64, gap: i64, group: Group) {
        self.add(key, Window { start: group.first, end: group.last + gap }, group);
    }
}

#[derive(Default)]
struct Reference {
    /// By start, then by key.
    cells: BTreeMap<i64, HashMap<u64, Group>>,
    /// Each key's latest session.
    sessions: HashMap<u64, Group>,
    /// No window that ends before this is still to come.
    next_end: i64,
    answer: Answer,
}

impl Reference {
    /// Finishes the windows that end by `floor`.
    fn close_windows(&mut self, size: i64, slide: i64, floor: i64) {
        while let Some(&first) = self.cells.keys().next() {
            let earliest = (first - size).div_euclid(slide) * slide + slide + size;
            let end = earliest.max(self.next_end);
            if end > floor {
                return;
            }
            let mut groups = HashMap::<u64, Group>::default();
            for (&key, group) in self.cells.range(end - size..end).flat_map(|cell| cell.1) {
                groups.entry(key).or_default().merge(group);
            }
            for (key, group) in groups {
                self.answer.add(key, Window { start: end - size, end }, group);
            }
            self.next_end = end + slide;
            self.cells = self.cells.split_off(&(self.next_end - size));
        }
    }

    /// Adds the cells that end by `floor` to their sessions. A cell is one gap long.
    fn close_cells(&mut self, gap: i64, floor: i64) {
        while let Some(cell) = self.cells.first_entry().filter(|cell| cell.key() + gap <= floor) {
            for (key, group) in cell.remove() {
                let session = self.sessions.entry(key).or_default();
                if session.count > 0 && session.last + gap < group.reach {
                    self.answer.add_session(key, gap, std::mem::take(session));
                }
                session.merge(&group);
            }
        }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The answer for `window` over all of a setup's events but those in `late`.
pub fn answer<K: EventKey>(setup: Setup, window: WindowSpec, late: &[Digest]) -> Result<Answer> {
    let millis = |duration: std::time::Duration| duration.as_millis() as i64;
    let (size, slide) = match window {
        WindowSpec::Tumbling(size) | WindowSpec::Session(size) => (millis(size), millis(size)),
        WindowSpec::Sliding(size, slide) => (millis(size), millis(slide)),
        WindowSpec::Day => (86_400_000, 86_400_000),
        _ => unreachable!("--window refuses the calendar"),
    };
    let (grain, disorder) = (gcd(size, slide), setup.workload.disorder as i64);
    let mut left_out = HashMap::<Digest, u64>::default();
    late.iter().for_each(|&event| *left_out.entry(event).or_default() += 1);

    let events = Events::of(setup);
    let mut partitions: Vec<_> =
        (0..setup.partitions).map(|p| (events.shaped::<K>(p), 0)).collect();
    let (mut reference, step) = (Reference::default(), (1 << 16) / setup.partitions + 1);
    for rounds_left in (0..setup.events_each().div_ceil(step as u64)).rev() {
        for (events, watermark) in &mut partitions {
            for event @ (key, time, value) in events.take(step).map(|event| digest(&event)) {
                // A session that ends just at the watermark has fired, and takes no more.
                let reach = time + i64::from(time <= *watermark);
                *watermark = (time - disorder).max(*watermark);
                if let Some(count @ 1..) = left_out.get_mut(&event) {
                    *count -= 1;
                    continue;
                }
                let cell = reference.cells.entry(time - time.rem_euclid(grain)).or_default();
                let group = cell.entry(key).or_default();
                (group.count, group.sum) = (group.count + 1, group.sum + value);
                group.cover(time, time, reach);
                if setup.workload.median {
                    group.values.push(value);
                }
            }
        }
        let lowest = partitions.iter().map(|partition| partition.1).min();
        let floor = lowest.filter(|_| rounds_left > 0).unwrap_or(i64::MAX);
        match window {
            WindowSpec::Session(_) => reference.close_cells(size, floor),
            _ => reference.close_windows(size, slide, floor),
        }
    }
    for (key, session) in reference.sessions {
        reference.answer.add_session(key, size, session);
    }
    ensure!(left_out.values().all(|&count| count == 0), "a late record is none that was sent");
    Ok(reference.answer)
}
