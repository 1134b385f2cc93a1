//! One partition falls silent or slows down, and later sends its backlog.

use anyhow::Result;
use weirline::Status;

use super::{
    scenario::{LAG, SECONDS, Scenario, diagnosis, lag_ms, over_time},
    settings::{Kind, Setting, Settings},
};
use crate::{
    bench::{Conditions, Harness, Setup, TICKS, Workload, trouble_period},
    report::{Axis, Chart, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "straggler",
    about: "One partition of a live stream falls silent, or slows down, and later sends its backlog \
            at once. Idleness lets the watermark go on without a silent partition; pausing stops \
            reading the others. Records are shipped whole, so that workers hold all the state.",
    settings: &[
        Setting::new("speed", "0.25", Kind::Share, "the slow partition's share of its usual rate"),
        Setting::new(
            "idle-timeout",
            "200ms",
            Kind::Duration(1),
            "the quiet after which a partition is idle",
        ),
        Setting::new(
            "max-drift",
            "200ms",
            Kind::Duration(0),
            "the lead at which a partition is paused",
        ),
        Setting::new("window", "50ms", Kind::Duration(1), "the length of a window"),
        Setting::new("keys", "10000", Kind::Count(1 << 32), "distinct keys"),
        Setting::new("inputs", "4", Kind::Count(10_000), "partitions, the straggler included"),
        Setting::rate("256000"),
        Setting::duration("2500ms"),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

fn state(status: &Status, _: &Status) -> f64 {
    status.workers.iter().map(|worker| (worker.open.entries + worker.held) as f64).sum()
}

fn charts(
    harness: &mut Harness,
    settings: &Settings,
    kind: &str,
    speed: f64,
) -> Result<[Chart; 2]> {
    let workload = Workload { keys: settings.one("keys") as u64, ..TICKS };
    let setup = settings.recorded(settings.live(workload, settings.one("inputs") as usize), 100);
    let plain = Conditions { straggler: Some(speed), ..setup.conditions };
    let remedies = [
        ("default", plain),
        (
            "with idleness",
            Conditions { idle_after: Some(settings.duration("idle-timeout")), ..plain },
        ),
        ("with pausing", Conditions { max_drift: Some(settings.duration("max-drift")), ..plain }),
    ];
    let mut runs = Vec::new();
    for (name, conditions) in remedies {
        harness.announce(format!("straggler: a {kind} partition, {name}"));
        runs.push(harness.measure(Setup { conditions, ..setup })?);
    }
    let lines = |figure: fn(&Status, &Status) -> f64| -> [Series; 3] {
        std::array::from_fn(|line| over_time(remedies[line].0, &runs[line], figure))
    };
    let (lag, state) = (lines(lag_ms), lines(state));
    let [plain, idle, paused] = lag.each_ref().map(|line| number(line.peak()));
    let lag_finding = format!(
        "The watermark falls {plain} ms behind by default, {idle} ms with idleness and {paused} ms with pausing. \
         With idleness, {} of {} records were late.{}",
        number(runs[1].late as f64),
        number(runs[1].setup.events as f64),
        diagnosis(&runs[0]),
    );
    let [plain, idle, paused] = state.each_ref().map(|line| number(line.peak()));
    let state_finding = format!(
        "Workers hold up to {plain} entries by default, {idle} with idleness and {paused} with pausing."
    );
    let chart = |name, y, series: [Series; 3], finding| {
        let (title, axes) = (format!("A {kind} partition: {name}"), [SECONDS, y].map(Axis::linear));
        Chart::lines(format!("{kind}-{name}"), title, axes, series.into(), finding)
            .shaded(trouble_period(setup.planned_seconds()), &format!("one partition is {kind}"))
    };
    Ok([
        chart("lag", LAG, lag, lag_finding),
        chart("state", "Open state (keys × windows)", state, state_finding),
    ])
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    let silent = charts(harness, settings, "silent", 0.0)?;
    Ok(silent
        .into_iter()
        .chain(charts(harness, settings, "slow", settings.one("speed"))?)
        .collect())
}
