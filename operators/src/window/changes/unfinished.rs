//! Lets a window operator give its states, and not their results.

use std::sync::Arc;

use crate::aggregate::Aggregate;

/// An aggregate whose result is its state.
pub(in crate::window) struct Unfinished<A>(pub Arc<A>);

impl<T, A: Aggregate<T>> Aggregate<T> for Unfinished<A> {
    type State = A::State;
    type Output = A::State;
    const GROWS: bool = A::GROWS;

    #[inline(always)]
    fn create(&self, first: &T) -> A::State {
        self.0.create(first)
    }

    #[inline(always)]
    fn add(&self, state: &mut A::State, record: &T) {
        self.0.add(state, record);
    }

    #[inline(always)]
    fn merge(&self, state: &mut A::State, other: A::State) {
        self.0.merge(state, other);
    }

    fn finish(&self, state: A::State) -> A::State {
        state
    }

    fn is_cheap_to_create(&self) -> bool {
        self.0.is_cheap_to_create()
    }
}
