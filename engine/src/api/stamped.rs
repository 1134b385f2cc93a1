//! Reading a partition without a job, for runtimes other than the engine's own threads.

use std::{sync::Arc, task::Waker};

use weirline_operators::{ConfigError, Place};

use super::Watermarks;
use crate::{
    BoxError, Source,
    pool::Pool,
    runtime::{Chunk, Stamper},
    source::{Batch, Flow},
};

/// A source with its watermark generator, to be polled by hand. It gives each record the time and
/// the [`Place`] that a job would.
pub struct Stamped<T> {
    source: Box<dyn Source<Record = T>>,
    timeline: Box<dyn Stamper>,
    pool: Arc<Pool>,
    chunk: Chunk<T>,
    stamps: Vec<i64>,
}

impl<T: Send + 'static> Stamped<T> {
    /// One for each partition. Refuses `watermarks` that need more than the records to go by.
    pub fn each(
        partitions: impl IntoIterator<Item: Source<Record = T>>,
        watermarks: Watermarks<T>,
    ) -> Result<Vec<Self>, ConfigError> {
        let (strategy, pool) = (watermarks.check()?, Arc::default());
        let timing = strategy.timing;
        let immediate = timing.is_immediate().then_some("immediate delivery");
        if let Some(what) = timing.needs_source_thread().or(immediate) {
            let reason = "needs all partitions on the threads of one job";
            return Err(ConfigError::Invalid(format!("{what} {reason}")));
        }
        let each = partitions.into_iter().zip(0..).map(|(source, number)| Self {
            timeline: strategy.stamper(number, source.is_live(), source.is_stored()),
            source: Box::new(source),
            pool: Arc::clone(&pool),
            chunk: Chunk::default(),
            stamps: Vec::new(),
        });
        Ok(each.collect())
    }

    /// As [`Source::is_paced`].
    pub fn is_paced(&self) -> bool {
        self.source.is_paced()
    }

    /// The place of its next record.
    pub fn frontier(&self) -> Place {
        self.timeline.frontier()
    }

    /// Polls the source once, and gives `take` each record with its time and place.
    /// `now` is what the clock reads, and `waker` must be the same for every poll.
    pub fn poll(
        &mut self,
        now: i64,
        waker: &Waker,
        mut take: impl FnMut(T, i64, Place),
    ) -> Result<Flow, BoxError> {
        let Self { chunk, stamps, timeline, pool, .. } = self;
        let Chunk { records, times, .. } = chunk;
        let flow = self.source.poll(&mut Batch::new(records, Chunk::<T>::FULL, waker, pool))?;
        let first = timeline.frontier();
        times.clear();
        timeline.times(records, now, times);
        timeline.stamp(records, times, now, stamps);
        let places = stamps.iter().zip(first.sequence..);
        for ((record, &time), (&stamp, sequence)) in records.drain(..).zip(&*times).zip(places) {
            take(record, time, Place { stamp, sequence, ..first });
        }
        Ok(flow)
    }
}
