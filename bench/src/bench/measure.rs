//! One timed run of a workload.

use std::{
    convert::identity,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use compact_str::CompactString;
use weirline::{
    Checkpoints, Contents, Count, Job, Source, Status, Stream, Sum, Windowed,
    aggregate::ChunkedVec, checkpoint::Keeps, millis, source,
};

use super::{
    Events, Measurement, ORIGIN, Setup,
    keyed::{self, RunsKeyed},
    latency::{Arrival, Schedule, Scheduled, latency},
    setup::Latency,
    tally::{Row, Tally, Totals},
    trouble_period,
    workload::{Event, EventKey, Keyed, Query, Workload, median, with_as_of_value},
};

fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024 * line.trim_end_matches("kB").trim().parse::<u64>().ok()?)
}

impl Setup {
    /// Runs once, and gives `observe` each status that polling takes.
    pub fn measure(self, observe: &mut dyn FnMut(Status)) -> Result<Measurement> {
        let setup = Self { events: self.events_each() * self.partitions as u64, ..self };
        let Some(interval) = self.checkpoint_every_ms else {
            return setup.time(Job::new(), observe);
        };
        let folder = tempfile::tempdir()?;
        let checkpoints = Checkpoints::in_dir(folder.path()).every(millis(interval));
        // A run is never restored, so a scheduled source need not seek.
        setup.time(Job::new().checkpoints(checkpoints.allow_unseekable()), observe)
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

    fn time<M: Runs<u64> + Runs<CompactString> + RunsKeyed>(
        self,
        job: Job<M>,
        observe: &mut dyn FnMut(Status),
    ) -> Result<Measurement> {
        let (Self { workload, conditions, partitions, .. }, start) = (self, Instant::now());
        let schedule =
            self.rate.map(|rate| Schedule { start, per_second: rate as f64 / partitions as f64 });
        let threads = match workload.query {
            // Each side of a join is a stream with threads of its own.
            Query::Keyed(Keyed::Interval | Keyed::AsOf) => self.sources.div_ceil(2),
            _ => self.sources,
        };
        let job =
            job.source_threads(threads).workers(self.workers).pre_aggregate(self.pre_aggregate);
        let job = conditions.channel_capacity.into_iter().fold(job, Job::channel_capacity);
        let pause =
            conditions.sink_pause.map(|pause| (pause, trouble_period(self.planned_seconds())));
        let totals = Arc::default();
        let tally =
            Tally { totals: Arc::clone(&totals), is_timed: schedule.is_some(), start, pause };
        match workload.query {
            Query::Keyed(query) => {
                let read = |first, step| {
                    let partitions = (first..partitions).step_by(step);
                    match query {
                        Keyed::AsOf => self.read(&job, partitions, schedule, with_as_of_value),
                        _ => self.read(&job, partitions, schedule, identity),
                    }
                };
                keyed::describe(query, read, tally);
            }
            _ if workload.text_keys => {
                let events = self.read::<CompactString, M>(&job, 0..partitions, schedule, identity);
                describe_windows(events, self, tally)?;
            }
            _ => describe_windows(
                self.read::<u64, M>(&job, 0..partitions, schedule, identity),
                self,
                tally,
            )?,
        }
        let running = job.spawn()?;
        while self.poll.is_some_and(|poll| !running.wait_for(poll)) {
            observe(running.status());
        }
        let report = running.join()?;
        let seconds = start.elapsed().as_secs_f64();

        let Totals { results, checksum, arrivals, late } = std::mem::take(&mut *totals.lock());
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

    /// Reads some `partitions`, with each event changed by `adjust`.
    fn read<K: EventKey, M>(
        self,
        job: &Job<M>,
        partitions: impl Iterator<Item = usize>,
        schedule: Option<Schedule>,
        adjust: impl Fn(Event<K>) -> Event<K> + Copy + Send + 'static,
    ) -> Stream<Event<K>, M> {
        let events = Events::of(self);
        let partitions = partitions.map(|partition| match events.are_plain() {
            true => self.source(partition, events.plain(partition).map(adjust), schedule),
            false => self.source(partition, events.shaped(partition).map(adjust), schedule),
        });
        job.read(partitions, self.mode.apply(self.conditions.watermarks(self.workload.disorder)))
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

/// A kind of job that can run every window workload with keys `K`.
trait Runs<K>: Keeps<K, (u64, u64), Event<K>> + Keeps<K, ChunkedVec<u64>, Event<K>> {}

impl<K, M: Keeps<K, (u64, u64), Event<K>> + Keeps<K, ChunkedVec<u64>, Event<K>>> Runs<K> for M {}

fn describe_windows<K: EventKey, M: Runs<K>>(
    events: Stream<Event<K>, M>,
    setup: Setup,
    tally: Tally,
) -> Result<()> {
    // These are not closures, so that jobs with and without checkpoints share their operators' code.
    fn key<K>(event: &Event<K>) -> &K {
        &event.key
    }
    fn value<K>(event: &Event<K>) -> u64 {
        event.value
    }
    fn row<K: EventKey>(result: &Windowed<K, (u64, u64)>) -> Row {
        (result.key.digest(), result.window, result.value)
    }
    let mut windows = events.key_by_ref(key).window(setup.workload.windows()?);
    if setup.conditions.may_be_late() {
        tally.clone().note_late(windows.late());
    }
    let results = if setup.workload.median {
        windows.aggregate(Contents::of(value, median))
    } else {
        windows.aggregate((Count, Sum::of(value)))
    };
    tally.count(results, row, |(_, window, _)| Some(window.end));
    Ok(())
}
