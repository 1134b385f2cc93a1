//! What goes into a run, and what comes out.

use std::time::Duration;

use serde::{Serialize, Serializer};
use weirline::{Status, status::Percentiles};

use super::{Conditions, Workload, workload::Digest};
use crate::args::{Mode, as_text};

/// Every setting of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setup {
    #[serde(flatten)]
    pub workload: Workload,
    /// The exponent of Zipf's law, in place of the workload's own choice of keys.
    pub skew: Option<f64>,
    #[serde(rename = "watermarks", serialize_with = "as_text")]
    pub mode: Mode,
    pub pre_aggregate: bool,
    /// Of all partitions together. Each makes an equal share, rounded down.
    pub events: u64,
    pub seed: u64,
    pub sources: usize,
    pub partitions: usize,
    pub workers: usize,
    /// Events a second, of all sources together. Without it they come as fast as they are taken.
    pub rate: Option<u64>,
    /// Milliseconds between checkpoints, which go to a temporary folder.
    pub checkpoint_every_ms: Option<u64>,
    /// How often the job's status is taken.
    #[serde(rename = "poll_ms", serialize_with = "as_millis")]
    pub poll: Option<Duration>,
    #[serde(skip)]
    pub conditions: Conditions,
}

impl Setup {
    /// With the default for all else.
    pub fn new(workload: Workload, mode: Mode) -> Self {
        Self {
            workload,
            skew: None,
            mode,
            pre_aggregate: true,
            events: if workload.is_keyed() { 20_000_000 } else { 50_000_000 },
            seed: 1,
            sources: 2,
            partitions: 2,
            workers: 2,
            rate: None,
            checkpoint_every_ms: None,
            poll: None,
            conditions: Conditions::default(),
        }
    }

    pub fn events_each(&self) -> u64 {
        self.events / self.partitions as u64
    }

    /// The seconds that the events take at the rate offered.
    pub fn planned_seconds(&self) -> f64 {
        self.rate.map_or(0.0, |rate| self.events as f64 / rate as f64)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub engine: &'static str,
    #[serde(flatten)]
    pub setup: Setup,
    pub seconds: f64,
    pub events_per_second: u64,
    pub results: u64,
    #[serde(serialize_with = "as_hex")]
    pub checksum: u64,
    pub late: u64,
    pub watermarks_sent: u64,
    pub checkpoints: u64,
    #[serde(flatten)]
    pub latency: Option<Latency>,
    /// The most that the process has had resident so far. Only Linux tells.
    pub peak_memory_bytes: Option<u64>,
    /// Whether the reference has confirmed the answer.
    pub checked: bool,
    /// The mean number of records and partial aggregates in a batch.
    #[serde(skip)]
    pub batch_fill: f64,
    #[serde(skip)]
    pub late_events: Vec<Digest>,
    #[serde(skip)]
    pub timeline: Vec<Status>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    #[serde(rename = "latency_us")]
    pub micros: Percentiles,
    /// The window ends that the percentiles rest on.
    pub firings: u64,
    /// Whether the run ended within 2% and 50 ms of its schedule.
    pub sustained: bool,
}

fn as_hex<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    format!("{value:016x}").serialize(serializer)
}

fn as_millis<S: Serializer>(value: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(|value| value.as_millis() as u64).serialize(serializer)
}

impl Measurement {
    pub fn millions_a_second(&self) -> f64 {
        self.events_per_second as f64 / 1e6
    }

    pub fn watermarks_per_million(&self) -> f64 {
        1e6 * self.watermarks_sent as f64 / self.setup.events as f64
    }

    /// The percentiles of latency, if any window fired before the end of input.
    pub fn micros(&self) -> Option<Percentiles> {
        self.latency.filter(|latency| latency.firings > 0).map(|latency| latency.micros)
    }

    pub fn median_ms(&self) -> Option<f64> {
        self.micros().map(|micros| micros.p50 as f64 / 1e3)
    }
}
