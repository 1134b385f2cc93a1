//! What a row's time takes from the rows before it: a year or a date that is not written, and the
//! side of a clock change.

use jiff::{
    SignedDuration, ToSpan,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};

use super::civil::{Civil, Instant, MissingPart};

/// In a repeated hour, a step against the direction of the rows counts as this many times as long.
/// So a step back of over five minutes is taken for the clock change, and not for disorder.
const AGAINST_THE_TREND: u64 = 10;

/// What the rows of one input have shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TimeContext {
    /// The time of the last row.
    time: Option<i64>,
    /// The last time minus the different time before it.
    step: i64,
    /// How many rows in a row have had the last time, and how many had the time before it.
    repeats: u64,
    earlier_repeats: u64,
    /// Steps forward, less steps back.
    trend: i64,
    /// The last time that was given a year or a date, in seconds by its own clock.
    dated: Option<i64>,
}

impl TimeContext {
    /// Takes note of the time of the next row.
    #[inline]
    pub fn observe(&mut self, time: i64) {
        let step = time - self.time.replace(time).unwrap_or(time);
        if step != 0 {
            (self.step, self.earlier_repeats, self.repeats) = (step, self.repeats, 0);
            self.trend += step.signum();
        }
        self.repeats += 1;
    }

    /// The instant of the next row's time. `first_date` is that of the input's first row.
    pub fn instant(
        &mut self,
        mut civil: Civil,
        first_date: Option<Date>,
        zone: &TimeZone,
    ) -> Result<Instant, String> {
        if let Some((lack, first_date)) = civil.lack.zip(first_date) {
            civil.datetime = self.complete(civil.datetime, lack, first_date)?;
            self.dated = Some(civil.datetime.duration_since(DateTime::ZERO).as_secs());
        }
        civil.instant(zone).ok_or_else(|| "is beyond the year 9999".into())
    }

    /// Which of a repeated time's two occurrences the next row has.
    pub fn choose(&self, first: i64, second: i64) -> i64 {
        let Some(last) = self.time else { return first };
        // Hourly rows show no step back, only twice as many rows at one time.
        let is_hourly = self.step.abs() == second - first && self.repeats >= self.earlier_repeats;
        if is_hourly
            && [first, second].contains(&last)
            && [first, second].contains(&(last + self.step))
        {
            return last + self.step;
        }
        let distance = |time: i64| {
            let is_against = (time < last) != (self.trend < 0);
            time.abs_diff(last) * if is_against { AGAINST_THE_TREND } else { 1 }
        };
        if distance(second) < distance(first) { second } else { first }
    }

    /// Gives a time the year or the date that puts it next after the last such time, unless it is
    /// only a little before that.
    fn complete(
        &self,
        time: DateTime,
        lack: MissingPart,
        first_date: Date,
    ) -> Result<DateTime, String> {
        let last = self.dated.map(|seconds| DateTime::ZERO + SignedDuration::from_secs(seconds));
        let base = last.unwrap_or(first_date.into());
        // The time in the year or day that is `shift` from that of the last row.
        let shifted = |shift: i16| match lack {
            MissingPart::Year => time.with().year(base.year() + shift).build().ok(),
            MissingPart::Date => {
                Some(base.date().checked_add(shift.days()).ok()?.to_datetime(time.time()))
            }
        };
        let impossible = || format!("does not exist in {} or next to it", base.year());
        let Some(last) = last else {
            let near = if lack == MissingPart::Year { -1..=1 } else { 0..=0 };
            let nearest = near.filter_map(shifted).min_by_key(|it| it.duration_since(base).abs());
            return nearest.ok_or_else(impossible);
        };

        let (name, hours) =
            if lack == MissingPart::Year { ("year", 365 * 24) } else { ("day", 24) };
        let period = SignedDuration::from_hours(hours);
        let behind = |time: DateTime| last.duration_since(time);
        if let Some(before) = shifted(-1).filter(|&before| behind(before) <= period / 24) {
            // Before the first row's day or year, sparse rows are as likely as disorder.
            let first =
                if lack == MissingPart::Year { first_date.first_of_year() } else { first_date };
            if before.date() >= first || behind(before) <= period / 288 {
                return Ok(before);
            }
            return Err(format!(
                "may be of the same {name} as the row above or of the {name} before; give the \
                 times their dates"
            ));
        }
        match shifted(0) {
            Some(same) if behind(same) <= period / 8 => Ok(same),
            Some(same) if behind(same) < period / 3 => Err(format!(
                "is well before that of the row above, so it may be of the same {name} or the \
                 next; sort the rows, or give each {name} its own run and --date"
            )),
            _ => shifted(1).ok_or_else(impossible),
        }
    }
}
