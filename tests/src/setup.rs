//! The settings that must never change an answer.

use weirline::{Job, Source, Stream, Watermarks, millis, source};
use weirline_operators::watermark::Emission;

use crate::model::{Event, Feed};

/// One way to run a job.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Threads that read.
    pub source_threads: usize,
    /// Threads of each stage.
    pub workers: usize,
    /// Records in a batch.
    pub batch_size: usize,
    /// Batches in a channel.
    pub channel_capacity: usize,
    /// Milliseconds for which a batch may wait.
    pub flush_interval: u64,
    /// When watermarks are emitted, and how they are delivered.
    pub emission: Emission,
    /// Whether records may be aggregated before the shuffle.
    pub pre_aggregate: bool,
    /// How many milliseconds a partition may run ahead.
    pub max_drift: Option<u64>,
    /// Whether each partition comes from a thread of its own, and not from a collection.
    pub feeders: bool,
}

impl Setup {
    /// An empty job.
    pub fn job(&self) -> Job {
        Job::new()
            .source_threads(self.source_threads)
            .workers(self.workers)
            .batch_size(self.batch_size)
            .channel_capacity(self.channel_capacity)
            .flush_interval(millis(self.flush_interval))
            .pre_aggregate(self.pre_aggregate)
    }

    /// The watermarks of `feed`.
    pub fn watermarks(&self, feed: &Feed) -> Watermarks<Event> {
        let (time, promise) = (|event: &Event| event.time, feed.promise);
        let watermarks = match promise.every {
            1 => Watermarks::bounded(time, millis(promise.bound)),
            _ => Watermarks::marked(time, move |event| promise.after(event)),
        };
        let mut watermarks = match self.emission {
            Emission::Periodic { millis: interval, records } => {
                watermarks.periodic(millis(interval as u64), records)
            }
            Emission::Punctuated => watermarks.punctuated(),
            Emission::Immediate => watermarks.immediate(),
        };
        if let Some(drift) = self.max_drift {
            watermarks = watermarks.max_drift(millis(drift));
        }
        watermarks
    }

    /// Has `job` read `feed`.
    pub fn read<M>(&self, job: &Job<M>, feed: &Feed) -> Stream<Event, M> {
        let partition = |events: Vec<Event>| -> Box<dyn Source<Record = Event>> {
            if self.feeders {
                Box::new(source::iter(events))
            } else {
                Box::new(source::collection(events))
            }
        };
        job.read(feed.partitions.iter().cloned().map(partition), self.watermarks(feed))
    }
}
