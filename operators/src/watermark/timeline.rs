//! One partition's progress through event time.

use serde::{Deserialize, Serialize};

use super::{
    Generator, Guard, Suspect,
    guard::{GuardState, Verdict},
};
use crate::{END_OF_TIME, NO_WATERMARK, Place, Span};

/// Runs a partition's generator behind its guard, and stamps its records.
#[derive(Debug)]
pub struct Timeline<G> {
    generator: G,
    guard: Guard,
    guard_state: GuardState,
    frontier: Place,
    undecided: Option<Undecided<G>>,
}

/// The latest record that had a time, while only the next can tell whether it is a spike.
///
/// The record itself has gone on, so a clone of the generator has seen it, and takes over if it is
/// believed. Until then the watermark stays where it was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undecided<G> {
    record: Suspect,
    generator: G,
    watermark: i64,
}

/// What a checkpoint keeps of an [`Undecided`] record.
pub type SavedUndecided = Undecided<Vec<i64>>;

impl<G> Undecided<G> {
    fn with<H>(&self, generator: H) -> Undecided<H> {
        Undecided { record: self.record, generator, watermark: self.watermark }
    }
}

/// What a checkpoint keeps of a [`Timeline`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedTimeline {
    watermark: i64,
    records: u64,
    guard_state: GuardState,
    generator: Vec<i64>,
}

impl<G> Timeline<G> {
    /// The timeline of a partition that has yielded nothing yet.
    pub fn new(partition: u32, generator: G, guard: Guard) -> Self {
        let frontier = Place { partition, ..Place::at(NO_WATERMARK) };
        Self { generator, guard, guard_state: GuardState::default(), frontier, undecided: None }
    }

    /// The place of the partition's next record.
    pub fn frontier(&self) -> Place {
        self.frontier
    }

    /// How many records were suspect, and the first of them.
    pub fn suspects(&self) -> (u64, Option<Suspect>) {
        (self.guard_state.suspects, self.guard_state.first_suspect)
    }

    /// The largest time that has been believed.
    pub fn largest(&self) -> Option<i64> {
        self.guard_state.largest
    }

    /// Whether the watermark waits for the next record, to tell if the last one was a spike.
    pub fn is_undecided(&self) -> bool {
        self.undecided.is_some()
    }

    /// Uses the time of the `next` record to decide whether the last was a spike. With `None`, it was not.
    pub fn decide(&mut self, next: Option<i64>) {
        if let Some(Undecided { record, generator, watermark }) = self.undecided.take()
            && self.guard.judge_by_next(&mut self.guard_state, record, next)
        {
            self.generator = generator;
            self.raise(watermark);
        }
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
        self.undecided.iter_mut().for_each(|undecided| undecided.generator.tick(now));
        self.raise(self.generator.current());
    }

    /// Observes a chunk, whose times lie in `span`, without looking at each record, if it is plain
    /// that none is suspect and that each is at least `margin` ahead of its stamp. Returns whether
    /// it did.
    pub fn skim<T>(&mut self, records: &[T], span: Span, margin: i64, now: i64) -> bool
    where
        G: Generator<T>,
    {
        let plain = span.least >= self.frontier.stamp.saturating_add(margin)
            && self.generator.bound().is_some_and(|bound| span.disorder <= bound - margin)
            && span.least > NO_WATERMARK
            && self.guard_state.largest.is_some()
            && self.undecided.is_none()
            && span.largest <= self.guard.limit(&self.guard_state, now);
        if let Some(record) = records.first().filter(|_| plain) {
            self.guard_state.believe(span.largest);
            self.generator.observe(record, span.largest);
            self.raise(self.generator.current());
            self.frontier.sequence += records.len() as u64;
        }
        plain
    }

    /// As [`Generator::bound`].
    pub fn bound<T>(&self) -> Option<i64>
    where
        G: Generator<T>,
    {
        self.generator.bound()
    }

    /// Observes `records`, whose event times are `times`, and fills `stamps` with the watermark
    /// just before each. Returns whether any is out of order: not ahead of its stamp.
    ///
    /// A record at [`NO_WATERMARK`], such as a row that could not be read, has no time, and is no
    /// evidence for the guard or the generator.
    pub fn stamp<T>(
        &mut self,
        records: &[T],
        times: &[i64],
        now: i64,
        stamps: &mut Vec<i64>,
    ) -> bool
    where
        G: Generator<T> + Clone,
    {
        // The guard's limit only grows once it has believed a time, so it is seldom worked out again.
        let (mut has_out_of_order, mut limit) = (false, i64::MIN);
        stamps.clear();
        stamps.extend(records.iter().zip(times).map(|(record, &time)| {
            let mut stamp = self.frontier.stamp;
            if NO_WATERMARK < time && time < limit {
                self.guard_state.believe(time);
                self.generator.observe(record, time);
                self.raise(self.generator.current());
            } else if time != NO_WATERMARK {
                self.decide(Some(time));
                stamp = self.frontier.stamp;
                limit = self.judge(record, time, now);
            }
            has_out_of_order |= time <= stamp;
            self.frontier.sequence += 1;
            stamp
        }));
        has_out_of_order
    }

    /// Puts a record to the guard. Returns a time below which later records can skip the guard.
    #[cold]
    fn judge<T>(&mut self, record: &T, time: i64, now: i64) -> i64
    where
        G: Generator<T> + Clone,
    {
        let suspect = Suspect { sequence: self.frontier.sequence, time };
        match self.guard.judge(&mut self.guard_state, suspect, now) {
            Verdict::Believed(time) => {
                self.generator.observe(record, time);
                self.raise(self.generator.current());
                return self.guard.limit(&self.guard_state, now);
            }
            Verdict::Undecided => {
                let mut generator = self.generator.clone();
                generator.observe(record, time);
                let watermark = generator.current();
                self.undecided = Some(Undecided { record: suspect, generator, watermark });
            }
            Verdict::Ignored => {}
        }
        i64::MIN
    }

    /// Everything that [`restore`](Self::restore) needs.
    pub fn save<T>(&self) -> (SavedTimeline, Option<SavedUndecided>)
    where
        G: Generator<T>,
    {
        let Place { stamp: watermark, sequence: records, .. } = self.frontier;
        let (guard_state, generator) = (self.guard_state, self.generator.save());
        let undecided = self.undecided.as_ref().map(|it| it.with(it.generator.save()));
        (SavedTimeline { watermark, records, guard_state, generator }, undecided)
    }

    /// Goes on from a checkpoint.
    pub fn restore<T>(&mut self, saved: &SavedTimeline, undecided: Option<&SavedUndecided>)
    where
        G: Generator<T> + Clone,
    {
        self.undecided = undecided.map(|undecided| {
            let mut generator = self.generator.clone();
            generator.restore(&undecided.generator);
            undecided.with(generator)
        });
        self.raise(saved.watermark);
        self.frontier.sequence = saved.records;
        self.guard_state = saved.guard_state;
        self.generator.restore(&saved.generator);
    }
}
