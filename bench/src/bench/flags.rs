//! The flags that shape a run, any of which a sweep can vary.

use std::{str::FromStr, time::Duration};

use clap::{
    CommandFactory, Parser,
    builder::{PossibleValuesParser, TypedValueParser},
    value_parser,
};
use weirline::{
    limits::{MAX_PARALLELISM, MAX_PARTITIONS},
    secs,
};

use super::{
    Setup,
    workload::{Query, Workload},
};
use crate::args::{Mode, WindowSpec, count_up_to, duration, positive_duration};

const OWN: &str = "Your own stream (reshapes the workload)";

#[derive(Clone, Parser)]
#[command(no_binary_name = true, about = None, long_about = None)]
pub struct Flags {
    /// Events of all sources together [default: 50000000, 20000000 in a keyed workload, or 2 seconds' worth with --rate]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..1 << 40))]
    pub events: Option<u64>,
    /// Choose the number of events so that each run takes about this long
    #[arg(long, value_name = "D", value_parser = positive_duration, conflicts_with = "events")]
    pub duration: Option<Duration>,
    /// Offer this many events a second in all, and measure latency
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..))]
    pub rate: Option<u64>,
    /// Chooses the events [default: 1]
    #[arg(long, value_name = "X")]
    seed: Option<u64>,
    /// Source threads [default: 2]
    #[arg(long, value_name = "S", value_parser = count_up_to(MAX_PARALLELISM))]
    sources: Option<usize>,
    /// Worker threads [default: 2]
    #[arg(long, value_name = "W", value_parser = count_up_to(MAX_PARALLELISM))]
    workers: Option<usize>,
    /// Whether sources may aggregate before the shuffle [default: on]
    #[arg(long, value_name = "on|off", value_parser = PossibleValuesParser::new(["on", "off"]).map(|v| v == "on"))]
    pub pre_aggregate: Option<bool>,
    /// The interval of periodic watermarks [default: 200ms]
    #[arg(long, value_name = "D", value_parser = positive_duration)]
    period: Option<Duration>,
    /// Take checkpoints this often, in a folder under TMPDIR
    #[arg(long, value_name = "D", value_parser = positive_duration)]
    pub checkpoint_every: Option<Duration>,
    /// Take the job's status this often, to measure what that costs; 0 is never
    #[arg(long, value_name = "D", value_parser = duration)]
    poll: Option<Duration>,

    /// Distinct keys
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 32), help_heading = OWN)]
    keys: Option<u64>,
    /// The exponent of Zipf's law for keys: 0 is even, 1 is typical of words and web pages
    #[arg(long, value_name = "ZIPF", value_parser = skew, help_heading = OWN)]
    skew: Option<f64>,
    /// The most that an event is delayed, which is also the watermark's bound
    #[arg(long, value_name = "D", value_parser = disorder, help_heading = OWN)]
    disorder: Option<Duration>,
    /// tumbling:10s, sliding:60s/10s, session:5m or day
    #[arg(long, value_parser = window, help_heading = OWN)]
    pub window: Option<WindowSpec>,
    /// Partitions, which the source threads share [default: one each]
    #[arg(long, value_name = "P", value_parser = count_up_to(MAX_PARTITIONS), help_heading = OWN)]
    partitions: Option<usize>,
}

fn skew(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|skew| (0.0..=10.0).contains(skew)).ok_or("expected 0 to 10")
}

fn window(text: &str) -> Result<WindowSpec, String> {
    match text.parse().map_err(|error: weirline_query::ParseError| error.to_string())? {
        WindowSpec::Weeks(_) | WindowSpec::Month | WindowSpec::Year | WindowSpec::All => {
            Err("workloads have no calendar; give a size in days".into())
        }
        window => Ok(window),
    }
}

fn disorder(text: &str) -> Result<Duration, String> {
    Some(duration(text).map_err(|error| error.to_string())?)
        .filter(|&d| d <= secs(365 * 86_400))
        .ok_or("the most is 365d".into())
}

impl Flags {
    /// Whether the events are other than a named workload's.
    pub fn reshape(&self) -> bool {
        let Self { keys, skew, disorder, window, partitions, .. } = self;
        keys.is_some()
            || skew.is_some()
            || disorder.is_some()
            || window.is_some()
            || partitions.is_some()
    }

    pub fn setup(&self, workload: Workload, mode: Mode) -> Setup {
        let workload = Workload {
            keys: self.keys.unwrap_or(workload.keys),
            disorder: self
                .disorder
                .map_or(workload.disorder, |disorder| disorder.as_millis() as u64),
            query: self.window.map_or(workload.query, Query::Windows),
            ..workload
        };
        let mode = match (mode, self.period) {
            (Mode::Periodic(_, records), Some(period)) => Mode::Periodic(period, records),
            _ => mode,
        };
        let usual = Setup::new(workload, mode);
        let sources = self.sources.unwrap_or(usual.sources);
        let partitions = self.partitions.unwrap_or(sources);
        Setup {
            skew: self.skew,
            pre_aggregate: self.pre_aggregate.unwrap_or(usual.pre_aggregate),
            events: self.events.unwrap_or(usual.events),
            seed: self.seed.unwrap_or(usual.seed),
            sources: sources.min(partitions),
            partitions,
            workers: self.workers.unwrap_or(usual.workers),
            rate: self.rate,
            checkpoint_every_ms: self.checkpoint_every.map(|every| every.as_millis() as u64),
            poll: self.poll.filter(|poll| !poll.is_zero()),
            ..usual
        }
    }

    /// How long a run is to take, if its events are still to be chosen.
    pub fn length(&self) -> Option<Duration> {
        self.duration.or((self.rate.is_some() && self.events.is_none()).then_some(secs(2)))
    }

    /// The same, as if the flag `name` had been given `value`.
    pub fn with(&self, name: &str, value: &str) -> Result<Self, String> {
        let mut flags = self.clone();
        if name == "events" {
            flags.duration = None;
        }
        flags.try_update_from([format!("--{name}={value}")]).map_err(|error| {
            let text = error.to_string();
            text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })?;
        Ok(flags)
    }
}

/// A flag, and the values to give it in turn.
#[derive(Clone)]
pub struct Sweep {
    pub name: String,
    pub values: Vec<String>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let command = Flags::command();
        let names: Vec<_> = command.get_arguments().filter_map(clap::Arg::get_long).collect();
        let (name, values) = text
            .split_once('=')
            .filter(|(name, _)| names.contains(name))
            .ok_or(format!("expected NAME=A,B,C, where NAME is one of {}", names.join(", ")))?;
        let none = Flags::parse_from([""; 0]);
        let checked = values.split(',').map(|value| none.with(name, value).map(|_| value.into()));
        Ok(Self { name: name.into(), values: checked.collect::<Result<_, _>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::workload::TICKS;

    #[test]
    fn a_sweep_changes_one_flag_and_keeps_the_rest() {
        let flags = Flags::parse_from(["--keys=7", "--workers=3"]).with("keys", "9").unwrap();
        let setup = flags.setup(TICKS, Mode::PERIODIC);
        assert_eq!((setup.workload.keys, setup.workers), (9, 3));
        for text in ["keys", "keys=", "keys=0", "skew=NaN", "colour=1", "window=tumbling:1s,x"] {
            assert!(text.parse::<Sweep>().is_err(), "{text}");
        }
    }
}
