//! Windows: the kinds there are, and what they give.

mod count;
mod early;
mod ends;
mod fixed;
mod grid;
mod kinds;
mod session;
mod sliding;
mod track;

use serde::{Deserialize, Serialize};

pub use grid::Grid;
pub use jiff::tz::TimeZone;
pub use kinds::{
    Counted, Days, MAX_OVERLAP, Sessions, Sliding, Tumbling, WindowOperator, WindowOptions, Windows,
};

use crate::{Emit, aggregate::Aggregate};

/// A stretch of time: from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The first millisecond.
    pub start: i64,
    /// The first millisecond after.
    pub end: i64,
}

impl Window {
    /// Whether `watermark` has passed the window's end by `lateness`, so that its state is gone.
    fn is_closed(self, lateness: i64, watermark: i64) -> bool {
        self.end.saturating_add(lateness) <= watermark
    }
}

/// Why a window gave a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Firing {
    /// Early firing: the window is still open.
    Early,
    /// The watermark reached its end.
    OnTime,
    /// A record came within the allowed lateness. The result covers all that the window holds.
    LateUpdate,
    /// The input was cut short before the window was complete.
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

#[inline]
fn fire<K, T, A: Aggregate<T>>(
    aggregate: &A,
    (key, state): (K, A::State),
    window: Window,
    firing: Firing,
    out: &mut dyn Emit<Windowed<K, A::Output>>,
) {
    let value = aggregate.finish(state);
    out.emit(window.end.saturating_sub(1), Windowed { key, window, value, firing });
}
