//! What can be asked of windows, and the operators that this leads to.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    Grid, Windowed,
    early::{Early, Peek},
    fixed::{Disjoint, Store},
    sliding::Overlapping,
};
use crate::{
    BoxOperator, ConfigError, InTimeOrder, Key, Operator, aggregate::Aggregate, millis_of,
    positive_millis_of,
};

/// The operator that computes aggregate `A` over windows of records `T` with keys `K`.
pub type WindowOperator<K, T, A> =
    BoxOperator<K, T, <A as Aggregate<T>>::State, Windowed<K, <A as Aggregate<T>>::Output>>;

/// What can be asked of any window in time.
#[derive(Clone, Debug, Default)]
pub struct WindowOptions {
    /// How long after its end a window still takes records, firing again for each.
    pub allowed_lateness: Duration,
    /// Fire an open window after every so many records.
    pub early_records: Option<u64>,
    /// Fire the open windows that have changed this often, by the clock.
    pub early_interval: Option<Duration>,
    /// Add records in order of time.
    pub in_time_order: bool,
    /// For windows that no watermark ends, the milliseconds after a key's latest record at which they do.
    pub time_to_live: Option<i64>,
}

/// Displays what a window's state depends on.
impl fmt::Display for WindowOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let early = if self.fires_early() { ", firing early" } else { "" };
        write!(f, "allowed lateness {} ms{early}", self.allowed_lateness.as_millis())
    }
}

impl WindowOptions {
    pub(super) fn lateness(&self) -> Result<i64, ConfigError> {
        millis_of("allowed lateness", self.allowed_lateness)
    }

    pub(super) fn fires_early(&self) -> bool {
        self.early_records.is_some() || self.early_interval.is_some()
    }

    /// The records and the milliseconds after which an open window fires.
    pub(super) fn early_firing(&self) -> Result<(Option<u64>, Option<i64>), ConfigError> {
        if self.early_records == Some(0) {
            return Err(ConfigError::Zero("the count for early firing"));
        }
        let interval = |every| positive_millis_of("the interval of early firing", every);
        Ok((self.early_records, self.early_interval.map(interval).transpose()?))
    }

    /// The operator for the windows of `grid`.
    pub(super) fn on_grid<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        grid: Grid,
        aggregate: Arc<A>,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        if grid.overlaps() {
            self.apply(Overlapping::new(grid, aggregate, self.lateness()?))
        } else {
            self.disjoint(grid, aggregate)
        }
    }

    /// As `on_grid`, for windows that cannot overlap. It spares compiling the other operator.
    pub(super) fn disjoint<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        grid: Grid,
        aggregate: Arc<A>,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        self.apply(Disjoint(Store::new(grid, aggregate, self.lateness()?)))
    }

    pub(super) fn apply<K: Key, T: Send + 'static, S: 'static, V: 'static, W>(
        &self,
        windows: W,
    ) -> Result<BoxOperator<K, T, S, Windowed<K, V>>, ConfigError>
    where
        W: Operator<K, T, S, Windowed<K, V>> + Peek<K, V> + 'static,
    {
        let operator: BoxOperator<_, _, _, _> = match self.early_firing()? {
            (None, None) => Box::new(windows),
            (records, interval) => Box::new(Early::new(windows, records, interval)),
        };
        Ok(self.ordered(operator, W::MERGES))
    }

    /// Has an operator for windows in time take its records in order of time, if that was asked for.
    pub(super) fn ordered<K: Key, T: Send + 'static, S: 'static, O: 'static>(
        &self,
        operator: BoxOperator<K, T, S, O>,
        merges: bool,
    ) -> BoxOperator<K, T, S, O> {
        if self.in_time_order { Box::new(InTimeOrder::windows(operator, merges)) } else { operator }
    }
}
