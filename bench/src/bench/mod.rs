//! `weirline bench`.

mod latency;
mod measure;
mod table;
pub mod workload;

use std::{
    io::{Write, stdout},
    time::Duration,
};

use anyhow::Result;
use clap::{
    builder::{PossibleValuesParser, TypedValueParser},
    value_parser,
};
use indicatif::{ProgressBar, ProgressStyle};
use weirline::{limits::MAX_PARALLELISM, secs};

use self::{
    measure::Setup,
    table::Repeats,
    workload::{TICKS, WORKLOADS},
};
use crate::args::{Mode, positive_duration};

/// Measure throughput and latency, with periodic and punctuated watermarks
///
/// With no arguments, it contrasts the three watermark modes on `ticks` in under 30 seconds.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weirline bench
  weirline bench --workload all --watermarks periodic
  weirline bench --workload ticks --rate 1000000 --duration 5s --json")]
pub struct Args {
    /// The workload [default: ticks]
    #[arg(long, value_parser = PossibleValuesParser::new(WORKLOADS.map(|w| w.name).into_iter().chain(["all"])))]
    workload: Option<String>,
    /// Any of periodic, periodic:50ms/1000, punctuated and immediate [default: all three]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    watermarks: Vec<Mode>,
    /// Events of all sources together [default: 50000000, or 2 seconds' worth with --rate]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..1 << 40))]
    events: Option<u64>,
    /// Choose the number of events so that each run takes about this long
    #[arg(long, value_name = "D", value_parser = positive_duration, conflicts_with = "events")]
    duration: Option<Duration>,
    /// Offer this many events a second in all, and measure latency
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// Chooses the events
    #[arg(long, value_name = "X", default_value_t = 1)]
    seed: u64,
    /// Source threads, each with one partition
    #[arg(long, value_name = "S", default_value_t = 2, value_parser = threads())]
    sources: usize,
    /// Worker threads
    #[arg(long, value_name = "W", default_value_t = 2, value_parser = threads())]
    workers: usize,
    /// Whether sources may aggregate before the shuffle [default: on]
    #[arg(long, value_name = "on|off", value_parser = PossibleValuesParser::new(["on", "off"]).map(|v| v == "on"))]
    pre_aggregate: Option<bool>,
    /// Take checkpoints this often, in a folder under TMPDIR
    #[arg(long, value_name = "D", value_parser = positive_duration)]
    checkpoint_every: Option<Duration>,
    /// Runs of each setup; the table shows the median [default: 3, or 1 with --json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Print one line of JSON for each run
    #[arg(long)]
    json: bool,
}

pub fn threads() -> impl TypedValueParser<Value = usize> {
    value_parser!(u64).range(1..=MAX_PARALLELISM).map(|threads| threads as usize)
}

/// A setup, how often to run it, and for how long if its events are still to be chosen.
struct Planned {
    setup: Setup,
    duration: Option<Duration>,
    repeats: u32,
}

impl Args {
    fn plan(&self) -> Vec<Planned> {
        let Self { seed, sources, workers, rate, .. } = *self;
        let (events, pre_aggregate) =
            (self.events.unwrap_or(50_000_000), self.pre_aggregate.unwrap_or(true));
        let base = Setup {
            workload: TICKS,
            mode: Mode::PERIODIC,
            pre_aggregate,
            events,
            seed,
            sources,
            workers,
            rate,
            checkpoint_every_ms: self.checkpoint_every.map(|every| every.as_millis() as u64),
        };
        let repeats = self.repeat.unwrap_or(if self.json { 1 } else { 3 });
        let chosen =
            self.workload.is_some() || !self.watermarks.is_empty() || self.pre_aggregate.is_some();
        if !chosen && self.events.is_none() && self.duration.is_none() && rate.is_none() {
            return contrast(base, repeats);
        }
        let name = self.workload.as_deref().unwrap_or(TICKS.name);
        let workloads =
            WORKLOADS.into_iter().filter(|workload| name == "all" || name == workload.name);
        let modes =
            if self.watermarks.is_empty() { &Mode::ALL } else { self.watermarks.as_slice() };
        let duration =
            self.duration.or((rate.is_some() && self.events.is_none()).then_some(secs(2)));
        let setups = workloads
            .flat_map(|workload| modes.iter().map(move |&mode| Setup { workload, mode, ..base }));
        setups.map(|setup| Planned { setup, duration, repeats }).collect()
    }
}

/// Two seconds of each mode's throughput, the first two also without pre-aggregation, and then two
/// seconds of each mode's latency.
fn contrast(base: Setup, repeats: u32) -> Vec<Planned> {
    let modes = Mode::ALL.map(|mode| Setup { mode, ..base });
    let whole = modes[..2].iter().map(|&setup| Setup { pre_aggregate: false, ..setup });
    let fast = modes.into_iter().chain(whole).map(|setup| (setup, repeats));
    let paced = modes.map(|setup| (Setup { rate: Some(500_000), ..setup }, 1));
    let planned = |(setup, repeats)| Planned { setup, duration: Some(secs(2) / repeats), repeats };
    fast.chain(paced).map(planned).collect()
}

pub fn main(args: &Args) -> Result<()> {
    let mut plan = args.plan();
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    let progress =
        ProgressBar::new(plan.iter().map(|run| u64::from(run.repeats)).sum()).with_style(style);
    let mut runs: Vec<_> = plan.iter().map(|_| Repeats(Vec::new())).collect();
    // Setups take turns, so that a slow spell of the machine does not fall on one alone.
    for round in 0..plan.iter().map(|run| run.repeats).max().unwrap_or(0) {
        for (run, repeats) in plan.iter_mut().zip(&mut runs).filter(|(run, _)| round < run.repeats)
        {
            progress.set_message(format!(
                "{}: {}",
                run.setup.workload.name,
                run.setup.mode.label()
            ));
            if let Some(duration) = run.duration.take() {
                run.setup = run.setup.lasting(duration)?;
            }
            let measurement = run.setup.measure()?;
            if args.json {
                let line = serde_json::to_string(&measurement)?;
                progress.suspend(|| writeln!(stdout(), "{line}"))?;
            }
            repeats.0.push(measurement);
            repeats.0.sort_by_key(|measurement| measurement.events_per_second);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    if !args.json {
        table::print(&runs, &mut stdout())?;
    }
    Ok(())
}
