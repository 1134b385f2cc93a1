//! Where fixed windows start and end.

use super::{Window, wall_clock::WallClock};
use crate::{ConfigError, time::saturate};

/// The most windows that one record can fall in: a week sliding by the second is within it.
pub const MAX_OVERLAP: u64 = 1_000_000;

/// Windows that are fixed in time. It cuts time into panes at every start and end of a window, so
/// that all the records of a pane share their windows.
// Windows of `size` start at `offset + n * slide`. Those are *readings*: times, or else what the
// wall clock shows. Readings of starts are wider than times, since a window that holds a time near
// the limits of `i64` may reach beyond them.
#[derive(Clone, Debug)]
pub struct Grid {
    size: i64,
    slide: i64,
    /// At least 0 and below `slide`.
    offset: i64,
    clock: Option<WallClock>,
}

impl Grid {
    /// `size` and `slide` must be positive.
    pub(super) fn new(
        size: i64,
        slide: i64,
        offset: i64,
        clock: Option<WallClock>,
    ) -> Result<Self, ConfigError> {
        check_overlap(size as u64, slide as u64)?;
        Ok(Self { size, slide, offset: offset.rem_euclid(slide), clock })
    }

    pub(crate) fn tumbling(size: i64) -> Self {
        Self { size, slide: size, offset: 0, clock: None }
    }

    /// The windows that hold `time`, in order. There are none in a gap between windows.
    pub fn windows_of(&self, time: i64) -> impl DoubleEndedIterator<Item = Window> + use<> {
        self.windows_between(time, time)
    }

    /// The windows that end after `from` and start at or before `to`, in order.
    pub fn windows_between(
        &self,
        from: i64,
        to: i64,
    ) -> impl DoubleEndedIterator<Item = Window> + use<> {
        self.windows(self.first_start(from), self.last_start(to))
    }

    /// The pane that holds `time`.
    pub fn pane(&self, time: i64) -> Window {
        let reading = self.reading(time);
        let start = self.start_by(reading);
        let cut = start + i128::from(self.size % self.slide);
        let (start, end) =
            if i128::from(reading) < cut { (start, cut) } else { (cut, start + self.slide()) };
        Window { start: saturate(self.time_of(start)), end: saturate(self.time_of(end)) }
    }

    /// The first end of a window after `watermark`.
    pub fn next_end(&self, watermark: i64) -> i64 {
        saturate(self.end_time(self.first_start(watermark)))
    }

    /// The event time of the result of the last window that holds `time`, or else `time` itself.
    pub(crate) fn last_result_time(&self, time: i64) -> i64 {
        self.windows_of(time).next_back().map_or(time, |window| window.end - 1)
    }

    /// Whether some panes lie between windows.
    pub(super) fn has_gaps(&self) -> bool {
        self.slide > self.size
    }

    pub(super) fn overlaps(&self) -> bool {
        self.size > self.slide
    }

    /// For windows that do not overlap, the one that holds `time`.
    pub(super) fn only_window(&self, time: i64) -> Option<Window> {
        (!self.has_gaps() || self.first_start(time) == self.last_start(time))
            .then(|| self.pane(time))
    }

    pub(super) fn slide(&self) -> i128 {
        self.slide.into()
    }

    /// The reading of the last start at or before `time`.
    pub(super) fn last_start(&self, time: i64) -> i128 {
        self.start_by(self.reading(time))
    }

    /// The reading at the start of the first window that ends after `time`.
    pub(super) fn first_start(&self, time: i64) -> i128 {
        let reading = self.reading(time);
        let last = self.start_by(reading);
        let left = self.size - (i128::from(reading) - last) as i64;
        last - i128::from((left - 1).div_euclid(self.slide)) * self.slide()
    }

    /// The window that starts at the reading `start`.
    pub(super) fn window(&self, start: i128) -> Window {
        Window { start: saturate(self.time_of(start)), end: saturate(self.end_time(start)) }
    }

    /// The windows that start from the reading `first` to the reading `last`.
    pub(super) fn windows(
        &self,
        first: i128,
        last: i128,
    ) -> impl DoubleEndedIterator<Item = Window> + use<> {
        let grid = self.clone();
        (0..=(last - first).div_euclid(self.slide())).filter_map(move |n| {
            let start = first + n * grid.slide();
            // The clock can skip the whole of a window that is shorter than its slide.
            (grid.time_of(start) < grid.end_time(start)).then(|| grid.window(start))
        })
    }

    /// When the window that starts at the reading `start` ends.
    pub(super) fn end_time(&self, start: i128) -> i128 {
        self.time_of(start + i128::from(self.size))
    }

    /// The first time whose reading is at least `reading`.
    #[inline]
    pub(super) fn time_of(&self, reading: i128) -> i128 {
        self.clock.as_ref().map_or(reading, |clock| clock.time_of(reading))
    }

    #[inline]
    fn reading(&self, time: i64) -> i64 {
        self.clock.as_ref().map_or(time, |clock| clock.reading(time))
    }

    /// The last start at or before `reading`.
    fn start_by(&self, reading: i64) -> i128 {
        let past = reading.rem_euclid(self.slide) - self.offset;
        i128::from(reading) - i128::from(if past < 0 { past + self.slide } else { past })
    }
}

pub(super) fn check_overlap(size: u64, slide: u64) -> Result<(), ConfigError> {
    ConfigError::check_count(
        "the number of windows a record falls in",
        size.div_ceil(slide),
        MAX_OVERLAP,
    )
}
