//! Measurements, for people to read.

use std::io::{self, Write};

use super::{Measurement, Repeats, Setup, title};
use crate::{
    args::{Mode, show},
    report::{Section, table},
};

fn millions(measurement: &Measurement) -> String {
    format!("{:.1}", measurement.millions_a_second())
}

fn milliseconds(micros: u64) -> String {
    format!("{:.2}", micros as f64 / 1e3)
}

/// The run that differs from `setup` only in its mode, and in the events that fit its time.
fn in_mode<'a>(runs: &[&'a Repeats], setup: Setup, mode: Mode) -> Option<&'a Measurement> {
    let twin = |other: &&Measurement| {
        let Setup { mode: theirs, events, .. } = other.setup;
        theirs.position() == mode.position()
            && other.setup == Setup { mode: theirs, events, ..setup }
    };
    runs.iter().map(|repeats| repeats.median()).find(twin)
}

/// The runs with the same swept value.
fn peers<'a>(runs: &[&'a Repeats], of: &Repeats) -> Vec<&'a Repeats> {
    runs.iter().copied().filter(|other| other.swept == of.swept).collect()
}

fn throughput(runs: &[&Repeats]) -> String {
    let header = [
        "workload",
        "watermarks",
        "pre-aggregation",
        "M events/s",
        "spread",
        "of periodic",
        "watermarks sent",
    ];
    let row = |repeats: &&Repeats| {
        let (run, setup) = (repeats.median(), repeats.median().setup);
        let share = |periodic: &Measurement| {
            100.0 * run.events_per_second as f64 / periodic.events_per_second as f64
        };
        vec![
            title(setup, &repeats.swept),
            setup.mode.label(),
            if setup.pre_aggregate && setup.mode != Mode::Immediate { "on" } else { "off" }.into(),
            millions(run),
            match repeats.runs.as_slice() {
                [slowest, .., fastest] => format!("{} to {}", millions(slowest), millions(fastest)),
                _ => "-".into(),
            },
            in_mode(&peers(runs, repeats), setup, Mode::PERIODIC)
                .filter(|periodic| periodic.events_per_second > 0)
                .map_or("-".into(), |periodic| format!("{:.1}%", share(periodic))),
            run.watermarks_sent.to_string(),
        ]
    };
    table(&header, 3, runs.iter().map(row))
}

fn latency(runs: &[&Repeats]) -> String {
    let header = [
        "workload",
        "watermarks",
        "events/s",
        "sustained",
        "p50 ms",
        "spread",
        "p99 ms",
        "max ms",
        "firings",
    ];
    let row = |repeats: &&Repeats| {
        let mut runs: Vec<_> = repeats.runs.iter().collect();
        runs.sort_by_key(|run| run.micros().map(|micros| micros.p50));
        let run = runs[(runs.len() - 1) / 2];
        let latency = run.latency?;
        let mut row = vec![
            title(run.setup, &repeats.swept),
            run.setup.mode.label(),
            run.setup.rate?.to_string(),
        ];
        row.push(if latency.sustained { "yes" } else { "no" }.into());
        let times = [latency.micros.p50, latency.micros.p99, latency.micros.max];
        row.extend(
            times.map(|micros| if latency.firings > 0 { milliseconds(micros) } else { "-".into() }),
        );
        let spread = match [runs[0], runs[runs.len() - 1]].map(Measurement::median_ms) {
            [Some(least), Some(most)] if runs.len() > 1 => format!("{least:.2} to {most:.2}"),
            _ => "-".into(),
        };
        row.insert(5, spread);
        row.push(latency.firings.to_string());
        Some(row)
    };
    table(&header, 2, runs.iter().filter_map(row))
}

/// What the three modes' figures come to, where one workload was run in them.
pub(super) fn contrast(runs: &[Repeats]) -> Vec<String> {
    let (fast, paced) = &fast_and_paced(runs);
    let modes = |runs: &[&Repeats]| {
        let setup = runs.first()?.median().setup;
        let one_workload = runs
            .iter()
            .all(|other| other.setup().workload == setup.workload && other.swept.is_none());
        one_workload.then(|| Mode::ALL.map(|mode| in_mode(runs, setup, mode).cloned()))
    };
    let mut lines = Vec::new();
    if let Some([Some(periodic), Some(coalesced), Some(immediate)]) = modes(fast) {
        let [periodic, coalesced, immediate] =
            [periodic, coalesced, immediate].map(|run| run.events_per_second as f64);
        lines.push(format!(
            "Sending every punctuated watermark keeps {:.1}% of periodic's throughput.\n\
             Coalescing them is {:.0} times as fast as that, and keeps {:.1}%.",
            100.0 * immediate / periodic,
            coalesced / immediate,
            100.0 * coalesced / periodic,
        ));
    }
    let median = |run: Option<Measurement>| run?.micros().map(|micros| milliseconds(micros.p50));
    if let Some([Some(periodic), Some(coalesced), _]) = modes(paced).map(|runs| runs.map(median)) {
        lines.push(format!(
            "A window fires after a median of {periodic} ms with periodic watermarks, and {coalesced} ms with coalesced ones."
        ));
    }
    lines
}

fn fast_and_paced(runs: &[Repeats]) -> (Vec<&Repeats>, Vec<&Repeats>) {
    runs.iter().partition(|repeats| repeats.median().latency.is_none())
}

/// Each setting, with the values that it had in any run.
pub(super) fn settings(runs: &[Repeats]) -> Vec<(&'static str, String)> {
    let values = |of: fn(&Repeats) -> Option<String>| {
        let mut values = Vec::new();
        for value in runs.iter().filter_map(of) {
            values.extend((!values.contains(&value)).then_some(value));
        }
        values.join(", ")
    };
    let mut all = vec![
        ("workload", values(|run| Some(run.setup().workload.name.into()))),
        ("keys", values(|run| Some(run.setup().workload.keys.to_string()))),
        ("skew", values(|run| Some(run.setup().skew?.to_string()))),
        ("disorder", values(|run| Some(show(weirline::millis(run.setup().workload.disorder))))),
        ("window", values(|run| Some(run.setup().workload.query.to_string()))),
        ("sources", values(|run| Some(run.setup().sources.to_string()))),
        ("partitions", values(|run| Some(run.setup().partitions.to_string()))),
        ("workers", values(|run| Some(run.setup().workers.to_string()))),
        ("rate", values(|run| Some(run.setup().rate?.to_string()))),
        ("repeats", values(|run| Some(run.runs.len().to_string()))),
    ];
    all.retain(|(_, values)| !values.is_empty());
    all
}

pub(super) fn print(runs: &[Repeats], section: &Section, out: &mut impl Write) -> io::Result<()> {
    let (fast, paced) = fast_and_paced(runs);
    writeln!(out, "{}", section.preamble())?;
    if runs.iter().all(|repeats| repeats.median().checked) {
        writeln!(out, "Every answer equals the reference's.")?;
    }
    if !fast.is_empty() {
        writeln!(out, "\nThroughput\n{}", throughput(&fast))?;
    }
    if !paced.is_empty() {
        writeln!(
            out,
            "\nLatency, from the event that lets a window fire to its results\n{}",
            latency(&paced)
        )?;
    }
    let lines = contrast(runs);
    if lines.is_empty() { Ok(()) } else { writeln!(out, "\n{}", lines.join("\n")) }
}
