//! The arguments of `weirline bench`, and the runs that they ask for.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{builder::PossibleValuesParser, value_parser};
use weirline::secs;

use super::{
    flags::{Flags, Sweep},
    setup::Setup,
    workload::{TICKS, WORKLOADS, Workload},
};
use crate::{args::Mode, report::Outputs};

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
pub struct BenchArgs {
    /// The workload, or a group of them [default: ticks]
    #[arg(long, value_parser = PossibleValuesParser::new(WORKLOADS.map(|w| w.name).into_iter().chain(["windows", "keyed", "all"])))]
    workload: Option<String>,
    /// Any of periodic, periodic:50ms/1000, punctuated and immediate [default: all three]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    pub(super) watermarks: Vec<Mode>,
    /// Run everything once for each value of a flag, as in keys=10,1000 or period=10ms,1s
    #[arg(long, value_name = "NAME=A,B,C")]
    pub(super) sweep: Option<Sweep>,
    /// Runs of each setup; the table shows the median and the spread [default: 3, or 1 with --json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Check answers against the reference even in the default contrast, or with --json on a named
    /// workload; all other runs are checked anyway
    #[arg(long)]
    check: bool,
    /// Check no answer against the reference, which can take longer than the run
    #[arg(long, conflicts_with = "check")]
    no_check: bool,
    /// Run across these processes, each HOST:PORT, and print this one's share of the answer
    #[arg(
        long,
        value_name = "ADDRESSES",
        value_delimiter = ',',
        requires = "process",
        conflicts_with_all = ["sweep", "repeat", "check", "duration", "rate", "poll", "report", "export", "watch"],
        hide = cfg!(not(feature = "cluster"))
    )]
    pub(super) hosts: Vec<String>,
    /// Which of --hosts this process is, counted from 0
    #[arg(long, value_name = "I", requires = "hosts", hide = cfg!(not(feature = "cluster")))]
    pub(super) process: Option<usize>,
    #[command(flatten)]
    pub(super) flags: Flags,
    #[command(flatten)]
    pub(super) outputs: Outputs,
}

/// A setup, how often to run it, and for how long if its events are still to be chosen.
pub(super) struct Planned {
    pub setup: Setup,
    pub duration: Option<Duration>,
    pub repeats: u32,
    pub swept: Option<(String, String)>,
}

impl BenchArgs {
    /// Whether nothing has been said of what to run.
    fn is_contrast(&self) -> bool {
        let Flags { events, duration, rate, pre_aggregate, .. } = self.flags;
        let sized = events.is_some() || duration.is_some() || rate.is_some();
        let chosen =
            self.workload.is_some() || !self.watermarks.is_empty() || pre_aggregate.is_some();
        !sized && !chosen && self.sweep.is_none()
    }

    /// A script knows a named workload's checksum, and the default contrast has a time limit.
    pub(super) fn checks(&self) -> bool {
        let Outputs { json, watch, .. } = self.outputs;
        let asked = self.check || watch || self.outputs.has_files();
        let is_due = self.flags.reshape() || self.sweep.is_some() || !(json || self.is_contrast());
        !self.no_check && (asked || is_due)
    }

    pub(super) fn workloads(&self) -> impl Iterator<Item = Workload> {
        let name = self.workload.as_deref().unwrap_or(TICKS.name);
        let needs_windows = self.needs_windows();
        WORKLOADS.into_iter().filter(move |workload| match name {
            "all" => !(needs_windows && workload.is_keyed()),
            "windows" => !workload.is_keyed(),
            "keyed" => workload.is_keyed(),
            _ => name == workload.name,
        })
    }

    /// Whether it asks for something that the keyed workloads do not have.
    pub(super) fn needs_windows(&self) -> bool {
        let sweeps_windows = self.sweep.as_ref().is_some_and(|sweep| sweep.name == "window");
        self.flags.window.is_some() || sweeps_windows || !self.hosts.is_empty()
    }

    pub(super) fn plan(&self) -> Result<Vec<Planned>> {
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
