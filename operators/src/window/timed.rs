//! An aggregate that knows the times of its records.

use super::Window;
use crate::{TimedState, aggregate::Aggregate};

impl<S> TimedState<S> {
    #[inline(always)]
    pub(super) fn create<T>(by: &impl Aggregate<T, State = S>, time: i64, record: &T) -> Self {
        Self { first: time, last: time, state: by.create(record) }
    }

    #[inline(always)]
    pub(super) fn add<T>(&mut self, by: &impl Aggregate<T, State = S>, time: i64, record: &T) {
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        by.add(&mut self.state, record);
    }

    #[inline(always)]
    pub(super) fn merge<T>(&mut self, by: &impl Aggregate<T, State = S>, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        by.merge(&mut self.state, other.state);
    }

    /// The shortest window that holds its records.
    pub(super) fn span(&self) -> Window {
        Window { start: self.first, end: self.last.saturating_add(1) }
    }
}
