//! The events, queries and checksum of docs/workloads.md.

use std::{hash::Hash, marker::PhantomData, ops::Range};

use compact_str::CompactString;
use serde::{de::DeserializeOwned, Deserialize, Serialize};

pub const TUMBLE_SIZE: u64 = 10_000;
pub const SLIDE_SIZE: u64 = 60_000;
pub const SLIDE_STEP: u64 = 1_000;
pub const SESSION_GAP: u64 = 1_000;
pub const JOIN_REACH: u64 = 200;
pub const ROLLING_SIZE: u64 = 10_000;

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
const ORIGIN: u64 = 1_700_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    Tumble,
    Slide,
    Session,
    Median,
    Timeout,
    Interval,
    AsOf,
    Rolling,
}

/// The private fields shape the events; no engine can read them.
#[derive(Clone, Copy)]
pub struct Workload {
    pub query: Query,
    pub disorder: u64,
    pub text_keys: bool,
    pub default_events: u64,
    keys: u64,
    shift: u32,
    hot_below: u64,
}

impl Workload {
    #[rustfmt::skip]
    pub fn named(name: &str, keys: Option<u64>) -> Option<Self> {
        let base = Self {
            query: Query::Tumble, disorder: 3000, text_keys: false, default_events: 50_000_000,
            keys: 1_000, shift: 8, hot_below: 0,
        };
        let keyed = Self { default_events: 20_000_000, ..base };
        let usual = match name {
            "tumble" => base,
            "wide" => Self { keys: 1_000_000, ..base },
            "hot" => Self { keys: 100_000, hot_below: 128, ..base },
            "strings" => Self { keys: 100_000, text_keys: true, ..base },
            "slide" => Self { keys: 10_000, query: Query::Slide, ..base },
            "session" => Self { keys: 200_000, query: Query::Session, ..base },
            "median" => Self { query: Query::Median, ..base },
            "ticks" => Self { shift: 0, disorder: 0, ..base },
            "timeout" => Self { keys: 200_000, query: Query::Timeout, ..keyed },
            "interval" => Self { keys: 100_000, query: Query::Interval, ..keyed },
            "asof" => Self { keys: 10_000, query: Query::AsOf, ..keyed },
            "rolling" => Self { keys: 10_000, query: Query::Rolling, ..keyed },
            _ => return None,
        };
        Some(Self { keys: keys.unwrap_or(usual.keys), ..usual })
    }
}

#[derive(Clone, Copy)]
pub struct Job {
    pub workload: Workload,
    pub events_per_source: u64,
    pub seed: u64,
    pub sources: usize,
    pub workers: usize,
    pub punctuated: bool,
}

impl Job {
    /// The events of one source; none for an index past the last source.
    pub fn source<K: Key>(&self, index: usize) -> Source<K> {
        let length = if index < self.sources { self.events_per_source } else { 0 };
        Source {
            workload: self.workload,
            base: (self.seed << 48).wrapping_add((index as u64) << 40),
            indices: 0..length,
            key: PhantomData,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event<K> {
    pub key: K,
    pub time: u64,
    pub value: u64,
}

pub struct Source<K> {
    workload: Workload,
    base: u64,
    indices: Range<u64>,
    key: PhantomData<K>,
}

impl<K: Key> Source<K> {
    /// Splits off the next `length` events, or what is left of them.
    pub fn chunk(&mut self, length: u64) -> Option<Self> {
        let indices = self.indices.start..self.indices.end.min(self.indices.start + length);
        self.indices.start = indices.end;
        (!indices.is_empty()).then_some(Self { indices, ..*self })
    }

    /// Appends all the events to `block`, in a loop that the compiler vectorises for integer keys.
    #[inline(never)]
    pub fn fill(self, block: &mut Vec<Event<K>>) {
        // The test is made here so that the other workloads do not compute both kinds of value.
        if self.workload.query == Query::AsOf {
            block.extend(self.indices.clone().map(move |i| self.event(i, true)));
        } else {
            block.extend(self.indices.clone().map(move |i| self.event(i, false)));
        }
    }

    #[inline(always)]
    fn event(&self, i: u64, as_of: bool) -> Event<K> {
        let Workload { keys, shift, disorder, hot_below, .. } = self.workload;
        let h = mix(self.base.wrapping_add(i));
        let value = h & 0xFF;
        let rank = std::hint::select_unpredictable(value < hot_below, 0, ((h >> 32) * keys) >> 32);
        let time = ORIGIN + (i >> shift) - ((((h >> 8) & 0xFF_FFFF) * disorder) >> 24);
        let value = if as_of { mix(rank.wrapping_mul(GOLDEN) ^ time) & 0xFF } else { value };
        Event { key: K::from_rank(rank), time, value }
    }
}

impl<K: Key> Iterator for Source<K> {
    type Item = Event<K>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<K>> {
        let i = self.indices.next()?;
        Some(self.event(i, self.workload.query == Query::AsOf))
    }
}

pub trait Key: Clone + Eq + Hash + Send + Sync + Serialize + DeserializeOwned + 'static {
    /// For [`Source`] alone.
    fn from_rank(rank: u64) -> Self;
    /// The `k` of the checksum.
    fn digest(&self) -> u64;
}

impl Key for u64 {
    #[inline]
    fn from_rank(rank: u64) -> Self {
        rank.wrapping_mul(GOLDEN)
    }

    fn digest(&self) -> u64 {
        *self
    }
}

macro_rules! text_key {
    ($text:ty) => {
        impl Key for $text {
            #[inline]
            fn from_rank(rank: u64) -> Self {
                let mut text = Self::with_capacity(16);
                text.push_str("user-");
                text.push_str(itoa::Buffer::new().format(rank));
                text
            }

            fn digest(&self) -> u64 {
                self.bytes().fold(0xCBF2_9CE4_8422_2325, |hash, byte| {
                    (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)
                })
            }
        }
    };
}
text_key!(String);
text_key!(CompactString);

#[inline]
fn mix(z: u64) -> u64 {
    let z = z.wrapping_add(GOLDEN);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// One result without its key: start, end, a, b.
pub type Row = [u64; 4];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub results: u64,
    pub checksum: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, key: &impl Key, [start, end, a, b]: Row) {
        let checksum = mix(key.digest() ^ mix(start ^ mix(end ^ mix(a ^ mix(b)))));
        *self = self.plus(Self { results: 1, checksum });
    }

    /// As `add`, in a loop that the compiler vectorises for integer keys.
    #[inline(never)]
    pub fn add_all<K: Key>(self, rows: &[(K, Row)]) -> Self {
        let mut tally = self;
        rows.iter().for_each(|(key, row)| tally.add(key, *row));
        tally
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            results: self.results + other.results,
            checksum: self.checksum.wrapping_add(other.checksum),
        }
    }
}

pub fn lower_median(values: &mut [u64]) -> u64 {
    *values.select_nth_unstable((values.len() - 1) / 2).1
}
