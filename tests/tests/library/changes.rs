//! `Net` aggregates cover the rows that remain, whether a retraction comes before or after its insertion.

use std::{cmp::Reverse, collections::BTreeSet, panic::catch_unwind};

use proptest::{collection::vec, prelude::*};
use weirline::{
    Aggregate,
    Change::{self, Insert, Retract},
    ConfigError, Net,
};
use weirline_operators::Failure;
use weirline_tests::{
    arbitrary::cases,
    merging::{cuts, result},
};

/// The rows that remain, in order, and changes that leave them, in any order.
fn changes() -> impl Strategy<Value = (Vec<u8>, Vec<Change<u8>>)> {
    (vec(0..20_u8, 0..8), vec(prop_oneof![0..20_u8, 200..=255_u8], 1..8)).prop_flat_map(
        |(mut remaining, retracted)| {
            remaining.sort();
            let mut changes = Vec::from_iter(remaining.iter().copied().map(Insert));
            changes.extend(retracted.into_iter().flat_map(|row| [Insert(row), Retract(row)]));
            (Just(remaining), Just(changes).prop_shuffle())
        },
    )
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn totals_cover_the_rows_that_remain((rows, changes) in changes(), cuts in cuts()) {
        let got = result((Net::count(), Net::sum(u8::clone), Net::mean(u8::clone)), &changes, &cuts);
        let sum: u8 = rows.iter().sum();
        let mean = (!rows.is_empty()).then(|| f64::from(sum) / rows.len() as f64);
        prop_assert_eq!(got, (rows.len() as i64, sum, mean));
    }

    #[test]
    fn ranks_cover_the_rows_that_remain((mut rows, changes) in changes(), cuts in cuts()) {
        let got = result((Net::min(u8::clone), Net::max(u8::clone), Net::distinct(u8::clone)), &changes, &cuts);
        let distinct = BTreeSet::from_iter(&rows).len() as u64;
        prop_assert_eq!(got, (rows.first().copied(), rows.last().copied(), distinct));

        rows.sort_by_key(|row| Reverse(row / 5));
        rows.truncate(3);
        prop_assert_eq!(result(Net::top_n(3, |row: &u8| row / 5, u8::clone), &changes, &cuts), rows);
    }
}

#[test]
fn a_retracted_float_leaves_no_trace() {
    let all = || (Net::sum(f64::clone), Net::min(f64::clone), Net::max(f64::clone));
    for wild in [1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
        let changes = [Insert(1.5), Insert(wild), Insert(2.0), Retract(wild)];
        assert_eq!(result(all(), &changes, &[]), (3.5, Some(1.5), Some(2.0)));
    }
    let (sum, min, max) = result(all(), &[Insert(f64::NAN), Insert(1.0)], &[]);
    assert_eq!((sum.is_nan(), min, max), (true, Some(1.0), Some(1.0)));
}

#[test]
fn rows_with_a_score_of_nan_are_told_apart() {
    let top = Net::top_n(3, |row: &(char, f64)| row.1, |row| row.0);
    let [a, b, c] = [('a', f64::NAN), ('b', f64::NAN), ('c', -1.0)];
    assert_eq!(result(top, &[Insert(a), Insert(b), Insert(c), Retract(a)], &[]), ['c', 'b']);
}

#[test]
fn an_unsigned_sum_below_zero_fails() {
    let failure = catch_unwind(|| result(Net::sum(u8::clone), &[Retract(1)], &[])).unwrap_err();
    let message = Failure::caught(failure).unwrap().0.to_string();
    assert_eq!(message, "a sum of changes is out of the range of its type");
}

#[test]
fn a_top_zero_is_refused() {
    let refusal = Net::top_n(0, u8::clone, u8::clone).check();
    assert_eq!(refusal, Err(ConfigError::Zero("the N of a top N")));
}
