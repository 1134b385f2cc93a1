//! What a scenario is, and what the scenarios share.

use anyhow::Result;
use weirline::{Status, millis};

use super::settings::{Setting, Settings};
use crate::{
    args::{Mode, WindowSpec},
    bench::{Harness, Measurement, Query, Setup, Workload},
    report::{Chart, Series},
};

pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub settings: &'static [Setting],
    pub run: fn(&mut Harness, &Settings) -> Result<Vec<Chart>>,
}

impl Settings {
    /// A run on as many threads as `sources` and `workers` say.
    pub fn setup(&self, workload: Workload, mode: Mode) -> Setup {
        let [sources, workers] = ["sources", "workers"].map(|name| self.one(name) as usize);
        Setup { sources, partitions: sources, workers, ..Setup::new(workload, mode) }
    }

    /// `setup` at `rate` for as long as `duration` says.
    pub fn paced(&self, setup: Setup, rate: f64) -> Setup {
        let events = (rate * self.duration("duration").as_secs_f64()) as u64;
        Setup { rate: Some(rate as u64), events, ..setup }
    }

    /// A run of whole records in which event time keeps step with the clock, over windows as long
    /// as `window` says. Its rate is the highest up to `rate` that allows this, or else the lowest.
    pub fn live(&self, workload: Workload, partitions: usize) -> Setup {
        let shift = (self.one("rate") as u64 / 1000 / partitions as u64).max(1).ilog2();
        let window = WindowSpec::Tumbling(self.duration("window"));
        let setup = self
            .setup(Workload { shift, query: Query::Windows(window), ..workload }, Mode::Punctuated);
        let setup = Setup {
            partitions,
            sources: setup.sources.min(partitions),
            pre_aggregate: false,
            ..setup
        };
        self.paced(setup, ((1000 * partitions as u64) << shift) as f64)
    }

    /// Polls so as to get some dozens of statuses, and keeps them.
    pub fn recorded(&self, mut setup: Setup, statuses: u32) -> Setup {
        setup.poll = Some((self.duration("duration") / statuses).max(millis(1)));
        setup.conditions.keeps_timeline = true;
        setup
    }
}

/// A figure over the time of a run, from each status and what had happened since the one before.
pub fn over_time(
    name: &str,
    run: &Measurement,
    figure: impl Fn(&Status, &Status) -> f64,
) -> Series {
    let points = run
        .timeline
        .windows(2)
        .map(|pair| (pair[1].seconds, figure(&pair[1], &pair[1].since(&pair[0]))));
    Series::new(name, points)
}

/// What the engine made of the second half of a run's period of trouble.
pub fn diagnosis(run: &Measurement) -> String {
    let trouble_period = crate::bench::trouble_period(run.setup.planned_seconds());
    let before = |seconds| run.timeline.iter().rfind(|status| status.seconds < seconds);
    match [trouble_period.start.midpoint(trouble_period.end), trouble_period.end].map(before) {
        [Some(earlier), Some(later)] if later.seconds > earlier.seconds => {
            let diagnosis = later.diagnose(earlier);
            format!(
                " The diagnosis at {:.1} s was “{}”: {diagnosis}",
                later.seconds,
                diagnosis.cause.name()
            )
        }
        _ => String::new(),
    }
}

/// How far the slowest worker's watermark is behind the clock, in a [`live`](Settings::live) run.
pub fn lag_ms(status: &Status, _: &Status) -> f64 {
    let watermark = status.workers.iter().map(|worker| worker.watermark).min().flatten();
    let watermark = watermark.filter(|&watermark| watermark < weirline::END_OF_TIME);
    watermark.map_or(f64::NAN, |time| 1e3 * status.seconds - (time - crate::bench::ORIGIN) as f64)
}

pub const SECONDS: &str = "Time (s)";
pub const LAG: &str = "Watermark behind the clock (ms)";
