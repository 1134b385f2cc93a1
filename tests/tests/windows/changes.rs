//! Window results as changes add up in a later stage.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use weirline::{Change, Count, Job, Net, Sessions, Tumbling, Watermarks, Windowed, millis, source};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    restart::Ledger,
};

use crate::jobs::{DISORDER, Row, Windowing, in_time, keyed, triggered, usual};

/// The rows that remain. Each retraction must come after its insertion.
fn table(changes: Vec<Change<Row>>) -> BTreeSet<Row> {
    let mut rows = BTreeSet::new();
    for change in changes {
        match change {
            Change::Insert(row) => assert!(rows.insert(row)),
            Change::Retract(row) => assert!(rows.remove(&row), "{row:?} was not there"),
        }
    }
    rows
}

#[test]
fn a_roll_up_over_late_updates_counts_each_record_once() {
    let job = Job::new();
    let visits = [('a', 1), ('a', 2), ('b', 11), ('a', 3), ('a', 4)];
    let visits = job.read([source::collection(visits)], Watermarks::ascending(|v: &(_, i64)| v.1));
    let tens = visits.key_by(|visit| visit.0).window(Tumbling::of(millis(10)));
    let counts = tens.allowed_lateness(millis(5)).aggregate_as_changes(Count);
    let hundreds = counts.key_by(|_| ()).window(Tumbling::of(millis(100)));
    let totals = hundreds.aggregate(Net::sum(|count: &Windowed<char, u64>| count.value));
    let totals = totals.map(|total| total.value).collect();
    finish(job);
    assert_eq!(totals.take(), [5]);
}

#[test]
fn a_session_retracts_those_that_it_swallows() {
    let job = Job::new();
    let times = job.read([source::collection([0, 18, 40, 9])], Watermarks::ascending(|&t: &i64| t));
    let sessions = times.key_by(|_| ()).window(Sessions::with_gap(millis(10)));
    let counts = sessions.allowed_lateness(millis(50)).aggregate_as_changes(Count);
    let changes =
        counts.map(|it| it.map(|row| (row.window.start, row.window.end, row.value))).collect();
    finish(job);
    let (first, second) = ((0, 10, 1), (18, 28, 1));
    let expected = [
        Change::Insert(first),
        Change::Insert(second),
        Change::Retract(first),
        Change::Retract(second),
        Change::Insert((0, 28, 3)),
        Change::Insert((40, 50, 1)),
    ];
    assert_eq!(changes.take(), expected);
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn changes_are_those_of_the_canonical_run(
        restarts in restarts(), feed in feed(DISORDER), windows in in_time(),
        firings in prop_oneof![2 => usual(), 1 => triggered()],
    ) {
        let rows = table(Windowing { windows, firings, as_changes: true }.check(&restarts, &feed));
        let windows = BTreeSet::from_iter(rows.iter().map(|row| (row.0, row.1)));
        prop_assert_eq!(windows.len(), rows.len(), "a window has one row");
    }

    /// The later stage gives changes too, so that its own late updates can be added up.
    #[test]
    fn a_later_window_with_the_same_lateness_takes_every_change(
        restarts in restarts(), feed in feed(DISORDER), windows in in_time(),
        firings in prop_oneof![2 => usual(), 1 => triggered()], size in 1..30_i64,
        in_time_order in prop::bool::weighted(0.3),
    ) {
        let (changes, totals, late) = (Ledger::default(), Ledger::default(), Ledger::default());
        across_restarts(&restarts, [&feed], |[events]| {
            let keyed = if in_time_order { keyed(events).in_time_order() } else { keyed(events) };
            let (first, onward) = Windowing { windows, firings, as_changes: true }.engine(keyed).0.fork();
            first.sink(changes.clone());
            let later = onward.key_by(|_| ()).window(Tumbling::of(millis(size as u64)));
            let mut later = later.allowed_lateness(millis(windows.1));
            later.late().sink(late.clone());
            let records = later.aggregate_as_changes(Net::sum(|row: &Row| row.3.len() as i64));
            records.map(|total| (total.row().window.start, total.weight() * total.row().value)).sink(totals.clone());
        });
        prop_assert_eq!(late.rows(), []);
        let mut surplus = BTreeMap::<i64, i64>::new();
        for (start, records) in totals.rows() {
            *surplus.entry(start).or_default() += records;
        }
        for (_, window, _, values) in table(changes.rows()) {
            let start = (window.end - 1).div_euclid(size) * size;
            *surplus.entry(start).or_default() -= values.len() as i64;
        }
        prop_assert!(surplus.values().all(|&records| records == 0), "{surplus:?}");
    }
}
