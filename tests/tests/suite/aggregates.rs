//! The built-in aggregates give one answer, however their records are shared out and merged.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::{collection::vec, prelude::*, sample::Index};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::tempdir;
use weirline::{
    Aggregate, Bookmark, Checkpoints, Count, First, Job, Last, Max, Min, Sliding, Sum, Tumbling,
    Variance, Watermarks, aggregate::Number, millis, source,
};
use weirline_operators::Failure;
use weirline_tests::{
    arbitrary::cases,
    finish,
    merging::{cuts, result},
};

/// The sum, or `None` if it fails as one that overflows.
fn sum<V>(values: &[V], cuts: &[Index]) -> Option<V>
where
    V: Number<Total: Serialize + DeserializeOwned>,
{
    let sum = catch_unwind(AssertUnwindSafe(|| result(Sum::of(|value: &V| *value), values, cuts)));
    let cause = |payload| Failure::caught(payload).unwrap().0.to_string();
    sum.map_err(|payload| assert_eq!(cause(payload), "a sum overflowed")).ok()
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn first_and_last_go_by_time_and_then_by_value(
        records in vec((0..4_i64, "[a-d]"), 1..12), cuts in cuts(),
    ) {
        let (time, value) = (|r: &(i64, String)| r.0, |r: &(i64, String)| r.1.clone());
        let got = result((First::of(time, value), Last::of(time, value)), &records, &cuts);
        let (first, last) = (records.iter().min().unwrap(), records.iter().max().unwrap());
        prop_assert_eq!(got, (value(first), value(last)));
    }

    #[test]
    fn a_signed_sum_overflows_only_if_its_true_total_does(
        values in vec(prop_oneof![Just(i64::MIN), Just(i64::MAX), -2..3_i64, any::<i64>()], 1..9),
        cuts in cuts(),
    ) {
        let total: i128 = values.iter().copied().map(i128::from).sum();
        prop_assert_eq!(sum(&values, &cuts), total.try_into().ok());
        let values = Vec::from_iter(values.iter().map(|value| (value >> 48) as i16));
        let total: i128 = values.iter().copied().map(i128::from).sum();
        prop_assert_eq!(sum(&values, &cuts), total.try_into().ok());
    }

    #[test]
    fn variance_keeps_its_digits_far_from_zero(
        base in prop_oneof![Just(0), Just(1_000_000_000_000_000_i64)],
        steps in vec(-20..20_i64, 2..60), cuts in cuts(),
    ) {
        let spread = result(Variance::of(move |step: &i64| base + step), &steps, &cuts);
        let (n, sum) = (steps.len() as i64, steps.iter().sum::<i64>());
        let scaled = (n * steps.iter().map(|step| step * step).sum::<i64>() - sum * sum) as f64;
        let (sample, population) = (scaled / (n * (n - 1)) as f64, scaled / (n * n) as f64);
        let close = |got: f64, exact: f64| (got - exact).abs() <= 1e-13 * exact;
        prop_assert!(close(spread.variance().unwrap(), sample));
        prop_assert!(close(spread.std_dev().unwrap(), sample.sqrt()));
        prop_assert!(close(spread.population_variance(), population));
        prop_assert!(close(spread.population_std_dev(), population.sqrt()));
    }
}

#[test]
fn a_tie_in_time_passes_over_nan() {
    for records in [[f64::NAN, 2.0, 1.0], [1.0, 2.0, f64::NAN]] {
        let ends = (First::of(|_: &f64| 0, f64::clone), Last::of(|_: &f64| 0, f64::clone));
        assert_eq!(result(ends, &records, &[]), (1.0, 2.0));
    }
}

#[test]
fn one_number_has_no_sample_variance_and_equal_numbers_have_exactly_0() {
    let spread = |numbers: &[f64]| result(Variance::of(f64::clone), numbers, &[]);
    assert_eq!((spread(&[0.1]).variance(), spread(&[0.1]).population_variance()), (None, 0.0));
    assert_eq!(spread(&[0.1; 7]).variance(), Some(0.0));
    assert!(spread(&[1.0, f64::INFINITY]).population_variance().is_nan());
}

#[test]
fn sums_of_every_width_come_back_from_beyond_their_range() {
    assert_eq!(sum(&[100_i8, 100, -100], &[]), Some(100));
    assert_eq!(sum(&[i32::MIN, -1, 1], &[]), Some(i32::MIN));
    assert_eq!(sum(&[i128::MAX, i128::MAX, -i128::MAX], &[]), Some(i128::MAX));
    assert_eq!(sum(&[i128::MAX, 1], &[]), None);
    assert_eq!(sum(&[u8::MAX, 1], &[]), None);
}

#[test]
fn the_state_of_a_sum_is_stored_as_its_number() {
    fn both_ways<V>(value: V)
    where
        V: Number<Total: Serialize + DeserializeOwned> + Serialize + DeserializeOwned,
        V: PartialEq + std::fmt::Debug,
    {
        let sum = Sum::of(|value: &V| *value);
        assert_eq!(sum.finish(Bookmark::of(&value).unwrap().read().unwrap()), value);
        assert_eq!(Bookmark::of(&sum.create(&value)).unwrap().read::<V>().unwrap(), value);
    }
    both_ways(i8::MIN);
    both_ways(i16::MIN);
    both_ways(i32::MAX);
    both_ways(i64::MIN);
    both_ways(-300_isize);
    both_ways(i128::MAX);
    both_ways(u64::MAX);
    both_ways(0.5);
}

#[test]
fn a_windows_sum_may_pass_through_an_overflow() {
    let (job, values) = (Job::new(), [-5, i64::MAX, 5, -5]);
    let times = job.read([source::collection(0..4)], Watermarks::ascending(|&time: &i64| time));
    let windows = times.key_by(|_| ()).window(Sliding::of(millis(4), millis(3)));
    let sums = windows.aggregate(Sum::of(move |&time: &i64| values[time as usize]));
    let sums = sums.map(|sum| sum.value).collect();
    let times = job.read([source::collection([1, 2, 0])], Watermarks::at_end(|&time: &i64| time));
    let windows = times.key_by(|_| ()).window(Tumbling::of(millis(3)));
    let whole = windows.aggregate(Sum::of(move |&time: &i64| values[time as usize])).collect();
    finish(job);
    assert_eq!((sums.take(), whole.take()[0].value), (vec![-5, i64::MAX - 5, -5], i64::MAX));
}

#[test]
fn a_migration_names_the_state_of_a_signed_sum_by_its_number() {
    let dir = tempdir().unwrap();
    let job = |version, checkpoints| {
        let job = Job::new().checkpoints(checkpoints);
        let (input, times) = job.input(Watermarks::ascending(|&time: &i64| time));
        let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
        let sums = windows.aggregate((Count, Sum::of(|time: &i64| -time)));
        let sums = sums.named("sums").version(version).map(|sum| sum.value).collect();
        let running = job.spawn().unwrap();
        input.send(3).unwrap();
        (input, running, sums)
    };
    let (_input, running, _) = job(0, Checkpoints::in_dir(dir.path()));
    running.stop();
    running.join().unwrap();
    let in_cents = |(count, sum): (u64, i64)| (count, sum * 100);
    let migrated =
        Checkpoints::in_dir(dir.path()).migrate("sums", 0, |(): ()| (), in_cents, |t: i64| t);
    let (_input, running, sums) = job(1, migrated);
    running.drain();
    running.join().unwrap();
    assert_eq!(sums.take(), [(2, -303)]);
}

#[test]
fn min_and_max_pass_over_a_nan_inside_a_value_in_either_order() {
    let (low, whole, high) = ((1, f64::NAN), (2, 0.0), (3, f64::NAN));
    for records in [[low, whole, high], [whole, high, low], [high, low, whole]] {
        let ends = (Min::of(|r: &(u8, f64)| *r), Max::of(|r: &(u8, f64)| *r));
        assert_eq!(result(ends, &records, &[]), (whole, whole));
    }
}
