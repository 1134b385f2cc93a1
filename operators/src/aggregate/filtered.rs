//! An aggregate of some of the records.

use super::{Aggregate, absorb};
use crate::ConfigError;

/// An aggregate of the records that pass a test, as with SQL's `FILTER`, or `None` if none does.
/// In a tuple, it lets each aggregate cover records of its own.
#[derive(Clone, Copy, Debug)]
pub struct Filtered<P, A> {
    keep: P,
    aggregate: A,
}

impl<P, A> Filtered<P, A> {
    /// Gives `aggregate` the records of which `keep` is true.
    pub fn of<T>(keep: P, aggregate: A) -> Self
    where
        P: Fn(&T) -> bool,
        A: Aggregate<T>,
    {
        Self { keep, aggregate }
    }
}

impl<T, P: Fn(&T) -> bool + Send + Sync + 'static, A: Aggregate<T>> Aggregate<T>
    for Filtered<P, A>
{
    type State = Option<A::State>;
    type Output = Option<A::Output>;
    const GROWS: bool = A::GROWS;

    #[inline]
    fn create(&self, first: &T) -> Self::State {
        (self.keep)(first).then(|| self.aggregate.create(first))
    }

    #[inline]
    fn add(&self, state: &mut Self::State, record: &T) {
        match state {
            Some(state) if (self.keep)(record) => self.aggregate.add(state, record),
            Some(_) => {}
            None => *state = self.create(record),
        }
    }

    #[inline]
    fn merge(&self, state: &mut Self::State, other: Self::State) {
        if let Some(other) = other {
            absorb(&self.aggregate, state, other);
        }
    }

    fn finish(&self, state: Self::State) -> Self::Output {
        state.map(|state| self.aggregate.finish(state))
    }

    fn peek(&self, state: &Self::State) -> Self::Output {
        state.as_ref().map(|state| self.aggregate.peek(state))
    }

    fn is_empty(&self, state: &Self::State) -> bool {
        state.as_ref().is_none_or(|state| self.aggregate.is_empty(state))
    }

    fn state_settings(&self) -> String {
        self.aggregate.state_settings()
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.aggregate.check()
    }

    fn is_cheap_to_create(&self) -> bool {
        self.aggregate.is_cheap_to_create()
    }
}
