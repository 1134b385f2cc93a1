//! Which windows a record belongs to.

use std::sync::Arc;

use super::{Grid, Window};

/// A kind of window, reduced to where it puts records.
#[doc(hidden)]
pub enum Assigner<T> {
    Fixed(Grid),
    Sessions(Gap<T>),
    /// One window for each key, which no watermark ends.
    Global,
}

/// The gap of sessions, in milliseconds. It is at least 1.
#[doc(hidden)]
pub enum Gap<T> {
    Fixed(i64),
    OfRecord(Arc<dyn Fn(&T) -> i64 + Send + Sync>),
}

impl<T> Gap<T> {
    /// The session of this record alone.
    pub(super) fn session(&self, time: i64, record: &T) -> Window {
        let gap = match self {
            Self::Fixed(gap) => *gap,
            Self::OfRecord(gap) => gap(record),
        };
        Window { start: time, end: time.saturating_add(gap) }
    }
}
