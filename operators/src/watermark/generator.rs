//! What the watermark is.

use hdrhistogram::Histogram;

use crate::{ConfigError, NO_WATERMARK};

/// Works out one partition's watermark. Each partition gets its own clone.
pub trait Generator<T>: Send + 'static {
    /// Whether the watermark moves without records, so that [`tick`](Self::tick) is needed.
    const READS_CLOCK: bool = false;

    /// Sees a record and its event time.
    fn observe(&mut self, record: &T, time: i64);

    /// The watermark now, or [`NO_WATERMARK`]. A value below an earlier one is ignored.
    fn current(&self) -> i64;

    /// If the watermark is always the largest time seen minus a bound, that bound. Then the
    /// generator may be shown only the largest time of a batch, with any one of its records.
    fn bound(&self) -> Option<i64> {
        None
    }

    /// Learns what the clock reads.
    fn tick(&mut self, _now: i64) {}

    /// What a checkpoint has to keep, beyond the watermark itself.
    fn save(&self) -> Vec<i64> {
        Vec::new()
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, _saved: &[i64]) {}
}

/// Bounded out-of-orderness: the largest time seen, minus a bound.
#[derive(Clone, Debug)]
pub struct Bounded {
    bound: i64,
    watermark: i64,
}

impl Bounded {
    /// Allows records to be up to `bound` milliseconds behind.
    pub fn new(bound: i64) -> Self {
        Self { bound, watermark: NO_WATERMARK }
    }
}

impl<T> Generator<T> for Bounded {
    #[inline]
    fn observe(&mut self, _: &T, time: i64) {
        self.watermark = time.saturating_sub(self.bound);
    }

    fn bound(&self) -> Option<i64> {
        Some(self.bound)
    }

    #[inline]
    fn current(&self) -> i64 {
        self.watermark
    }
}

/// No watermark until the input ends, so nothing is ever late.
#[derive(Clone, Debug)]
pub struct AtEnd;

impl<T> Generator<T> for AtEnd {
    fn observe(&mut self, _: &T, _: i64) {}

    fn bound(&self) -> Option<i64> {
        Some(i64::MAX)
    }

    fn current(&self) -> i64 {
        NO_WATERMARK
    }
}

/// The watermark that a function reads off some of the records.
#[derive(Clone, Debug)]
pub struct Marker<F> {
    read: F,
    watermark: i64,
}

impl<F> Marker<F> {
    /// Takes each `Some` that `read` returns as the watermark.
    pub fn new(read: F) -> Self {
        Self { read, watermark: NO_WATERMARK }
    }
}

impl<T, F: Fn(&T) -> Option<i64> + Send + 'static> Generator<T> for Marker<F> {
    #[inline]
    fn observe(&mut self, record: &T, _: i64) {
        self.watermark = (self.read)(record).unwrap_or(self.watermark);
    }

    #[inline]
    fn current(&self) -> i64 {
        self.watermark
    }
}

/// The clock, minus a lag.
#[derive(Clone, Debug)]
pub struct ClockLag(Bounded);

impl ClockLag {
    /// Trails the clock by `lag` milliseconds.
    pub fn new(lag: i64) -> Self {
        Self(Bounded::new(lag))
    }
}

impl<T> Generator<T> for ClockLag {
    const READS_CLOCK: bool = true;

    fn observe(&mut self, _: &T, _: i64) {}

    fn current(&self) -> i64 {
        self.0.watermark
    }

    fn tick(&mut self, now: i64) {
        self.0.observe(&(), now);
    }
}

/// A bound that follows recent disorder, to keep a chosen share of records on time.
///
/// It starts at the cap, and is chosen afresh after each sample of records.
#[derive(Clone, Debug)]
pub struct Adaptive {
    share: f64,
    cap: i64,
    sample_size: u64,
    bound: i64,
    largest: i64,
    disorder: Histogram<u32>,
}

impl Adaptive {
    /// Aims to keep `share` of the records on time, with a bound of at most `cap` milliseconds.
    pub fn new(share: f64, cap: i64) -> Result<Self, ConfigError> {
        if !(share > 0.0 && share <= 1.0) {
            let problem = format!("the share on time must be above 0 and at most 1, not {share}");
            return Err(ConfigError::Invalid(problem));
        }
        let disorder = Histogram::new_with_max(cap.max(2) as u64, 2)
            .map_err(|_| ConfigError::Invalid(format!("a cap of {cap} ms is too large")))?;
        // Long enough to hold some twenty records beyond the percentile.
        let sample_size = (20.0 / (1.0 - share)).clamp(256.0, 100_000.0) as u64;
        Ok(Self { share, cap, sample_size, bound: cap, largest: NO_WATERMARK, disorder })
    }
}

impl<T> Generator<T> for Adaptive {
    fn observe(&mut self, _: &T, time: i64) {
        self.largest = self.largest.max(time);
        self.disorder.saturating_record(self.largest.abs_diff(time));
        if self.disorder.len() >= self.sample_size {
            self.bound = self.disorder.value_at_quantile(self.share).min(self.cap as u64) as i64;
            self.disorder.reset();
        }
    }

    fn current(&self) -> i64 {
        self.largest.saturating_sub(self.bound)
    }

    fn save(&self) -> Vec<i64> {
        let counts = self.disorder.iter_recorded();
        let counts = counts.map(|c| [c.value_iterated_to() as i64, c.count_at_value().into()]);
        [[self.bound, self.largest]].into_iter().chain(counts).flatten().collect()
    }

    fn restore(&mut self, saved: &[i64]) {
        if let [[bound, largest], counts @ ..] = saved.as_chunks().0 {
            (self.bound, self.largest) = (self.cap.min(*bound), *largest);
            for &[value, count] in counts {
                self.disorder.saturating_record_n(value as u64, count as u32);
            }
        }
    }
}
