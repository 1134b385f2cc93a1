//! The sink slows down for a while, and the pressure travels to the sources.

use anyhow::Result;
use weirline::{
    Status,
    limits::MAX_CHANNEL_CAPACITY,
    status::{Role, ThreadStatus},
};

use super::{
    scenario::{LAG, SECONDS, Scenario, diagnosis, lag_ms, over_time},
    settings::{Kind, Setting, Settings},
};
use crate::{
    bench::{Harness, Measurement, TICKS, Workload, trouble_period},
    report::{Axis, Chart, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "slow-sink",
    about: "For a while, the sink of a live stream takes longer over each window than the window \
            lasts. The workers wait on it, their channels fill, and then the sources block.",
    settings: &[
        Setting::new(
            "capacities",
            "16,256,1024",
            Kind::Count(MAX_CHANNEL_CAPACITY),
            "batches that a channel holds",
        ),
        Setting::new("pause", "25ms", Kind::Duration(1), "what the slow sink takes over a batch"),
        Setting::new("window", "5ms", Kind::Duration(1), "the length of a window"),
        Setting::rate("512000"),
        Setting::duration("4s"),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

/// The percentage of their time that the threads of one role have spent on something.
fn percent(recent: &Status, role: Role, seconds: fn(&ThreadStatus) -> f64) -> f64 {
    let threads = recent.threads.iter().filter(|thread| thread.role == role);
    100.0 * threads.clone().map(|thread| thread.share(seconds(thread))).sum::<f64>()
        / threads.count() as f64
}

fn blocked(_: &Status, recent: &Status) -> f64 {
    percent(recent, Role::Source, |thread| thread.blocked)
}

fn queued(status: &Status, _: &Status) -> f64 {
    status.workers.iter().map(|worker| worker.channel.depth as f64).sum::<f64>()
        / status.workers.len() as f64
}

/// When a line first reaches half of 100%, in words.
fn onset(line: &Series, from: f64) -> String {
    let first = line.points.iter().find(|point| point.x > from && point.y >= 50.0);
    first.map_or("at no time".into(), |point| format!("after {:.1} s", point.x - from))
}

/// Each link of the chain, in one run.
fn travel(run: &Measurement, capacity: f64, from: f64) -> Chart {
    let series = vec![
        over_time("workers' time in the sink", run, |_, recent| {
            percent(recent, Role::Worker, |t| t.in_sink)
        }),
        over_time("channels' fullness", run, |status, recent| {
            100.0 * queued(status, recent) / capacity
        }),
        over_time("sources' time blocked", run, blocked),
    ];
    let [sink, channel, source] = [0, 1, 2].map(|line| onset(&series[line], from));
    let finding = format!(
        "Once the sink slows, the workers pass 50% {sink}, the channels {channel} and the sources {source}.{}",
        diagnosis(run)
    );
    let title = format!("Pressure travelling upstream, with channels of {capacity} batches");
    Chart::lines("travel", title, [SECONDS, "Share (%)"].map(Axis::linear), series, finding)
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    let workload = Workload { keys: 200, ..TICKS };
    let mut setup =
        settings.recorded(settings.live(workload, settings.one("sources") as usize), 50);
    setup.conditions.sink_pause = Some(settings.duration("pause"));
    let (capacities, trouble_period, mut runs) =
        (settings.all("capacities"), trouble_period(setup.planned_seconds()), Vec::new());
    for &capacity in capacities {
        harness.announce(format!("slow-sink: channels of {capacity} batches"));
        setup.conditions.channel_capacity = Some(capacity as usize);
        runs.push(harness.measure(setup)?);
    }
    let chart = |[name, title, y, opening]: [&str; 4],
                 figure: fn(&Status, &Status) -> f64,
                 verdict: &dyn Fn(&Series) -> String| {
        let line = |(capacity, run)| over_time(&format!("capacity {capacity}"), run, figure);
        let series: Vec<_> = capacities.iter().zip(&runs).map(line).collect();
        let verdicts: Vec<_> =
            series.iter().map(|line| format!("{} at {}", verdict(line), line.name)).collect();
        let finding = format!("{opening} {}.", verdicts.join(", "));
        Chart::lines(name, title, [SECONDS, y].map(Axis::linear), series, finding)
    };
    let middle = runs.len() / 2;
    let charts = [
        travel(&runs[middle], capacities[middle], trouble_period.start),
        chart(
            [
                "depth",
                "Channel depth by capacity",
                "Batches in a channel (mean)",
                "A channel holds up to",
            ],
            queued,
            &|line| format!("{} batches", line.peak().round()),
        ),
        chart(
            [
                "blocked",
                "When the sources feel it, by capacity",
                "Sources' time blocked (%)",
                "The sources block",
            ],
            blocked,
            &|line| onset(line, trouble_period.start),
        ),
        chart(
            ["lag", "Lag behind a slow sink, by capacity", LAG, "The watermark falls behind by"],
            lag_ms,
            &|line| format!("{} ms", number(line.peak())),
        ),
    ];
    Ok(charts.map(|chart| chart.shaded(trouble_period.clone(), "the sink is slow")).into())
}
