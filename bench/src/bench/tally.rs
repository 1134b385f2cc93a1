//! The sink of a run: counts its results, folds their checksum, and notes when they come.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use weirline::{Late, Stream, Window};

use super::{
    latency::Arrival,
    workload::{Digest, Event, EventKey, checksum, digest},
};

/// A result as the checksum takes it: its key's digest, its window and its two values.
pub type Row = (u64, Window, (u64, u64));

#[derive(Default)]
pub struct Totals {
    pub results: u64,
    pub checksum: u64,
    pub arrivals: Vec<Arrival>,
    pub late: Vec<Digest>,
}

#[derive(Clone)]
pub struct Tally {
    pub totals: Arc<Mutex<Totals>>,
    /// Whether arrivals are noted.
    pub is_timed: bool,
    pub start: Instant,
    /// How long the sink takes over each batch during these seconds.
    pub pause: Option<(Duration, Range<f64>)>,
}

impl Tally {
    /// Ends `results` here. `fired_by` gives the watermark that let a row fire, if one did.
    pub fn count<R: Send + 'static, M>(
        self,
        results: Stream<R, M>,
        row: impl Fn(&R) -> Row + Send + Sync + 'static,
        fired_by: fn(Row) -> Option<i64>,
    ) {
        results.for_each_batch(move |results| {
            let (at, sum) = (Instant::now(), sum_of_terms(results, &row));
            let mut totals = self.totals.lock();
            totals.results += results.len() as u64;
            totals.checksum = totals.checksum.wrapping_add(sum);
            if self.is_timed {
                let ends = Vec::from_iter(results.iter().map(&row).filter_map(fired_by));
                let arrival =
                    |ends: &[i64]| Arrival { end: ends[0], results: ends.len() as u64, at };
                totals.arrivals.extend(ends.chunk_by(i64::eq).map(arrival));
            }
            drop(totals);
            if let Some((pause, seconds)) = &self.pause
                && seconds.contains(&self.start.elapsed().as_secs_f64())
            {
                std::thread::sleep(*pause);
            }
        });
    }

    pub fn note_late<K: EventKey, M>(self, late: Stream<Late<Event<K>>, M>) {
        late.for_each(move |late| self.totals.lock().late.push(digest(&late.record)));
    }
}

/// The peers are built for the processor at hand, and fold their checksums with its vector instructions.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl"))]
fn sum_of_terms<R>(results: &[R], row: &impl Fn(&R) -> Row) -> u64 {
    let mut sum = 0_u64;
    for result in results {
        let (key, window, values) = row(result);
        sum = sum.wrapping_add(checksum(&key, window, values));
    }
    sum
}
