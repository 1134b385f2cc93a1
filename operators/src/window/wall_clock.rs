//! A zone's wall clock as a reading that never falls, on which calendar windows are evenly spaced.

use std::sync::Arc;

use jiff::{
    Timestamp,
    civil::date,
    tz::{Offset, TimeZone},
};

pub(super) const DAY: i64 = 86_400_000;

/// Calendar units reach this far on either side of the epoch, which is well within the range of jiff.
pub(super) const YEAR_9000: i64 = 221_845_392_000_000;

/// Maps times to readings and back: `time_of(r) <= t` exactly when `r <= reading(t)`.
#[derive(Clone, Debug)]
pub(super) struct WallClock {
    /// In order. The first starts at `i64::MIN`.
    periods: Arc<[Period]>,
    unit: CalendarUnit,
    /// The reading stands still further than this from the epoch, so such times share their windows.
    range: i64,
}

/// What a reading counts.
#[derive(Clone, Copy, Debug)]
pub(super) enum CalendarUnit {
    Millis,
    /// Months since the year 0, each starting `offset` milliseconds after its first midnight.
    Months {
        offset: i64,
    },
}

/// The time from one change of the clock to the next.
#[derive(Debug)]
struct Period {
    start: i64,
    /// What the clock adds to a time.
    ahead: i64,
    /// The most that it has shown before. A clock that is set back waits there to catch up.
    highest: i64,
}

impl WallClock {
    /// The clock of `zone` in milliseconds, for windows that start every `slide`.
    ///
    /// A change by whole slides leaves every window on the clock, so it is left out. That gives a
    /// repeated hour its own hourly window. A repeated date still stays one day.
    pub fn of_zone(zone: &TimeZone, slide: i64) -> Self {
        let millis = |offset: Offset| i64::from(offset.seconds()) * 1000;
        let mut offset = millis(zone.to_offset(timestamp(-YEAR_9000)));
        let mut periods = vec![Period { start: i64::MIN, ahead: offset, highest: i64::MIN }];
        for transition in zone.following(timestamp(-YEAR_9000)) {
            let start = transition.timestamp().as_millisecond();
            let change = millis(transition.offset()) - offset;
            offset += change;
            let change = if change < 0 && slide >= DAY { change } else { change % slide };
            if change != 0 {
                let Period { ahead, highest, .. } = periods[periods.len() - 1];
                let highest = highest.max(start - 1 + ahead);
                periods.push(Period { start, ahead: ahead + change, highest });
            }
        }
        Self { periods: periods.into(), unit: CalendarUnit::Millis, range: i64::MAX }
    }

    /// The same clock, read in `unit` and standing still beyond `range`.
    pub fn read_as(self, unit: CalendarUnit, range: i64) -> Self {
        Self { unit, range, ..self }
    }

    /// What the clock adds to every time, if that is all that it does.
    pub fn constant_offset(&self) -> Option<i64> {
        match (&*self.periods, self.unit, self.range) {
            ([only], CalendarUnit::Millis, i64::MAX) => Some(only.ahead),
            _ => None,
        }
    }

    pub fn reading(&self, time: i64) -> i64 {
        let time = time.clamp(-self.range, self.range);
        let period = &self.periods[self.periods.partition_point(|next| next.start <= time) - 1];
        let millis = time.saturating_add(period.ahead).max(period.highest);
        match self.unit {
            CalendarUnit::Millis => millis,
            CalendarUnit::Months { offset } => {
                let day = Offset::UTC.to_datetime(timestamp(millis - offset));
                i64::from(day.year()) * 12 + i64::from(day.month() - 1)
            }
        }
    }

    /// The first time whose reading is at least `reading`, or one past the last time if none is.
    pub fn time_of(&self, reading: i128) -> i128 {
        if reading <= self.reading(i64::MIN).into() {
            return i64::MIN.into();
        } else if reading > self.reading(i64::MAX).into() {
            return i128::from(i64::MAX) + 1;
        }
        let millis = match self.unit {
            CalendarUnit::Millis => reading as i64,
            CalendarUnit::Months { offset } => {
                let first =
                    date(reading.div_euclid(12) as i16, reading.rem_euclid(12) as i8 + 1, 1);
                first.duration_since(date(1970, 1, 1)).as_millis() as i64 + offset
            }
        };
        let period = &self.periods[self.periods.partition_point(|next| next.highest < millis) - 1];
        period.start.max(millis - period.ahead).into()
    }
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis)
        .expect("the calendar ends far within the range of timestamps")
}
