//! Dedup gives the records of the canonical run, and accounts for the others.

use std::time::Duration;

use proptest::prelude::*;
use weirline::{
    Change::{self, Insert, Retract},
    ConfigError, Error, Job, KeyOf, KeyedStream, Stream, Watermarks, millis, secs, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    model::{self, Duplicates, Event},
    restart::Ledger,
};

use crate::{by_key, sorted};

/// What is a duplicate, and whether the last is kept.
fn kind() -> impl Strategy<Value = (Duplicates, bool)> {
    prop_oneof![
        1 => Just((Duplicates::Always, false)),
        2 => (1..30_i64).prop_map(|limit| (Duplicates::Within(limit), false)),
        4 => ((1..30_i64).prop_map(Duplicates::Per), any::<bool>()),
    ]
}

fn keyed<M>(
    events: Stream<Event, M>,
    by_time: bool,
) -> KeyedStream<Event, impl KeyOf<Event, Key = u8>, M> {
    let keyed = events.key_by(|event| event.key);
    if by_time { keyed.in_time_order() } else { keyed }
}

proptest! {
    #![proptest_config(cases(96))]

    #[test]
    fn dedup_follows_the_canonical_run(
        feed in feed(40), (duplicates, keeps_last) in kind(), by_time: bool, restarts in restarts(),
    ) {
        let (kept, late) = (Ledger::default(), Ledger::default());
        let report = across_restarts(&restarts, [&feed], |[events]| {
            let mut keyed = keyed(events, by_time);
            keyed.late().sink(late.clone());
            let unique = match duplicates {
                Duplicates::Always => keyed.dedup_first(),
                Duplicates::Within(limit) => keyed.dedup_first_within(millis(limit as u64)),
                Duplicates::Per(period) if keeps_last => keyed.dedup_last_per(millis(period as u64)),
                Duplicates::Per(period) => keyed.dedup_first_per(millis(period as u64)),
            };
            unique.named("dedup").sink(kept.clone());
        });
        let expected = model::dedup(&feed.run(), duplicates, keeps_last, by_time);
        prop_assert_eq!(sorted(kept.rows()), sorted(expected.results.records().copied()));
        let late_rows = |late: &[weirline::Late<Event>]| sorted(late.iter().map(|late| (late.record, late.watermark)));
        prop_assert_eq!(late_rows(&late.rows()), late_rows(&expected.late));

        let counts = report.counts("dedup").unwrap();
        let (kept, late) = (kept.rows().len() as u64, expected.late.len() as u64);
        prop_assert_eq!((counts.accepted, counts.filtered, counts.late), (kept, expected.received - kept - late, late));
        prop_assert_eq!(report.discarded().entries, 0);
    }
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn each_record_retracts_the_one_before(feed in feed(40), by_time: bool, restarts in restarts()) {
        let changes = Ledger::default();
        across_restarts(&restarts, [&feed], |[events]| {
            keyed(events, by_time).dedup_last().sink(changes.clone());
        });
        let expected = model::last_records(&feed.run(), by_time);
        let expected = by_key(expected.results.records().copied(), |change| change.row().key);
        prop_assert_eq!(by_key(changes.rows(), |change| change.row().key), expected);
    }
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn a_key_that_outlives_its_time_to_live_starts_afresh(
        feed in feed(40), time_to_live in 1..30_i64, keeps_last: bool, by_time: bool, restarts in restarts(),
    ) {
        let (changes, late) = (Ledger::default(), Ledger::default());
        across_restarts(&restarts, [&feed], |[events]| {
            let mut keyed = keyed(events, by_time).time_to_live(millis(time_to_live as u64));
            keyed.late().map(|late| late.record).sink(late.clone());
            let unique = if keeps_last { keyed.dedup_last() } else { keyed.dedup_first().map(Insert) };
            unique.sink(changes.clone());
        });
        let expected = model::expiring_dedup(&feed.run(), time_to_live, keeps_last, by_time);
        let key = |change: &Change<Event>| change.row().key;
        prop_assert_eq!(by_key(changes.rows(), key), by_key(expected.results.records().copied(), key));
        prop_assert_eq!(sorted(late.rows()), sorted(expected.late.iter().map(|late| late.record)));
    }
}

const TWO_HOURS: i64 = 7_200_000;

/// One key, under a watermark that keeps up with `times` or stays behind them all.
fn one_key(
    job: &Job,
    times: &[i64],
    keeps_up: bool,
) -> KeyedStream<i64, impl KeyOf<i64, Key = ()> + use<>> {
    let time = |&time: &i64| time;
    let watermarks = if keeps_up { Watermarks::ascending(time) } else { Watermarks::at_end(time) };
    job.read([source::collection(times.to_vec())], watermarks).key_by(|_| ())
}

#[test]
fn a_limit_of_a_minute_keeps_a_record_two_hours_later() {
    for keeps_up in [true, false] {
        let job = Job::new();
        let keyed = || one_key(&job, &[0, 40_000, 80_000, TWO_HOURS], keeps_up);
        let within = keyed().dedup_first_within(secs(60)).collect();
        let living = keyed().time_to_live(secs(60)).dedup_first().collect();
        finish(job);
        assert_eq!(within.take(), [0, 80_000, TWO_HOURS]);
        assert_eq!(living.take(), [0, TWO_HOURS]);
    }
}

#[test]
fn a_last_record_that_expires_is_retracted() {
    let job = Job::new();
    let changes =
        one_key(&job, &[0, TWO_HOURS], true).time_to_live(secs(60)).dedup_last().collect();
    finish(job);
    assert_eq!(changes.take(), [Insert(0), Retract(0), Insert(TWO_HOURS)]);
}

#[test]
fn duplicates_are_found_at_both_ends_of_time() {
    let (job, times) = (Job::new(), [i64::MIN, i64::MIN, i64::MAX, i64::MAX]);
    let within = one_key(&job, &times, false).dedup_first_within(secs(1)).collect();
    let last = one_key(&job, &times, false).dedup_last_per(secs(1)).collect();
    finish(job);
    assert_eq!(within.take(), [i64::MIN, i64::MAX]);
    assert_eq!(last.take(), [i64::MIN, i64::MAX]);
}

#[test]
fn a_limit_or_period_of_zero_is_refused() {
    let (within, per) = (Job::new(), Job::new());
    one_key(&within, &[], true).dedup_first_within(Duration::ZERO).for_each(drop);
    one_key(&per, &[], true).dedup_last_per(Duration::ZERO).for_each(drop);
    assert!(matches!(within.spawn(), Err(Error::Config(ConfigError::Zero("a dedup's limit")))));
    assert!(matches!(per.spawn(), Err(Error::Config(ConfigError::Zero("a dedup's period")))));
}

#[test]
fn a_period_takes_no_time_to_live() {
    let job = Job::new();
    one_key(&job, &[], true).time_to_live(secs(1)).dedup_last_per(secs(60)).for_each(drop);
    let refusal = job.spawn().unwrap_err().to_string();
    assert!(refusal.contains("a time to live does not apply to a dedup"), "{refusal}");
}
