//! Windows: the kinds there are, and what they give.

mod any;
mod calendar;
mod count;
mod early;
mod fixed;
mod grid;
mod kinds;
mod session;
mod sliding;
mod two_stacks;
mod wall_clock;

use serde::{Deserialize, Serialize};

pub use any::AnyWindows;
pub use calendar::{AllTime, Calendar, Days};
pub use grid::{Grid, MAX_OVERLAP};
pub use jiff::tz::TimeZone;
pub use kinds::{
    Counted, MakeOperator, Sessions, Sliding, Tumbling, WindowOperator, WindowOptions, Windows,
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
    /// The event time of its results.
    #[inline]
    fn last(self) -> i64 {
        self.end.saturating_sub(1)
    }

    /// Whether `watermark` has passed the window's end by `lateness`, so that its state is gone.
    fn is_closed(self, lateness: i64, watermark: i64) -> bool {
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
    out.emit(window.last(), Windowed { key, window, value, firing });
}

/// As `fire`, for all that a rise of the watermark ends, which it emits some at a time.
struct Results<'a, K, T, A: Aggregate<T>> {
    aggregate: &'a A,
    firing: Firing,
    ready: Vec<Windowed<K, A::Output>>,
    times: Vec<i64>,
    out: &'a mut dyn Emit<Windowed<K, A::Output>>,
}

impl<'a, K, T, A: Aggregate<T>> Results<'a, K, T, A> {
    const AT_ONCE: usize = 256;

    fn new(
        aggregate: &'a A,
        firing: Firing,
        out: &'a mut dyn Emit<Windowed<K, A::Output>>,
    ) -> Self {
        Self { aggregate, firing, ready: Vec::new(), times: Vec::new(), out }
    }

    #[inline(always)]
    fn push(&mut self, key: K, state: A::State, window: Window) {
        let (value, firing) = (self.aggregate.finish(state), self.firing);
        self.ready.push(Windowed { key, window, value, firing });
        if self.ready.len() == Self::AT_ONCE {
            self.flush();
        }
    }

    /// Must follow the last result.
    fn flush(&mut self) {
        if !self.ready.is_empty() {
            self.times.clear();
            self.times.extend(self.ready.iter().map(|result| result.window.last()));
            self.out.emit_all(&self.times, &mut self.ready);
        }
    }
}
