//! The kinds of window that a job can ask for.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    Grid, Windowed,
    count::Counting,
    early::{Early, Peek},
    fixed::{Disjoint, Store},
    grid::check_overlap,
    session::Merging,
    sliding::Overlapping,
};
use crate::{
    BoxOperator, ConfigError, InTimeOrder, Key, NO_WATERMARK, Operator, aggregate::Aggregate,
    millis_of, positive_millis_of,
};

/// The operator that computes aggregate `A` over windows of records `T` with keys `K`.
pub type WindowOperator<K, T, A> =
    BoxOperator<K, T, <A as Aggregate<T>>::State, Windowed<K, <A as Aggregate<T>>::Output>>;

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
}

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
}

/// Displays what a window's state depends on.
impl fmt::Display for WindowOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let early = if self.fires_early() { ", firing early" } else { "" };
        write!(f, "allowed lateness {} ms{early}", self.allowed_lateness.as_millis())
    }
}

impl WindowOptions {
    fn lateness(&self) -> Result<i64, ConfigError> {
        millis_of("allowed lateness", self.allowed_lateness)
    }

    fn fires_early(&self) -> bool {
        self.early_records.is_some() || self.early_interval.is_some()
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

    fn apply<K: Key, T: Send + 'static, S: 'static, V: 'static>(
        &self,
        windows: impl Operator<K, T, S, Windowed<K, V>> + Peek<K, V> + 'static,
    ) -> Result<BoxOperator<K, T, S, Windowed<K, V>>, ConfigError> {
        let mut operator: BoxOperator<_, _, _, _> = if self.fires_early() {
            if self.early_records == Some(0) {
                return Err(ConfigError::Zero("the count for early firing"));
            }
            let interval = |every| positive_millis_of("the interval of early firing", every);
            let interval = self.early_interval.map(interval).transpose()?;
            Box::new(Early::new(windows, self.early_records, interval))
        } else {
            Box::new(windows)
        };
        if self.in_time_order {
            operator = Box::new(InTimeOrder::windows(operator));
        }
        Ok(operator)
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
        let gap = positive_millis_of("the session gap", self.0)?;
        options.apply(Merging::new(gap, aggregate, options.lateness()?))
    }
}

/// Windows of a number of a key's records. The window of a result spans its records' times.
/// Those not filled when the input ends fire as partial.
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
        let open = Default::default();
        let operator = Box::new(Counting { size, slide, aggregate, watermark: NO_WATERMARK, open });
        Ok(if options.in_time_order { Box::new(InTimeOrder::new(operator)) } else { operator })
    }
}
