//! Measures how far out of order rows are, in one pass and bounded memory.

use std::{cmp::Reverse, collections::HashMap};

use hdrhistogram::Histogram;
use weirline::{Clock, NO_WATERMARK, SystemClock};
use weirline_operators::watermark::{Bounded, Guard, Timeline};

use crate::{
    read::MaxJump,
    read::row::{Origin, Row},
    value::key::Key,
    window::Windowing,
};

const S: u64 = 1000;
const M: u64 = 60 * S;
const H: u64 = 60 * M;
const D: u64 = 24 * H;
/// The delays for which losses are counted, in milliseconds.
#[rustfmt::skip]
pub const DELAYS: [u64; 31] = [
    0, 1, 2, 5, 10, 20, 50, 100, 200, 500, S, 2 * S, 3 * S, 5 * S, 10 * S, 30 * S, M, 2 * M, 5 * M,
    10 * M, 30 * M, H, 2 * H, 6 * H, 12 * H, D, 2 * D, 7 * D, 30 * D, 90 * D, 365 * D,
];
/// How many rows are named as the furthest behind.
const NAMED: usize = 3;
/// Keys are counted up to this many.
pub const MOST_KEYS: usize = 1 << 20;

/// How many values are above each of [`DELAYS`], exactly.
#[derive(Default)]
pub struct DelayCounts {
    /// `counts[n]` is the number of values that exceed exactly `n` of the delays.
    counts: [u64; DELAYS.len() + 1],
    pub max: u64,
}

impl DelayCounts {
    fn record(&mut self, value: u64) {
        self.counts[DELAYS.partition_point(|&delay| delay < value)] += 1;
        self.max = self.max.max(value);
    }

    pub fn above(&self, step: usize) -> u64 {
        self.counts[step + 1..].iter().sum()
    }
}

/// A row, and how far it is from the largest time before it.
#[derive(Clone, Copy)]
pub struct DistantRow {
    pub origin: Origin,
    pub time: i64,
    pub distance: u64,
}

pub struct Disorder {
    window: Option<Windowing>,
    guard: Guard,
    timeline: Timeline<Bounded>,
    /// The largest time so far in the current file.
    largest: Option<i64>,
    pub rows: u64,
    pub span: Option<(i64, i64)>,
    pub keys: HashMap<Key, u64, foldhash::fast::RandomState>,
    /// Of the rows that are behind the largest earlier time, by how much.
    pub behind: DelayCounts,
    percentiles: Histogram<u64>,
    /// Of each row, the least delay that keeps it.
    pub needed: DelayCounts,
    pub furthest_behind: Vec<DistantRow>,
    pub furthest_ahead: Option<DistantRow>,
}

impl Disorder {
    pub fn new(window: Option<Windowing>, max_jump: MaxJump) -> Self {
        let mut guard = Guard::default().for_input(false, true);
        if let MaxJump::Set(jump) = max_jump {
            guard = guard.with_max_jump(jump.map(|jump| jump.as_millis() as i64));
        }
        Self {
            window,
            guard,
            timeline: Timeline::new(0, Bounded::new(0), guard),
            largest: None,
            rows: 0,
            span: None,
            keys: HashMap::default(),
            behind: DelayCounts::default(),
            percentiles: Histogram::new_with_max(1 << 50, 4).expect("the bounds are valid"),
            needed: DelayCounts::default(),
            furthest_behind: Vec::new(),
            furthest_ahead: None,
        }
    }

    /// Each file has its own watermark, and that alone decides whether its rows are late.
    pub fn next_file(&mut self) {
        (self.timeline, self.largest) = (Timeline::new(0, Bounded::new(0), self.guard), None);
    }

    pub fn add(&mut self, rows: &[Row]) {
        let (times, mut stamps) = (Vec::from_iter(rows.iter().map(|row| row.time)), Vec::new());
        self.timeline.stamp(rows, &times, SystemClock.now(), &mut stamps);
        // A row that a filter drops has moved the watermark, and counts in nothing else.
        for (row, stamp) in rows.iter().zip(stamps).filter(|(row, _)| !row.is_filtered()) {
            self.rows += 1;
            if stamp > row.time && stamp != NO_WATERMARK {
                let end =
                    self.window.as_ref().map_or(row.time + 1, |window| window.last_end(row.time));
                self.needed.record(stamp.saturating_sub(end - 1).max(0) as u64);
            }
            self.measure(row);
            let has_room = self.keys.len() < MOST_KEYS;
            match self.keys.get_mut(&row.key) {
                Some(count) => *count += 1,
                None => self.keys.extend(has_room.then(|| (row.key.clone(), 1))),
            }
        }
    }

    fn measure(&mut self, &Row { time, origin, .. }: &Row) {
        let largest = self.largest.unwrap_or(time);
        self.largest = Some(largest.max(time));
        self.span =
            Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        let distant = DistantRow { origin, time, distance: largest.abs_diff(time) };
        if time < largest {
            self.behind.record(distant.distance);
            self.percentiles.saturating_record(distant.distance);
            if self
                .furthest_behind
                .get(NAMED - 1)
                .is_none_or(|last| distant.distance > last.distance)
            {
                self.furthest_behind.push(distant);
                self.furthest_behind.sort_by_key(|distant| Reverse(distant.distance));
                self.furthest_behind.truncate(NAMED);
            }
        } else if distant.distance > self.furthest_ahead.map_or(0, |ahead| ahead.distance) {
            self.furthest_ahead = Some(distant);
        }
    }

    /// Over the rows that are behind, to four digits.
    pub fn percentile(&self, share: f64) -> u64 {
        self.percentiles.value_at_quantile(share).min(self.behind.max)
    }

    /// The exponent of the Zipf law under which the busiest key would have the share that it has.
    pub fn skew(&self) -> f64 {
        let (rows, keys) = (self.rows as f64, self.keys.len() as f64);
        let busiest = self.keys.values().max().map_or(0.0, |&rows| rows as f64);
        // Chance alone puts the busiest of even keys some deviations above the mean.
        let share = (busiest - 4.0 * (rows / keys).sqrt()) / rows;
        let top_share = |skew: f64| {
            1.0 / (1..=self.keys.len()).map(|rank| (rank as f64).powf(-skew)).sum::<f64>()
        };
        let tenths = Vec::from_iter(1..=30)
            .partition_point(|&tenths| top_share(f64::from(tenths) / 10.0) <= share);
        tenths as f64 / 10.0
    }
}
