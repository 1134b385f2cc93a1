//! How the parts of a session grow, join and fire.

use std::sync::Arc;

use crate::{
    Key, TimedState,
    aggregate::Aggregate,
    state::{Fold, Table},
    window::{ResultBatch, Window},
};

/// `None` where a session has closed or moved on.
pub(super) type Sealed<K, S> = Table<K, Option<TimedState<S>>>;

pub(super) struct Rules<A> {
    pub aggregate: Arc<A>,
    pub gap: i64,
    pub lateness: i64,
}

impl<A> Clone for Rules<A> {
    fn clone(&self) -> Self {
        Self { aggregate: Arc::clone(&self.aggregate), ..*self }
    }
}

impl<T, A: Aggregate<T>> Fold<T> for Rules<A> {
    type Value = TimedState<A::State>;
    type Single = (i64, A::State);

    #[inline(always)]
    fn single(&self, time: i64, record: &T) -> Self::Single {
        (time, self.aggregate.create(record))
    }

    #[inline(always)]
    fn widen((time, state): Self::Single) -> Self::Value {
        TimedState { first: time, last: time, state }
    }

    #[inline(always)]
    fn add(&self, session: &mut Self::Value, time: i64, record: &T) {
        session.add(&*self.aggregate, time, record);
    }

    #[inline(always)]
    fn merge(&self, session: &mut Self::Value, other: Self::Value) {
        session.merge(&*self.aggregate, other);
    }

    fn is_cheap_to_create(&self) -> bool {
        self.aggregate.is_cheap_to_create()
    }
}

/// Merges the later into the earlier, so that contents that came in time order stay so, and a long
/// session's are not copied.
#[inline]
pub(super) fn join<T, A: Aggregate<T>>(
    by: &Rules<A>,
    session: &mut TimedState<A::State>,
    mut other: TimedState<A::State>,
) {
    if other.first < session.first {
        std::mem::swap(session, &mut other);
    }
    by.merge(session, other);
}

impl<A> Rules<A> {
    pub fn window<S>(&self, session: &TimedState<S>) -> Window {
        Window { start: session.first, end: session.last.saturating_add(self.gap) }
    }

    /// Moves a sealed session into the key's part in the `next` pane, if they touch.
    /// Otherwise gives it back.
    #[inline]
    pub fn carry<T>(
        &self,
        session: TimedState<A::State>,
        next: Option<&mut TimedState<A::State>>,
    ) -> Option<TimedState<A::State>>
    where
        A: Aggregate<T>,
    {
        match next {
            Some(next) if next.first <= self.window(&session).end => {
                join(self, next, session);
                None
            }
            _ => Some(session),
        }
    }

    /// Fires a session that has ended, and gives it back unless `watermark` closes it.
    #[inline]
    pub fn fire<K: Key, T>(
        &self,
        key: &K,
        session: TimedState<A::State>,
        watermark: i64,
        results: &mut ResultBatch<K, T, A>,
    ) -> Option<TimedState<A::State>>
    where
        A: Aggregate<T>,
    {
        let window = self.window(&session);
        let kept = (!window.is_closed(self.lateness, watermark)).then(|| session.clone());
        results.push(key.clone(), session.state, window);
        kept
    }
}
