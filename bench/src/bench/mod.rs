//! `weirline bench`.
//!
//! [`flags`] make a [`Setup`], which [`measure`] runs on the events of [`workload`] and [`stream`].
//! The [`Harness`] holds each answer to the [`reference`], and [`table`] and [`charts`] show the figures.

mod args;
mod charts;
#[cfg(feature = "cluster")]
mod cluster;
mod conditions;
mod flags;
mod harness;
mod keyed;
mod keyed_reference;
mod latency;
mod measure;
mod reference;
mod repeats;
mod setup;
mod stream;
mod table;
mod tally;
pub mod workload;

use std::io::stdout;

use anyhow::Result;

use self::repeats::{Repeats, title};
pub use self::{
    args::BenchArgs,
    conditions::{Conditions, Strategy, trouble_period},
    harness::Harness,
    setup::{Measurement, Setup},
    stream::Events,
    workload::{ORIGIN, Query, TICKS, Workload},
};
use crate::{report::Section, run::messages::bad_usage};

pub fn main(args: &BenchArgs) -> Result<()> {
    if args.needs_windows() && args.workloads().any(|workload| workload.is_keyed()) {
        bad_usage("--window and --hosts do not apply to the keyed workloads");
    }
    match args.process {
        #[cfg(feature = "cluster")]
        Some(process) => return cluster::main(args, process),
        #[cfg(not(feature = "cluster"))]
        Some(_) => anyhow::bail!("this build has no --hosts; build it with --features cluster"),
        None => {}
    }
    let mut plan = args.plan()?;
    args.outputs.prepare()?;
    let mut harness = Harness::new(args.outputs.watch, args.checks())?;
    let mut runs: Vec<_> =
        plan.iter().map(|run| Repeats { runs: Vec::new(), swept: run.swept.clone() }).collect();
    let (mut done, total) = (0, plan.iter().map(|run| u64::from(run.repeats)).sum::<u64>());
    // Setups take turns, so that a slow stretch of the machine does not fall on one alone.
    for round in 0..plan.iter().map(|run| run.repeats).max().unwrap_or(0) {
        for (run, repeats) in plan.iter_mut().zip(&mut runs).filter(|(run, _)| round < run.repeats)
        {
            done += 1;
            let (title, mode) = (title(run.setup, &run.swept), run.setup.mode.label());
            harness.announce(format!("{done}/{total} {title}: {mode}"));
            if let Some(duration) = run.duration.take() {
                run.setup = run.setup.lasting(duration)?;
            }
            let measurement = harness.measure(run.setup)?;
            if args.outputs.json {
                harness.print(&serde_json::to_string(&measurement)?)?;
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
        most_threads: harness.take_most_threads(),
        charts: charts::charts(&runs, args.sweep.as_ref()),
    };
    drop(harness);
    args.outputs.write("Weirline benchmark", std::slice::from_ref(&section))?;
    if !args.outputs.json {
        table::print(&runs, &section, &mut stdout())?;
    }
    Ok(())
}
