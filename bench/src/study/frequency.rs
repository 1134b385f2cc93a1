//! What a watermark costs, and what doing without one costs.

use anyhow::Result;

use super::{
    scenario::Scenario,
    settings::{Kind, Setting, Settings},
};
use crate::{
    args::Mode,
    bench::{Harness, Measurement, Setup, Strategy, TICKS},
    report::{Axis, Chart, Point, Series, number},
};

pub const SCENARIO: Scenario = Scenario {
    name: "frequency",
    about: "The generator raises the watermark once in so many records. Immediate delivery flushes \
            and broadcasts each one, in smaller batches; \
            coalesced delivery lets the newest ride on the next batch.",
    settings: &[
        Setting::new(
            "every",
            "1,10,100,1000,10000,100000,1000000",
            Kind::Count(100_000_000),
            "records to a watermark",
        ),
        Setting::new(
            "events",
            "30000000",
            Kind::Count(1 << 39),
            "events in a run for throughput; fewer if each watermark is sent",
        ),
        Setting::new("repeat", "3", Kind::Count(1000), "runs for each figure of throughput"),
        Setting::rate("500000"),
        Setting::duration("400ms"),
        Setting::SOURCES,
        Setting::WORKERS,
    ],
    run,
};

/// The name, the mode, whether to pre-aggregate, and the colour.
const DELIVERIES: [(&str, Mode, bool, usize); 3] = [
    ("immediate", Mode::Immediate, false, 2),
    ("coalesced", Mode::Punctuated, false, 1),
    ("coalesced and pre-aggregated", Mode::Punctuated, true, 3),
];

/// The runs of one delivery at one frequency.
struct DeliveryRuns {
    every: f64,
    fast: Vec<Measurement>,
    paced: Option<Measurement>,
}

fn measure(
    harness: &mut Harness,
    settings: &Settings,
    mut setup: Setup,
    every: f64,
) -> Result<DeliveryRuns> {
    setup.conditions.strategy = Strategy::Every(every as u64);
    let most = if setup.mode == Mode::Immediate {
        every * settings.one("events") / 30.0
    } else {
        f64::MAX
    };
    let events = settings.one("events").min(most) as u64;
    let fast =
        (0..settings.one("repeat") as usize).map(|_| harness.measure(Setup { events, ..setup }));
    let fast = fast.collect::<Result<_>>()?;
    // Whole periods, so that the end of input never stands in for a watermark.
    let paced = settings.paced(setup, settings.one("rate"));
    let events = paced.events.next_multiple_of(every as u64 * setup.partitions as u64);
    let paced =
        (!setup.pre_aggregate).then(|| harness.measure(Setup { events, ..paced })).transpose()?;
    Ok(DeliveryRuns { every, fast, paced })
}

fn run(harness: &mut Harness, settings: &Settings) -> Result<Vec<Chart>> {
    let (all, mut runs) = (settings.all("every"), DELIVERIES.map(|_| Vec::new()));
    for &every in all {
        for ((name, mode, pre_aggregate, _), runs) in DELIVERIES.into_iter().zip(&mut runs) {
            harness.announce(format!(
                "frequency: {name}, a watermark every {} records",
                number(every)
            ));
            let setup = Setup { pre_aggregate, ..settings.setup(TICKS, mode) };
            runs.push(measure(harness, settings, setup, every)?);
        }
    }
    let lines = |point: &dyn Fn(&DeliveryRuns) -> Option<Point>| -> [Series; 3] {
        std::array::from_fn(|line| {
            let (name, .., colour) = DELIVERIES[line];
            Series::new(name, runs[line].iter().filter_map(point)).coloured(colour)
        })
    };
    let fast = |of: fn(&Measurement) -> f64| {
        lines(&|runs| Point::median(runs.every, runs.fast.iter().map(of)))
    };
    let chart = |name, title, y, series: &[Series], finding| {
        Chart::lines(
            name,
            title,
            [Axis::log("Records to a watermark"), Axis::log(y)],
            series.into(),
            finding,
        )
    };
    let [densest, sparsest] = [all[0], all[all.len() - 1]].map(|every| match every {
        1.0 => "a watermark for every record".into(),
        _ => format!("one watermark in {} records", number(every)),
    });

    let speed @ [immediate, coalesced, _] = &fast(Measurement::millions_a_second);
    let caught_up = all.iter().find(|&&every| immediate.at(every) >= 0.5 * coalesced.at(every));
    let speed_finding = format!(
        "With {densest}, immediate delivery runs at {} M events/s and coalesced at {} M, {} times as fast. \
         Immediate delivery {}.",
        number(immediate.first()),
        number(coalesced.first()),
        number(coalesced.first() / immediate.first()),
        caught_up.map_or("never reaches half of coalesced".into(), |&every| {
            format!("first reaches half of coalesced at one watermark in {}", number(every))
        }),
    );
    let sent @ [immediate, coalesced, _] = &fast(Measurement::watermarks_per_million);
    let sent_finding = format!(
        "With {densest}, a million events bring {} watermark messages when each is sent, and {} when they are coalesced.",
        number(immediate.first()),
        number(coalesced.first()),
    );
    let fill @ [immediate, coalesced, _] = &fast(|run| run.batch_fill);
    let fill_finding = format!(
        "Each watermark that is sent at once cuts a batch short: with {densest} a batch holds {} records, \
         and with {sparsest} {}. Coalesced batches hold {} and {}.",
        number(immediate.first()),
        number(immediate.last()),
        number(coalesced.first()),
        number(coalesced.last()),
    );
    let latency @ [immediate, coalesced, _] =
        &lines(&|runs| Some((runs.every, runs.paced.as_ref()?.median_ms()?).into()));
    let latency_finding = format!(
        "At {} events/s with {densest}, the median window fires after {} ms with immediate delivery and {} ms \
         with coalesced. With {sparsest} those are {} ms and {} ms.",
        number(settings.one("rate")),
        number(immediate.at(all[0])),
        number(coalesced.at(all[0])),
        number(immediate.at(all[all.len() - 1])),
        number(coalesced.at(all[all.len() - 1])),
    );
    Ok(vec![
        chart(
            "throughput",
            "Throughput by watermark frequency",
            "Throughput (M events/s)",
            speed,
            speed_finding,
        ),
        chart(
            "messages",
            "Watermark messages by frequency",
            "Messages per M events",
            sent,
            sent_finding,
        ),
        chart(
            "fill",
            "Batch fill by watermark frequency",
            "Records in a batch (mean)",
            &fill[..2],
            fill_finding,
        ),
        chart(
            "latency",
            "Firing latency by watermark frequency",
            "Median latency (ms)",
            &latency[..2],
            latency_finding,
        ),
    ])
}
