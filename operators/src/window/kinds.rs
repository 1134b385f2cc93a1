//! The kinds of window that a job can ask for.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    Grid,
    assigner::{Assigner, Gap},
    changes::Wrapping,
    count::Counting,
    function::FunctionOperator,
    grid::check_overlap,
    options::{WindowOperator, WindowOptions},
    session::Merging,
    triggered::DynamicSessions,
    windows_of::WindowsOf,
};
use crate::{ConfigError, InTimeOrder, Key, aggregate::Aggregate, millis_of, positive_millis_of};

/// A kind of window. It displays as everything that its state depends on.
///
/// The trait is sealed. To choose a kind at run time, use `AnyWindows`.
pub trait Windows: MakeOperator + fmt::Display + Send + Sync + 'static {}

/// How a kind of window is run. The `weirline` crate does not export this, which seals [`Windows`].
#[doc(hidden)]
pub trait MakeOperator {
    /// Checks the settings and makes one worker's operator.
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError>;

    /// Checks the settings and says where records go, for a trigger or for changes.
    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError>;

    /// Whether these are count windows.
    fn counts_records(&self) -> bool {
        false
    }
}

impl<T: Send + 'static, W: Windows> WindowsOf<T> for W {
    type Saved<S: Send + 'static> = S;

    fn can_expire(&self) -> bool {
        self.counts_records()
    }

    fn assigner(&self) -> Result<Assigner<T>, ConfigError> {
        self.layout()
    }

    fn results<K: Key, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        self.operator(aggregate, options)
    }

    fn wrapping<S: Send + 'static>() -> Wrapping<S, S> {
        Wrapping { wrap: |state| state, unwrap: Some }
    }
}

/// Windows of one size that follow each other, aligned to the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub struct Tumbling(pub(super) Sliding);

impl Tumbling {
    /// Windows of `size`.
    pub fn of(size: Duration) -> Self {
        Self(Sliding::of(size, size))
    }

    /// Starts each window `offset` later. To start them `d` earlier, give `size - d`.
    pub fn offset(self, offset: Duration) -> Self {
        Self(self.0.offset(offset))
    }

    /// Checks the settings, and says where the windows lie.
    pub fn grid(&self) -> Result<Grid, ConfigError> {
        self.0.grid()
    }
}

impl fmt::Display for Tumbling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Windows for Tumbling {}

impl MakeOperator for Tumbling {
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        options.disjoint(self.grid()?, aggregate)
    }

    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError> {
        self.grid().map(Assigner::Fixed)
    }
}

/// Windows of one size that start at a fixed step, aligned to the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    size: Duration,
    slide: Duration,
    offset: Duration,
}

impl Sliding {
    /// Windows of `size`, one every `slide`. A slide longer than the size leaves gaps.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self { size, slide, offset: Duration::ZERO }
    }

    /// Starts each window `offset` later. To start them `d` earlier, give `slide - d`.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    /// Checks the settings, and says where the windows lie.
    pub fn grid(&self) -> Result<Grid, ConfigError> {
        let size = positive_millis_of("the window size", self.size)?;
        let slide = positive_millis_of("the window slide", self.slide)?;
        Grid::new(size, slide, millis_of("the window offset", self.offset)?, None)
    }
}

impl fmt::Display for Sliding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [size, slide, offset] = [self.size, self.slide, self.offset].map(|d| d.as_millis());
        write!(f, "windows of {size} ms every {slide} ms at offset {offset} ms")
    }
}

impl Windows for Sliding {}

impl MakeOperator for Sliding {
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        options.on_grid(self.grid()?, aggregate)
    }

    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError> {
        self.grid().map(Assigner::Fixed)
    }
}

/// Bursts of a key's records: from the first record to the last plus the gap.
/// Sessions that touch merge.
#[derive(Clone, Copy, Debug)]
pub struct Sessions(Duration);

impl Sessions {
    /// Sessions that end after `gap` without a record.
    pub fn with_gap(gap: Duration) -> Self {
        Self(gap)
    }

    /// Sessions in which a record keeps its session open for the `gap` that it gives. That is rounded up
    /// to whole milliseconds, and is at least one.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use weirline_operators::window::Sessions;
    /// struct Click {
    ///     is_video: bool,
    /// }
    ///
    /// let gap = |click: &Click| Duration::from_secs(if click.is_video { 3600 } else { 600 });
    /// let sessions = Sessions::with_gap_of(gap);
    /// assert_eq!(sessions.to_string(), "sessions with a gap from each record");
    /// ```
    pub fn with_gap_of<T>(
        gap: impl Fn(&T) -> Duration + Send + Sync + 'static,
    ) -> DynamicSessions<T> {
        DynamicSessions::new(gap)
    }

    fn gap(&self) -> Result<i64, ConfigError> {
        positive_millis_of("the session gap", self.0)
    }
}

impl fmt::Display for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sessions with a gap of {} ms", self.0.as_millis())
    }
}

impl Windows for Sessions {}

impl MakeOperator for Sessions {
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        options.apply(Merging::new(self.gap()?, aggregate, options.lateness()?))
    }

    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError> {
        Ok(Assigner::Sessions(Gap::Fixed(self.gap()?)))
    }
}

/// Windows of a number of a key's records. The window of a result spans its records' times.
/// Those that are not filled when the input ends, or when a key's time to live runs out, fire as partial.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    size: u64,
    slide: u64,
}

impl Counted {
    /// Windows of `size` records that follow each other.
    pub fn of(size: u64) -> Self {
        Self { size, slide: size }
    }

    /// Starts a window at every `slide`th record instead. It cannot be more than the size.
    pub fn every(self, slide: u64) -> Self {
        Self { slide, ..self }
    }
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "windows of {} records every {}", self.size, self.slide)
    }
}

impl Windows for Counted {}

impl MakeOperator for Counted {
    fn operator<K: Key, T: Send + 'static, A: Aggregate<T>>(
        &self,
        aggregate: Arc<A>,
        options: &WindowOptions,
    ) -> Result<WindowOperator<K, T, A>, ConfigError> {
        let Self { size, slide } = *self;
        ConfigError::check_count("the window size", size, u64::MAX)?;
        ConfigError::check_count("the slide of a count window", slide, size)?;
        check_overlap(size, slide)?;
        if options.fires_early() || !options.allowed_lateness.is_zero() {
            let problem = "count windows have neither allowed lateness nor early firing";
            return Err(ConfigError::Invalid(problem.into()));
        }
        let function = Counting { size, slide, aggregate };
        let operator = Box::new(FunctionOperator::new(function, options.time_to_live));
        Ok(if options.in_time_order { Box::new(InTimeOrder::new(operator)) } else { operator })
    }

    fn layout<T>(&self) -> Result<Assigner<T>, ConfigError> {
        let problem = "count windows fire once, so they have no trigger and give no changes";
        Err(ConfigError::Invalid(problem.into()))
    }

    fn counts_records(&self) -> bool {
        true
    }
}
