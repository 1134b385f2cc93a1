//! A stream's times and watermarks. Flink calls this a `WatermarkStrategy`.

use std::{marker::PhantomData, time::Duration};

use weirline_operators::{
    ConfigError, millis_of, positive_millis_of,
    watermark::{Adaptive, AtEnd, Bounded, ClockLag, Emission, Generator, Marker},
};

use crate::runtime::Strategy;

/// Where a stream's records get their times, what each partition's watermark is, and when it is
/// emitted. Times are milliseconds since the Unix epoch.
///
/// Watermark W promises no later record with a time below W, and a window fires when the lowest
/// watermark of all partitions reaches its end.
///
/// ```
/// # use weirline::{Watermarks, millis, secs};
/// # struct Order { placed_at: i64 }
/// let watermarks = Watermarks::bounded(|order: &Order| order.placed_at, secs(3))
///     .periodic(millis(200), 100_000)
///     .idle_after(secs(60));
/// ```
#[must_use]
pub struct Watermarks<T>(Result<Strategy, ConfigError>, PhantomData<fn(&T)>);

impl<T: 'static> Watermarks<T> {
    fn new<G: Generator<T> + Clone>(
        time: impl Fn(&T, i64) -> i64 + Send + Sync + 'static,
        generator: Result<G, ConfigError>,
    ) -> Self {
        Self(generator.map(|generator| Strategy::new(time, generator)), PhantomData)
    }

    /// The largest time seen, minus `bound`: records may be that far out of order.
    pub fn bounded(time: impl Fn(&T) -> i64 + Send + Sync + 'static, bound: Duration) -> Self {
        Self::new(move |record, _| time(record), millis_of("the bound", bound).map(Bounded::new))
    }

    /// The largest time seen: records come in order.
    pub fn ascending(time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self::bounded(time, Duration::ZERO)
    }

    /// Whatever `marker` reads off the records that carry a watermark.
    pub fn marked(
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        marker: impl Fn(&T) -> Option<i64> + Clone + Send + 'static,
    ) -> Self {
        Self::custom(time, Marker::new(marker))
    }

    /// The clock, minus `lag`.
    pub fn clock_lag(time: impl Fn(&T) -> i64 + Send + Sync + 'static, lag: Duration) -> Self {
        Self::new(move |record, _| time(record), millis_of("the lag", lag).map(ClockLag::new))
    }

    /// A bound that follows recent disorder, so as to keep `share` of the records (0.99, say) on
    /// time. It is never more than `cap`.
    pub fn adaptive(
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        share: f64,
        cap: Duration,
    ) -> Self {
        let generator = millis_of("the cap", cap).and_then(|cap| Adaptive::new(share, cap));
        Self::new(move |record, _| time(record), generator)
    }

    /// No watermark until the input ends, so nothing is ever late. The records of a live input then have
    /// no order to wait for, and keyed functions take them on arrival.
    pub fn at_end(time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> Self {
        Self::custom(time, AtEnd)
    }

    /// A generator of your own. Each partition gets a clone.
    pub fn custom(
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        generator: impl Generator<T> + Clone,
    ) -> Self {
        Self::new(move |record, _| time(record), Ok(generator))
    }

    /// Each record's time is the clock as it enters the job, and the watermark is the clock.
    pub fn ingestion_time() -> Self {
        Self::new(|_, now| now, Ok(ClockLag::new(0))).max_future(None)
    }

    fn set(self, change: impl FnOnce(&mut Strategy) -> Result<(), ConfigError>) -> Self {
        Self(self.0.and_then(|mut strategy| change(&mut strategy).map(|()| strategy)), PhantomData)
    }

    fn emit(self, emission: Result<Emission, ConfigError>) -> Self {
        self.set(|strategy| emission.map(|emission| strategy.timing.emission = emission))
    }

    /// Emits at every rise, which is the default. Watermarks are coalesced: the newest rides on
    /// the next batch, and forces a flush only when it ends a window.
    pub fn punctuated(self) -> Self {
        self.emit(Ok(Emission::Punctuated))
    }

    /// Emits after `interval` or after so many `records` on a thread, whichever comes first.
    pub fn periodic(self, interval: Duration, records: u64) -> Self {
        let counted = ConfigError::check_count("the records in a period", records, u64::MAX);
        let millis = counted.and(positive_millis_of("the watermark interval", interval));
        self.emit(millis.map(|millis| Emission::Periodic { millis, records }))
    }

    /// Emits at every rise, and has every stage that the stream reaches get whole records, and each
    /// watermark at once. This is the textbook cost of punctuated watermarks, kept to be measured.
    pub fn immediate(self) -> Self {
        self.emit(Ok(Emission::Immediate))
    }

    /// Lets the watermark go on without a partition that has been quiet for `timeout`.
    /// Time that its thread spends blocked does not count.
    pub fn idle_after(self, timeout: Duration) -> Self {
        let timeout = positive_millis_of("the idle timeout", timeout);
        self.set(|strategy| timeout.map(|timeout| strategy.timing.idle_after = Some(timeout)))
    }

    /// Once all input has been quiet for `quiet`, moves the watermark on by the time that has
    /// passed since the last record, so that the last windows fire.
    pub fn follow_clock_after(self, quiet: Duration) -> Self {
        let quiet = millis_of("the quiet before following the clock", quiet);
        self.set(|strategy| quiet.map(|quiet| strategy.timing.follow_clock_after = Some(quiet)))
    }

    /// Pauses any partition whose watermark is more than `drift` ahead of the slowest.
    ///
    /// By default only sources that are [paced](crate::Source::is_paced) are paused, when they are
    /// some hundreds of thousands of records ahead.
    pub fn max_drift(self, drift: Duration) -> Self {
        let drift = millis_of("the drift", drift);
        self.set(|strategy| drift.map(|drift| strategy.timing.max_drift = Some(drift)))
    }

    /// A record more than `jump` ahead of its partition's largest time is windowed, but does not
    /// move the watermark unless sixteen come in a row. By default 365 days.
    ///
    /// In a [stored](crate::Source::is_stored) source, the same goes for a *spike*: a record
    /// more than a day ahead both of that time and of the record after it. `jump` replaces that day
    /// too, and `None` turns both rules off.
    pub fn max_jump(self, jump: impl Into<Option<Duration>>) -> Self {
        let jump = jump.into().map(|jump| millis_of("the largest jump", jump)).transpose();
        self.set(|strategy| jump.map(|jump| strategy.guard = strategy.guard.with_max_jump(jump)))
    }

    /// A record of a [live](crate::Source::is_live) source that is more than `future` ahead of the
    /// clock does not move the watermark. By default 1 minute; `None` turns it off.
    pub fn max_future(self, future: impl Into<Option<Duration>>) -> Self {
        let future =
            future.into().map(|future| millis_of("the furthest future", future)).transpose();
        self.set(|strategy| future.map(|future| strategy.guard.max_future = future))
    }

    pub(super) fn check(self) -> Result<Strategy, ConfigError> {
        self.0
    }
}
