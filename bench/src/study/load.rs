//! Latency as the offered rate rises, until each mode falls behind.

use anyhow::Result;

use super::{
    scenario::Scenario,
    settings::{Kind, Setting, Settings},
};
use crate::{
    args::Mode,
    bench::{Harness, Measurement, TICKS},
    report::{Axis, Bar, Chart, Panel, Plot, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "load",
    about: "Events are offered on a schedule that does not wait for the engine, and each one raises \
            the watermark. A mode's rates rise until a run ends more than 2% and 50 ms behind its \
            schedule; the gap to the last rate it sustained is then narrowed.",
    settings: &[
        Setting::new(
            "rates",
            "250000,1000000,4000000,16000000,64000000,256000000,1000000000",
            Kind::Count(1_000_000_000),
            "events a second to offer",
        ),
        Setting::new("refine", "2", Kind::Count(10), "runs that narrow down the highest rate"),
        Setting::duration("600ms"),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

fn is_sustained(run: &Measurement) -> bool {
    run.latency.is_some_and(|latency| latency.sustained)
}

fn rate(run: &Measurement) -> f64 {
    run.setup.rate.unwrap_or(0) as f64
}

/// One mode's runs, the slowest first.
fn climb(harness: &mut Harness, settings: &Settings, mode: Mode) -> Result<Vec<Measurement>> {
    let mut runs = Vec::new();
    let mut sustains = |rate: f64| {
        harness.announce(format!("load: {}, {} events a second", mode.label(), number(rate)));
        runs.push(harness.measure(settings.paced(settings.setup(TICKS, mode), rate))?);
        anyhow::Ok(runs.last().is_some_and(is_sustained))
    };
    let (mut low, mut high) = (None, None);
    for &rate in settings.all("rates") {
        if !sustains(rate)? {
            high = Some(rate);
            break;
        }
        low = Some(rate);
    }
    if let Some((mut low, mut high)) = low.zip(high) {
        for _ in 0..settings.one("refine") as u32 {
            let middle = (low * high).sqrt().round();
            *if sustains(middle)? { &mut low } else { &mut high } = middle;
        }
    }
    runs.sort_by_key(|run| run.setup.rate);
    Ok(runs)
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    let runs =
        Mode::ALL.iter().map(|&mode| climb(harness, settings, mode)).collect::<Result<Vec<_>>>()?;
    let modes = || Mode::ALL.iter().zip(&runs);
    let latency = |name, adjective: &str, of: fn(&Measurement) -> Option<f64>| {
        let line = |(mode, runs): (&Mode, &Vec<_>)| {
            Series::new(mode.label(), runs.iter().filter_map(|run| Some((rate(run), of(run)?))))
        };
        let (series, lowest): (Vec<_>, _) = (modes().map(line).collect(), settings.one("rates"));
        let [periodic, coalesced, immediate] =
            [0, 1, 2].map(|line| number(series[line].at(lowest)));
        let finding = format!(
            "At {} events/s, {adjective} latency is {periodic} ms with periodic watermarks, {coalesced} ms with \
             coalesced ones and {immediate} ms when every one is sent. Past the rate that a mode sustains, \
             its latency is a backlog that grows for as long as the run lasts.",
            number(lowest)
        );
        let axes = [
            Axis::log("Offered rate (events/s)"),
            Axis::log(&format!("Latency, {adjective} (ms)")),
        ];
        Chart::lines(
            name,
            format!("Latency against offered rate: {adjective}"),
            axes,
            series,
            finding,
        )
    };

    let highest = |runs: &[Measurement]| runs.iter().rfind(|run| is_sustained(run)).map(rate);
    let bar = |(mode, runs): (&Mode, &Vec<_>)| {
        let point = highest(runs).map(|rate| (0.0, rate / 1e6).into());
        Bar { name: mode.label(), colour: mode.position(), point }
    };
    let panels =
        vec![Panel { label: "Rate (M events/s)".into(), bars: modes().map(bar).collect() }];
    let note = "The highest rate offered at which a run kept to its schedule.".into();
    let [periodic, coalesced, immediate] = [0, 1, 2].map(|mode| {
        match (highest(&runs[mode]), runs[mode].iter().find(|run| !is_sustained(run))) {
            (Some(high), Some(run)) => {
                format!("{} events/s but not {}", number(high), number(rate(run)))
            }
            (Some(high), None) => format!("every rate up to {} events/s", number(high)),
            (None, _) => "none of the rates".into(),
        }
    });
    let finding = format!(
        "Periodic watermarks sustained {periodic}; coalesced ones {coalesced}; and sending every one {immediate}."
    );
    Ok(vec![
        latency("median", "median", Measurement::median_ms),
        latency("p99", "99th percentile", |run| Some(run.micros()?.p99 as f64 / 1e3)),
        Chart::new(
            "sustained",
            "The highest sustainable rate",
            Plot::Bars { panels, note },
            finding,
        ),
    ])
}
