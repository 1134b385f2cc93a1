//! Interval joins, joins with a time to live or none, and as-of joins.

use std::ops::RangeInclusive;

use proptest::{option, prelude::*};
use weirline::{
    ConfigError, Durable, Either, Error, Interval, Job, KeyOf, KeyedStream, Late, ManualClock,
    Stream, Watermarks, millis, secs, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    model::{self, Event, Feed, Pair, Promise, Stage},
    restart::Ledger,
};

use crate::outputs::{Outputs, note_order, sorted};

#[derive(Clone, Debug)]
enum Join {
    Interval(RangeInclusive<i64>, [bool; 2]),
    TimeToLive(Option<i64>),
    /// The tolerance, and whether it is a left join.
    AsOf(Option<i64>, bool),
}

fn join() -> impl Strategy<Value = Join> {
    let interval = (-20..12_i64, 0..20_i64).prop_map(|(lower, width)| lower..=lower + width);
    prop_oneof![
        4 => (interval, any::<[bool; 2]>()).prop_map(|(interval, keeps)| Join::Interval(interval, keeps)),
        2 => option::weighted(0.7, 1..20_i64).prop_map(Join::TimeToLive),
        3 => (option::of(0..20_i64), any::<bool>()).prop_map(|(within, left)| Join::AsOf(within, left)),
    ]
}

fn connect<M>(
    [left, right]: [Stream<Event, M>; 2],
) -> KeyedStream<Either<Event, Event>, impl KeyOf<Either<Event, Event>, Key = u8>, M> {
    left.key_by(|event| event.key).connect(right.key_by(|event| event.key))
}

impl Join {
    fn engine(
        &self,
        sides: [Stream<Event, Durable>; 2],
        late: &Ledger<Late<Event>>,
    ) -> Stream<Pair, Durable> {
        let mut both = connect(sides);
        let unsided = |Late { record, time, watermark }| Late {
            record: Either::into_inner(record),
            time,
            watermark,
        };
        both.late().map(unsided).sink(late.clone());
        let duration = |length: Option<i64>| length.map(|length| millis(length as u64));
        let pair = |&l: &Event, &r: &Event| (Some(l), Some(r));
        let results = match self.clone() {
            Self::Interval(range, [false, false]) => both.interval_join(range, pair),
            Self::Interval(range, [true, false]) => {
                both.left_interval_join(range, |&l, r| (Some(l), r.copied()))
            }
            Self::Interval(range, [false, true]) => {
                both.right_interval_join(range, |l, &r| (l.copied(), Some(r)))
            }
            Self::Interval(range, [true, true]) => {
                both.full_interval_join(range, |l, r| (l.copied(), r.copied()))
            }
            Self::TimeToLive(life) => {
                duration(life).into_iter().fold(both, KeyedStream::time_to_live).join(pair)
            }
            Self::AsOf(within, false) => {
                both.as_of_join(duration(within), |l, &r| (Some(l), Some(r)))
            }
            Self::AsOf(within, true) => {
                both.left_as_of_join(duration(within), |l, r| (Some(l), r.copied()))
            }
        };
        results.named("join")
    }

    fn model(&self, feeds: &[Feed; 2]) -> Stage<(i64, Pair)> {
        let run = model::read(&feeds.each_ref());
        match self.clone() {
            Self::Interval(range, keeps) => model::outer_interval_join(&run, range, keeps),
            Self::TimeToLive(life) => {
                let Stage { results, late, received, in_no_window } =
                    model::join_within(&run, life);
                let results = results.map(|&(l, r)| (l.time.max(r.time), (Some(l), Some(r))));
                Stage { results, late, received, in_no_window }
            }
            Self::AsOf(within, is_left) => {
                let Stage { results, late, received, in_no_window } =
                    model::as_of_join(&run, within);
                let results = results
                    .flat_map(|&(l, r)| (is_left || r.is_some()).then_some((l.time, (Some(l), r))));
                Stage { results, late, received, in_no_window }
            }
        }
    }
}

fn as_event((left, right): Pair) -> Event {
    let value = |event: Option<Event>| event.map_or(1000, |event| event.value);
    Event { value: 4000 * value(left) + value(right), ..left.or(right).unwrap() }
}

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn joins_give_the_results_and_late_records_of_the_model(
        feeds in [feed(40), feed(40)], join in join(), restarts in restarts(),
    ) {
        let outputs = Outputs::new();
        let report = across_restarts(&restarts, feeds.each_ref(), |sides| {
            join.engine(sides, &outputs.late).with_time().sink(outputs.results.clone());
        });
        outputs.check(&report, "join", &join.model(&feeds));
    }
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn a_later_function_sees_a_joins_results_in_one_order(
        feeds in [feed(40), feed(40)], join in join(), runs in [restarts(), restarts()],
    ) {
        let [one, other] = runs.map(|restarts| {
            let (seen, late) = (Ledger::default(), Ledger::default());
            across_restarts(&restarts, feeds.each_ref(), |sides| {
                note_order(join.engine(sides, &late).map(as_event), &seen);
            });
            seen.rows()
        });
        prop_assert_eq!(&one, &other);
        prop_assert_eq!(sorted(one), sorted(join.model(&feeds).results.records().map(|it| as_event(it.1))));
    }
}

fn full_join(feeds: &[Feed; 2], interval: RangeInclusive<i64>) -> Vec<Pair> {
    // On this clock no time is suspect.
    let job = Job::new().workers(1).clock(ManualClock::at(i64::MAX));
    let sides = feeds.each_ref().map(|feed| {
        let watermarks =
            Watermarks::bounded(|event: &Event| event.time, millis(feed.promise.bound));
        job.read(feed.partitions.iter().cloned().map(source::collection), watermarks)
    });
    let pairs =
        connect(sides).full_interval_join(interval, |l, r| (l.copied(), r.copied())).collect();
    finish(job);
    sorted(pairs.take())
}

/// The pairs and lone records of two feeds that have no late record.
fn plain_full_join(feeds: &[Feed; 2], interval: RangeInclusive<i64>) -> Vec<Pair> {
    let [lefts, rights] = feeds.each_ref().map(|feed| feed.partitions.concat());
    let interval = i128::from(*interval.start())..=i128::from(*interval.end());
    let fits = |l: &Event, r: &Event| {
        l.key == r.key && interval.contains(&(r.time as i128 - l.time as i128))
    };
    let mut pairs = Vec::new();
    for left in &lefts {
        let partners = rights.iter().filter(|right| fits(left, right));
        pairs.extend(partners.map(|&right| (Some(*left), Some(right))));
    }
    pairs.extend(
        lefts.iter().filter(|l| !rights.iter().any(|r| fits(l, r))).map(|&l| (Some(l), None)),
    );
    pairs.extend(
        rights.iter().filter(|r| !lefts.iter().any(|l| fits(l, r))).map(|&r| (None, Some(r))),
    );
    sorted(pairs)
}

fn one_partition(bound: u64, times: impl Iterator<Item = i64>, keys: i64) -> Feed {
    let events =
        times.zip(0..).map(|(time, value)| Event { key: (value % keys) as u8, time, value });
    Feed { partitions: vec![events.collect()], promise: Promise { bound, every: 1 } }
}

/// Small cases never grow the index, narrow its cells, compact its rows or find very many pairs at once.
#[test]
fn long_inputs_with_a_hot_key_bursts_and_a_wild_time() {
    let steady = |from: i64| (0..3000).map(move |n| from + n / 3);
    let with_spike = steady(0).map(|time| if time == 5 { time + 2_000_000_000 } else { time });
    let with_spike = with_spike.enumerate().filter(|&(n, _)| !(16..18).contains(&n)).map(|it| it.1);
    let cases = [
        ([one_partition(0, with_spike, 7), one_partition(0, steady(0), 5)], -3..=9),
        ([one_partition(0, steady(990), 1), one_partition(0, steady(0), 1)], 0..=100_000),
        (
            [5000, 4999]
                .map(|first| one_partition(0, (0..2000).map(move |n| first + n / 1990 * 2), 1)),
            1..=100_000,
        ),
        (
            [one_partition(0, steady(0).take(600), 1), one_partition(0, steady(0).take(600), 1)],
            -150..=150,
        ),
    ];
    for (feeds, interval) in cases {
        assert!(full_join(&feeds, interval.clone()) == plain_full_join(&feeds, interval));
    }
}

#[test]
fn times_and_bounds_at_the_ends_of_their_range() {
    let times = [i64::MIN + 1, i64::MIN + 2, -1, 0, i64::MAX - 1, i64::MAX];
    let feeds = [0, 1].map(|_| one_partition(0, times.into_iter(), 1));
    let (least, most) = (i64::MIN, i64::MAX);
    for interval in [least..=most, least..=least + 1, most - 1..=most, 0..=most, 1..=2, -2..=-1] {
        assert_eq!(full_join(&feeds, interval.clone()), plain_full_join(&feeds, interval));
    }
}

#[test]
fn bounds_can_be_durations_and_must_leave_an_interval() {
    let millis_of = |interval: Interval| interval.millis().unwrap();
    assert_eq!(millis_of(Interval::within(secs(1))), -1000..=1000);
    assert_eq!(millis_of(Interval::around(millis(1), millis(2))), -1..=2);
    assert_eq!(millis_of(Interval::before(millis(1)..=millis(2))), -2..=-1);
    assert_eq!(millis_of((millis(1)..=millis(2)).into()), 1..=2);

    let job = Job::new();
    let read =
        || job.read([source::collection([1])], Watermarks::ascending(|&t: &i64| t)).key_by(|_| ());
    read().connect(read()).left_interval_join(secs(2)..=secs(1), |_, _| ()).for_each(drop);
    assert!(matches!(job.run(), Err(Error::Config(ConfigError::EmptyInterval(2000, 1000)))));
}
