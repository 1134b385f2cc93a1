//! A window, and what it gives.

use serde::{Deserialize, Serialize};

/// A stretch of time: from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The first millisecond.
    pub start: i64,
    /// The first millisecond after.
    pub end: i64,
}

impl Window {
    /// The event time of its results.
    #[inline]
    pub(super) fn last(self) -> i64 {
        self.end.saturating_sub(1)
    }

    /// The last watermark at which it is not closed.
    #[inline]
    pub(super) fn last_kept(self, lateness: i64) -> i64 {
        self.end.saturating_add(lateness).saturating_sub(1)
    }

    /// The shortest window that covers both.
    #[inline]
    pub(super) fn joined_with(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Whether `watermark` has passed the window's end by `lateness`, so that its state is gone.
    pub(super) fn is_closed(self, lateness: i64, watermark: i64) -> bool {
        self.end.saturating_add(lateness) <= watermark
    }
}

/// Why a window gave a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Firing {
    /// Early firing: the window is still open.
    Early,
    /// The watermark reached its end.
    OnTime,
    /// A record came within the allowed lateness. The result covers all that the window holds.
    LateUpdate,
    /// The input was cut short, or the window expired, before it was complete.
    Partial,
}

/// The result of one key's window. Its own event time is `window.end - 1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// The window.
    pub window: Window,
    /// What the aggregate gave.
    pub value: V,
    /// Why it fired.
    pub firing: Firing,
}
