//! `weirline soak`.

use std::{
    io::{Write, stdout},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use foldhash::HashMap;
use parking_lot::Mutex;
use weirline::{
    Checkpoints, Count, Job, Running, Sink, SinkError, Sum, Tumbling, Watermarks, Window, Windowed,
    limits::MAX_PARALLELISM, millis, source,
};

use crate::{
    args::{count_up_to, duration, positive_duration},
    bench::workload::{Event, TUMBLE, checksum},
};

const WINDOW_MS: i64 = 10_000;
/// Memory is flat if its peak in the second half of the run is at most this many times the first's.
const FLAT: f64 = 1.25;
/// A shorter run is all warming up.
const SHORTEST_JUDGED: Duration = Duration::from_secs(20);
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// Run a long job on many threads into a sink that stalls, and check its results and memory
///
/// The job is the `tumble` workload, with checkpoints in a folder under TMPDIR. It fails if its
/// checksum is not that of a plain loop over the same events, or if the peak of resident memory in
/// the second half of the run is over 1.25 times that of the first.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  weirline soak\n  weirline soak --events 100000000 --stall 2s")]
pub struct SoakArgs {
    /// Events of all sources together
    #[arg(long, value_name = "N", default_value_t = 5_000_000_000, value_parser = value_parser!(u64).range(..1 << 40))]
    events: u64,
    /// Chooses the events
    #[arg(long, value_name = "X", default_value_t = 1)]
    seed: u64,
    /// Source threads, each with one partition
    #[arg(long, value_name = "S", default_value_t = 64, value_parser = count_up_to(MAX_PARALLELISM))]
    sources: usize,
    /// Worker threads
    #[arg(long, value_name = "W", default_value_t = 64, value_parser = count_up_to(MAX_PARALLELISM))]
    workers: usize,
    /// How long the sink stalls
    #[arg(long, value_name = "D", default_value = "2s", value_parser = duration)]
    stall: Duration,
    /// How long it works between stalls
    #[arg(long, value_name = "D", default_value = "3s", value_parser = positive_duration)]
    stall_every: Duration,
    /// The time between checkpoints
    #[arg(long, value_name = "D", default_value = "10s", value_parser = positive_duration)]
    checkpoint_every: Duration,
    /// The time between lines of progress
    #[arg(long, value_name = "D", default_value = "5s", value_parser = positive_duration)]
    report_every: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Checksum {
    results: u64,
    checksum: u64,
}

impl Checksum {
    fn add(&mut self, key: u64, window: Window, value: (u64, u64)) {
        self.results += 1;
        self.checksum = self.checksum.wrapping_add(checksum(&key, window, value));
    }
}

type WindowResult = Windowed<u64, (u64, u64)>;

struct Stalling {
    stall: Duration,
    every: Duration,
    /// When it last stalled, if it has.
    stalled: Option<Instant>,
    /// What it took, and how often it stalled.
    seen: Arc<Mutex<(Checksum, u64)>>,
}

impl Sink<WindowResult> for Stalling {
    fn write(&mut self, rows: &mut Vec<WindowResult>) -> Result<(), SinkError> {
        let (tally, stalls) = &mut *self.seen.lock();
        if self.stalled.is_none_or(|stalled| stalled.elapsed() >= self.stall + self.every) {
            self.stalled = Some(Instant::now());
            *stalls += 1;
            return Err(SinkError::Retry(self.stall));
        }
        rows.drain(..).for_each(|row| tally.add(row.key, row.window, row.value));
        Ok(())
    }
}

impl SoakArgs {
    fn partitions(&self) -> impl Iterator<Item = impl Iterator<Item = Event<u64>> + use<>> {
        let (share, extra) = (self.events / self.sources as u64, self.events % self.sources as u64);
        let count = move |source| share + u64::from((source as u64) < extra);
        (0..self.sources).map(move |source| TUMBLE.events(self.seed, source, count(source)))
    }

    /// The right answer, without the engine.
    fn expected(&self) -> Checksum {
        type Totals = HashMap<(u64, i64), (u64, u64)>;
        fn add(mut totals: Totals, (at, (count, sum)): ((u64, i64), (u64, u64))) -> Totals {
            let total = totals.entry(at).or_default();
            *total = (total.0 + count, total.1 + sum);
            totals
        }
        let term =
            |e: Event<u64>| ((e.key, e.time.div_euclid(WINDOW_MS) * WINDOW_MS), (1, e.value));
        let threads = self
            .partitions()
            .map(|events| thread::spawn(move || events.map(term).fold(Totals::default(), add)));
        let parts = Vec::from_iter(threads).into_iter().flat_map(|thread| thread.join());
        let totals = parts.flatten().fold(Totals::default(), add);
        let mut tally = Checksum::default();
        for ((key, start), total) in totals {
            tally.add(key, Window { start, end: start + WINDOW_MS }, total);
        }
        tally
    }

    /// Prints progress until the job is over. Returns samples of resident memory, in megabytes.
    fn watch(&self, job: &Running, out: &mut impl Write) -> Result<Vec<f64>> {
        writeln!(out, "{:>8} {:>14} {:>12}", "seconds", "events", "resident MB")?;
        let (mut samples, mut reported) = (Vec::new(), Instant::now());
        loop {
            let over = job.wait_for(SAMPLE_EVERY);
            let memory = memory_stats::memory_stats().context("cannot measure memory here")?;
            let megabytes = memory.physical_mem as f64 / 1e6;
            samples.push(megabytes);
            if over || reported.elapsed() >= self.report_every {
                let status = job.status();
                let events: u64 = status.partitions.iter().map(|partition| partition.records).sum();
                writeln!(out, "{:>8.1} {events:>14} {megabytes:>12.1}", status.seconds)?;
                reported = Instant::now();
            }
            if over {
                return Ok(samples);
            }
        }
    }
}

pub fn main(args: &SoakArgs) -> Result<()> {
    let (folder, out) = (tempfile::tempdir()?, &mut stdout());
    let job = Job::new().source_threads(args.sources).workers(args.workers);
    let job = job.checkpoints(Checkpoints::in_dir(folder.path()).every(args.checkpoint_every));
    let seen = Arc::<Mutex<_>>::default();
    let watermarks = Watermarks::bounded(|event: &Event<u64>| event.time, millis(TUMBLE.disorder));
    job.read(args.partitions().map(source::collection), watermarks)
        .key_by(|event| event.key)
        .window(Tumbling::of(millis(WINDOW_MS as u64)))
        .aggregate((Count, Sum::of(|event: &Event<u64>| event.value)))
        .sink(Stalling {
            stall: args.stall,
            every: args.stall_every,
            stalled: None,
            seen: Arc::clone(&seen),
        });
    let job = job.spawn()?;
    let samples = args.watch(&job, out)?;
    let report = job.join()?;

    let ((tally, stalls), checkpoints) = (*seen.lock(), report.checkpoint.unwrap_or(0));
    writeln!(out, "{} events, {stalls} stalls, {checkpoints} checkpoints", report.records())?;
    let (first, second) = samples.split_at(samples.len() / 2);
    let [first, second] = [first, second].map(|half| half.iter().copied().fold(0.0, f64::max));
    writeln!(out, "peak memory: {first:.1} MB in the first half, {second:.1} MB in the second")?;
    writeln!(out, "engine:     {} results, checksum {:016x}", tally.results, tally.checksum)?;
    let expected = args.expected();
    writeln!(out, "plain loop: {} results, checksum {:016x}", expected.results, expected.checksum)?;
    ensure!(tally == expected, "the results are wrong");
    if report.status.seconds < SHORTEST_JUDGED.as_secs_f64() {
        return Ok(writeln!(out, "the results are right; the run was too short to judge memory")?);
    }
    ensure!(second <= FLAT * first, "memory grew");
    Ok(writeln!(out, "the results are right, and memory is flat")?)
}
