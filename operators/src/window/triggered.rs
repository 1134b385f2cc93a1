//! The kinds of window that run on a trigger.

use std::{fmt, sync::Arc, time::Duration};

use either::Either;

use super::{
    Windowed,
    assigner::{Assigner, Gap},
    changes::Wrapping,
    function::FunctionOperator,
    options::WindowOptions,
    trigger::{KeyWindows, OnWatermark, Trigger, Triggering},
    windows_of::WindowsOf,
};
use crate::{BoxOperator, ConfigError, InTimeOrder, Key, aggregate::Aggregate};

/// What a checkpoint holds of windows with aggregates `S` and trigger states `X`.
type SavedWindows<S, X> = Either<S, KeyWindows<S, X>>;

type MadeWithTrigger<K, T, A, X> = Result<
    BoxOperator<
        K,
        T,
        SavedWindows<<A as Aggregate<T>>::State, X>,
        Windowed<K, <A as Aggregate<T>>::Output>,
    >,
    ConfigError,
>;

fn with_trigger<K: Key, T: Send + 'static, A: Aggregate<T>, G: Trigger<T>>(
    assigner: Assigner<T>,
    trigger: Arc<G>,
    aggregate: Arc<A>,
    options: &WindowOptions,
) -> MadeWithTrigger<K, T, A, G::State> {
    let (is_global, lateness) = (matches!(assigner, Assigner::Global), options.lateness()?);
    if is_global && lateness > 0 {
        return Err(ConfigError::Invalid("global windows have no allowed lateness".into()));
    }
    let merges = matches!(assigner, Assigner::Sessions(_));
    let function = Triggering { assigner, aggregate, trigger, lateness };
    let operator = Box::new(FunctionOperator::new(function, options.time_to_live));
    if is_global && options.in_time_order {
        return Ok(Box::new(InTimeOrder::new(operator)));
    }
    Ok(options.ordered(operator, merges))
}

fn with_usual_trigger<K: Key, T: Send + 'static, A: Aggregate<T>>(
    assigner: Assigner<T>,
    aggregate: Arc<A>,
    options: &WindowOptions,
) -> MadeWithTrigger<K, T, A, u64> {
    let (early_records, early_interval) = options.early_firing()?;
    let trigger = Arc::new(OnWatermark { early_records, early_interval });
    with_trigger(assigner, trigger, aggregate, options)
}

fn on_the_left<S, X>() -> Wrapping<S, SavedWindows<S, X>> {
    Wrapping { wrap: Either::Left, unwrap: Either::left }
}

/// One window for each key, which no watermark ends: it is for a [`Trigger`] to fire.
///
/// The window of a result spans the times of its records, and its time is that of the firing. It is
/// marked `OnTime` if it purges the window, and `Early` if not. What is left at the end of the input
/// or of the time to live is `Partial`.
#[derive(Clone, Copy, Debug)]
pub struct Global;

impl fmt::Display for Global {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("global windows")
    }
}

impl<T: Send + 'static> WindowsOf<T> for Global {
    type Saved<S: Send + 'static> = SavedWindows<S, u64>;

    fn can_expire(&self) -> bool {
        true
    }

    fn assigner(&self) -> Result<Assigner<T>, ConfigError> {
        Ok(Assigner::Global)
    }

    fn results<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> MadeWithTrigger<K, T, A, u64> {
        with_usual_trigger(Assigner::Global, aggregate, options)
    }

    fn wrapping<S: Send + 'static>() -> Wrapping<S, Self::Saved<S>> {
        on_the_left()
    }
}

/// Sessions in which each record brings a gap of its own. See
/// [`Sessions::with_gap_of`](super::Sessions::with_gap_of).
pub struct DynamicSessions<T>(Arc<dyn Fn(&T) -> i64 + Send + Sync>);

impl<T> DynamicSessions<T> {
    pub(super) fn new(gap: impl Fn(&T) -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |record| {
            let gap = gap(record);
            let millis = gap.as_secs().saturating_mul(1000);
            let millis = millis.saturating_add(gap.subsec_nanos().div_ceil(1_000_000).into());
            i64::try_from(millis).unwrap_or(i64::MAX).max(1)
        }))
    }
}

impl<T> Clone for DynamicSessions<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for DynamicSessions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamicSessions").finish_non_exhaustive()
    }
}

impl<T> fmt::Display for DynamicSessions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sessions with a gap from each record")
    }
}

impl<T: Send + 'static> WindowsOf<T> for DynamicSessions<T> {
    type Saved<S: Send + 'static> = SavedWindows<S, u64>;

    fn can_expire(&self) -> bool {
        false
    }

    fn assigner(&self) -> Result<Assigner<T>, ConfigError> {
        Ok(Assigner::Sessions(Gap::OfRecord(Arc::clone(&self.0))))
    }

    fn results<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> MadeWithTrigger<K, T, A, u64> {
        with_usual_trigger(self.assigner()?, aggregate, options)
    }

    fn wrapping<S: Send + 'static>() -> Wrapping<S, Self::Saved<S>> {
        on_the_left()
    }
}

/// Windows `W` that fire when the [`Trigger`] `G` says so, as a windowed stream's `trigger` makes them.
#[derive(Debug)]
pub struct Triggered<W, G> {
    windows: W,
    trigger: Arc<G>,
}

impl<W, G> Triggered<W, G> {
    #[doc(hidden)]
    pub fn new(windows: W, trigger: G) -> Self {
        Self { windows, trigger: Arc::new(trigger) }
    }
}

impl<W: fmt::Display, G> fmt::Display for Triggered<W, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with a trigger", self.windows)
    }
}

impl<T: Send + 'static, W: WindowsOf<T>, G: Trigger<T>> WindowsOf<T> for Triggered<W, G> {
    type Saved<S: Send + 'static> = SavedWindows<S, G::State>;

    fn can_expire(&self) -> bool {
        self.windows.can_expire()
    }

    fn assigner(&self) -> Result<Assigner<T>, ConfigError> {
        self.windows.assigner()
    }

    fn results<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> MadeWithTrigger<K, T, A, G::State> {
        if options.fires_early() {
            let problem = "a trigger alone says when windows fire, so they have no early firing";
            return Err(ConfigError::Invalid(problem.into()));
        }
        with_trigger(self.assigner()?, Arc::clone(&self.trigger), aggregate, options)
    }

    fn wrapping<S: Send + 'static>() -> Wrapping<S, Self::Saved<S>> {
        on_the_left()
    }
}
