//! Whatever the settings, the threaded engine gives the results, late updates, late records and
//! counts of the canonical run.

use proptest::prelude::*;
use weirline::{
    Contents, Count, Either, Firing, Job, Late, ManualClock, Max, Min, Report, Stream, Sum,
    Watermarks, Window, Windowed, millis, sink::Collected, source,
};
use weirline_tests::{
    arbitrary::{cases, feed, lateness, punctual_feed, setup, shape},
    finish,
    model::{self, Event, Feed, Promise, Run, Shape, Stage},
};

/// How far out of order records are: well past any bound, so that plenty are late.
const DISORDER: i64 = 60;

/// The count, sum, least and greatest of some values.
type Summary = (u64, i64, i64, i64);

fn summary(events: &[Event]) -> Summary {
    let values = || events.iter().map(|event| event.value);
    (events.len() as u64, values().sum(), values().min().unwrap(), values().max().unwrap())
}

/// A windowed stage that the engine and the model can both run.
#[derive(Clone, Copy, Debug)]
struct Windowing {
    shape: Shape,
    lateness: u64,
    /// Whether it keeps whole contents, and not a running aggregate.
    contents: bool,
    in_time_order: bool,
}

fn windowing() -> impl Strategy<Value = Windowing> {
    (shape(), lateness(), prop::bool::weighted(0.3), prop::bool::weighted(0.15)).prop_map(
        |(shape, lateness, contents, in_time_order)| Windowing {
            shape,
            lateness,
            contents,
            in_time_order,
        },
    )
}

type Results = Stream<Windowed<u8, Summary>>;

impl Windowing {
    fn engine(self, events: Stream<Event>) -> (Results, Stream<Late<Event>>) {
        let keyed = events.key_by(|event| event.key);
        let keyed = if self.in_time_order { keyed.in_time_order() } else { keyed };
        let mut windowed =
            keyed.window(self.shape.windows()).allowed_lateness(millis(self.lateness));
        let (late, value) = (windowed.late(), |event: &Event| event.value);
        let results = if self.contents {
            windowed.aggregate(Contents::of(Event::clone, |events| summary(&events)))
        } else {
            windowed.aggregate((Count, Sum::of(value), Min::of(value), Max::of(value)))
        };
        (results, late)
    }

    fn model(self, events: &Run<Event>) -> Stage<Windowed<u8, Summary>> {
        let Stage { results, late, received, in_no_window } =
            model::windows(events, self.shape, self.lateness);
        let results = results.map(|&Windowed { key, window, ref value, firing }| Windowed {
            key,
            window,
            value: summary(value),
            firing,
        });
        Stage { results, late, received, in_no_window }
    }

    /// Adds the stage, and returns a check of all its output against the model's.
    fn last(self, events: Stream<Event>, run: &Run<Event>) -> impl FnOnce(&Report) + use<> {
        let ((results, late), expected) = (self.engine(events), self.model(run));
        let (results, late) = (results.named("last").collect(), late.collect());
        move |report| {
            assert_eq!(rows(&results.take()), rows(expected.results.records()));
            check_accounts(report, "last", late.take(), &expected);
        }
    }
}

fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

fn rows<'a, V: Ord + Clone + 'a>(
    results: impl IntoIterator<Item = &'a Windowed<u8, V>>,
) -> Vec<(u8, Window, Firing, V)> {
    sorted(results.into_iter().map(|r| (r.key, r.window, r.firing, r.value.clone())))
}

fn check_accounts<O>(report: &Report, name: &str, late: Vec<Late<Event>>, expected: &Stage<O>) {
    let row = |late: &Late<Event>| (late.record, late.time, late.watermark);
    assert_eq!(sorted(late.iter().map(row)), sorted(expected.late.iter().map(row)));
    let counts = report.counts(name).unwrap();
    let unused = late.len() as u64 + expected.in_no_window;
    assert_eq!(
        (counts.received, counts.accepted, counts.late, counts.in_no_window),
        (expected.received, expected.received - unused, late.len() as u64, expected.in_no_window),
    );
    assert_eq!(counts.emitted, expected.results.records().count() as u64);
    for operator in &report.status.operators {
        let c = operator.counts;
        let outcomes = c.accepted + c.filtered + c.late + c.rejected + c.in_no_window;
        assert_eq!(c.received, outcomes, "at {}", operator.name);
    }
}

/// A result as a record of the next stage, where keys from different workers meet.
fn pass_on(result: &Windowed<u8, Summary>) -> Event {
    Event { key: result.key % 2, time: result.window.end - 1, value: result.value.1 }
}

fn pair_up(&(left, right): &(Event, Event)) -> Event {
    let (time, value) = (left.time.max(right.time), left.value * 2000 + right.value);
    Event { key: left.key % 2, time, value }
}

fn unsided(late: Stream<Late<Either<Event, Event>>>) -> Collected<Late<Event>> {
    late.map(|Late { record, time, watermark }| Late {
        record: record.into_inner(),
        time,
        watermark,
    })
    .collect()
}

/// Small cases never fill a table past the cache, exhaust pre-aggregation or pause by default.
#[test]
fn half_a_million_keys_with_late_data() {
    let event = |n: u64, partition: u64| {
        let mixed = (2 * n + partition).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16;
        let behind = if mixed.is_multiple_of(50) { mixed >> 8 & 255 } else { mixed & 3 };
        let time = (n / (1000 + 500 * partition)) as i64 - behind as i64;
        Event { key: (mixed >> 16) as u8, time, value: (mixed >> 24 & 2047) as i64 }
    };
    let partitions = [0, 1].map(|p| Vec::from_iter((0..400_000).map(|n| event(n, p))));
    let feed = Feed { partitions: partitions.into(), promise: Promise { bound: 3, every: 1 } };
    // A key here is an event's key and value. The model follows the keys of one value.
    let sample = feed.run().flat_map(|&event| (event.value == 7).then_some(event));
    let sliding = Shape::Sliding { size: 200, slide: 100, offset: 0 };
    for shape in [Shape::Tumbling { size: 150, offset: 0 }, sliding, Shape::Sessions { gap: 90 }] {
        let job = Job::new().source_threads(2).workers(2);
        let partitions = feed.partitions.iter().cloned().map(source::collection);
        let events = job.read(partitions, Watermarks::bounded(|e: &Event| e.time, millis(3)));
        let windows =
            events.key_by(|e| (e.key, e.value)).window(shape.windows()).allowed_lateness(millis(9));
        let counts = windows.aggregate(Count).filter(|count| count.key.1 == 7).ordered();
        let counts = counts.map(|c| (c.key.0, c.window, c.firing, c.value)).collect();
        finish(job);
        let expected = model::windows(&sample, shape, 9).results;
        let expected = expected.map(|r| (r.key, r.window, r.firing, r.value.len() as u64));
        assert_eq!(counts.take(), Vec::from_iter(expected.records().copied()), "{shape:?}");
    }
}

proptest! {
    #![proptest_config(cases(96))]

    #[test]
    fn input_that_keeps_its_promise_loses_nothing(
        setup in setup(), feed in punctual_feed(), stage in windowing(), arrival_rule: bool,
    ) {
        // Under the arrival rule, whether a session meets a record at its very end is a race.
        let races = matches!(stage.shape, Shape::Sessions { .. });
        let job = if arrival_rule && !races { setup.job().arrival_rule() } else { setup.job() };
        let check = stage.last(setup.read(&job, &feed), &feed.run());
        let report = finish(job);
        check(&report);
        prop_assert_eq!(report.late(), 0);
    }

    #[test]
    fn windows_over_late_data(setup in setup(), feed in feed(DISORDER), stage in windowing()) {
        let job = setup.job();
        let check = stage.last(setup.read(&job, &feed), &feed.run());
        let report = finish(job);
        check(&report);
        let by_partition = report.status.partitions.iter().map(|partition| partition.late);
        prop_assert_eq!(by_partition.sum::<u64>(), report.late());
    }

    #[test]
    fn windows_at_the_ends_of_time(
        setup in setup(), mut feed in feed(DISORDER), stage in windowing(), high: bool,
    ) {
        for event in feed.partitions.iter_mut().flatten() {
            event.time = if high { i64::MAX - 60 } else { i64::MIN }.saturating_add(event.time);
        }
        // On this clock no time is suspect.
        let job = setup.job().clock(ManualClock::at(i64::MAX));
        let check = stage.last(setup.read(&job, &feed), &feed.run());
        check(&finish(job));
    }

    #[test]
    fn windows_after_filter_and_flat_map(
        setup in setup(), feed in feed(DISORDER), stage in windowing(),
    ) {
        let keep = |event: &Event| event.value % 3 != 0;
        let copies = |event: Event| (0..event.value & 3).map(move |n| Event { value: event.value + n, ..event });
        let (job, all) = (setup.job(), feed.run());
        let kept = all.flat_map(|&event| Some(event).filter(keep));
        let events = setup.read(&job, &feed).filter(keep).flat_map(copies);
        let check = stage.last(events, &kept.flat_map(|&event| copies(event)));
        let report = finish(job);
        check(&report);
        let dropped = all.records().count() - kept.records().count();
        prop_assert_eq!(report.counts("filter-0").unwrap().filtered, dropped as u64);
    }

    #[test]
    fn two_stages_in_a_row(
        setup in setup(), feed in feed(DISORDER), first in windowing(), second in windowing(),
    ) {
        let (job, expected) = (setup.job(), first.model(&feed.run()));
        let (results, late) = first.engine(setup.read(&job, &feed));
        let (results, late) = (results.named("first").map(|r| pass_on(&r)), late.collect());
        let check = second.last(results, &expected.results.map(pass_on));
        let report = finish(job);
        check_accounts(&report, "first", late.take(), &expected);
        check(&report);
    }

    #[test]
    fn three_stages_in_a_row(
        setup in setup(), feed in feed(DISORDER), stages in [windowing(), windowing(), windowing()],
    ) {
        let job = setup.job();
        let (mut events, mut run) = (setup.read(&job, &feed), feed.run());
        for stage in &stages[..2] {
            events = stage.engine(events).0.map(|result| pass_on(&result));
            run = stage.model(&run).results.map(pass_on);
        }
        let check = stages[2].last(events, &run);
        check(&finish(job));
    }

    #[test]
    fn union_and_fork(
        setup in setup(), feeds in [feed(DISORDER), feed(DISORDER)],
        stages in [windowing(), windowing()],
    ) {
        let (job, run) = (setup.job(), model::read(&feeds.each_ref()).map(|&(_, event)| event));
        let (one, other) = setup.read(&job, &feeds[0]).union(setup.read(&job, &feeds[1])).fork();
        let (results, check) = (stages[0].engine(one).0.collect(), stages[1].last(other, &run));
        check(&finish(job));
        prop_assert_eq!(rows(&results.take()), rows(stages[0].model(&run).results.records()));
    }

    #[test]
    fn results_and_late_records_come_in_order_on_request(
        setup in setup(), feed in feed(DISORDER), stage in windowing(),
    ) {
        let (job, expected) = (setup.job(), stage.model(&feed.run()));
        let (results, late) = stage.engine(setup.read(&job, &feed));
        let (results, late) = (results.ordered().collect(), late.in_read_order().collect());
        finish(job);
        prop_assert_eq!(results.take(), Vec::from_iter(expected.results.records().cloned()));
        prop_assert_eq!(late.take(), expected.late);
    }

    #[test]
    fn window_joins(
        setup in setup(), feeds in [feed(DISORDER), feed(DISORDER)], shape in shape(),
        lateness in lateness(),
    ) {
        let job = setup.job();
        let [left, right] = feeds.each_ref().map(|feed| setup.read(&job, feed).key_by(|e| e.key));
        let mut windowed = left.connect(right).window(shape.windows()).allowed_lateness(millis(lateness));
        let late = unsided(windowed.late());
        let pairs = windowed.join(|left, right| (left.value, right.value)).collect();
        let report = finish(job);

        // The model's windows hold one type, so each value's lowest bit keeps its side.
        let sided = |&(side, e): &(usize, Event)| Event { value: 2 * e.value + side as i64, ..e };
        let mut expected = model::windows(&model::read(&feeds.each_ref()).map(sided), shape, lateness);
        expected.late.iter_mut().for_each(|late| late.record.value >>= 1);
        let mut expected_pairs = Vec::new();
        for Windowed { key, window, value, firing } in expected.results.records() {
            let side = |side| value.iter().filter(move |e| e.value & 1 == side).map(|e| e.value >> 1);
            for left in side(0) {
                expected_pairs.extend(side(1).map(|right| (*key, *window, *firing, (left, right))));
            }
        }
        prop_assert_eq!(rows(&pairs.take()), sorted(expected_pairs));
        check_accounts(&report, "window-0", late.take(), &expected);
    }

    #[test]
    fn interval_joins_and_windows_of_their_pairs(
        setup in setup(), feeds in [feed(DISORDER), feed(DISORDER)], lower in -12..8_i64,
        width in 0..12_i64, second in windowing(),
    ) {
        let (job, interval) = (setup.job(), lower..=lower + width);
        let expected = model::interval_join(&model::read(&feeds.each_ref()), interval.clone());
        let [left, right] = feeds.each_ref().map(|feed| setup.read(&job, feed).key_by(|e| e.key));
        let mut both = left.connect(right);
        let late = unsided(both.late());
        let (pairs, onward) = both.interval_join(interval, |&left, &right| (left, right)).fork();
        let pairs = pairs.collect();
        let check = second.last(onward.map(|pair| pair_up(&pair)), &expected.results.map(pair_up));
        let report = finish(job);
        prop_assert_eq!(sorted(pairs.take()), sorted(expected.results.records().copied()));
        check_accounts(&report, "join-0", late.take(), &expected);
        check(&report);
    }
}
