//! Open-loop runs: every event has a scheduled moment, however far behind the engine falls.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use weirline::{
    BoxError, Source,
    source::{Batch, Flow},
    status::Percentiles,
};

/// When each of a source's events is due.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Instant,
    pub per_second: f64,
}

impl Schedule {
    pub fn moment(&self, index: u64) -> Instant {
        self.start + Duration::from_secs_f64(index as f64 / self.per_second)
    }
}

/// Yields no event before its moment.
pub struct Scheduled<I> {
    events: I,
    schedule: Schedule,
    sent: u64,
    /// Seconds during which events come at only this share of their rate.
    lapse: Option<(Range<f64>, f64)>,
}

impl<I> Scheduled<I> {
    pub fn new(events: I, schedule: Schedule, lapse: Option<(Range<f64>, f64)>) -> Self {
        Self { events, schedule, sent: 0, lapse }
    }
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Scheduled<I> {
    type Record = I::Item;

    fn poll(&mut self, batch: &mut Batch<'_, I::Item>) -> Result<Flow, BoxError> {
        let now = Instant::now();
        let seconds = (now - self.schedule.start).as_secs_f64();
        let lapse = self.lapse.as_ref().filter(|lapse| lapse.0.contains(&seconds));
        let seconds = lapse.map_or(seconds, |(trouble_period, speed)| {
            trouble_period.start + (seconds - trouble_period.start) * speed
        });
        let due = (seconds * self.schedule.per_second) as u64 + 1;
        let count = due.saturating_sub(self.sent).min(batch.room() as u64);
        batch.extend(self.events.by_ref().take(count as usize));
        self.sent += count;
        Ok(match self.events.size_hint().0 {
            0 => Flow::End,
            _ if self.sent < due => Flow::More,
            _ if lapse.is_some() => Flow::Quiet(Some(Duration::from_millis(1))),
            _ => Flow::Quiet(Some(self.schedule.moment(self.sent) - now)),
        })
    }
}

/// Results of windows with one end, which reached the sink together.
pub struct Arrival {
    pub end: i64,
    pub results: u64,
    pub at: Instant,
}

/// How long results took from the scheduled moment of the event that let their window fire, in
/// microseconds, and how many window ends that covers. `watermarks` gives each source's watermark
/// after each of its events. Windows that only the end of input fired are left out.
pub fn latency(
    mut arrivals: Vec<Arrival>,
    schedule: Schedule,
    watermarks: impl Iterator<Item = impl Iterator<Item = i64>>,
) -> (Percentiles, u64) {
    let mut histogram =
        Histogram::<u64>::new_with_max(3_600_000_000, 3).expect("the bounds are valid");
    let mut sources: Vec<_> =
        watermarks.map(|watermarks| (0..).zip(watermarks).peekable()).collect();
    let mut firings = 0;
    arrivals.sort_by_key(|arrival| arrival.end);
    for of_one_end in arrivals.chunk_by(|a, b| a.end == b.end) {
        let last = sources.iter_mut().try_fold(0, |last, source| {
            while source.next_if(|&(_, watermark)| watermark < of_one_end[0].end).is_some() {}
            source.peek().map(|&(index, _)| last.max(index))
        });
        let Some(last) = last else { break };
        firings += 1;
        for arrival in of_one_end {
            histogram.saturating_record_n(
                (arrival.at - schedule.moment(last)).as_micros() as u64,
                arrival.results,
            );
        }
    }
    ((&histogram).into(), firings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_runs_from_the_last_source_to_reach_the_end() {
        let schedule = Schedule { start: Instant::now(), per_second: 1000.0 };
        let arrival =
            |end, ms| Arrival { end, results: 2, at: schedule.start + Duration::from_millis(ms) };
        let watermarks = [vec![5, 10, 15, 20], vec![3, 6, 9, 12]].into_iter().map(Vec::into_iter);
        let (micros, firings) = latency(vec![arrival(20, 9), arrival(10, 4)], schedule, watermarks);
        assert_eq!((firings, micros.count, micros.p50), (1, 2, 1000));
    }
}
