//! Ranks, distinct counts and quantiles give one answer, however their records are merged.

use std::{cmp::Reverse, collections::BTreeSet};

use proptest::{collection::vec, prelude::*, sample::select};
use weirline::{
    Aggregate, AllTime, ApproxDistinct, ApproxQuantiles, ConfigError, Contents, Count, Distinct,
    Error, Filtered, Job, MaxBy, MinBy, Sliding, TopN, Watermarks, millis, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    merging::{cuts, result},
    model::Event,
    restart::{Ledger, ascending, on_demand},
};

type Row = (f64, u8);

fn rows() -> impl Strategy<Value = Vec<Row>> {
    vec((select(&[-1.0, 0.0, 2.5, f64::INFINITY, f64::NAN][..]), 0..5_u8), 1..14)
}

/// The values by `sign` times the score, then by value, with NaN last.
fn ranking(rows: &[Row], sign: f64) -> Vec<u8> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|&(score, value)| (score.is_nan(), (sign * score * 2.0) as i64, value));
    rows.iter().map(|row| row.1).collect()
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn ties_go_to_the_least_value_and_nan_is_last(rows in rows(), n in 1..6_usize, cuts in cuts()) {
        let (score, value) = (|row: &Row| row.0, |row: &Row| row.1);
        let (rising, falling) = (ranking(&rows, 1.0), ranking(&rows, -1.0));
        let ends = result((MinBy::of(score, value), MaxBy::of(score, value)), &rows, &cuts);
        prop_assert_eq!(ends, (rising[0], falling[0]));

        let lowest = TopN::of(n, |row: &Row| Reverse(row.0), value);
        let (top, bottom) = result((TopN::of(n, score, value), lowest), &rows, &cuts);
        prop_assert_eq!(top, &falling[..n.min(rows.len())]);
        prop_assert_eq!(bottom, &rising[..n.min(rows.len())]);
    }

    #[test]
    fn distinct_counts_each_value_that_passes_once(texts in vec("[a-e]{1,2}", 1..30), cuts in cuts()) {
        let is_short = |text: &String| text.len() == 1;
        let distinct = Distinct::of(String::clone);
        let (all, short) = result((distinct, Filtered::of(is_short, distinct)), &texts, &cuts);
        let expected = BTreeSet::from_iter(&texts);
        let expected_short = expected.iter().filter(|text| is_short(text)).count() as u64;
        prop_assert_eq!(all, expected.len() as u64);
        prop_assert_eq!(short, (expected_short > 0).then_some(expected_short));
    }
}

proptest! {
    #![proptest_config(cases(96))]

    /// The sizes lie on both sides of each change in how the sketch is kept.
    #[test]
    fn a_distinct_estimate_is_close_and_ignores_order(
        values in prop_oneof![vec(0..20_u32, 1..20), vec(0..900_u32, 300..700), vec(any::<u32>(), 1..5000)],
        cuts in cuts(),
    ) {
        let aggregate = ApproxDistinct::of(|value: &u32| *value);
        let distinct = Vec::from_iter(BTreeSet::from_iter(values.iter().copied()));
        let estimate = result(aggregate, &values, &cuts);
        prop_assert_eq!(estimate, result(aggregate, &distinct, &[]));
        let allowed = if distinct.len() <= 300 { 1 } else { distinct.len() as u64 / 15 };
        prop_assert!(estimate.abs_diff(distinct.len() as u64) <= allowed);
    }

    #[test]
    fn quantiles_are_close_and_ignore_order(
        numbers in vec(prop_oneof![40 => -50.0..1e4_f64, 1 => select(&[0.0, 1e300, f64::NAN, f64::INFINITY][..])], 8..400),
        error in select(&[0.001, 0.01, 0.37][..]),
        cuts in cuts(),
    ) {
        const QUANTILES: [f64; 5] = [0.0, 0.1, 0.5, 0.99, 1.0];
        let aggregate = ApproxQuantiles::of(QUANTILES, |number: &f64| *number).relative_error(error);
        let mut sorted = Vec::from_iter(numbers.iter().copied().filter(|number| number.is_finite()));
        sorted.sort_by(f64::total_cmp);
        let estimates = result(aggregate, &numbers, &cuts);
        prop_assert_eq!(estimates, result(aggregate, &sorted, &[]));
        for (quantile, estimate) in QUANTILES.into_iter().zip(estimates) {
            let exact = sorted[(quantile * (sorted.len() - 1) as f64) as usize];
            let allowed = if sorted.len() <= 64 || quantile.fract() == 0.0 { 0.0 } else { error };
            prop_assert!((estimate - exact).abs() <= allowed * exact.abs() * 1.000001);
        }
    }
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn windows_keep_every_aggregate_across_restarts(feed in feed(30), restarts in restarts()) {
        let (time, value) = (|event: &Event| event.time, |event: &Event| event.value);
        let sketches = (ApproxDistinct::of(value).precision(8), ApproxQuantiles::of([0.5, 0.9], value));
        let ranks = (MinBy::of(value, time), MaxBy::of(time, Event::clone), TopN::of(3, value, time));
        let even = Filtered::of(|event: &Event| event.value % 2 == 0, Count);
        let aggregate = (sketches, ranks, Distinct::of(time), even);

        let ledger = Ledger::default();
        across_restarts(&restarts, [&feed], |[events]| {
            let windows = events.key_by(|_| ()).window(Sliding::of(millis(120), millis(40)));
            let results = windows.aggregate((aggregate, Contents::of(Event::clone, |all| all)));
            results.map(|result| result.value).sink(ledger.clone());
        });
        for (got, contents) in ledger.rows() {
            prop_assert_eq!(got, result(aggregate, &contents, &[]));
        }
    }
}

#[test]
fn a_distinct_estimate_is_the_same_in_every_process() {
    let values = Vec::from_iter(0..100_000_u64);
    assert_eq!(result(ApproxDistinct::of(|value: &u64| *value), &values, &[]), 102_878);
}

#[test]
fn quantiles_of_no_finite_number_are_nan() {
    let median = ApproxQuantiles::of([0.5], |number: &f64| *number);
    assert!(result(median, &[f64::NAN, f64::INFINITY], &[])[0].is_nan());
}

#[test]
fn rolling_aggregates_check_their_settings_too() {
    let (by_time, by_rows) = (Job::new(), Job::new());
    let keyed = |job: &Job| {
        job.read([source::collection([1])], Watermarks::ascending(i64::clone)).key_by(|_| ())
    };
    let top_zero = TopN::of(0, i64::clone, i64::clone);
    keyed(&by_time).rolling(millis(1), top_zero).for_each(drop);
    keyed(&by_rows).rolling_rows(1, top_zero).for_each(drop);
    for job in [by_time, by_rows] {
        assert!(matches!(job.spawn(), Err(Error::Config(ConfigError::Zero("the N of a top N")))));
    }
}

#[test]
fn a_checkpoint_of_an_aggregate_with_other_settings_is_refused() {
    for stage in ["window", "running", "rolling", "rolling rows"] {
        let dir = tempfile::tempdir().unwrap();
        let run = |precision, error, n| {
            let distinct =
                Filtered::of(|_| true, ApproxDistinct::of(i64::clone).precision(precision));
            let median = ApproxQuantiles::of([0.5], i64::clone).relative_error(error);
            let aggregate = (distinct, median, TopN::of(n, i64::clone, i64::clone));
            let job = Job::new().checkpoints(on_demand(&dir));
            let keyed = job.read([source::collection([1])], ascending()).key_by(|_| ());
            match stage {
                "window" => keyed.window(AllTime).aggregate(aggregate).for_each(drop),
                "running" => keyed.running(millis(1)).aggregate(aggregate).for_each(drop),
                "rolling" => keyed.rolling(millis(1), aggregate).for_each(drop),
                _ => keyed.rolling_rows(1, aggregate).for_each(drop),
            }
            job.run().map(drop).map_err(|error| error.to_string())
        };
        assert_eq!((run(8, 0.1, 2), run(8, 0.1, 2)), (Ok(()), Ok(())));
        for (result, setting) in [
            (run(12, 0.1, 2), "precision 12"),
            (run(8, 0.01, 2), "relative error 0.01"),
            (run(8, 0.1, 3), "top 3"),
        ] {
            assert!(result.as_ref().is_err_and(|it| it.contains(setting)), "{stage}: {result:?}");
        }
    }
}

#[test]
fn bad_settings_are_refused_before_the_job_starts() {
    fn refusal(aggregate: impl Aggregate<i64>) -> ConfigError {
        let job = Job::new();
        let times = job.read([source::collection([1])], Watermarks::ascending(|&time: &i64| time));
        times.key_by(|_| ()).window(AllTime).aggregate((Count, aggregate)).for_each(drop);
        match job.spawn() {
            Err(Error::Config(error)) => error,
            other => panic!("{other:?}"),
        }
    }
    let time = |&time: &i64| time;
    assert_eq!(refusal(TopN::of(0, time, time)), ConfigError::Zero("the N of a top N"));
    let messages = [
        refusal(Filtered::of(|_| true, ApproxDistinct::of(time).precision(3))),
        refusal(ApproxQuantiles::of([0.5, 99.0], time)),
        refusal(ApproxQuantiles::of([0.5], time).relative_error(f64::NAN)),
    ];
    assert_eq!(
        messages.map(|error| error.to_string()),
        [
            "the precision of a distinct count must be from 4 to 21, not 3",
            "a quantile must be from 0 to 1, not 99",
            "the relative error of quantiles must be from 0.001 to 0.5, not NaN",
        ]
    );
}
