//! A job past one of these limits is refused before any thread starts.

pub use weirline_operators::window::MAX_OVERLAP;

/// The most threads of one kind: the workers of a stage, or the source threads of a stream.
pub const MAX_PARALLELISM: u64 = 1024;

/// The most source threads and workers in a job.
pub const MAX_THREADS: u64 = 4096;

/// The most partitions in a job that have a thread of their own: iterators, channels, pipes and
/// followed files.
pub const MAX_INPUT_THREADS: u64 = 10_000;

/// The most partitions in a job.
pub const MAX_PARTITIONS: u64 = 1_000_000;

/// In a job with checkpoints, the most fields, variants and elements of a stage's types together.
pub const MAX_LAYOUT_PARTS: u64 = 10_000;

/// The most records in a batch.
pub const MAX_BATCH_SIZE: u64 = 1 << 20;

/// The most batches that a channel can hold.
pub const MAX_CHANNEL_CAPACITY: u64 = 1 << 16;

/// In a job with checkpoints, the most results that are kept for the next run once the program has
/// dropped their [`Results`](crate::sink::Results) or [`Collected`](crate::sink::Collected).
/// This limit alone is met while the job runs, and fails it.
pub const MAX_ABANDONED_RESULTS: u64 = 1 << 20;
