//! The price of the watermark's bound: records lost below it, and latency above.

use anyhow::{Result, ensure};
use weirline::millis;

use super::{
    scenario::Scenario,
    settings::{Kind, Setting, Settings},
};
use crate::{
    bench::{Events, Harness, Measurement, Setup, Strategy, TICKS, Workload},
    report::{Axis, Chart, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "disorder",
    about: "Most events of a live stream are hardly delayed, and a few by a long time. A record is \
            lost if its window has fired. Latency runs from when the clock passes a window's end. \
            An adaptive bound follows a percentile of the delays, and starts at the longest.",
    settings: &[
        Setting::new(
            "bounds",
            "0,25ms,50ms,100ms,200ms,300ms,400ms",
            Kind::Duration(0),
            "fixed bounds",
        ),
        Setting::new(
            "shares",
            "0.8,0.9,0.99",
            Kind::Share,
            "shares that an adaptive bound keeps on time",
        ),
        Setting::new("delay", "400ms", Kind::Duration(1), "the longest delay"),
        Setting::new("window", "20ms", Kind::Duration(1), "the length of a window"),
        Setting::rate("256000"),
        Setting::duration("1500ms"),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

/// The records whose window has ended by their own partition's watermark.
fn late_by_definition(setup: Setup, bound: i64, window: i64) -> u64 {
    let late_in = |partition| {
        let mut watermark = i64::MIN;
        let late = Events::of(setup).shaped::<u64>(partition).filter(|event| {
            let end = event.time - event.time.rem_euclid(window) + window;
            watermark = watermark.max(event.time - bound);
            end <= watermark
        });
        late.count() as u64
    };
    (0..setup.partitions).map(late_in).sum()
}

fn lost(run: &Measurement) -> f64 {
    100.0 * run.late as f64 / run.setup.events as f64
}

fn latency(run: &Measurement) -> f64 {
    run.median_ms().unwrap_or(f64::NAN)
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    let workload = Workload { keys: 100, disorder: settings.one("delay") as u64, ..TICKS };
    let mut setup = settings.live(workload, settings.one("sources") as usize);
    setup.conditions.long_tail = true;
    let (mut fixed, mut adaptive) = (Vec::new(), Vec::new());
    for &bound in settings.all("bounds") {
        harness.announce(format!("disorder: a bound of {bound} ms"));
        setup.conditions.strategy = Strategy::Bounded(millis(bound as u64));
        let run = harness.measure(setup)?;
        let right = late_by_definition(setup, bound as i64, settings.one("window") as i64);
        ensure!(
            run.late == right,
            "wrong answer: {} late records, not {right}, in {setup:?}",
            run.late
        );
        fixed.push((bound, run));
    }
    for &share in settings.all("shares") {
        harness.announce(format!("disorder: an adaptive bound for a share of {share}"));
        setup.conditions.strategy = Strategy::Adaptive(share);
        adaptive.push((share, harness.measure(setup)?));
    }

    let by_bound = |name, title, y, of: fn(&Measurement) -> f64, [before, after]: [&str; 2]| {
        let line = Series::new("fixed bound", fixed.iter().map(|(bound, run)| (*bound, of(run))));
        let [least, most] = [&fixed[0], &fixed[fixed.len() - 1]]
            .map(|(bound, run)| format!("{}{after} with a bound of {bound} ms", number(of(run))));
        let axes = ["Bound (ms)", y].map(Axis::linear);
        Chart::lines(name, title, axes, vec![line], format!("{before} {least}, and {most}."))
    };
    let trade = |name, runs: &[(f64, Measurement)]| {
        Series::new(name, runs.iter().map(|(_, run)| (latency(run), lost(run))))
    };
    let verdicts = adaptive.iter().map(|(share, run)| {
        format!(
            "aiming at {}% it loses {}% at {} ms",
            number(100.0 * share),
            number(lost(run)),
            number(latency(run))
        )
    });
    let finding = format!(
        "The adaptive bound is told only a share to keep on time: {}.",
        verdicts.collect::<Vec<_>>().join("; ")
    );
    Ok(vec![
        by_bound(
            "lost",
            "Records lost by bound",
            "Late records (%)",
            lost,
            ["The share of records that are late is", "%"],
        ),
        by_bound(
            "latency",
            "Latency by bound",
            "Median latency (ms)",
            latency,
            ["The median window fires after", " ms"],
        ),
        Chart::lines(
            "trade-off",
            "Loss against latency, fixed and adaptive",
            ["Median latency (ms)", "Late records (%)"].map(Axis::linear),
            vec![trade("fixed bound", &fixed), trade("adaptive bound", &adaptive)],
            finding,
        ),
    ])
}
