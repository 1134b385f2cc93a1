//! The timers that triggers have set for one key's windows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{timer::Timer, window::Window};

/// Tells a key's windows apart, and orders them by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct WindowId(i64, i64);

impl WindowId {
    const FIRST: Self = Self(i64::MIN, i64::MIN);

    /// Near the limits of time, windows that slide can share a start.
    pub fn of_fixed(window: Window) -> Self {
        Self(window.start, window.end)
    }

    /// It leaves the end out, since nearly every record moves that.
    pub fn of_session(start: i64) -> Self {
        Self(start, start)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct WindowTimers {
    /// Event timers come before processing timers.
    by_time: BTreeSet<(Timer, WindowId)>,
    by_window: BTreeSet<(WindowId, Timer)>,
}

impl WindowTimers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_time.is_empty()
    }

    pub fn set(&mut self, id: WindowId, timer: Timer) {
        if self.by_time.insert((timer, id)) {
            self.by_window.insert((id, timer));
        }
    }

    pub fn cancel(&mut self, id: WindowId, timer: Timer) {
        if self.by_time.remove(&(timer, id)) {
            self.by_window.remove(&(id, timer));
        }
    }

    #[inline]
    pub fn first_event(&self) -> Option<(i64, WindowId)> {
        match *self.by_time.first()? {
            (Timer::Event(time), id) => Some((time, id)),
            (Timer::Processing(_), _) => None,
        }
    }

    #[inline]
    pub fn first_processing(&self) -> Option<(Timer, WindowId)> {
        if self.is_empty() {
            return None;
        }
        self.by_time.range((Timer::Processing(i64::MIN), WindowId::FIRST)..).next().copied()
    }

    /// Cancels one of a window's timers, and returns it.
    fn take_one(&mut self, id: WindowId) -> Option<Timer> {
        let first = self.by_window.range((id, Timer::Event(i64::MIN))..).next();
        let &(_, timer) = first.filter(|&&(owner, _)| owner == id)?;
        self.cancel(id, timer);
        Some(timer)
    }

    pub fn cancel_all(&mut self, id: WindowId) {
        while self.take_one(id).is_some() {}
    }

    /// Gives all timers of one window to another.
    pub fn hand_over(&mut self, from: WindowId, to: WindowId) {
        while from != to
            && let Some(timer) = self.take_one(from)
        {
            self.set(to, timer);
        }
    }
}
