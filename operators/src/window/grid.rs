//! Where fixed windows start and end.

use jiff::{Timestamp, tz::TimeZone};

use super::Window;
use crate::time::saturate;

/// Cuts time into panes at every start and end of a window, so that all the records of a pane
/// share their windows.
#[derive(Clone, Debug)]
pub struct Grid(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Even(Even),
    Days(TimeZone),
}

/// Windows of `size` that start at `offset + n * slide`. Starts are wider than times, since a
/// window that holds a time near the limits of `i64` may reach beyond them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Even {
    pub size: i64,
    pub slide: i64,
    /// At least 0 and below `slide`.
    pub offset: i64,
}

impl Even {
    pub fn tumbling(size: i64) -> Self {
        Self { size, slide: size, offset: 0 }
    }

    /// The last start at or before `time`.
    pub fn last_start(&self, time: i64) -> i128 {
        let past = time.rem_euclid(self.slide) - self.offset;
        i128::from(time) - i128::from(if past < 0 { past + self.slide } else { past })
    }

    /// The start of the first window that ends after `time`.
    pub fn first_start(&self, time: i64) -> i128 {
        let last = self.last_start(time);
        let left = self.size - (i128::from(time) - last) as i64;
        last - i128::from((left - 1).div_euclid(self.slide)) * i128::from(self.slide)
    }

    pub fn window(&self, start: i128) -> Window {
        Window { start: saturate(start), end: saturate(start + i128::from(self.size)) }
    }

    /// The windows that start from `first` to `last`.
    pub fn windows(self, first: i128, last: i128) -> impl Iterator<Item = Window> {
        (first..=last).step_by(self.slide as usize).map(move |start| self.window(start))
    }

    fn pane(&self, time: i64) -> Window {
        let start = self.last_start(time);
        let cut = start + i128::from(self.size % self.slide);
        let end = start + i128::from(self.slide);
        let (start, end) = if i128::from(time) < cut { (start, cut) } else { (cut, end) };
        Window { start: saturate(start), end: saturate(end) }
    }
}

impl From<Even> for Grid {
    fn from(even: Even) -> Self {
        Self(Shape::Even(even))
    }
}

impl Grid {
    pub(super) fn days(zone: TimeZone) -> Self {
        Self(Shape::Days(zone))
    }

    /// The pane that holds `time`.
    pub fn pane(&self, time: i64) -> Window {
        match &self.0 {
            Shape::Even(even) => even.pane(time),
            Shape::Days(zone) => day(zone, time),
        }
    }

    /// The first end of a window after `watermark`.
    pub fn next_end(&self, watermark: i64) -> i64 {
        match &self.0 {
            Shape::Even(even) => even.window(even.first_start(watermark)).end,
            Shape::Days(zone) => day(zone, watermark).end,
        }
    }

    /// Whether some panes lie between windows.
    pub(super) fn has_gaps(&self) -> bool {
        matches!(self.0, Shape::Even(even) if even.slide > even.size)
    }

    /// For windows that do not overlap, the one that holds `time`.
    pub(super) fn window(&self, time: i64) -> Option<Window> {
        match &self.0 {
            Shape::Even(even) if even.first_start(time) > time.into() => None,
            _ => Some(self.pane(time)),
        }
    }
}

/// The calendar day that holds `time`. Beyond the years that zones cover, times share one window
/// at each end.
fn day(zone: &TimeZone, time: i64) -> Window {
    const YEAR_9000: i64 = 221_845_392_000_000;
    let within = time.clamp(-YEAR_9000, YEAR_9000);
    let bounds = || -> Result<_, jiff::Error> {
        let midnight = |date: jiff::civil::Date| {
            zone.to_timestamp(date.into()).map(|midnight| midnight.as_millisecond())
        };
        let mut date = zone.to_datetime(Timestamp::from_millisecond(within)?).date();
        // Where clocks go back across midnight, the repeated stretch belongs to the new day.
        if midnight(date.tomorrow()?)? <= within {
            date = date.tomorrow()?;
        }
        Ok((midnight(date)?, midnight(date.tomorrow()?)?))
    };
    let (start, end) = bounds().expect("the date is far within the range of the calendar");
    Window {
        start: if start <= -YEAR_9000 { i64::MIN } else { start },
        end: if end > YEAR_9000 { i64::MAX } else { end },
    }
}
