//! Measurements, for people to read.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use super::measure::{Measurement, Setup};
use crate::args::Mode;

/// The repeats of one setup, slowest first.
pub struct Repeats(pub Vec<Measurement>);

impl Repeats {
    fn median(&self) -> &Measurement {
        &self.0[(self.0.len() - 1) / 2]
    }
}

fn millions(measurement: &Measurement) -> String {
    format!("{:.1}", measurement.events_per_second as f64 / 1e6)
}

fn milliseconds(micros: u64) -> String {
    format!("{:.2}", micros as f64 / 1e3)
}

fn table(header: &[&str], text_columns: usize, rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table
        .column_iter_mut()
        .skip(text_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

/// The run that differs from `setup` only in its mode, and in the events that fit its time.
fn in_mode<'a>(runs: &[&'a Repeats], setup: Setup, mode: Mode) -> Option<&'a Measurement> {
    let twin =
        |other: &&Measurement| other.setup == Setup { mode, events: other.setup.events, ..setup };
    runs.iter().map(|repeats| repeats.median()).find(twin)
}

fn throughput(runs: &[&Repeats]) -> Table {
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
            setup.workload.name.into(),
            setup.mode.label(),
            if setup.pre_aggregate && setup.mode != Mode::Immediate { "on" } else { "off" }.into(),
            millions(run),
            match repeats.0.as_slice() {
                [slowest, .., fastest] => format!("{} to {}", millions(slowest), millions(fastest)),
                _ => "-".into(),
            },
            in_mode(runs, setup, Mode::PERIODIC)
                .map_or("-".into(), |periodic| format!("{:.1}%", share(periodic))),
            run.watermarks_sent.to_string(),
        ]
    };
    table(&header, 3, runs.iter().map(row))
}

fn latency(runs: &[&Repeats]) -> Table {
    let header = [
        "workload",
        "watermarks",
        "events/s",
        "sustained",
        "p50 ms",
        "p99 ms",
        "max ms",
        "firings",
    ];
    let row = |run: &Measurement| {
        let latency = run.latency?;
        let mut row = vec![
            run.setup.workload.name.into(),
            run.setup.mode.label(),
            run.setup.rate?.to_string(),
        ];
        row.push(if latency.sustained { "yes" } else { "no" }.into());
        let times = [latency.micros.p50, latency.micros.p99, latency.micros.max];
        row.extend(
            times.map(|micros| if latency.firings > 0 { milliseconds(micros) } else { "-".into() }),
        );
        row.push(latency.firings.to_string());
        Some(row)
    };
    table(&header, 2, runs.iter().filter_map(|repeats| row(repeats.median())))
}

/// What the three modes' figures come to, where one workload was run in them.
fn contrast(fast: &[&Repeats], paced: &[&Repeats]) -> Vec<String> {
    let modes = |runs: &[&Repeats]| {
        let setup = runs.first()?.median().setup;
        let one_workload = runs.iter().all(|other| other.median().setup.workload == setup.workload);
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
    let median = |run: Option<Measurement>| {
        run?.latency.filter(|l| l.firings > 0).map(|l| milliseconds(l.micros.p50))
    };
    if let Some([Some(periodic), Some(coalesced), _]) = modes(paced).map(|runs| runs.map(median)) {
        lines.push(format!(
            "Periodic watermarks cost latency: a window fires after a median of {periodic} ms, against {coalesced} ms."
        ));
    }
    lines
}

pub fn print(runs: &[Repeats], out: &mut impl Write) -> io::Result<()> {
    let (fast, paced): (Vec<_>, Vec<_>) =
        runs.iter().partition(|repeats| repeats.median().latency.is_none());
    let Some(Setup { sources, workers, .. }) = runs.first().map(|repeats| repeats.median().setup)
    else {
        return Ok(());
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    writeln!(out, "{sources} sources and {workers} workers on {cores} cores")?;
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
    let lines = contrast(&fast, &paced);
    if lines.is_empty() { Ok(()) } else { writeln!(out, "\n{}", lines.join("\n")) }
}
