//! One partition's progress through event time.

use serde::{Deserialize, Serialize};

use super::{Generator, Guard, Suspect, guard::Belief};
use crate::{END_OF_TIME, NO_WATERMARK, Place, Span};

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

    /// Observes a batch, whose times lie in `span`, without looking at each record, if it is plain
    /// that none is suspect and that each is at least `margin` ahead of its stamp. Returns whether
    /// it did.
    pub fn skim<T>(&mut self, records: &[T], span: Span, margin: i64, now: i64) -> bool
    where
        G: Generator<T>,
    {
        let plain = span.least >= self.frontier.stamp.saturating_add(margin)
            && self.generator.bound().is_some_and(|bound| span.disorder <= bound - margin)
            && span.least > NO_WATERMARK
            && self.belief.largest.is_some()
            && span.largest <= self.guard.limit(&self.belief, now);
        if let Some(record) = records.first().filter(|_| plain) {
            self.belief.believe(span.largest);
            self.generator.observe(record, span.largest);
            self.raise(self.generator.current());
            self.frontier.sequence += records.len() as u64;
        }
        plain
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
        let (mut straggles, mut limit) = (false, i64::MIN);
        stamps.clear();
        stamps.extend(records.iter().zip(times).map(|(record, &time)| {
            let Place { stamp, sequence, .. } = self.frontier;
            straggles |= time <= stamp;
            // The limit only grows once there is a belief, so it is seldom worked out again.
            let believed = if NO_WATERMARK < time && time < limit {
                self.belief.believe(time);
                Some(time)
            } else {
                let believed = self.guard.judge(&mut self.belief, Suspect { sequence, time }, now);
                limit = believed.map_or(limit, |_| self.guard.limit(&self.belief, now));
                believed
            };
            if let Some(time) = believed {
                self.generator.observe(record, time);
                self.raise(self.generator.current());
            }
            self.frontier.sequence += 1;
            stamp
        }));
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
