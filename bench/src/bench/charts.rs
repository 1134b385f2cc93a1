//! Measurements, as charts.

use super::{Repeats, Setup, flags::Sweep, table::contrast};
use crate::args::Mode;
use crate::report::{Axis, Bar, Chart, Panel, Plot, Point, Series, cores, number};

/// Something that a run measures.
struct Quantity {
    name: &'static str,
    label: &'static str,
    of: fn(&super::Measurement) -> Option<f64>,
}

const QUANTITIES: [Quantity; 3] = [
    Quantity {
        name: "throughput",
        label: "Throughput (M events/s)",
        of: |run| run.latency.is_none().then(|| run.millions_a_second()),
    },
    Quantity { name: "latency", label: "Median latency (ms)", of: |run| run.median_ms() },
    Quantity {
        name: "watermarks",
        label: "Watermarks per M events",
        of: |run| (run.setup.events > 0).then(|| run.watermarks_per_million()),
    },
];

/// The names of the runs that differ in more than their rate and the swept flag, and each one's.
fn rows(runs: &[Repeats]) -> Vec<(String, Vec<&Repeats>)> {
    let several =
        runs.iter().any(|other| other.setup().workload.name != runs[0].setup().workload.name);
    let mut rows: Vec<(String, Vec<_>)> = Vec::new();
    for repeats in runs {
        let (setup, is_swept) = (repeats.setup(), |name| repeats.sweeps(name));
        let parts = [
            several.then(|| setup.workload.name.into()),
            Some(if is_swept("period") {
                Mode::ALL[setup.mode.position()].label()
            } else {
                setup.mode.label()
            }),
            (!setup.pre_aggregate && !is_swept("pre-aggregate"))
                .then(|| "no pre-aggregation".into()),
        ];
        let name = parts.into_iter().flatten().collect::<Vec<String>>().join(", ");
        match rows.iter_mut().find(|row| row.0 == name) {
            Some(row) => row.1.push(repeats),
            None => rows.push((name, vec![repeats])),
        }
    }
    rows
}

fn point(x: usize, repeats: &Repeats, quantity: &Quantity) -> Option<Point> {
    Point::median(x as f64, repeats.runs.iter().filter_map(quantity.of))
}

/// Names the highest and the lowest of some figures.
fn extremes(label: &str, figures: impl Iterator<Item = (String, f64)>) -> String {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(|a, b| a.1.total_cmp(&b.1));
    match figures.as_slice() {
        [] => String::new(),
        [(name, only)] => format!("{label}: {} for {name}.", number(*only)),
        [(low, least), .., (high, most)] => {
            format!("{label} runs from {} ({low}) to {} ({high}).", number(*least), number(*most))
        }
    }
}

/// Each setup as a row of bars.
fn side_by_side(runs: &[Repeats]) -> Chart {
    let rows = rows(runs);
    let panel = |quantity: &Quantity| {
        let bar = |(name, runs): &(String, Vec<&Repeats>)| {
            let point = runs.iter().find_map(|repeats| point(0, repeats, quantity));
            Bar { name: name.clone(), colour: runs[0].setup().mode.position(), point }
        };
        Panel { label: quantity.label.into(), bars: rows.iter().map(bar).collect() }
    };
    let mut panels: Vec<_> = QUANTITIES.iter().map(panel).collect();
    panels.retain(|panel| panel.bars.iter().any(|bar| bar.point.is_some()));
    let mut finding = contrast(runs).join(" ").replace('\n', " ");
    if let Some(Panel { label, bars }) = panels.first().filter(|_| finding.is_empty()) {
        finding = extremes(label, bars.iter().filter_map(|b| Some((b.name.clone(), b.point?.y))));
    }
    let Setup { sources, workers, .. } = runs[0].setup();
    let mut note = format!("{sources} sources and {workers} workers on {} cores.", cores());
    if runs.iter().any(|repeats| repeats.runs.len() > 1) {
        note += " Medians, with whiskers over the repeats.";
    }
    if let Some(rate) = runs.iter().find_map(|repeats| repeats.setup().rate) {
        let kept_up =
            runs.iter().filter_map(|repeats| repeats.median().latency).all(|l| l.sustained);
        let caveat = if kept_up { "" } else { ", which not every run sustained" };
        note += &format!(" Latency at {} events/s{caveat}.", number(rate as f64));
    }
    Chart::new(
        "contrast",
        "Punctuated against periodic watermarks",
        Plot::Bars { panels, note },
        finding,
    )
}

/// Each setup as a line over the swept values.
fn swept(runs: &[Repeats], name: &str, values: &[String], quantity: &Quantity) -> Option<Chart> {
    let line = |(name, runs): (String, Vec<&Repeats>)| {
        Series::new(name, runs.iter().enumerate().filter_map(|(x, run)| point(x, run, quantity)))
    };
    let series: Vec<_> = rows(runs).into_iter().map(line).collect();
    let figures = series.iter().flat_map(|line| {
        line.points.iter().map(|p| (format!("{}, {name} {}", line.name, values[p.x as usize]), p.y))
    });
    let finding = Some(extremes(quantity.label, figures)).filter(|finding| !finding.is_empty())?;
    let y = Axis::fitting(quantity.label, &series);
    let title = format!("{} by {name}", quantity.label);
    Some(Chart::lines(quantity.name, title, [Axis::names(name, values), y], series, finding))
}

pub fn charts(runs: &[Repeats], sweep: Option<&Sweep>) -> Vec<Chart> {
    match sweep {
        None => vec![side_by_side(runs)],
        Some(sweep) => {
            QUANTITIES.iter().filter_map(|q| swept(runs, &sweep.name, &sweep.values, q)).collect()
        }
    }
}
