//! The kinds of window that follow a zone's calendar and wall clock.

use std::{fmt, sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};

use super::{
    Grid,
    assigner::Assigner,
    kinds::{MakeOperator, Windows},
    options::{WindowOperator, WindowOptions},
    wall_clock::{CalendarUnit, DAY, WallClock, YEAR_9000},
};
use crate::{ConfigError, Key, aggregate::Aggregate, millis_of, positive_millis_of};

/// 5 January 1970.
const FIRST_MONDAY: i64 = 4 * DAY;
const MAX_MONTH_OFFSET: u64 = 366 * DAY as u64;

/// Windows that follow the wall clock of a time zone.
///
/// A window starts when the clock first reaches its start, so a day lasts 23 or 25 hours when
/// clocks change. A change by a whole number of slides alters no window's length: a repeated hour
/// gives two hourly windows. Times before the year -5060 or after 9000 share the first or the last
/// day, week, month or year.
///
/// ```
/// use std::time::Duration;
/// use weirline_operators::window::{Calendar, TimeZone, Window};
///
/// let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3")?;
/// let shifts = Calendar::days(berlin).offset(Duration::from_secs(6 * 3600));
/// // Midnight UTC on 27 October 2024, in the night when clocks go back.
/// let Window { start, end } = shifts.grid()?.windows_of(1_729_987_200_000).next().unwrap();
/// assert_eq!(end - start, 25 * 3_600_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Calendar {
    length: Length,
    zone: TimeZone,
    /// Made once, since it lists the zone's changes and each worker needs it.
    clock: WallClock,
    offset: Duration,
    offset_is_back: bool,
}

#[derive(Clone, Copy, Debug)]
enum Length {
    Day,
    Week,
    Month,
    Year,
    Fixed { size: Duration, slide: Duration },
}

impl Calendar {
    /// Days, from midnight.
    pub fn days(zone: TimeZone) -> Self {
        Self::new(Length::Day, zone)
    }

    /// Weeks, from midnight on Monday.
    pub fn weeks(zone: TimeZone) -> Self {
        Self::new(Length::Week, zone)
    }

    /// Months, from midnight on the first.
    pub fn months(zone: TimeZone) -> Self {
        Self::new(Length::Month, zone)
    }

    /// Years, from midnight on 1 January.
    pub fn years(zone: TimeZone) -> Self {
        Self::new(Length::Year, zone)
    }

    /// Windows of `size` that follow each other, aligned to the zone's midnight on 1 January 1970.
    pub fn tumbling(size: Duration, zone: TimeZone) -> Self {
        Self::sliding(size, size, zone)
    }

    /// Windows of `size`, one every `slide`, aligned to the zone's midnight on 1 January 1970.
    /// A slide longer than the size leaves gaps.
    pub fn sliding(size: Duration, slide: Duration, zone: TimeZone) -> Self {
        Self::new(Length::Fixed { size, slide }, zone)
    }

    fn new(length: Length, zone: TimeZone) -> Self {
        let slide = match length {
            Length::Day => DAY,
            Length::Week | Length::Month | Length::Year => i64::MAX,
            // `grid` refuses a slide that is out of this range.
            Length::Fixed { slide, .. } => slide.as_millis().clamp(1, i64::MAX as u128) as i64,
        };
        let clock = WallClock::of_zone(&zone, slide);
        Self { length, zone, clock, offset: Duration::ZERO, offset_is_back: false }
    }

    /// Starts each window `offset` later on the clock. For months and years it is at most 366 days.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, offset_is_back: false, ..self }
    }

    /// As [`offset`](Self::offset), but earlier: weeks from Sunday are a day back.
    pub fn offset_back(self, offset: Duration) -> Self {
        Self { offset, offset_is_back: true, ..self }
    }

    /// Checks the settings, and says where the windows lie.
    pub fn grid(&self) -> Result<Grid, ConfigError> {
        let offset = millis_of("the window offset", self.offset)?;
        let offset = if self.offset_is_back { -offset } else { offset };
        let tumbling = |size, offset, unit| {
            Grid::new(size, size, offset, Some(self.clock.clone().read_as(unit, YEAR_9000)))
        };
        match self.length {
            Length::Day => tumbling(DAY, offset, CalendarUnit::Millis),
            Length::Week => {
                tumbling(7 * DAY, FIRST_MONDAY + offset % (7 * DAY), CalendarUnit::Millis)
            }
            Length::Month | Length::Year if offset.unsigned_abs() > MAX_MONTH_OFFSET => {
                let problem = "the offset of months and years is at most 366 days";
                Err(ConfigError::Invalid(problem.into()))
            }
            Length::Month => tumbling(1, 0, CalendarUnit::Months { offset }),
            Length::Year => tumbling(12, 0, CalendarUnit::Months { offset }),
            Length::Fixed { size, slide } => {
                let size = positive_millis_of("the window size", size)?;
                let slide = positive_millis_of("the window slide", slide)?;
                match self.clock.constant_offset().and_then(|ahead| offset.checked_sub(ahead)) {
                    Some(from_epoch) => Grid::new(size, slide, from_epoch, None),
                    None => Grid::new(size, slide, offset, Some(self.clock.clone())),
                }
            }
        }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.length {
            Length::Day => write!(f, "days")?,
            Length::Week => write!(f, "weeks")?,
            Length::Month => write!(f, "months")?,
            Length::Year => write!(f, "years")?,
            Length::Fixed { size, slide } => {
                write!(f, "windows of {} ms every {} ms", size.as_millis(), slide.as_millis())?;
            }
        }
        match self.zone.iana_name() {
            Some(name) => write!(f, " in {name}")?,
            None => write!(f, " at {}", self.zone.to_offset(Timestamp::UNIX_EPOCH))?,
        }
        if !self.offset.is_zero() {
            let sign = if self.offset_is_back { "-" } else { "" };
            write!(f, " at offset {sign}{} ms", self.offset.as_millis())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Calendar({self})")
    }
}

impl Windows for Calendar {}

impl MakeOperator for Calendar {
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

/// Calendar days in a time zone, which last 23 or 25 hours when its clocks change: the same windows
/// as [`Calendar::days`].
#[derive(Clone, Debug)]
pub struct Days(pub(super) Calendar);

impl Days {
    /// Days from midnight to midnight in `zone`.
    pub fn in_zone(zone: TimeZone) -> Self {
        Self(Calendar::days(zone))
    }

    /// Says where the windows lie.
    pub fn grid(&self) -> Result<Grid, ConfigError> {
        self.0.grid()
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Windows for Days {}

impl MakeOperator for Days {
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

/// One window from `i64::MIN` to `i64::MAX`, which fires when the input ends. No record is late.
#[derive(Clone, Copy, Debug)]
pub struct AllTime;

impl AllTime {
    /// Says where the window lies.
    pub fn grid(&self) -> Result<Grid, ConfigError> {
        let stopped = WallClock::of_zone(&TimeZone::UTC, 1).read_as(CalendarUnit::Millis, 0);
        Grid::new(1, 1, 0, Some(stopped))
    }
}

impl fmt::Display for AllTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one window for all time")
    }
}

impl Windows for AllTime {}

impl MakeOperator for AllTime {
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
