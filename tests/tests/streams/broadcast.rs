//! A broadcast by time gives each record and timer just the updates up to its own time.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use tempfile::tempdir;
use weirline::{
    Checkpoints, Context, Count, Error, Job, KeyedFunction, ManualClock, Stream, Timer, Tumbling,
    Watermarks, millis, secs, source, status::PartitionState,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts, setup},
    eventually, finish, join,
    model::{self, Event, Sorted},
    restart::{Ledger, Ration, ascending, on_demand, start},
};

/// Changes a digest in a way that shows any update that is missed, repeated or out of order.
fn mix(digest: &mut i64, update: Event) {
    *digest = digest.wrapping_mul(31).wrapping_add(update.value);
}

fn digest_at(updates: &Sorted, time: i64) -> i64 {
    let mut digest = 1;
    updates.through(time).for_each(|&update| mix(&mut digest, update));
    digest
}

fn sorted<T: Ord>(mut all: Vec<T>) -> Vec<T> {
    all.sort();
    all
}

/// A key, a time, the key's count of records or `None` for a timer, and the digest that was seen.
type Seen = (u8, i64, Option<u64>, i64);

/// Reports at each record, 7 ms after it, and at the end.
struct Report;

impl KeyedFunction<u8, Event, i64> for Report {
    type State = u64;
    type Output = Seen;

    fn on_record(&self, event: Event, count: &mut Option<u64>, cx: &mut Context<u8, Seen, i64>) {
        *count.get_or_insert(0) += 1;
        cx.emit((event.key, event.time, *count, *cx.broadcast()));
        cx.set_timer(Timer::Event(event.time + 7));
    }

    fn on_timer(&self, _: Timer, _: &mut Option<u64>, cx: &mut Context<u8, Seen, i64>) {
        cx.emit((*cx.key(), cx.time(), None, *cx.broadcast()));
    }

    fn on_end(&self, _: &mut Option<u64>, cx: &mut Context<u8, Seen, i64>) {
        cx.emit((*cx.key(), i64::MAX, None, *cx.broadcast()));
    }
}

fn reports(records: &Sorted, updates: &Sorted) -> Vec<Seen> {
    let (mut seen, mut counts, mut later) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for &Event { key, time, .. } in &records.on_time {
        let count = counts.entry(key).or_insert(0);
        *count += 1;
        seen.push((key, time, Some(*count), digest_at(updates, time)));
        later.extend([(key, time + 7), (key, i64::MAX)]);
    }
    seen.extend(later.into_iter().map(|(key, time)| (key, time, None, digest_at(updates, time))));
    sorted(seen)
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn records_and_timers_see_the_updates_up_to_their_time_across_restarts(
        feeds in [feed(30), feed(30)], restarts in restarts(),
    ) {
        let (seen, late_records, late_updates) = (Ledger::default(), Ledger::default(), Ledger::default());
        let report = across_restarts(&restarts, [&feeds[0], &feeds[1]], |[records, updates]| {
            let (mut keyed, mut digest) = (records.key_by(|event| event.key), updates.broadcast(1, mix));
            keyed.late().in_read_order().sink(late_records.clone());
            digest.late().in_read_order().sink(late_updates.clone());
            keyed.process_broadcast(digest, Report).sink(seen.clone());
        });
        let [records, updates] = model::broadcast(&model::read(&[&feeds[0], &feeds[1]]));
        prop_assert_eq!(sorted(seen.rows()), reports(&records, &updates));
        let counts = report.counts("broadcast-0").unwrap();
        prop_assert_eq!([counts.accepted, counts.late], [updates.on_time.len() as u64, updates.late.len() as u64]);
        prop_assert_eq!([late_records.rows(), late_updates.rows()], [records.late, updates.late]);
    }

    #[test]
    fn a_later_stage_gets_enriched_records_in_one_order(feeds in [feed(30), feed(30)], setup in setup()) {
        let job = setup.job();
        let [records, updates] = [&feeds[0], &feeds[1]].map(|feed| setup.read(&job, feed));
        let table = updates.broadcast_table(|row| row.key);
        let enriched = records.key_by(|event| event.value).enrich(table, |event, table| (event, table.get(&event.key).copied()));
        let enriched = enriched.in_read_order().collect();
        finish(job);
        let [records, updates] = model::broadcast(&model::read(&[&feeds[0], &feeds[1]]));
        let latest = |event: &Event| updates.through(event.time).filter(|row| row.key == event.key).last().copied();
        let expected = Vec::from_iter(records.on_time.iter().map(|event| (*event, latest(event))));
        let enriched = enriched.take();
        prop_assert!(enriched.is_sorted_by_key(|(event, _)| event.time));
        prop_assert_eq!(sorted(enriched), sorted(expected));
    }
}

/// Each record with the number of updates that it saw.
fn count_updates(times: Stream<i64>, updates: Stream<i64>) -> Stream<(i64, u64)> {
    let count = updates.broadcast(0, |count, _| *count += 1);
    times.key_by(|&time| time).enrich(count, |time, &count| (time, count))
}

#[test]
fn a_record_waits_for_updates_of_its_own_time() {
    let job = Job::new().workers(1);
    let ((records, times), (rules, updates)) = (job.input(ascending()), job.input(ascending()));
    let (mut seen, job) = (count_updates(times, updates).results(), job.spawn().unwrap());
    for time in [9, 10, 50] {
        records.send(time).unwrap();
    }
    rules.send(10).unwrap();
    assert_eq!(seen.next(), Some((9, 0)));
    rules.send(10).unwrap();
    rules.send(11).unwrap();
    assert_eq!(seen.next(), Some((10, 2)));
    job.drain();
    assert_eq!(Vec::from_iter(seen), [(50, 3)]);
    join(job).unwrap();
}

#[test]
fn updates_that_go_idle_hold_nothing_back_and_still_apply() {
    let clock = ManualClock::at(0);
    let job = Job::new().workers(2).clock(clock.clone());
    let (records, times) = job.input(ascending());
    let (rules, updates) =
        job.input(Watermarks::bounded(|&time: &i64| time, secs(5)).idle_after(secs(1)));
    let (mut seen, job) = (count_updates(times, updates).results(), job.spawn().unwrap());
    rules.send(5).unwrap();
    records.send(10).unwrap();
    eventually(&job, |it| {
        it.partitions.iter().all(|it| it.records == 1 && it.state == PartitionState::Quiet)
    });
    clock.set(1000);
    assert_eq!(seen.next(), Some((10, 1)));
}

#[test]
fn a_table_without_watermarks_is_read_whole_before_any_record() {
    let job = Job::new().workers(3);
    let times = job.read([source::collection(0..1000)], ascending());
    let rows =
        job.read([0..20_000, 0..5].map(source::collection), Watermarks::at_end(|_| i64::MIN));
    let seen = count_updates(times, rows).collect();
    finish(job);
    assert_eq!(sorted(seen.take()), Vec::from_iter((0..1000).map(|time| (time, 20_005))));
}

#[test]
fn window_results_can_be_broadcast_to_the_stream_that_they_stem_from() {
    let job = Job::new().workers(3);
    let (times, copy) = job.read([0..50, 50..100].map(source::collection), ascending()).fork();
    let counts = copy.key_by(|time| time % 2).window(Tumbling::of(millis(10))).aggregate(Count);
    let seen = count_updates(times, counts.map(|count| count.window.end)).collect();
    finish(job);
    // A window's two results have the time of its last millisecond.
    let expected = (0..100).map(|time| (time, 2 * ((time as u64 + 1) / 10)));
    assert_eq!(sorted(seen.take()), Vec::from_iter(expected));
}

#[test]
fn a_checkpoint_holds_the_state_once_however_many_workers_there_are() {
    let size = |workers| {
        let dir = tempdir().unwrap();
        let job = Job::new().workers(workers).checkpoints(on_demand(&dir));
        let table =
            job.read([source::collection(0..10_000)], ascending()).broadcast_table(|&it| it);
        let times = job.read([source::collection([1])], ascending());
        times.key_by(|&time| time).enrich(table, |time, _| time).for_each(drop);
        finish(job);
        let files = std::fs::read_dir(&dir).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>()
    };
    assert!(size(1) > 20_000 && size(8) < size(1) + 1000);
}

#[test]
fn the_state_can_be_migrated_and_is_refused_otherwise() {
    let (dir, ration) = (tempdir().unwrap(), Ration::default());
    let job = Job::new().checkpoints(on_demand(&dir));
    let updates = job.read([ration.source([1, 2, 3])], ascending());
    let sum = updates.broadcast(0_i64, |sum, update| *sum += update).named("sum");
    let times = job.read([Ration::default().source([9])], ascending());
    times.key_by(|_| ()).enrich(sum, |_, _| ()).for_each(drop);
    let running = start(job, &ration, 2);
    running.stop();
    join(running).unwrap();

    let run = |checkpoints: Checkpoints| {
        let (job, all) = (Job::new().checkpoints(checkpoints), Ration::unlimited());
        let updates = job.read([all.source([1, 2, 3])], ascending());
        let text = updates.broadcast(String::new(), |text, update| *text += &update.to_string());
        let keyed = job.read([all.source([9])], ascending()).key_by(|_| ());
        let seen = keyed.enrich(text.named("sum").version(1), |_, text| text.clone()).collect();
        job.run().map(|_| seen.take())
    };
    assert!(matches!(run(on_demand(&dir)), Err(Error::Checkpoint(_))));
    let migrating = on_demand(&dir).migrate(
        "sum",
        0,
        |()| (),
        |sum: i64| format!("{sum}:"),
        |update: i64| update,
    );
    assert_eq!(run(migrating).unwrap(), ["0:123"]);
}

#[test]
fn the_late_output_can_be_taken_before_the_broadcast_is_made() {
    let job = Job::new().workers(1);
    let mut keyed = job.read([source::collection([1, 20, 2])], ascending()).key_by(|_| ());
    let late = keyed.late().map(|late| late.record).collect();
    let updates = job.read([source::collection([0, 10])], ascending());
    let seen = keyed.enrich(updates.broadcast_table(|&it| it), |_, all| all.len()).collect();
    finish(job);
    assert_eq!((seen.take(), late.take()), (vec![1, 2], vec![2]));
}

#[test]
fn broadcasts_that_make_no_sense_are_refused() {
    let refusal = |describe: fn(Stream<i64>, Stream<i64>)| {
        let job = Job::new();
        let [times, updates] = [(); 2].map(|()| job.read([source::collection([1])], ascending()));
        describe(times, updates);
        let Err(Error::Config(error)) = job.spawn() else { panic!("it was not refused") };
        error.to_string()
    };
    let unused = refusal(|_, updates| drop(updates.broadcast_table(|&it| it)));
    assert!(unused.contains("`broadcast-0` reaches no keyed function"), "{unused}");

    let twice = refusal(|times, updates| {
        let mut table = updates.broadcast_table(|&it| it);
        drop([table.late(), table.late()]);
        times.key_by(|_| ()).enrich(table, |_, _| ()).for_each(drop);
    });
    assert!(twice.contains("only once"), "{twice}");

    let expiring = refusal(|times, updates| {
        let keyed = times.key_by(|_| ()).time_to_live(weirline::secs(1));
        keyed.enrich(updates.broadcast_table(|&it| it), |_, _| ()).for_each(drop);
    });
    assert!(expiring.contains("a time to live does not apply"), "{expiring}");

    let circular = refusal(|times, _| {
        let mut keyed = times.key_by(|_| ());
        let table = keyed.late().broadcast_table(|late| late.time);
        keyed.enrich(table, |_, _| ()).for_each(drop);
    });
    assert!(circular.contains("leads back to its own operator"), "{circular}");

    let foreign = refusal(|times, _| {
        let table =
            Job::new().read([source::collection([1])], ascending()).broadcast_table(|&it| it);
        times.key_by(|_| ()).enrich(table, |_, _| ()).for_each(drop);
    });
    assert!(foreign.contains("two jobs"), "{foreign}");
}
