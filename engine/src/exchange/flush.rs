//! Decides when a sender flushes its batches, so that a watermark gets to the workers.
//!
//! | the next stage | while input flows | when input runs out |
//! | --- | --- | --- |
//! | fixed windows, and one has ended | within half an interval | at once |
//! | fixed windows, and none has | within 25 intervals | within one |
//! | any other | within one interval | at once |

use std::time::{Duration, Instant};

use weirline_operators::{END_OF_TIME, NO_WATERMARK, OrderRequirement};

use crate::runtime::Pace;

/// While input flows, a watermark that ends no window waits this many flush intervals.
const LAZY_INTERVALS: u32 = 25;
/// While full batches come, work that a worker puts off waits one to two times this many.
const PUT_OFF_INTERVALS: u32 = 100;

pub(super) struct FlushPolicy {
    interval: Duration,
    order: OrderRequirement,
    /// The sender's watermark.
    watermark: i64,
    /// The first end of a window after the last watermark flushed, where windows are fixed.
    next_window_end: Option<i64>,
    /// Whether there have been records or progress since the last flush.
    has_unflushed: bool,
    /// Whether there have been records since the last tick.
    has_new_records: bool,
    pace: Pace,
    last_flush: Instant,
    last_records: Instant,
}

impl FlushPolicy {
    pub fn new(interval: Duration, order: OrderRequirement, now: Instant) -> Self {
        Self {
            interval,
            watermark: NO_WATERMARK,
            next_window_end: order.next_end(NO_WATERMARK),
            order,
            has_unflushed: false,
            has_new_records: false,
            pace: Pace::Busy,
            last_flush: now,
            last_records: now,
        }
    }

    pub fn note_records(&mut self) {
        self.has_new_records = true;
        self.has_unflushed = true;
    }

    pub fn note_progress(&mut self, watermark: i64) {
        self.watermark = watermark;
        self.has_unflushed = true;
    }

    pub fn note_flush(&mut self) {
        self.has_unflushed = false;
        if self.has_window_ended() {
            self.next_window_end = self.order.next_end(self.watermark);
        }
    }

    /// If it is time to flush, the watermark whose partial aggregates have to go with that.
    /// `holds_partials` says whether the sender has any.
    pub fn tick(&mut self, now: Instant, pace: Pace, holds_partials: bool) -> Option<i64> {
        self.pace = pace;
        if std::mem::take(&mut self.has_new_records) {
            self.last_records = now;
        }
        let through = if self.partials_due(holds_partials).is_some_and(|due| now >= due) {
            END_OF_TIME
        } else if self.flush_due().is_some_and(|due| now >= due) {
            self.watermark
        } else {
            return None;
        };
        self.last_flush = now;
        Some(through)
    }

    /// When it next needs a tick.
    pub fn deadline(&self, holds_partials: bool) -> Option<Instant> {
        self.flush_due().into_iter().chain(self.partials_due(holds_partials)).min()
    }

    fn has_window_ended(&self) -> bool {
        self.next_window_end.is_some_and(|end| self.watermark >= end)
    }

    fn flush_due(&self) -> Option<Instant> {
        let wait = match (self.next_window_end, self.pace) {
            // Windows that end in quick succession share a flush, and so a wake-up.
            (Some(_), Pace::Busy) if self.has_window_ended() => self.interval / 2,
            (Some(_), _) if self.has_window_ended() => Duration::ZERO,
            (Some(_), Pace::Busy) => self.interval * LAZY_INTERVALS,
            (Some(_), _) | (None, Pace::Busy) => self.interval,
            (None, _) => Duration::ZERO,
        };
        self.has_unflushed.then(|| self.last_flush + wait)
    }

    /// Once input has dried up there is nothing to gain by holding partial aggregates back.
    fn partials_due(&self, holds_partials: bool) -> Option<Instant> {
        (self.pace == Pace::Quiet && holds_partials).then(|| self.last_records + self.interval)
    }
}

/// Decides when a worker does the work that its operator has put off: as soon as a sender's input runs
/// out, or when the watermark is too slow to get it done.
pub(crate) struct CatchUpPolicy {
    patience: Duration,
    /// The watermark that does all that has been put off, if any has.
    done_at: Option<i64>,
    /// When time is up for what had been put off by some moment, and the watermark that does that.
    oldest: Option<(Instant, i64)>,
}

impl CatchUpPolicy {
    pub fn new(interval: Duration) -> Self {
        Self { patience: interval * PUT_OFF_INTERVALS, done_at: None, oldest: None }
    }

    pub fn is_behind(&self) -> bool {
        self.done_at.is_some()
    }

    pub fn note_put_off(&mut self, done_at: Option<i64>) {
        self.done_at = self.done_at.max(done_at);
    }

    pub fn note_caught_up(&mut self) {
        (self.done_at, self.oldest) = (None, None);
    }

    /// Whether it is time.
    pub fn tick(&mut self, now: Instant, watermark: i64) -> bool {
        self.done_at.take_if(|done_at| *done_at <= watermark);
        self.oldest.take_if(|(_, done_at)| *done_at <= watermark);
        self.oldest = self.oldest.or(self.done_at.map(|done_at| (now + self.patience, done_at)));
        self.deadline().is_some_and(|due| now >= due)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.oldest.map(|(due, _)| due)
    }
}

#[cfg(test)]
mod tests {
    use weirline_operators::window::Tumbling;

    use super::*;
    use crate::millis;

    fn windows_of_100() -> OrderRequirement {
        OrderRequirement::Overdue(Tumbling::of(millis(100)).grid().unwrap())
    }

    /// How many milliseconds a watermark waits after one of 10 was flushed, at an interval of 2.
    fn wait(order: OrderRequirement, watermark: i64, pace: Pace) -> Option<u64> {
        let start = Instant::now();
        let mut policy = FlushPolicy::new(millis(2), order, start);
        policy.note_progress(10);
        policy.note_flush();
        assert_eq!(policy.deadline(false), None);
        policy.note_progress(watermark);
        (0..99).find(|&wait| policy.tick(start + millis(wait), pace, false) == Some(watermark))
    }

    #[test]
    fn a_watermark_waits_less_if_it_may_fire_something_or_input_has_run_out() {
        let waits = |order: OrderRequirement, watermark| {
            [Pace::Busy, Pace::Quiet].map(|pace| wait(order.clone(), watermark, pace).unwrap())
        };
        assert_eq!(waits(windows_of_100(), 100), [1, 0]);
        assert_eq!(waits(windows_of_100(), 99), [50, 2]);
        assert_eq!(waits(OrderRequirement::Behind, 99), [2, 0]);
    }

    #[test]
    fn a_worker_catches_up_only_if_the_watermark_takes_too_long() {
        let (start, mut policy) = (Instant::now(), CatchUpPolicy::new(millis(2)));
        policy.note_put_off(Some(10));
        assert!(!policy.tick(start, 0));
        policy.note_put_off(Some(20));
        assert!(!policy.tick(start + millis(199), 10));
        assert!(!policy.tick(start + millis(398), 19));
        assert!(policy.tick(start + millis(399), 19));
        assert!(!policy.tick(start + millis(399), 20) && !policy.is_behind());
    }

    #[test]
    fn all_partial_aggregates_go_one_interval_after_input_dries_up() {
        let start = Instant::now();
        let mut policy = FlushPolicy::new(millis(2), windows_of_100(), start);
        policy.note_records();
        policy.note_flush();
        assert_eq!(policy.tick(start + millis(5), Pace::Quiet, true), None);
        assert_eq!(policy.deadline(true), Some(start + millis(7)));
        assert_eq!(policy.tick(start + millis(7), Pace::Delayed, true), None);
        assert_eq!(policy.tick(start + millis(7), Pace::Quiet, true), Some(END_OF_TIME));
    }
}
