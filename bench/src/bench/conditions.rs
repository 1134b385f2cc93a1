//! What a study does to a run, beyond what `bench` has flags for.

use std::{ops::Range, time::Duration};

use weirline::{Generator, NO_WATERMARK, Watermarks, millis};

use super::workload::{Event, EventKey};

/// The default is an undisturbed run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions {
    pub strategy: Strategy,
    pub idle_after: Option<Duration>,
    pub max_drift: Option<Duration>,
    pub channel_capacity: Option<usize>,
    /// Most events are hardly delayed, and a few by all of the disorder.
    pub long_tail: bool,
    /// During the period of trouble, the first partition's events come at this share of their rate. The
    /// backlog comes at once when it ends.
    pub straggler: Option<f64>,
    /// During the period of trouble, the sink takes this long over each batch.
    pub sink_pause: Option<Duration>,
    /// Keep the statuses that polling takes.
    pub keeps_timeline: bool,
}

/// What the watermark is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    /// Bounded by the workload's disorder, so that nothing is late.
    #[default]
    Exact,
    /// The time of one record in so many, which must be in order.
    Every(u64),
    Bounded(Duration),
    /// Keeps this share of the records on time.
    Adaptive(f64),
}

/// When the trouble lasts, in seconds, in a run that is planned to take `seconds`.
pub fn trouble_period(seconds: f64) -> Range<f64> {
    0.2 * seconds..0.6 * seconds
}

impl Conditions {
    /// Whether the watermark trails by less than the disorder, or by an amount that varies.
    pub fn guesses_bound(&self) -> bool {
        matches!(self.strategy, Strategy::Bounded(_) | Strategy::Adaptive(_))
    }

    pub fn may_be_late(&self) -> bool {
        self.guesses_bound() || self.idle_after.is_some()
    }

    pub fn watermarks<K: EventKey>(&self, disorder: u64) -> Watermarks<Event<K>> {
        let time = |event: &Event<K>| event.time;
        let watermarks = match self.strategy {
            Strategy::Exact => Watermarks::bounded(time, millis(disorder)),
            Strategy::Every(records) => {
                Watermarks::custom(time, Every { records, seen: 0, watermark: NO_WATERMARK })
            }
            Strategy::Bounded(bound) => Watermarks::bounded(time, bound),
            Strategy::Adaptive(share) => Watermarks::adaptive(time, share, millis(disorder)),
        };
        let watermarks = self.idle_after.into_iter().fold(watermarks, Watermarks::idle_after);
        self.max_drift.into_iter().fold(watermarks, Watermarks::max_drift)
    }
}

#[derive(Clone)]
struct Every {
    records: u64,
    seen: u64,
    watermark: i64,
}

impl<T> Generator<T> for Every {
    #[inline]
    fn observe(&mut self, _: &T, time: i64) {
        self.seen += 1;
        if self.seen == self.records {
            (self.seen, self.watermark) = (0, time);
        }
    }

    #[inline]
    fn current(&self) -> i64 {
        self.watermark
    }
}
