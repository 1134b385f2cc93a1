//! What a job is doing, and what it did.

mod counts;
mod diagnose;
mod diagnosis;
mod gauges;
mod interval;
#[cfg(feature = "metrics")]
pub(crate) mod metrics;
mod registry;
mod report;
mod watchdog;

use std::fmt;

use serde::Serialize;
pub use weirline_operators::{InputState, SenderMode, StateSize, watermark::Suspect};

pub(crate) use counts::StageKind;
pub use counts::{Counts, OperatorCounts};
pub use diagnosis::{Cause, Diagnosis};
pub(crate) use gauges::{
    BatchCounter, Counters, Meter, PartitionGauge, SenderGauge, TaskStatus, WorkerGauge,
};
pub(crate) use registry::Registry;
pub use report::{Outcome, Outlier, Report};

/// A snapshot of a running job. Watermarks are `None` before the first one.
///
/// Counts and times run from the start of the job. [`since`](Self::since) narrows them to the time
/// between two snapshots, and [`diagnose`](Self::diagnose) says what they mean. The default value
/// stands for the moment before the job started.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Seconds since the job started.
    pub seconds: f64,
    /// Every operator. The `operator` fields elsewhere are positions in this list.
    pub operators: Vec<OperatorCounts>,
    /// Every partition, in the order they were given to the job.
    pub partitions: Vec<PartitionStatus>,
    /// Every source thread and worker. The `thread` fields elsewhere are positions in this list.
    pub threads: Vec<ThreadStatus>,
    /// Every thread that feeds a stage, once for each stage that it feeds.
    pub senders: Vec<SenderStatus>,
    /// Every worker, stage by stage.
    pub workers: Vec<WorkerStatus>,
    /// From a watermark's emission until a worker takes it off its channel.
    pub watermark_transit: Percentiles,
    /// From a watermark's emission until the results that it fired have been passed on.
    pub firing_latency: Percentiles,
}

/// One partition.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The operator that reads it.
    pub operator: usize,
    /// Its number within that operator's stream.
    pub index: usize,
    /// The thread that reads it.
    pub thread: usize,
    /// Its generator's current value, emitted or not.
    pub watermark: Option<i64>,
    /// Milliseconds behind the highest watermark of any partition.
    pub lag_ms: Option<u64>,
    /// What it is doing.
    pub state: PartitionState,
    /// Records read.
    pub records: u64,
    /// Records that were late. Under the arrival rule they cannot be traced to a partition.
    pub late: u64,
    /// Records whose time was too far ahead to be believed.
    pub suspects: u64,
}

/// What a partition is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// It has records.
    #[default]
    Reading,
    /// It has none, and holds the watermark back.
    Quiet,
    /// Its source cannot deliver for now.
    Stalled,
    /// It has been quiet for so long that it holds nothing back.
    Idle,
    /// It is too far ahead of the slowest.
    Paused,
    /// It has ended.
    Ended,
}

impl fmt::Display for PartitionState {
    /// Writes its name, as serde does.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thread. Its times are in seconds, since the job started.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ThreadStatus {
    /// The operator that it belongs to.
    pub operator: usize,
    /// Its kind.
    pub role: Role,
    /// Its number among that operator's threads.
    pub index: usize,
    /// What it is doing now.
    pub activity: Activity,
    /// Working, or ready to and without a core.
    pub busy: f64,
    /// Waiting for room in a channel.
    pub blocked: f64,
    /// The same time, by whose channel it was.
    pub blocked_on: Vec<Blockage>,
    /// In a sink or callback, or waiting for results to be read.
    pub in_sink: f64,
    /// Waiting for slower partitions.
    pub paused: f64,
    /// Waiting for input.
    pub waiting: f64,
    /// Waiting at a checkpoint's barrier.
    pub checkpointing: f64,
}

/// The time that a thread has waited for room in one worker's channel.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Blockage {
    /// The worker's operator.
    pub operator: usize,
    /// Its number there.
    pub worker: usize,
    /// The time.
    pub seconds: f64,
}

/// A kind of thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// It reads partitions.
    Source,
    /// It runs a stage.
    Worker,
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Working.
    Busy,
    /// Waiting for room in a worker's channel.
    Blocked {
        /// The worker's operator.
        operator: usize,
        /// Its number there.
        worker: usize,
    },
    /// In a sink or callback, or waiting for results to be read.
    InSink,
    /// Waiting for slower partitions.
    Paused,
    /// Waiting for input.
    Waiting,
    /// Waiting at a checkpoint's barrier.
    Checkpointing,
    /// Nothing: it has exited.
    Finished,
}

/// One thread's part in feeding a stage.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SenderStatus {
    /// The stage.
    pub operator: usize,
    /// The thread.
    pub thread: usize,
    /// How it shipped its latest records. Those that could turn out late always go whole.
    pub mode: SenderMode,
}

/// One worker of a stage.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The stage.
    pub operator: usize,
    /// Its number within the stage.
    pub index: usize,
    /// Its thread.
    pub thread: usize,
    /// The operators whose threads feed it, other than with a broadcast on arrival.
    pub upstream: Vec<usize>,
    /// The minimum over its inputs.
    pub watermark: Option<i64>,
    /// Milliseconds by which its furthest input is ahead of that.
    pub skew_ms: Option<u64>,
    /// The thread whose input holds the watermark back.
    pub waits_for_thread: Option<usize>,
    /// The watermark at which something may next fire.
    pub next_firing: Option<i64>,
    /// Its open windows and keys. Pre-aggregated records count once they have been shipped.
    pub open: StateSize,
    /// Records that wait for their turn in the canonical run.
    pub held: usize,
    /// The commonest key's share of the records and partial aggregates that it has lately got, going
    /// by one from each of 64 batches. `None` until there have been 8.
    pub top_key_share: Option<f64>,
    /// The channel into it.
    pub channel: ChannelStatus,
}

/// The channel into one worker.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ChannelStatus {
    /// Batches in it now.
    pub depth: usize,
    /// Batches that it can hold.
    pub capacity: usize,
    /// Batches taken from it, those without records included.
    pub batches: u64,
    /// Whole records in those.
    pub records: u64,
    /// Partial aggregates in those.
    pub fragments: u64,
    /// Those that raised their sender's watermark.
    pub watermarks: u64,
}

/// A summary of a histogram, in microseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many samples it rests on.
    pub count: u64,
    /// The median.
    pub p50: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The 99.9th percentile.
    pub p999: u64,
    /// The largest.
    pub max: u64,
}

impl From<&hdrhistogram::Histogram<u64>> for Percentiles {
    fn from(histogram: &hdrhistogram::Histogram<u64>) -> Self {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|share| histogram.value_at_quantile(share));
        Self { count: histogram.len(), p50, p99, p999, max: histogram.max() }
    }
}
