//! One partition's progress through event time.

use serde::{Deserialize, Serialize};

use super::{Generator, Guard, Suspect, guard::Belief};
use crate::{END_OF_TIME, NO_WATERMARK, Place};

/// Runs a partition's generator behind its guard, and stamps its records.
#[derive(Debug)]
pub struct Timeline<G> {
    generator: G,
    guard: Guard,
    belief: Belief,
    frontier: Place,
}

/// What a checkpoint keeps of a [`Timeline`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedTimeline {
    watermark: i64,
    records: u64,
    belief: Belief,
    generator: Vec<i64>,
}

impl<G> Timeline<G> {
    /// The timeline of a partition that has yielded nothing yet.
    pub fn new(partition: u32, generator: G, guard: Guard) -> Self {
        let frontier = Place { partition, ..Place::at(NO_WATERMARK) };
        Self { generator, guard, belief: Belief::default(), frontier }
    }

    /// The place of the partition's next record.
    pub fn frontier(&self) -> Place {
        self.frontier
    }

    /// How many records were suspect, and the first of them.
    pub fn suspects(&self) -> (u64, Option<Suspect>) {
        (self.belief.suspects, self.belief.first_suspect)
    }

    /// Raises the watermark, if it is lower.
    pub fn raise(&mut self, watermark: i64) {
        self.frontier.stamp = self.frontier.stamp.max(watermark).min(END_OF_TIME - 1);
    }

    /// Tells the generator what the clock reads.
    pub fn tick<T>(&mut self, now: i64)
    where
        G: Generator<T>,
    {
        self.generator.tick(now);
        self.raise(self.generator.current());
    }

    /// Observes `records`, whose event times are `times`, and fills `stamps` with the watermark
    /// just before each. Returns whether any is a straggler: not ahead of its stamp.
    pub fn stamp<T>(
        &mut self,
        records: &[T],
        times: &[i64],
        now: i64,
        stamps: &mut Vec<i64>,
    ) -> bool
    where
        G: Generator<T>,
    {
        let Self { generator, guard, belief, frontier } = self;
        stamps.resize(records.len(), NO_WATERMARK);
        let rows = records.iter().zip(times).zip(stamps.iter_mut());
        let (mut watermark, mut straggles) = (frontier.stamp, false);
        let mut step = |record, time, believed: Option<i64>, stamp: &mut i64| {
            *stamp = watermark;
            straggles |= time <= watermark;
            if let Some(time) = believed {
                generator.observe(record, time);
                watermark = watermark.max(generator.current().min(END_OF_TIME - 1));
            }
        };
        let largest = times.iter().copied().max().filter(|&time| time != NO_WATERMARK);
        // The limit only grows once there is a belief, so one look covers a batch that is within it.
        if belief.largest.is_some() && largest.is_some_and(|t| t <= guard.limit(belief, now)) {
            (belief.largest, belief.in_a_row) = (belief.largest.max(largest), 0);
            rows.for_each(|((record, &time), stamp)| step(record, time, Some(time), stamp));
        } else {
            for (((record, &time), stamp), sequence) in rows.zip(frontier.sequence..) {
                step(record, time, guard.judge(belief, Suspect { sequence, time }, now), stamp);
            }
        }
        frontier.stamp = watermark;
        frontier.sequence += records.len() as u64;
        straggles
    }

    /// Everything that [`restore`](Self::restore) needs.
    pub fn save<T>(&self) -> SavedTimeline
    where
        G: Generator<T>,
    {
        let Place { stamp: watermark, sequence: records, .. } = self.frontier;
        SavedTimeline { watermark, records, belief: self.belief, generator: self.generator.save() }
    }

    /// Goes on from a checkpoint.
    pub fn restore<T>(&mut self, saved: &SavedTimeline)
    where
        G: Generator<T>,
    {
        self.raise(saved.watermark);
        self.frontier.sequence = saved.records;
        self.belief = saved.belief;
        self.generator.restore(&saved.generator);
    }
}
