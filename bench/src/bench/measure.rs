//! One timed run of a workload.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use compact_str::CompactString;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use weirline::{
    Checkpoints, Contents, Count, Days, Job, Sessions, Sliding, Source, Stream, Sum, Tumbling,
    Watermarks, Windowed,
    checkpoint::Keeps,
    millis, source,
    status::Percentiles,
    window::{TimeZone, Windows},
};

use super::{
    latency::{Arrival, Schedule, Scheduled, latency},
    workload::{Event, EventKey, Workload, checksum, median},
};
use crate::args::{Mode, WindowSpec, as_text};

/// Every setting of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setup {
    #[serde(flatten)]
    pub workload: Workload,
    #[serde(rename = "watermarks", serialize_with = "as_text")]
    pub mode: Mode,
    pub pre_aggregate: bool,
    /// Of all sources together. Each makes an equal share, rounded down.
    pub events: u64,
    pub seed: u64,
    pub sources: usize,
    pub workers: usize,
    /// Events a second, of all sources together. Without it they come as fast as they are taken.
    pub rate: Option<u64>,
    /// Milliseconds between checkpoints, which go to a temporary folder.
    pub checkpoint_every_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    engine: &'static str,
    #[serde(flatten)]
    pub setup: Setup,
    pub seconds: f64,
    pub events_per_second: u64,
    pub results: u64,
    #[serde(serialize_with = "as_hex")]
    pub checksum: u64,
    pub late: u64,
    pub watermarks_sent: u64,
    pub checkpoints: u64,
    #[serde(flatten)]
    pub latency: Option<Latency>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    #[serde(rename = "latency_us")]
    pub micros: Percentiles,
    /// The window ends that the percentiles rest on.
    pub firings: u64,
    /// Whether the run ended within 2% and 50 ms of its schedule.
    pub sustained: bool,
}

fn as_hex<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    format!("{value:016x}").serialize(serializer)
}

#[derive(Default)]
struct Tally {
    results: u64,
    checksum: u64,
    arrivals: Vec<Arrival>,
}

impl Setup {
    pub fn measure(self) -> Result<Measurement> {
        let setup = Self { events: self.events - self.events % self.sources as u64, ..self };
        if self.workload.text_keys { setup.run::<CompactString>() } else { setup.run::<u64>() }
    }

    /// The same, with as many events as take about `duration`.
    pub fn lasting(self, duration: Duration) -> Result<Self> {
        let (mut trial, mut rate) = (Self { events: 1 << 16, ..self }, self.rate);
        let rate = loop {
            if let Some(rate) = rate {
                break rate;
            }
            let measured = trial.measure()?;
            rate = (measured.seconds > 0.1).then_some(measured.events_per_second);
            trial.events *= 4;
        };
        Ok(Self { events: (rate as f64 * duration.as_secs_f64()) as u64, ..self })
    }

    fn run<K: EventKey>(self) -> Result<Measurement> {
        let Some(interval) = self.checkpoint_every_ms else { return self.time::<K, _>(Job::new()) };
        let folder = tempfile::tempdir()?;
        let checkpoints = Checkpoints::in_dir(folder.path()).every(millis(interval));
        // A run is never restored, so a scheduled source need not seek.
        self.time::<K, _>(Job::new().checkpoints(checkpoints.allow_unseekable()))
    }

    fn time<K: EventKey, M: Runs<K>>(self, job: Job<M>) -> Result<Measurement> {
        let Self { workload, sources, seed, events, .. } = self;
        let events_of = move |source| workload.events::<K>(seed, source, events / sources as u64);
        let start = Instant::now();
        let schedule =
            self.rate.map(|rate| Schedule { start, per_second: rate as f64 / sources as f64 });
        let partitions = (0..sources).map(events_of).map(|events| -> Box<dyn Source<Record = _>> {
            match schedule {
                Some(schedule) => Box::new(Scheduled::new(events, schedule)),
                None => Box::new(source::collection(events)),
            }
        });

        let job =
            job.source_threads(sources).workers(self.workers).pre_aggregate(self.pre_aggregate);
        let watermarks =
            Watermarks::bounded(|event: &Event<K>| event.time, millis(workload.disorder));
        let stream = job.read(partitions, self.mode.apply(watermarks));
        let tally = Arc::<Mutex<Tally>>::default();
        let sink = Arc::clone(&tally);
        query(stream, workload)
            .for_each_batch(move |results| count(results, schedule.is_some(), &sink));
        let report = job.run()?;
        let seconds = start.elapsed().as_secs_f64();

        let Tally { results, checksum, arrivals } = std::mem::take(&mut *tally.lock());
        let latency = schedule.map(|schedule| {
            let watermarks =
                |source| events_of(source).map(|event| event.time - workload.disorder as i64);
            let (micros, firings) = latency(arrivals, schedule, (0..sources).map(watermarks));
            let planned = (schedule.moment(events / sources as u64) - start).as_secs_f64();
            Latency { micros, firings, sustained: seconds <= 1.02 * planned + 0.05 }
        });
        Ok(Measurement {
            engine: "weirline",
            setup: self,
            seconds,
            events_per_second: (events as f64 / seconds) as u64,
            results,
            checksum,
            late: report.late(),
            watermarks_sent: report.watermarks_sent(),
            checkpoints: report.checkpoint.unwrap_or(0),
            latency,
        })
    }
}

type Row<K> = Windowed<K, (u64, u64)>;

/// A kind of job that can run every workload with keys `K`.
trait Runs<K>: Keeps<K, (u64, u64), Event<K>> + Keeps<K, Vec<u64>, Event<K>> {}

impl<K, M: Keeps<K, (u64, u64), Event<K>> + Keeps<K, Vec<u64>, Event<K>>> Runs<K> for M {}

fn query<K: EventKey, M: Runs<K>>(
    events: Stream<Event<K>, M>,
    workload: Workload,
) -> Stream<Row<K>, M> {
    // These are not closures, so that jobs with and without checkpoints share their operators' code.
    fn key<K: Clone>(event: &Event<K>) -> K {
        event.key.clone()
    }
    fn value<K>(event: &Event<K>) -> u64 {
        event.value
    }
    fn over<K: EventKey, M: Runs<K>>(
        events: Stream<Event<K>, M>,
        windows: impl Windows,
        medians: bool,
    ) -> Stream<Row<K>, M> {
        let windows = events.key_by(key).window(windows);
        if medians {
            windows.aggregate(Contents::of(value, median))
        } else {
            windows.aggregate((Count, Sum::of(value)))
        }
    }
    match workload.window {
        WindowSpec::Tumbling(size) => over(events, Tumbling::of(size), workload.median),
        WindowSpec::Sliding(size, slide) => over(events, Sliding::of(size, slide), workload.median),
        WindowSpec::Session(gap) => over(events, Sessions::with_gap(gap), workload.median),
        WindowSpec::Day => over(events, Days::in_zone(TimeZone::UTC), workload.median),
    }
}

fn count<K: EventKey>(rows: &[Row<K>], timed: bool, tally: &Mutex<Tally>) {
    let at = Instant::now();
    let sum =
        rows.iter().map(|row| checksum(&row.key, row.window, row.value)).fold(0, u64::wrapping_add);
    let mut tally = tally.lock();
    tally.results += rows.len() as u64;
    tally.checksum = tally.checksum.wrapping_add(sum);
    if timed {
        let ends = rows.chunk_by(|a, b| a.window.end == b.window.end);
        tally.arrivals.extend(ends.map(|rows| Arrival {
            end: rows[0].window.end,
            results: rows.len() as u64,
            at,
        }));
    }
}
