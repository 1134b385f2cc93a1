//! A broadcast on arrival holds nothing back, and is never late.

use std::collections::BTreeSet;

use proptest::prelude::*;
use tempfile::tempdir;
use weirline::{
    Count, Firing, Handle, Job, Outcome, Stream, Tumbling, Watermarks,
    checkpoint::Keeps,
    millis, secs, source,
    status::{Cause, PartitionState},
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    eventually, finish, join,
    restart::{Ledger, Ration, ascending, on_demand},
};

/// Each record with the sum of the updates that it saw.
fn sum_updates<M>(times: Stream<i64, M>, updates: Stream<i64, M>) -> Stream<(i64, i64), M>
where
    M: Keeps<(), i64, i64> + Keeps<(), (), i64> + Keeps<i64, (), i64>,
{
    let sum = updates.broadcast(0, |sum, update| *sum += update).on_arrival();
    times.key_by(|&time| time).enrich(sum, |time, &sum| (time, sum))
}

/// Waits until so many updates have been sent to every worker.
fn await_updates(job: &Handle, updates: u64) {
    eventually(job, |status| {
        status.operators.iter().any(|it| it.name == "broadcast-0" && it.counts.emitted == updates)
    });
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn records_keep_their_canonical_order_across_restarts(feeds in [feed(30), feed(30)], restarts in restarts()) {
        let seen = Ledger::default();
        let report = across_restarts(&restarts, [&feeds[0], &feeds[1]], |[records, updates]| {
            let table = updates.broadcast_table(|row| row.key).on_arrival();
            records.key_by(|event| event.key).enrich(table, |event, _| event).in_read_order().sink(seen.clone());
        });
        prop_assert_eq!(seen.rows(), Vec::from_iter(feeds[0].run().records().copied()));
        prop_assert_eq!((report.late(), report.outcome), (0, Outcome::Ended));
    }
}

#[test]
fn silent_rules_do_not_stop_a_backlog_or_keep_the_job_from_ending() {
    const BACKLOG: i64 = 700_000;
    let job = Job::new().workers(2);
    let times = job.read([source::collection(0..BACKLOG)], ascending());
    let (rules, updates) = job.input(ascending());
    let keyed = sum_updates(times, updates).key_by(|_| ());
    let counts = keyed.window(Tumbling::of(secs(400))).aggregate(Count);
    let counts = counts.map(|count| (count.value, count.firing)).collect();
    let report = finish(job);
    assert_eq!(counts.take(), [(400_000, Firing::OnTime), (300_000, Firing::OnTime)]);
    assert_eq!(report.outcome, Outcome::Ended);
    assert!(rules.send(1).is_err());
}

#[test]
fn an_update_reaches_every_key_whatever_its_time() {
    let job = Job::new().workers(4);
    let ((records, times), (rules, updates)) = (job.input(ascending()), job.input(ascending()));
    let (mut seen, job) = (sum_updates(times, updates).results(), job.spawn().unwrap());
    let mut sums_seen_by = |times: std::ops::Range<i64>| {
        times.clone().for_each(|time| _ = records.send(time).unwrap());
        BTreeSet::from_iter(seen.by_ref().take(times.count()).map(|(_, sum)| sum))
    };
    assert_eq!(sums_seen_by(0..40), [0].into());
    // One is ahead of all the records, and the other behind its own watermark.
    rules.send(1000).unwrap();
    rules.send(-1).unwrap();
    await_updates(&job, 2);
    assert_eq!(sums_seen_by(40..80), [999].into());

    // The records go on after the updates have ended.
    rules.end();
    eventually(&job, |status| status.partitions[1].state == PartitionState::Ended);
    assert_eq!(sums_seen_by(80..120), [999].into());
    records.end();
    assert_eq!(join(job).unwrap().late(), 0);
}

#[test]
fn the_state_is_restored_to_every_worker_of_a_larger_job() {
    let dir = tempdir().unwrap();
    let job = |workers, ration: &Ration, rules: &Ration| {
        let job = Job::new().workers(workers).checkpoints(on_demand(&dir));
        let times = job.read([ration.source(Vec::from_iter(0..100))], ascending());
        let updates = job.read([rules.source([5, 6, 7])], Watermarks::at_end(|_| 0));
        (sum_updates(times, updates).collect(), job)
    };
    let rules = Ration::default();
    let running = job(2, &Ration::default(), &rules).1.spawn().unwrap();
    rules.feed(&running, 2);
    running.stop();
    assert_eq!(join(running).unwrap().outcome, Outcome::Stopped);

    let (seen, job) = job(7, &Ration::unlimited(), &Ration::default());
    finish(job);
    assert_eq!(BTreeSet::from_iter(seen.take()), (0..100).map(|time| (time, 11)).collect());
}

#[test]
fn a_drain_is_not_held_up_and_the_diagnosis_does_not_blame_the_rules() {
    let job = Job::new().workers(2);
    let ((records, times), (_rules, updates)) = (job.input(ascending()), job.input(ascending()));
    let keyed = sum_updates(times, updates).key_by(|_| ());
    let firings = keyed.window(Tumbling::of(millis(10))).aggregate(Count).map(|it| it.firing);
    let (mut firings, job) = (firings.results(), job.spawn().unwrap());
    records.send(1).unwrap();
    records.send(15).unwrap();
    assert_eq!(firings.next(), Some(Firing::OnTime));
    let earlier = eventually(&job, |it| it.workers.iter().any(|it| it.next_firing == Some(20)));
    let gather = earlier.workers[0].operator;
    assert!(earlier.workers.iter().all(|worker| !worker.upstream.contains(&gather)));
    assert!(!matches!(job.status().diagnose(&earlier).cause, Cause::SilentPartition { .. }));

    job.drain();
    assert_eq!(Vec::from_iter(firings), [Firing::Partial]);
    assert_eq!(join(job).unwrap().outcome, Outcome::Drained);
}

#[test]
fn rules_that_also_go_elsewhere_are_read_to_their_end() {
    let job = Job::new().workers(1);
    let times = job.read([source::collection([1])], ascending());
    let (rules, updates) = job.input(ascending());
    let (updates, copy) = updates.fork();
    let (mut seen, copy) = (sum_updates(times, updates).results(), copy.collect());
    let job = job.spawn().unwrap();
    assert_eq!(seen.next(), Some((1, 0)));
    eventually(&job, |status| status.workers[1].watermark == Some(weirline::END_OF_TIME));
    rules.send(5).unwrap();
    rules.end();
    join(job).unwrap();
    assert_eq!(copy.take(), [5]);
}

#[test]
fn rules_without_watermarks_are_not_diagnosed_as_stuck() {
    let job = Job::new().workers(1);
    let (_records, times) = job.input(ascending());
    let (rules, updates) = job.input(Watermarks::at_end(|_| 0));
    sum_updates(times, updates).for_each(drop);
    let job = job.spawn().unwrap();
    let [earlier, now] = [1, 2].map(|count| {
        rules.send(5).unwrap();
        eventually(&job, |status| status.partitions[1].records == count)
    });
    assert_eq!(now.diagnose(&earlier).cause, Cause::Healthy);
}
