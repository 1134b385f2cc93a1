//! Watermark messages and memory as threads and partitions multiply, against a model.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use weirline::limits::{MAX_PARALLELISM, MAX_PARTITIONS};

use super::{
    scenario::Scenario,
    settings::{Kind, Setting, Settings},
};
use crate::{
    args::Mode,
    bench::Harness,
    report::{Axis, Chart, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "fanout",
    about: "Every source thread sends its watermark to every worker, so the model is sources × \
            workers × the rate at which one source sends: each rise if all are sent, at most one \
            each flush interval (2 ms) if they are coalesced, and one each period (200 ms) if they \
            are periodic. Each run is a process of its own, whose peak memory only Linux tells.",
    settings: &[
        Setting::new(
            "threads",
            "1,2,4,8,16,32,64",
            Kind::Count(MAX_PARALLELISM),
            "sources, and as many workers",
        ),
        Setting::new(
            "rises",
            "1000",
            Kind::Count(1_000_000),
            "events a second at each source, all of which raise its watermark",
        ),
        Setting::duration("600ms"),
        Setting::new(
            "partitions",
            "2,10,100,1000,10000",
            Kind::Count(MAX_PARTITIONS),
            "partitions to share among the sources",
        ),
        Setting::new(
            "events",
            "1000000",
            Kind::Count(1 << 39),
            "events that those partitions share",
        ),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

/// The engine's default, in seconds.
const FLUSH_INTERVAL: f64 = 0.002;
/// The sources, and the workers, that the model is projected to.
const PROJECTED: f64 = 1000.0;

/// Watermarks a second from one source to one worker, when it rises so often.
fn model(mode: Mode, rises: f64) -> f64 {
    rises.min(match mode {
        Mode::Periodic(interval, records) => {
            (1.0 / interval.as_secs_f64()).max(rises / records as f64)
        }
        Mode::Punctuated => 1.0 / FLUSH_INTERVAL,
        // Immediate delivery sends every rise.
        _ => rises,
    })
}

#[derive(Deserialize)]
struct RunFigures {
    watermarks_sent: f64,
    peak_memory_bytes: Option<f64>,
}

/// Runs `weirline bench` afresh, since a process's peak memory never falls.
fn in_new_process(
    harness: &mut Harness,
    mode: Mode,
    [sources, workers]: [f64; 2],
    flags: [(&str, f64); 2],
) -> Result<RunFigures> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench", "--json", "--check", &format!("--watermarks={mode}")]);
    let flags = [("sources", sources), ("workers", workers)].into_iter().chain(flags);
    command.args(flags.map(|(flag, value)| format!("--{flag}={value}")));
    let output = harness.step_aside((sources + workers) as usize, |is_watched| match is_watched {
        true => command.arg("--watch").stderr(Stdio::inherit()).output(),
        false => command.output(),
    });
    let output = output.context("cannot start weirline bench")?;
    let problem = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "a run failed ({}): {}", output.status, problem.trim_end());
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// For each mode, its messages and its memory in MiB at each of `xs`.
fn sweep(
    xs: &[f64],
    mut run: impl FnMut(Mode, f64) -> Result<RunFigures>,
) -> Result<[Vec<Series>; 2]> {
    let (mut messages, mut memory) = (Vec::new(), Vec::new());
    for mode in Mode::ALL {
        let runs = xs.iter().map(|&x| Ok((x, run(mode, x)?))).collect::<Result<Vec<_>>>()?;
        messages
            .push(Series::new(mode.label(), runs.iter().map(|(x, run)| (*x, run.watermarks_sent))));
        let peaks = runs
            .iter()
            .filter_map(|(x, run)| Some((*x, run.peak_memory_bytes? / f64::from(1 << 20))));
        memory.push(Series::new(mode.label(), peaks));
    }
    Ok([messages, memory])
}

fn memory_chart(name: &str, x: Axis, series: Vec<Series>, ends: [String; 2]) -> Chart {
    let ([least, most], coalesced) = (ends, &series[Mode::Punctuated.position()]);
    let finding = format!(
        "With coalesced watermarks the whole process peaks at {} MiB with {least}, and at {} MiB with {most}.",
        number(coalesced.first()),
        number(coalesced.last())
    );
    let axes = [x, Axis::linear("Peak resident memory (MiB)")];
    Chart::lines(format!("{name}-memory"), format!("Memory by {name}"), axes, series, finding)
}

fn by_threads(harness: &mut Harness, settings: &Settings) -> Result<[Chart; 2]> {
    let (threads, rises) = (settings.all("threads"), settings.one("rises"));
    let each = (rises * settings.duration("duration").as_secs_f64()).ceil();
    let [mut messages, memory] = sweep(threads, |mode, n| {
        harness.announce(format!("fanout: {}, {n} × {n} threads", mode.label()));
        let outcome =
            in_new_process(harness, mode, [n, n], [("rate", n * rises), ("events", n * each)])?;
        Ok(RunFigures { watermarks_sent: outcome.watermarks_sent * rises / each, ..outcome })
    })?;
    let verdicts = Mode::ALL.map(|mode| {
        let (measured, each) = (&messages[mode.position()].points, model(mode, rises));
        let shares = measured.iter().map(|point| 100.0 * point.y / (point.x * point.x * each));
        let (least, most) = (shares.clone().fold(f64::MAX, f64::min), shares.fold(0.0, f64::max));
        let [least, most] = [least, most].map(f64::round);
        let range = if least == most { format!("{most}%") } else { format!("{least}–{most}%") };
        (range, number(PROJECTED * PROJECTED * each))
    });
    let [periodic, coalesced, immediate] = verdicts;
    let finding = format!(
        "Measured counts are {} of the model for periodic watermarks, {} for coalesced ones and {} when every one \
         is sent. Projected to {n} × {n}, and not measured there, the model gives {}, at most {} and {} messages a second.",
        periodic.0,
        coalesced.0,
        immediate.0,
        periodic.1,
        coalesced.1,
        immediate.1,
        n = number(PROJECTED),
    );
    for mode in Mode::ALL {
        let xs = threads.iter().copied().filter(|&n| n < PROJECTED).chain([PROJECTED]);
        let line = Series::new(
            format!("{mode}: model and projection"),
            xs.map(|n| (n, n * n * model(mode, rises))),
        );
        messages.push(Series { model: true, ..line.coloured(mode.position()) });
    }
    let x = Axis::log("Source threads, and as many workers");
    let axes = [x.clone(), Axis::log("Messages per second of the stream")];
    let ends = [threads[0], threads[threads.len() - 1]].map(|n| format!("{n} × {n} threads"));
    Ok([
        Chart::lines("threads-messages", "Watermark messages by threads", axes, messages, finding),
        memory_chart("threads", x, memory, ends),
    ])
}

fn by_partitions(harness: &mut Harness, settings: &Settings) -> Result<[Chart; 2]> {
    let (partitions, events) = (settings.all("partitions"), settings.one("events"));
    let threads = ["sources", "workers"].map(|name| settings.one(name));
    let [messages, memory] = sweep(partitions, |mode, count| {
        harness.announce(format!("fanout: {}, {count} partitions", mode.label()));
        in_new_process(harness, mode, threads, [("partitions", count), ("events", events)])
    })?;
    let ends = [partitions[0], partitions[partitions.len() - 1]]
        .map(|n| format!("{} partitions", number(n)));
    let immediate = &messages[Mode::Immediate.position()];
    let finding = format!(
        "A thread sends only the minimum over its partitions. When every watermark is sent, {} events bring {} \
         messages from {} and {} from {}.",
        number(events),
        number(immediate.first()),
        ends[0],
        number(immediate.last()),
        ends[1],
    );
    let x = Axis::log("Partitions");
    let axes = [x.clone(), Axis::log("Messages in the run")];
    Ok([
        Chart::lines(
            "partitions-messages",
            "Watermark messages by partitions",
            axes,
            messages,
            finding,
        ),
        memory_chart("partitions", x, memory, ends),
    ])
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    Ok(by_threads(harness, settings)?
        .into_iter()
        .chain(by_partitions(harness, settings)?)
        .collect())
}
