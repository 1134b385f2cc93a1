//! The built-in aggregates give one answer, however their records are shared out and merged.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde::{Serialize, de::DeserializeOwned};
use weirline::{Aggregate, Bookmark, First, Last, Variance};
use weirline_tests::arbitrary::cases;

/// Folds the records in a tree whose shape `cuts` choose, storing and reading back each branch.
fn state<T, A>(aggregate: &A, records: &[T], cuts: &[Index]) -> A::State
where
    A: Aggregate<T, State: Serialize + DeserializeOwned>,
{
    let Some((cut, cuts)) = cuts.split_first().filter(|_| records.len() > 1) else {
        let mut state = aggregate.create(&records[0]);
        records[1..].iter().for_each(|record| aggregate.add(&mut state, record));
        return state;
    };
    let (left, right) = records.split_at(1 + cut.index(records.len() - 1));
    let mut merged = state(aggregate, right, cuts);
    let stored = Bookmark::of(&state(aggregate, left, cuts)).unwrap();
    aggregate.merge(&mut merged, stored.read().unwrap());
    merged
}

fn result<T, A>(aggregate: A, records: &[T], cuts: &[Index]) -> A::Output
where
    A: Aggregate<T, State: Serialize + DeserializeOwned>,
{
    aggregate.finish(state(&aggregate, records, cuts))
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..4)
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
