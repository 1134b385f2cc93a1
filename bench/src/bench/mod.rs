//! `weirline bench`.
//!
//! [`flags`] make a [`Setup`], which [`measure`] runs on the events of [`workload`] and [`stream`].
//! The [`Rig`] holds each answer to the [`reference`], and [`table`] and [`charts`] show the figures.

mod charts;
#[cfg(feature = "cluster")]
mod cluster;
mod conditions;
mod flags;
mod latency;
mod measure;
mod reference;
mod rig;
mod setup;
mod stream;
mod table;
pub mod workload;

use std::{io::stdout, time::Duration};

use anyhow::{Result, anyhow};
use clap::{builder::PossibleValuesParser, value_parser};
use weirline::secs;

pub use self::{
    conditions::{Conditions, Strategy, spell},
    rig::Rig,
    setup::{Measurement, Setup},
    stream::Events,
    workload::{ORIGIN, TICKS, Workload},
};
use self::{
    flags::{Flags, Sweep},
    workload::WORKLOADS,
};
use crate::{
    args::Mode,
    report::{Outputs, Section},
};

/// Measure throughput and latency, with periodic and punctuated watermarks
///
/// With no arguments, it contrasts the three watermark modes on `ticks` in under 30 seconds.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weirline bench
  weirline bench --workload all --watermarks periodic
  weirline bench --workload ticks --rate 1000000 --duration 5s --json
  weirline bench --keys 50000 --skew 1.1 --disorder 2s --window sliding:1m/10s --duration 2s
  weirline bench --workload tumble --sweep keys=100,10000,1000000 --report keys.html")]
pub struct Args {
    /// The workload [default: ticks]
    #[arg(long, value_parser = PossibleValuesParser::new(WORKLOADS.map(|w| w.name).into_iter().chain(["all"])))]
    workload: Option<String>,
    /// Any of periodic, periodic:50ms/1000, punctuated and immediate [default: all three]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    watermarks: Vec<Mode>,
    /// Run everything once for each value of a flag, as in keys=10,1000 or period=10ms,1s
    #[arg(long, value_name = "NAME=A,B,C")]
    sweep: Option<Sweep>,
    /// Runs of each setup; the table shows the median and the spread [default: 3, or 1 with --json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Check answers against the reference even in the default contrast, or with --json on a named
    /// workload; all other runs are checked anyway
    #[arg(long)]
    check: bool,
    /// Run across these processes, each HOST:PORT, and print this one's share of the answer
    #[arg(
        long,
        value_name = "ADDRESSES",
        value_delimiter = ',',
        requires = "process",
        conflicts_with_all = ["sweep", "repeat", "check", "duration", "rate", "poll", "report", "export", "watch"],
        hide = cfg!(not(feature = "cluster"))
    )]
    hosts: Vec<String>,
    /// Which of --hosts this process is, counted from 0
    #[arg(long, value_name = "I", requires = "hosts", hide = cfg!(not(feature = "cluster")))]
    process: Option<usize>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    outputs: Outputs,
}

/// A setup, how often to run it, and for how long if its events are still to be chosen.
struct Planned {
    setup: Setup,
    duration: Option<Duration>,
    repeats: u32,
    swept: Option<(String, String)>,
}

/// The repeats of one setup, slowest first, and the swept flag with its value.
struct Repeats {
    runs: Vec<Measurement>,
    swept: Option<(String, String)>,
}

impl Repeats {
    fn median(&self) -> &Measurement {
        &self.runs[(self.runs.len() - 1) / 2]
    }

    fn setup(&self) -> Setup {
        self.median().setup
    }

    fn sweeps(&self, flag: &str) -> bool {
        self.swept.as_ref().is_some_and(|swept| swept.0 == flag)
    }
}

fn title(setup: Setup, swept: &Option<(String, String)>) -> String {
    let name = setup.workload.name;
    swept.as_ref().map_or(name.into(), |(flag, value)| format!("{name}, {flag}={value}"))
}

impl Args {
    /// Whether nothing has been said of what to run.
    fn is_contrast(&self) -> bool {
        let Flags { events, duration, rate, pre_aggregate, .. } = self.flags;
        let sized = events.is_some() || duration.is_some() || rate.is_some();
        let chosen =
            self.workload.is_some() || !self.watermarks.is_empty() || pre_aggregate.is_some();
        !sized && !chosen && self.sweep.is_none()
    }

    /// A script knows a named workload's checksum, and the default contrast has a time limit.
    fn checks(&self) -> bool {
        let Outputs { json, watch, .. } = self.outputs;
        let asked = self.check || watch || self.outputs.has_files();
        asked || self.flags.reshape() || self.sweep.is_some() || !(json || self.is_contrast())
    }

    fn workloads(&self) -> impl Iterator<Item = Workload> {
        let name = self.workload.as_deref().unwrap_or(TICKS.name);
        WORKLOADS.into_iter().filter(move |workload| name == "all" || name == workload.name)
    }

    fn plan(&self) -> Result<Vec<Planned>> {
        let repeats = self.repeat.unwrap_or(if self.outputs.json { 1 } else { 3 });
        if self.is_contrast() {
            return Ok(contrast(Mode::ALL.map(|mode| self.flags.setup(TICKS, mode)), repeats));
        }
        let modes =
            if self.watermarks.is_empty() { &Mode::ALL } else { self.watermarks.as_slice() };
        let variants: Result<Vec<_>, _> = match &self.sweep {
            None => Ok(vec![(self.flags.clone(), None)]),
            Some(Sweep { name, values }) => {
                let swept = |value: &String| Some((name.clone(), value.clone()));
                values
                    .iter()
                    .map(|v| self.flags.with(name, v).map(|flags| (flags, swept(v))))
                    .collect()
            }
        };
        let (variants, mut plan) = (variants.map_err(|problem| anyhow!(problem))?, Vec::new());
        for workload in self.workloads() {
            for (flags, swept) in &variants {
                plan.extend(modes.iter().map(|&mode| Planned {
                    setup: flags.setup(workload, mode),
                    duration: flags.length(),
                    repeats,
                    swept: swept.clone(),
                }));
            }
        }
        Ok(plan)
    }
}

/// Two seconds of each mode's throughput, the first two also without pre-aggregation, and then two
/// seconds of each mode's latency.
fn contrast(modes: [Setup; 3], repeats: u32) -> Vec<Planned> {
    let whole = modes[..2].iter().map(|&setup| Setup { pre_aggregate: false, ..setup });
    let fast = modes.into_iter().chain(whole).map(|setup| (setup, repeats));
    let paced = modes.map(|setup| (Setup { rate: Some(500_000), ..setup }, 1));
    let planned = |(setup, repeats)| Planned {
        setup,
        duration: Some(secs(2) / repeats),
        repeats,
        swept: None,
    };
    fast.chain(paced).map(planned).collect()
}

pub fn main(args: &Args) -> Result<()> {
    match args.process {
        #[cfg(feature = "cluster")]
        Some(process) => return cluster::main(args, process),
        #[cfg(not(feature = "cluster"))]
        Some(_) => anyhow::bail!("this build has no --hosts; build it with --features cluster"),
        None => {}
    }
    let mut plan = args.plan()?;
    args.outputs.prepare()?;
    let mut rig = Rig::new(args.outputs.watch, args.checks())?;
    let mut runs: Vec<_> =
        plan.iter().map(|run| Repeats { runs: Vec::new(), swept: run.swept.clone() }).collect();
    let (mut done, total) = (0, plan.iter().map(|run| u64::from(run.repeats)).sum::<u64>());
    // Setups take turns, so that a slow spell of the machine does not fall on one alone.
    for round in 0..plan.iter().map(|run| run.repeats).max().unwrap_or(0) {
        for (run, repeats) in plan.iter_mut().zip(&mut runs).filter(|(run, _)| round < run.repeats)
        {
            done += 1;
            let (title, mode) = (title(run.setup, &run.swept), run.setup.mode.label());
            rig.announce(format!("{done}/{total} {title}: {mode}"));
            if let Some(duration) = run.duration.take() {
                run.setup = run.setup.lasting(duration)?;
            }
            let measurement = rig.measure(run.setup)?;
            if args.outputs.json {
                rig.print(&serde_json::to_string(&measurement)?)?;
            }
            repeats.runs.push(measurement);
            repeats.runs.sort_by_key(|measurement| measurement.events_per_second);
        }
    }
    let section = Section {
        name: "bench",
        about: "Each figure is the median of its repeats, and whiskers show their spread. Latency \
                runs from the event that lets a window fire to the window's results.",
        settings: table::settings(&runs),
        most_threads: rig.take_most_threads(),
        charts: charts::charts(&runs, args.sweep.as_ref()),
    };
    drop(rig);
    args.outputs.write("Weirline benchmark", std::slice::from_ref(&section))?;
    if !args.outputs.json {
        table::print(&runs, &section, &mut stdout())?;
    }
    Ok(())
}
