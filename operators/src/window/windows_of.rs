//! All that a stream of one type of record can be cut into.

use std::{fmt, sync::Arc};

use super::{
    Windowed,
    assigner::Assigner,
    changes::{AsChanges, Unfinished, Wrapping},
    options::WindowOptions,
};
use crate::{BoxOperator, Change, ConfigError, Key, aggregate::Aggregate};

type Made<K, T, S, O> = Result<BoxOperator<K, T, S, O>, ConfigError>;

/// Windows that records of type `T` can be put in: any [`Windows`](super::Windows), and those that read the records or
/// have a trigger. It displays as everything that their state depends on.
///
/// It cannot be implemented outside this crate.
#[allow(clippy::type_complexity)]
pub trait WindowsOf<T>: fmt::Display + Send + Sync + 'static {
    /// What a checkpoint holds, where the aggregate has states `S`. For any [`Windows`](super::Windows) it is `S`.
    type Saved<S: Send + 'static>: Send + 'static;

    /// Whether a key's windows can stay open for ever, so that a time to live applies to them, and
    /// allowed lateness does not.
    #[doc(hidden)]
    fn can_expire(&self) -> bool;

    /// Checks the settings, and says where records go.
    #[doc(hidden)]
    fn assigner(&self) -> Result<Assigner<T>, ConfigError>;

    /// Checks the settings and makes one worker's operator.
    #[doc(hidden)]
    fn results<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Made<K, T, Self::Saved<A::State>, Windowed<K, A::Output>>;

    /// How a single state of the aggregate is saved.
    #[doc(hidden)]
    fn wrapping<S: Send + 'static>() -> Wrapping<S, Self::Saved<S>>;

    /// As `results`, for an operator that gives them as changes.
    #[doc(hidden)]
    fn changes<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Made<K, T, Self::Saved<A::State>, Change<Windowed<K, A::Output>>>
    where
        T: Send + 'static,
    {
        let gap = match self.assigner()? {
            Assigner::Fixed(_) => None,
            Assigner::Sessions(gap) => Some(gap),
            Assigner::Global => {
                let problem = "global windows give no changes; `AllTime` with a trigger does";
                return Err(ConfigError::Invalid(problem.into()));
            }
        };
        // Rows have to see records when the windows do, so the ordering goes around both.
        let as_they_come = WindowOptions { in_time_order: false, ..options.clone() };
        let inner = self.results(Arc::new(Unfinished(Arc::clone(&aggregate))), &as_they_come)?;
        let (lateness, merges) = (options.lateness()?, gap.is_some());
        let changes = Box::new(AsChanges::new(inner, aggregate, lateness, gap, Self::wrapping()));
        Ok(options.ordered(changes, merges))
    }
}
