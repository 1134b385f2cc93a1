//! What a user can set for a whole job, and the sizes that follow for each stage.

use std::{num::NonZero, sync::Arc, thread, time::Duration};

use weirline_operators::ConfigError;

use crate::{
    Checkpoints, Clock, SystemClock,
    limits::{MAX_BATCH_SIZE, MAX_CHANNEL_CAPACITY, MAX_PARALLELISM},
};

#[derive(Clone)]
pub(crate) struct Settings {
    pub workers: usize,
    pub source_threads: usize,
    pub batch_size: Option<usize>,
    pub channel_capacity: Option<usize>,
    pub flush_interval: Duration,
    pub pre_aggregate: bool,
    pub arrival_rule: bool,
    pub clock: Arc<dyn Clock>,
    pub checkpoints: Option<Checkpoints>,
}

impl Default for Settings {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let cores = cores.min(MAX_PARALLELISM as usize);
        Self {
            workers: cores,
            source_threads: cores,
            batch_size: None,
            channel_capacity: None,
            flush_interval: Duration::from_millis(2),
            pre_aggregate: true,
            arrival_rule: false,
            clock: Arc::new(SystemClock),
            checkpoints: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), ConfigError> {
        let check = |name, value: usize, limit| ConfigError::check_count(name, value as u64, limit);
        check("the number of workers", self.workers, MAX_PARALLELISM)?;
        check("the number of source threads", self.source_threads, MAX_PARALLELISM)?;
        check("the batch size", self.batch_size.unwrap_or(1), MAX_BATCH_SIZE)?;
        check("the channel capacity", self.channel_capacity.unwrap_or(1), MAX_CHANNEL_CAPACITY)?;
        self.checkpoints.iter().try_for_each(Checkpoints::check)?;
        let interval = self.flush_interval.as_millis().max(1).try_into().unwrap_or(usize::MAX);
        check("the flush interval in milliseconds", interval, 3_600_000)
    }

    /// How records and watermarks are delivered to a stage with so many `workers`.
    pub fn delivery(&self, workers: usize, is_immediate: bool) -> Delivery {
        let (batch_size, capacity) = match is_immediate {
            // Most batches hold one record or none.
            true => (256, (16_384 / self.workers).clamp(1024, 8192)),
            // A sender fills a batch for each worker, so the more workers, the smaller.
            false => ((32_768 / workers).clamp(256, 8192), 16),
        };
        Delivery {
            is_immediate,
            batch_size: self.batch_size.unwrap_or(batch_size),
            capacity: self.channel_capacity.unwrap_or(capacity),
            expects_tiny_batches: is_immediate && self.channel_capacity.is_none(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    /// Whether records are shipped whole, and each watermark is flushed and sent to every worker.
    pub is_immediate: bool,
    /// Records in a batch.
    pub batch_size: usize,
    /// Batches in a channel.
    pub capacity: usize,
    expects_tiny_batches: bool,
}

impl Delivery {
    /// Where channels are deep only because batches are expected to be tiny, how many may be ahead
    /// of one with so many `records`.
    #[inline]
    pub fn depth_for(&self, records: usize) -> Option<usize> {
        let depth = || match records {
            ..=16 => self.capacity,
            _ => self.capacity.min((1 << 17) / records).max(16),
        };
        self.expects_tiny_batches.then(depth)
    }
}
