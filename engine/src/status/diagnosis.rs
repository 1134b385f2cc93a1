//! The answer to "why has my window not fired?"

use std::fmt;

use serde::Serialize;

/// What holds a job's windows back. It displays as a sentence, traced through the stages:
///
/// > The window ending 2027-01-02T10:00:10Z in \`totals\` waits for partition 3 of \`orders\`, which
/// > is 42 s behind and has been blocked on worker 1 of \`totals\` for 91% of the time; worker 1 of
/// > \`totals\` has been waiting on the sink for 99% of the time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The cause.
    pub cause: Cause,
    /// The watermark at which the window or timer that waits will fire, if a worker holds one.
    pub firing_at: Option<i64>,
    /// The watermark that it has now.
    pub watermark: Option<i64>,
    /// The sentence.
    pub explanation: String,
    /// What to do about it: the cause's remedy, and any that this stage has besides.
    pub remedy: String,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explanation)
    }
}

/// What is to blame. Partitions, workers and threads are positions in the lists of a
/// [`Status`](super::Status).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Nothing: windows wait only for event time to pass.
    Healthy,
    /// No partition has records.
    AllQuiet,
    /// One partition has no records, and the others have gone on.
    SilentPartition {
        /// The partition.
        partition: usize,
    },
    /// One partition has records, but older ones than the others.
    LaggingPartition {
        /// The partition.
        partition: usize,
    },
    /// A source says that it cannot deliver.
    StalledSource {
        /// Its partition.
        partition: usize,
    },
    /// A partition has records, but its generator has given no watermark.
    NoWatermark {
        /// The partition.
        partition: usize,
    },
    /// Results are made faster than they are taken.
    SlowSink {
        /// The thread that waits on the sink.
        thread: usize,
    },
    /// One key keeps one worker busy while the others have room.
    HotKey {
        /// The worker.
        worker: usize,
    },
    /// A stage's channels carry nearly as many watermarks as records, or more.
    WatermarkStorm {
        /// The stage.
        operator: usize,
    },
    /// A worker has more ordinary work than it can do.
    BusyWorker {
        /// The worker.
        worker: usize,
    },
    /// Threads spend most of their time at checkpoints' barriers.
    SlowCheckpoint,
}

impl Cause {
    /// Its name in a few words.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What to do about it. Empty for a healthy job.
    pub fn remedy(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Healthy => ("healthy", ""),
            Self::AllQuiet => (
                "all input quiet",
                "Set Watermarks::follow_clock_after to move the watermark on by the clock, or end the input.",
            ),
            Self::SilentPartition { .. } => (
                "silent partition",
                "Set Watermarks::idle_after to go on without a quiet partition, or end it.",
            ),
            Self::LaggingPartition { .. } => (
                "lagging partition",
                "Speed up its producer or split it. Watermarks::max_drift bounds the state held meanwhile.",
            ),
            Self::StalledSource { .. } => {
                ("stalled source", "Check whatever the source reads from.")
            }
            Self::NoWatermark { .. } => (
                "no watermark",
                "To get results before the input ends, use a strategy such as Watermarks::bounded.",
            ),
            Self::SlowSink { .. } => {
                ("slow sink", "Write in batches, read the results sooner, or emit fewer.")
            }
            Self::HotKey { .. } => (
                "hot key",
                "Split the key and merge in a second stage or, in a window, use an aggregate that can be pre-aggregated.",
            ),
            Self::WatermarkStorm { .. } => (
                "watermark storm",
                "Use Watermarks::punctuated, which coalesces them, or a longer period.",
            ),
            Self::BusyWorker { .. } => (
                "busy worker",
                "Add workers if there are cores for them, or do less for each record.",
            ),
            Self::SlowCheckpoint => {
                ("slow checkpoint", "Take checkpoints less often, or keep less state.")
            }
        }
    }
}
