//! A rolling aggregate over a number of rows.

use serde::{Deserialize, Serialize};

use super::two_stacks::TwoStacks;
use crate::{
    Key,
    aggregate::Aggregate,
    process::{Context, KeyedFunction},
};

/// What a rolling aggregate over rows keeps for a key: the states `S` of its latest rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct LatestRows<S> {
    rows: TwoStacks<S>,
    count: i64,
}

/// Gives each record with the aggregate of its key's last `size` records, which end with it.
pub struct RollingRows<A> {
    /// Above zero.
    pub size: i64,
    /// What is computed.
    pub aggregate: A,
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>> KeyedFunction<K, T> for RollingRows<A> {
    type State = LatestRows<A::State>;
    type Output = (T, A::Output);

    #[inline]
    fn on_record(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<K, Self::Output>,
    ) {
        let LatestRows { rows, count } =
            state.get_or_insert_with(|| LatestRows { rows: TwoStacks::new(), count: 0 });
        let by = &self.aggregate;
        rows.add(by, *count, by.create(&record));
        *count += 1;
        rows.slide_to(by, (*count - self.size).into());
        let total = rows.total(by, i64::MIN).expect("a record's window holds that record");
        cx.emit((record, by.finish(total)));
    }

    /// Every record has had its result, so nothing is discarded.
    fn on_end(&self, state: &mut Option<Self::State>, _: &mut Context<K, Self::Output>) {
        *state = None;
    }
}
