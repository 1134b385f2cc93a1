//! A kind of window that is chosen at run time.

use std::{fmt, sync::Arc};

use super::{
    assigner::Assigner,
    calendar::{AllTime, Calendar, Days},
    kinds::{Counted, MakeOperator, Sessions, Sliding, Tumbling, Windows},
    options::{WindowOperator, WindowOptions},
};
use crate::{ConfigError, Key, aggregate::Aggregate};

/// Windows of any kind, for a program that chooses them at run time. Make one with `from` or
/// `into`. It gives the same results and checkpoints as the windows that it was made from, at the
/// same speed, but a stage takes longer to compile, since it holds the code for every kind.
///
/// ```
/// # use std::time::Duration;
/// # use weirline_operators::window::{AnyWindows, Sessions, Tumbling};
/// # let (by_visit, minute) = (true, Duration::from_secs(60));
/// let windows: AnyWindows =
///     if by_visit { Sessions::with_gap(minute).into() } else { Tumbling::of(minute).into() };
/// assert_eq!(windows.to_string(), "sessions with a gap of 60000 ms");
/// ```
#[derive(Clone, Debug)]
pub struct AnyWindows {
    kind: Chosen,
    description: Option<String>,
}

#[derive(Clone, Debug)]
enum Chosen {
    Sliding(Sliding),
    Sessions(Sessions),
    Counted(Counted),
    Calendar(Calendar),
    AllTime,
}

impl AnyWindows {
    fn new(kind: Chosen) -> Self {
        Self { kind, description: None }
    }

    /// Describes the windows in your own words, such as those of a settings file, in the job's
    /// graph, checkpoints and errors. A checkpoint is restored only under the same description, and
    /// the windows are not compared otherwise, so it must change whenever they do.
    pub fn described_as(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }
}

impl From<Tumbling> for AnyWindows {
    fn from(windows: Tumbling) -> Self {
        windows.0.into()
    }
}

impl From<Sliding> for AnyWindows {
    fn from(windows: Sliding) -> Self {
        Self::new(Chosen::Sliding(windows))
    }
}

impl From<Sessions> for AnyWindows {
    fn from(windows: Sessions) -> Self {
        Self::new(Chosen::Sessions(windows))
    }
}

impl From<Counted> for AnyWindows {
    fn from(windows: Counted) -> Self {
        Self::new(Chosen::Counted(windows))
    }
}

impl From<Calendar> for AnyWindows {
    fn from(windows: Calendar) -> Self {
        Self::new(Chosen::Calendar(windows))
    }
}

impl From<Days> for AnyWindows {
    fn from(windows: Days) -> Self {
        windows.0.into()
    }
}

impl From<AllTime> for AnyWindows {
    fn from(_: AllTime) -> Self {
        Self::new(Chosen::AllTime)
    }
}

impl fmt::Display for AnyWindows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(description) = &self.description {
            return f.write_str(description);
        }
        match &self.kind {
            Chosen::Sliding(windows) => windows.fmt(f),
            Chosen::Sessions(windows) => windows.fmt(f),
            Chosen::Counted(windows) => windows.fmt(f),
            Chosen::Calendar(windows) => windows.fmt(f),
            Chosen::AllTime => AllTime.fmt(f),
        }
    }
}

impl Windows for AnyWindows {}

impl MakeOperator for AnyWindows {
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        match &self.kind {
            Chosen::Sliding(windows) => windows.operator(aggregate, options),
            Chosen::Sessions(windows) => windows.operator(aggregate, options),
            Chosen::Counted(windows) => windows.operator(aggregate, options),
            Chosen::Calendar(windows) => windows.operator(aggregate, options),
            Chosen::AllTime => AllTime.operator(aggregate, options),
        }
    }

    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError> {
        match &self.kind {
            Chosen::Sliding(windows) => windows.layout(),
            Chosen::Sessions(windows) => windows.layout(),
            Chosen::Counted(windows) => windows.layout(),
            Chosen::Calendar(windows) => windows.layout(),
            Chosen::AllTime => AllTime.layout(),
        }
    }

    fn counts_records(&self) -> bool {
        matches!(self.kind, Chosen::Counted(_))
    }
}
