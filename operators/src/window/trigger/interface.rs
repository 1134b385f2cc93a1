//! What a user writes to decide when windows fire.

use super::timers::{WindowId, WindowTimers};
use crate::{timer::Timer, window::Window};

/// Decides when a window fires, and when it drops its contents.
///
/// It sees each window's records in the order of the canonical run, with the window's timers in their
/// places between them. Its state and timers go when the window closes, which is at its end plus the
/// allowed lateness.
pub trait Trigger<T>: Send + Sync + 'static {
    /// What is kept for each key and window. It starts as `None`, and a purge leaves it as it is.
    /// In a job with checkpoints it must also be `Serialize` and `Deserialize`.
    type State: Clone + Send + 'static;

    /// The window has taken a record.
    fn on_record(
        &self,
        record: &T,
        state: &mut Option<Self::State>,
        cx: &mut TriggerContext,
    ) -> Action;

    /// A timer of this window fired, in event time or by the clock.
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut Option<Self::State>,
        _cx: &mut TriggerContext,
    ) -> Action {
        Action::Continue
    }

    /// The watermark has reached the window's end. A global window ends with the input, or with its
    /// time to live.
    fn on_window_end(&self, _state: &mut Option<Self::State>, _cx: &mut TriggerContext) -> Action {
        Action::Fire
    }

    /// Two sessions that both have state become one, which keeps the timers of both. `later` is the
    /// state of the one that started later. No other kind of window merges.
    fn merge(&self, state: &mut Self::State, later: Self::State);
}

/// What a [`Trigger`] has its window do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    Continue,
    /// Give a result, unless it is empty, and keep its contents.
    Fire,
    /// Give a result, unless it is empty, and drop its contents.
    FireAndPurge,
    /// Drop its contents.
    Purge,
}

/// What a [`Trigger`] can see and do.
#[derive(Debug)]
pub struct TriggerContext<'a> {
    pub(super) id: WindowId,
    pub(super) window: Window,
    pub(super) has_ended: bool,
    pub(super) time: i64,
    pub(super) watermark: i64,
    pub(super) now: i64,
    /// An event timer that is set for after this would never fire.
    pub(super) latest_timer: i64,
    pub(super) timers: &'a mut WindowTimers,
}

impl TriggerContext<'_> {
    /// The window. A global one lasts from `i64::MIN` to `i64::MAX`.
    pub fn window(&self) -> Window {
        self.window
    }

    /// Whether the watermark has reached the window's end.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The event time of the record or event timer, or the last millisecond of a window that ends.
    /// For a processing timer, the watermark.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The watermark. [`END_OF_TIME`](crate::END_OF_TIME) while the end of input fires the remaining
    /// timers.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// What the clock reads.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Sets a timer for this window. One that is already due fires when this call has returned.
    pub fn set_timer(&mut self, timer: Timer) {
        if !matches!(timer, Timer::Event(time) if time > self.latest_timer) {
            self.timers.set(self.id, timer);
        }
    }

    /// Cancels a timer of this window, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        self.timers.cancel(self.id, timer);
    }
}
