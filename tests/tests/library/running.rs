//! Running aggregates give the updates of the canonical run, and their changes add up.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use proptest::{option, prelude::*};
use weirline::{
    Change::{self, Insert, Retract},
    ConfigError, Contents, Count, Durable, Error, Job, KeyOf, Max, Net, RunningStream, Stream, Sum,
    TopN, Update, Watermarks, millis, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    model::{self, Event, Snapshot},
    restart::Ledger,
};

use crate::{by_key, sorted};

#[derive(Clone, Copy, Debug)]
struct Settings {
    interval: i64,
    time_to_live: Option<i64>,
    by_time: bool,
}

fn settings() -> impl Strategy<Value = Settings> {
    (1..25_i64, option::of(1..20_i64), prop::bool::weighted(0.2))
        .prop_map(|(interval, time_to_live, by_time)| Settings { interval, time_to_live, by_time })
}

impl Settings {
    fn running(
        self,
        events: Stream<Event, Durable>,
    ) -> RunningStream<Event, impl KeyOf<Event, Key = u8>, Durable> {
        let mut keyed = events.key_by(|event| event.key);
        if let Some(time_to_live) = self.time_to_live {
            keyed = keyed.time_to_live(millis(time_to_live as u64));
        }
        if self.by_time {
            keyed = keyed.in_time_order();
        }
        keyed.running(millis(self.interval as u64))
    }
}

/// The changes that lead from each snapshot's table to the next, each with its time.
fn differences<K: Ord + Clone, V: PartialEq + Clone>(
    snapshots: &[Snapshot],
    table: impl Fn(&BTreeMap<u8, Vec<Event>>) -> BTreeMap<K, V>,
) -> Vec<(i64, Change<(K, V)>)> {
    let (mut changes, mut old) = (Vec::new(), BTreeMap::new());
    for (as_of, keys) in snapshots {
        let new = table(keys);
        let missing = |from: &BTreeMap<K, V>, other: &BTreeMap<K, V>| {
            Vec::from_iter(
                from.clone().into_iter().filter(|(key, value)| other.get(key) != Some(value)),
            )
        };
        changes.extend(missing(&old, &new).into_iter().map(|row| (*as_of, Retract(row))));
        changes.extend(missing(&new, &old).into_iter().map(|row| (*as_of, Insert(row))));
        old = new;
    }
    changes
}

/// Each key's result.
fn each<V>(keys: &BTreeMap<u8, Vec<Event>>, result: impl Fn(Vec<i64>) -> V) -> BTreeMap<u8, V> {
    let values = |events: &[Event]| events.iter().map(|event| event.value).collect();
    keys.iter().map(|(&key, events)| (key, result(values(events)))).collect()
}

fn total(values: Vec<i64>) -> i64 {
    values.iter().sum()
}

fn value(event: &Event) -> i64 {
    event.value
}

proptest! {
    #![proptest_config(cases(48))]

    /// A maximum often stays as it is, and must then give no update.
    #[test]
    fn updates_follow_the_canonical_run(feed in feed(60), settings in settings(), restarts in restarts()) {
        let updates = Ledger::default();
        let report = across_restarts(&restarts, [&feed], |[events]| {
            settings.running(events).aggregate(Max::of(value)).sink(updates.clone());
        });
        let snapshots = model::running(&feed.run(), settings.interval, settings.time_to_live);
        let changes = differences(&snapshots, |keys| each(keys, |all| *all.iter().max().unwrap()));
        let expected = changes.into_iter().filter_map(|(as_of, change)| match change {
            Insert((key, value)) => Some(Update { key, as_of, value }),
            Retract(_) => None,
        });
        prop_assert_eq!(by_key(updates.rows(), |update| update.key), by_key(expected, |update| update.key));
        prop_assert_eq!(report.discarded().entries, 0);
    }

    #[test]
    fn ranks_follow_the_canonical_run(feed in feed(60), settings in settings(), restarts in restarts()) {
        let changes = Ledger::default();
        across_restarts(&restarts, [&feed], |[events]| {
            let ranked = settings.running(events).ranked_changes(TopN::of(3, value, value));
            ranked.map(|change| change.map(|(key, rank, value)| ((key, rank), value))).sink(changes.clone());
        });
        let snapshots = model::running(&feed.run(), settings.interval, settings.time_to_live);
        let expected = differences(&snapshots, |keys| {
            let mut table = BTreeMap::new();
            for (key, values) in each(keys, sorted) {
                table.extend((1..=3).map(|rank| (key, rank)).zip(values.into_iter().rev()));
            }
            table
        });
        let expected = by_key(expected.into_iter().map(|(_, change)| change), |change| change.row().0);
        prop_assert_eq!(by_key(changes.rows(), |change| change.row().0), expected);
    }

    /// The second stage groups totals by their sign, so rows move between groups, and groups empty.
    #[test]
    fn a_later_stage_ranks_and_adds_up_running_totals(
        feed in feed(60), settings in settings(), restarts in restarts(),
    ) {
        let changes = Ledger::default();
        across_restarts(&restarts, [&feed], |[events]| {
            let total = |row: &(u8, i64)| row.1;
            settings
                .running(events)
                .changes(Sum::of(value))
                .key_by(|change| change.row().1 < 0)
                .running(millis(settings.interval as u64))
                .changes((Net::top_n(2, total, |row| *row), Net::sum(total)))
                .sink(changes.clone());
        });
        let snapshots = model::running(&feed.run(), settings.interval, settings.time_to_live);
        let expected = differences(&snapshots, |keys| {
            let mut totals = Vec::from_iter(each(keys, total));
            totals.sort_by_key(|&(key, total)| (Reverse(total), key));
            let groups = by_key(totals, |row| row.1 < 0).into_iter();
            let summary = |rows: Vec<(u8, i64)>| (rows[..rows.len().min(2)].to_vec(), rows.iter().map(|row| row.1).sum::<i64>());
            groups.map(|(sign, rows)| (sign, summary(rows))).collect()
        });
        let expected = by_key(expected.into_iter().map(|(_, change)| change), |change| change.row().0);
        prop_assert_eq!(by_key(changes.rows(), |change| change.row().0), expected);
    }

    /// `dedup_last` on a single key shows the order of all that it is given.
    #[test]
    fn a_later_stage_sees_changes_in_the_same_order_every_run(
        feed in feed(60), settings in settings(), runs in [restarts(), restarts()],
    ) {
        let [first, second] = runs.map(|restarts| {
            let previous = Ledger::default();
            across_restarts(&restarts, [&feed], |[events]| {
                let changes = settings.running(events).changes(Count);
                changes.key_by(|_| ()).dedup_last().sink(previous.clone());
            });
            previous.rows()
        });
        prop_assert_eq!(first, second);
    }
}

fn times(job: &Job, times: &[i64]) -> Stream<i64> {
    let watermarks = Watermarks::bounded(|&time: &i64| time, millis(5)).max_jump(None);
    job.read([source::collection(times.to_vec())], watermarks)
}

#[test]
fn intervals_without_records_cost_nothing() {
    let job = Job::new();
    let counts = times(&job, &[0, 1 << 60]).key_by(|_| ()).running(millis(1)).aggregate(Count);
    let counts = counts.map(|update| (update.as_of, update.value)).collect();
    finish(job);
    assert_eq!(counts.take(), [(1, 1), ((1 << 60) + 1, 2)]);
}

#[test]
fn in_time_order_an_aggregate_sees_records_by_time() {
    let job = Job::new();
    let running =
        times(&job, &[3, 1, 12, 2, 11]).key_by(|_| ()).in_time_order().running(millis(10));
    let lists = running.aggregate(Contents::of(i64::clone, |all| all)).map(|update| update.value);
    let lists = lists.collect();
    finish(job);
    assert_eq!(lists.take(), [vec![1, 3, 2], vec![1, 3, 2, 11, 12]]);
}

#[test]
fn a_key_whose_rows_are_all_retracted_has_a_last_update() {
    let job = Job::new();
    let changes =
        times(&job, &[0, 10]).map(|time| if time == 0 { Insert(()) } else { Retract(()) });
    let counts = changes.key_by(|_| ()).running(millis(10)).aggregate(Net::count());
    let counts = counts.map(|update| update.value).collect();
    finish(job);
    assert_eq!(counts.take(), [1, 0]);
}

#[test]
fn bad_settings_are_refused() {
    let refusal = |interval, time_to_live, n| {
        let job = Job::new();
        let keyed = times(&job, &[]).key_by(|_| ()).time_to_live(time_to_live);
        keyed.running(interval).aggregate(TopN::of(n, i64::clone, i64::clone)).for_each(drop);
        match job.spawn() {
            Err(Error::Config(ConfigError::Zero(setting))) => setting,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(refusal(Duration::ZERO, millis(1), 1), "the interval of updates");
    assert_eq!(refusal(millis(1), Duration::ZERO, 1), "the time to live");
    assert_eq!(refusal(millis(1), millis(1), 0), "the N of a top N");
}
