//! The benchmark workloads: their events, and the checksum of their results.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weirline::{AnyWindows, ConfigError, Key, Window, secs, window::TimeZone};

use crate::args::{WindowSpec, as_text};

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
pub const ORIGIN: i64 = 1_700_000_000_000;

/// The spans of time in the keyed workloads, in milliseconds.
pub const TIMEOUT: i64 = 1000;
pub const JOIN_REACH: i64 = 200;
pub const ROLLING_SIZE: i64 = 10_000;

/// What is computed over a workload's events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Windows(WindowSpec),
    Keyed(Keyed),
}

/// The workloads that have no windows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keyed {
    Timeout,
    Interval,
    AsOf,
    Rolling,
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Windows(window) => window.fmt(f),
            Self::Keyed(_) => f.write_str("none"),
        }
    }
}

/// The shape of a stream, and what is computed over it. The engine is told none of it but the
/// query and the disorder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Workload {
    #[serde(rename = "workload")]
    pub name: &'static str,
    pub keys: u64,
    #[serde(rename = "disorder_ms")]
    pub disorder: u64,
    #[serde(serialize_with = "as_text")]
    #[serde(rename = "window")]
    pub query: Query,
    /// Each source makes 2^shift events a millisecond.
    #[serde(skip)]
    pub shift: u32,
    /// Events with a value below this all have one key.
    #[serde(skip)]
    pub hot_below: u64,
    #[serde(skip)]
    pub text_keys: bool,
    /// The lower median, in place of the sum.
    #[serde(skip)]
    pub median: bool,
}

pub const TUMBLE: Workload = Workload {
    name: "tumble",
    keys: 1000,
    disorder: 3000,
    query: Query::Windows(WindowSpec::Tumbling(secs(10))),
    shift: 8,
    hot_below: 0,
    text_keys: false,
    median: false,
};

pub const TICKS: Workload = Workload { name: "ticks", shift: 0, disorder: 0, ..TUMBLE };

pub const WORKLOADS: [Workload; 12] = [
    TUMBLE,
    Workload { name: "wide", keys: 1_000_000, ..TUMBLE },
    Workload { name: "hot", keys: 100_000, hot_below: 128, ..TUMBLE },
    Workload { name: "strings", keys: 100_000, text_keys: true, ..TUMBLE },
    Workload {
        name: "slide",
        keys: 10_000,
        query: Query::Windows(WindowSpec::Sliding(secs(60), secs(1))),
        ..TUMBLE
    },
    Workload {
        name: "session",
        keys: 200_000,
        query: Query::Windows(WindowSpec::Session(secs(1))),
        ..TUMBLE
    },
    Workload { name: "median", median: true, ..TUMBLE },
    TICKS,
    Workload { name: "timeout", keys: 200_000, query: Query::Keyed(Keyed::Timeout), ..TUMBLE },
    Workload { name: "interval", keys: 100_000, query: Query::Keyed(Keyed::Interval), ..TUMBLE },
    Workload { name: "asof", keys: 10_000, query: Query::Keyed(Keyed::AsOf), ..TUMBLE },
    Workload { name: "rolling", keys: 10_000, query: Query::Keyed(Keyed::Rolling), ..TUMBLE },
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event<K> {
    pub key: K,
    pub time: i64,
    pub value: u64,
}

impl Workload {
    pub fn is_keyed(&self) -> bool {
        matches!(self.query, Query::Keyed(_))
    }

    pub fn windows(&self) -> Result<AnyWindows, ConfigError> {
        match self.query {
            Query::Windows(window) => window.in_zone(TimeZone::UTC, 0),
            Query::Keyed(_) => Err(ConfigError::Invalid(format!("{} has no windows", self.name))),
        }
    }

    /// The events of one source.
    pub fn events<K: EventKey>(
        self,
        seed: u64,
        source: usize,
        count: u64,
    ) -> impl Iterator<Item = Event<K>> + use<K> {
        let base = (seed << 48).wrapping_add((source as u64) << 40);
        (0..count).map(
            #[inline(always)]
            move |index| self.event(base, index),
        )
    }

    #[inline(always)]
    fn event<K: EventKey>(&self, base: u64, index: u64) -> Event<K> {
        let Self { keys, shift, disorder, hot_below, .. } = *self;
        let hash = mix(base.wrapping_add(index));
        let value = hash & 0xFF;
        let rank =
            std::hint::select_unpredictable(value < hot_below, 0, ((hash >> 32) * keys) >> 32);
        let delay = (((hash >> 8) & 0xFF_FFFF) * disorder) >> 24;
        Event {
            key: K::from_rank(rank),
            time: ORIGIN + (index >> shift) as i64 - delay as i64,
            value,
        }
    }
}

/// In `asof` the value follows from the key and the time, so that equal times need no rule.
#[inline(always)]
pub fn with_as_of_value(event: Event<u64>) -> Event<u64> {
    Event { value: mix(event.key ^ event.time as u64) & 0xFF, ..event }
}

pub trait EventKey: Key + Sync + Serialize + DeserializeOwned {
    fn from_rank(rank: u64) -> Self;
    /// What the checksum takes of it.
    fn digest(&self) -> u64;
}

impl EventKey for u64 {
    #[inline]
    fn from_rank(rank: u64) -> Self {
        rank.wrapping_mul(GOLDEN)
    }

    fn digest(&self) -> u64 {
        *self
    }
}

impl EventKey for CompactString {
    #[inline]
    fn from_rank(rank: u64) -> Self {
        let mut text = Self::with_capacity(16);
        text.push_str("user-");
        text.push_str(itoa::Buffer::new().format(rank));
        text
    }

    /// FNV-1a.
    fn digest(&self) -> u64 {
        self.bytes().fold(0xCBF2_9CE4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)
        })
    }
}

#[inline]
pub fn mix(z: u64) -> u64 {
    let z = z.wrapping_add(GOLDEN);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// An event's key as the checksum takes it, its time and its value.
pub type Digest = (u64, i64, u64);

pub fn digest(event: &Event<impl EventKey>) -> Digest {
    (event.key.digest(), event.time, event.value)
}

/// One result's term in the checksum, which is their wrapping sum.
#[inline]
pub fn checksum(key: &impl EventKey, window: Window, (a, b): (u64, u64)) -> u64 {
    mix(key.digest() ^ mix(window.start as u64 ^ mix(window.end as u64 ^ mix(a ^ mix(b)))))
}

/// The count and the lower median.
pub fn median(mut values: Vec<u64>) -> (u64, u64) {
    let count = values.len();
    (count as u64, *values.select_nth_unstable((count - 1) / 2).1)
}
