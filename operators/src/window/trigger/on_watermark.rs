//! The trigger of windows that are given none.

use super::{Action, Trigger, TriggerContext};
use crate::timer::Timer;

/// Fires at the window's end, for each record after that, and early if it is asked to.
pub(in crate::window) struct OnWatermark {
    pub early_records: Option<u64>,
    pub early_interval: Option<i64>,
}

impl<T> Trigger<T> for OnWatermark {
    /// The records that an open window has taken since it last fired.
    type State = u64;

    fn on_record(&self, _: &T, fresh: &mut Option<u64>, cx: &mut TriggerContext) -> Action {
        if cx.has_ended() {
            return Action::Fire;
        }
        let count = fresh.take().unwrap_or(0) + 1;
        if self.early_records.is_some_and(|enough| count >= enough) {
            return Action::Fire;
        }
        *fresh = Some(count);
        if let Some(interval) = self.early_interval.filter(|_| count == 1) {
            // Multiples of the interval, so that a window has one timer however often it fires.
            let next = cx.now().saturating_add(interval - cx.now().rem_euclid(interval));
            cx.set_timer(Timer::Processing(next));
        }
        Action::Continue
    }

    fn on_timer(&self, _: Timer, fresh: &mut Option<u64>, _: &mut TriggerContext) -> Action {
        if fresh.take().is_some() { Action::Fire } else { Action::Continue }
    }

    fn on_window_end(&self, fresh: &mut Option<u64>, _: &mut TriggerContext) -> Action {
        *fresh = None;
        Action::Fire
    }

    fn merge(&self, fresh: &mut u64, later: u64) {
        *fresh += later;
    }
}
