//! Rolling aggregates: a window for each record, which ends with it.

use serde::{Deserialize, Serialize};

use super::two_stacks::TwoStacks;
use crate::{
    Key,
    aggregate::Aggregate,
    by_time::TimeFunction,
    process::{Context, KeyedFunction},
};

/// What a rolling aggregate keeps for a key: the states `S` of its latest times or rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct RollingState<S> {
    parts: TwoStacks<S>,
    /// The latest time, or the number of the latest row.
    last: i64,
}

impl<S: Clone> RollingState<S> {
    #[inline(always)]
    fn add<T, A: Aggregate<T, State = S>>(state: &mut Option<Self>, by: &A, at: i64, record: &T) {
        let state = state.get_or_insert_with(|| Self { parts: TwoStacks::new(), last: at });
        state.last = at;
        state.parts.add(by, at, by.create(record));
    }

    /// The aggregate over the last `size` milliseconds or rows.
    #[inline(always)]
    fn result<T, A: Aggregate<T, State = S>>(
        state: &mut Option<Self>,
        by: &A,
        size: i64,
    ) -> A::Output {
        let total = state.as_mut().and_then(|Self { parts, last }| {
            parts.slide_to(by, i128::from(*last) - i128::from(size - 1));
            parts.shrink();
            parts.total(by, i64::MIN)
        });
        by.finish(total.expect("a record's window holds that record"))
    }
}

/// Gives each record with the aggregate of its key's records in `(time - size, time]`.
pub struct RollingTime<A> {
    /// In milliseconds, and above zero.
    pub size: i64,
    /// What is computed.
    pub aggregate: A,
}

impl<T: Send + 'static, A: Aggregate<T>> TimeFunction<T> for RollingTime<A> {
    type State = RollingState<A::State>;
    type Pending = T;
    type Output = (T, A::Output);

    const DEPENDS_ON_TIES: bool = false;

    #[inline(always)]
    fn add(&self, state: &mut Option<Self::State>, time: i64, record: T) -> Option<T> {
        RollingState::add(state, &self.aggregate, time, &record);
        Some(record)
    }

    #[inline(always)]
    fn finish(&self, state: &mut Option<Self::State>, _: i64, record: T) -> Option<Self::Output> {
        Some((record, RollingState::result(state, &self.aggregate, self.size)))
    }

    #[inline(always)]
    fn expiry(&self, state: &Self::State) -> i64 {
        state.last.saturating_add(self.size - 1)
    }

    #[inline(always)]
    fn prefetch(&self, state: &Self::State) {
        state.parts.prefetch();
    }
}

/// Gives each record with the aggregate of its key's last `size` records, which end with it.
pub struct RollingRows<A> {
    /// Above zero.
    pub size: i64,
    /// What is computed.
    pub aggregate: A,
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>> KeyedFunction<K, T> for RollingRows<A> {
    type State = RollingState<A::State>;
    type Output = (T, A::Output);

    fn on_record(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<K, Self::Output>,
    ) {
        let row = state.as_ref().map_or(0, |state| state.last + 1);
        RollingState::add(state, &self.aggregate, row, &record);
        cx.emit((record, RollingState::result(state, &self.aggregate, self.size)));
    }

    /// Every record has had its result, so nothing is discarded.
    fn on_end(&self, state: &mut Option<Self::State>, _: &mut Context<K, Self::Output>) {
        *state = None;
    }
}
