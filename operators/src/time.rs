//! Times are signed milliseconds since the Unix epoch, and arithmetic on them saturates.

use serde::{Deserialize, Serialize};

use crate::{extend_vectorised, vectorised};

/// The watermark before any promise has been made.
pub const NO_WATERMARK: i64 = i64::MIN;

/// The watermark once all input has ended. No generator can reach it.
pub const END_OF_TIME: i64 = i64::MAX;

/// A position in the canonical run: the one in which a single thread always reads from the
/// partition with the lowest watermark.
///
/// A record's place decides whether it is late, whatever the timing of threads. A *frontier* is
/// the first place that an input may still send; its `stamp` is that input's watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The partition's watermark just before the record.
    pub stamp: i64,
    /// The partition, numbered across the whole job.
    pub partition: u32,
    /// How many records the partition had yielded before.
    pub sequence: u64,
    /// Tells apart the records that stem from one.
    pub branch: u32,
}

impl Place {
    /// Before everything. Also the place of a record that needs none, being ahead of its stamp.
    pub const FIRST: Self = Self::at(NO_WATERMARK);

    /// After everything.
    pub const LAST: Self = Self::after(END_OF_TIME);

    /// The first place at a watermark.
    pub const fn at(stamp: i64) -> Self {
        Self { stamp, partition: 0, sequence: 0, branch: 0 }
    }

    /// From here on, `partition` numbers stages.
    const STAGES: u32 = 1 << 31;

    /// A place after all records and results at a watermark.
    pub const fn after(stamp: i64) -> Self {
        Self { partition: u32::MAX, ..Self::at(stamp) }
    }

    /// The place of a result that the rise from the watermark `time` fires. Those come after the records
    /// at that watermark, stage by stage, and within a `stage` by `rank`.
    #[inline]
    pub fn fired(time: i64, stage: u32, rank: u64) -> Self {
        // No frontier passes the very last time, so a later stage would hold it for ever.
        let stamp = time.min(END_OF_TIME - 1);
        Self { stamp, partition: Self::STAGES + stage, sequence: rank, branch: 0 }
    }

    /// A place before this frontier, but after the records before it and those that stem from them.
    pub(crate) fn just_before(self) -> Self {
        match self {
            Self { stamp: NO_WATERMARK, partition: 0, sequence: 0, .. } => self,
            Self { partition: 0, sequence: 0, .. } => Self::after(self.stamp - 1),
            Self { sequence: 0, .. } => {
                Self { partition: self.partition - 1, sequence: u64::MAX, ..self }
            }
            // The children of this branch come after those of the record's own.
            _ => Self { sequence: self.sequence - 1, branch: 1 << 21, ..self },
        }
    }

    /// Its partition and sequence as one number, which is below every [`key_rank`](crate::key_rank).
    pub(crate) fn rank(self) -> u64 {
        // A job's partitions are numbered in 20 bits.
        (u64::from(self.partition) << 42 ^ self.sequence) & (u64::MAX >> 2)
    }

    /// The place of the `n`th record that stems from the one here.
    pub const fn child(self, n: u32) -> Self {
        Self { branch: self.branch.rotate_left(10).wrapping_add(n), ..self }
    }

    /// The partition that this names, if any.
    pub fn holder(self) -> Option<usize> {
        (self.partition < Self::STAGES).then_some(self.partition as usize)
    }
}

/// The earliest of those times that are given.
pub(crate) fn earliest(times: &[Option<i64>]) -> Option<i64> {
    times.iter().flatten().min().copied()
}

/// The latest time of which no more records can come at `watermark`, if there is a watermark.
pub(crate) fn passed_by(watermark: i64) -> i64 {
    if watermark == END_OF_TIME { watermark } else { watermark.saturating_sub(1) }
}

pub(crate) fn saturate(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// What one pass over the times of a batch tells, so that later steps need not look at each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// No time is smaller.
    pub least: i64,
    /// No time is larger.
    pub largest: i64,
    /// No time is further behind an earlier one. Negative if they rise strictly.
    pub disorder: i64,
}

impl Span {
    /// Holds for any times.
    pub const ANY: Self = Self { least: i64::MIN, largest: i64::MAX, disorder: i64::MAX };

    /// The span of `times`.
    #[inline(always)]
    pub fn of(mut times: impl Iterator<Item = i64>) -> Self {
        let Some(first) = times.next() else { return Self::ANY };
        let mut running = RunningSpan::from(first);
        times.for_each(|time| running.add(time));
        running.span()
    }

    /// Appends `times` to `list`, and returns their span.
    #[inline(always)]
    pub fn collect(times: impl Iterator<Item = i64>, list: &mut Vec<i64>) -> Self {
        let start = list.len();
        extend_vectorised(list, times);
        Self::by_blocks(&list[start..])
    }

    /// As `of`. A running maximum cannot be vectorised, so only a block that is out of order, and
    /// could show more disorder than is known, is taken a time at a time.
    fn by_blocks(times: &[i64]) -> Self {
        const BLOCK: usize = 128;
        let Some((&first, rest)) = times.split_first() else { return Self::ANY };
        let mut running = RunningSpan::from(first);
        for (block, before) in rest.chunks(BLOCK).zip(times.chunks(BLOCK)) {
            let (mut least, mut largest, mut step) = (i64::MAX, running.largest, 1);
            vectorised(
                #[inline(always)]
                || {
                    (least, largest, step) = block.iter().zip(before).fold(
                        (least, largest, step),
                        |(a, b, c), (&time, &before)| {
                            (a.min(time), b.max(time), c.min(time.wrapping_sub(before)))
                        },
                    );
                },
            );
            if step >= 0 && before[0] == running.largest {
                running.step = running.step.min(step);
            } else if least.wrapping_sub(largest) < running.step {
                block.iter().for_each(|&time| running.add(time));
            }
            (running.least, running.largest) = (running.least.min(least), largest);
        }
        running.span()
    }
}

struct RunningSpan {
    least: i64,
    largest: i64,
    /// The smallest step up from the largest time so far.
    step: i64,
}

impl RunningSpan {
    fn from(first: i64) -> Self {
        Self { least: first, largest: first, step: 1 }
    }

    #[inline(always)]
    fn add(&mut self, time: i64) {
        self.step = self.step.min(time.wrapping_sub(self.largest));
        (self.least, self.largest) = (self.least.min(time), self.largest.max(time));
    }

    fn span(self) -> Span {
        let Self { least, largest, step } = self;
        let wrapped = largest.checked_sub(least).is_none();
        Span { least, largest, disorder: if wrapped { i64::MAX } else { -step } }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_span_is_the_same_by_blocks(
            length in 0..700_i64, slope in 0..3_i64, noise in prop_oneof![1..2_i64, 1..400_i64], seed: i64,
            outliers in vec((0..700_usize, prop_oneof![-900..900_i64, any::<i64>()]), 0..3),
        ) {
            let time = |n: i64| slope * n - (seed.wrapping_mul(n * n + 1) >> 20).rem_euclid(noise);
            let mut times = Vec::from_iter((0..length).map(time));
            for (at, outlier) in outliers {
                times.iter_mut().skip(at).take(1).for_each(|time| *time = outlier);
            }
            let mut list = vec![7];
            let span = Span::collect(times.iter().copied(), &mut list);
            prop_assert_eq!(span, Span::of(times.iter().copied()));
            prop_assert_eq!(&list[1..], times);
        }
    }
}
