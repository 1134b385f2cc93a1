//! One timed run of a workload.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use compact_str::CompactString;
use parking_lot::Mutex;
use weirline::{
    Checkpoints, Contents, Count, Job, Late, Source, Status, Stream, Sum, Windowed,
    aggregate::ChunkedVec, checkpoint::Keeps, millis, source,
};

use super::{
    Events, Measurement, ORIGIN, Setup,
    latency::{Arrival, Schedule, Scheduled, latency},
    setup::Latency,
    trouble_period,
    workload::{Digest, Event, EventKey, Workload, checksum, digest, median},
};

fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024 * line.trim_end_matches("kB").trim().parse::<u64>().ok()?)
}

#[derive(Default)]
struct Tally {
    results: u64,
    checksum: u64,
    arrivals: Vec<Arrival>,
    late: Vec<Digest>,
}

impl Setup {
    /// Runs once, and gives `observe` each status that polling takes.
    pub fn measure(self, observe: &mut dyn FnMut(Status)) -> Result<Measurement> {
        let setup = Self { events: self.events_each() * self.partitions as u64, ..self };
        if self.workload.text_keys {
            setup.run::<CompactString>(observe)
        } else {
            setup.run::<u64>(observe)
        }
    }

    /// The same, with as many events as take about `duration`.
    pub fn lasting(self, duration: Duration) -> Result<Self> {
        let (mut trial, mut rate) = (Self { events: 1 << 16, ..self }, self.rate);
        let rate = loop {
            if let Some(rate) = rate {
                break rate;
            }
            let measured = trial.measure(&mut drop)?;
            rate = (measured.seconds > 0.1).then_some(measured.events_per_second);
            trial.events *= 4;
        };
        Ok(Self { events: (rate as f64 * duration.as_secs_f64()) as u64, ..self })
    }

    fn run<K: EventKey>(self, observe: &mut dyn FnMut(Status)) -> Result<Measurement> {
        let Some(interval) = self.checkpoint_every_ms else {
            return self.time::<K, _>(Job::new(), observe);
        };
        let folder = tempfile::tempdir()?;
        let checkpoints = Checkpoints::in_dir(folder.path()).every(millis(interval));
        // A run is never restored, so a scheduled source need not seek.
        self.time::<K, _>(Job::new().checkpoints(checkpoints.allow_unseekable()), observe)
    }

    fn time<K: EventKey, M: Runs<K>>(
        self,
        job: Job<M>,
        observe: &mut dyn FnMut(Status),
    ) -> Result<Measurement> {
        let Self { workload, conditions, partitions, .. } = self;
        let (events, start) = (Events::of(self), Instant::now());
        let schedule =
            self.rate.map(|rate| Schedule { start, per_second: rate as f64 / partitions as f64 });
        let partitions = (0..partitions).map(|partition| match events.are_plain() {
            true => self.source(partition, events.plain::<K>(partition), schedule),
            false => self.source(partition, events.shaped::<K>(partition), schedule),
        });

        let job = job
            .source_threads(self.sources)
            .workers(self.workers)
            .pre_aggregate(self.pre_aggregate);
        let job = conditions.channel_capacity.into_iter().fold(job, Job::channel_capacity);
        let stream =
            job.read(partitions, self.mode.apply(conditions.watermarks(workload.disorder)));
        let tally = Arc::<Mutex<Tally>>::default();
        let (sink, trouble_period) = (Arc::clone(&tally), trouble_period(self.planned_seconds()));
        query(stream, self, &tally)?.for_each_batch(move |results| {
            count(results, schedule.is_some(), &sink);
            let in_spell = |_: &Duration| trouble_period.contains(&start.elapsed().as_secs_f64());
            if let Some(pause) = conditions.sink_pause.filter(in_spell) {
                std::thread::sleep(pause);
            }
        });
        let running = job.spawn()?;
        while self.poll.is_some_and(|poll| !running.wait_for(poll)) {
            observe(running.status());
        }
        let report = running.join()?;
        let seconds = start.elapsed().as_secs_f64();

        let Tally { results, checksum, arrivals, late } = std::mem::take(&mut *tally.lock());
        let channels = || report.status.workers.iter().map(|worker| worker.channel);
        let carried: u64 = channels().map(|channel| channel.records + channel.fragments).sum();
        Ok(Measurement {
            engine: "weirline",
            setup: self,
            seconds,
            events_per_second: (self.events as f64 / seconds) as u64,
            results,
            checksum,
            late: report.late(),
            watermarks_sent: report.watermarks_sent(),
            checkpoints: report.checkpoint.unwrap_or(0),
            peak_memory_bytes: peak_memory_bytes(),
            latency: schedule.map(|schedule| self.latency(arrivals, schedule, seconds)),
            checked: false,
            batch_fill: carried as f64
                / channels().map(|channel| channel.batches).sum::<u64>() as f64,
            late_events: late,
            timeline: Vec::new(),
        })
    }

    fn source<T: Send + 'static>(
        &self,
        partition: usize,
        events: impl Iterator<Item = T> + Send + 'static,
        schedule: Option<Schedule>,
    ) -> Box<dyn Source<Record = T>> {
        let speed = self.conditions.straggler.filter(|_| partition == 0);
        let lapse = speed.map(|speed| (trouble_period(self.planned_seconds()), speed));
        match schedule {
            Some(schedule) => Box::new(Scheduled::new(events, schedule, lapse)),
            None => Box::new(source::collection(events)),
        }
    }

    fn latency(self, mut arrivals: Vec<Arrival>, schedule: Schedule, seconds: f64) -> Latency {
        let (Workload { shift, disorder, .. }, events) = (self.workload, Events::of(self));
        let (micros, firings) = if self.conditions.guesses_bound() {
            // The bound is part of the wait here, so latency runs from when the window's end passed.
            let over = schedule.moment(self.events_each());
            arrivals.retain(|arrival| arrival.end > ORIGIN && arrival.at < over);
            let clock = (0..self.events_each()).map(|index| ORIGIN + (index >> shift) as i64);
            latency(arrivals, schedule, [clock].into_iter())
        } else {
            let watermarks = |p| events.shaped::<u64>(p).map(|event| event.time - disorder as i64);
            latency(arrivals, schedule, (0..self.partitions).map(watermarks))
        };
        Latency { micros, firings, sustained: seconds <= 1.02 * self.planned_seconds() + 0.05 }
    }
}

type Row<K> = Windowed<K, (u64, u64)>;

/// A kind of job that can run every workload with keys `K`.
trait Runs<K>: Keeps<K, (u64, u64), Event<K>> + Keeps<K, ChunkedVec<u64>, Event<K>> {}

impl<K, M: Keeps<K, (u64, u64), Event<K>> + Keeps<K, ChunkedVec<u64>, Event<K>>> Runs<K> for M {}

fn query<K: EventKey, M: Runs<K>>(
    events: Stream<Event<K>, M>,
    setup: Setup,
    tally: &Arc<Mutex<Tally>>,
) -> Result<Stream<Row<K>, M>> {
    // These are not closures, so that jobs with and without checkpoints share their operators' code.
    fn key<K>(event: &Event<K>) -> &K {
        &event.key
    }
    fn value<K>(event: &Event<K>) -> u64 {
        event.value
    }
    let mut windows = events.key_by_ref(key).window(setup.workload.windows()?);
    if setup.conditions.may_be_late() {
        note_late(windows.late(), Arc::clone(tally));
    }
    Ok(if setup.workload.median {
        windows.aggregate(Contents::of(value, median))
    } else {
        windows.aggregate((Count, Sum::of(value)))
    })
}

fn note_late<K: EventKey, M>(late: Stream<Late<Event<K>>, M>, tally: Arc<Mutex<Tally>>) {
    late.for_each(move |late| tally.lock().late.push(digest(&late.record)));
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
