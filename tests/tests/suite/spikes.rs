//! One wrong date in a file or collection.

use std::{sync::mpsc, time::Duration};

use proptest::{collection::vec, prelude::*};
use tempfile::tempdir;
use weirline::{Count, Job, Stream, Tumbling, Watermarks, checkpoint::Keeps, millis, source};
use weirline_tests::{
    arbitrary::{cases, setup},
    finish, join,
    model::{Event, Feed, Promise},
    restart::{Ledger, Ration, ascending, on_demand, start},
};

use crate::notes::{Note::At, Tally, reach};

const DAY: i64 = 86_400_000;
/// In 2017, so that six years on is still behind the clock.
const START: i64 = 1_500_000_000_000;

/// How many of `times` are late in windows of 10 ms, and how many are suspect.
fn late_and_suspect(job: Job, times: Vec<i64>, watermarks: Watermarks<i64>) -> (u64, u64) {
    let times = job.read([source::collection(times)], watermarks);
    times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    let report = finish(job);
    (report.late(), report.status.partitions[0].suspects)
}

#[test]
fn one_wrong_date_makes_nothing_late() {
    for (row, ahead) in [(100, 30 * DAY), (100, 364 * DAY), (0, 6 * 365 * DAY), (127, DAY + 2)] {
        let mut times = Vec::from_iter(START..START + 5000);
        times[row] += ahead;
        for job in [Job::new(), Job::new().batch_size(1), Job::new().batch_size(128)] {
            assert_eq!(late_and_suspect(job, times.clone(), ascending()), (0, 1), "row {row}");
        }
    }
}

#[test]
fn a_real_gap_is_believed_from_its_first_record() {
    let times = vec![0, 30 * DAY, 30 * DAY - 20, 30 * DAY + 1];
    for job in [Job::new(), Job::new().batch_size(1), Job::new().batch_size(2)] {
        assert_eq!(late_and_suspect(job, times.clone(), ascending()), (1, 0));
    }
    let job = Job::new().arrival_rule().batch_size(2);
    assert_eq!(late_and_suspect(job, times, ascending().immediate()), (1, 0));
}

#[test]
fn max_jump_replaces_the_day_or_turns_the_rule_off() {
    let days = |days: u64| Some(Duration::from_millis(days * DAY as u64));
    let run = |times: [i64; 3], jump: Option<Duration>| {
        late_and_suspect(Job::new(), times.into(), ascending().max_jump(jump))
    };
    assert_eq!(run([0, 30 * DAY, 1], None), (1, 0));
    assert_eq!(run([0, 30 * DAY, 1], days(31)), (1, 0));
    assert_eq!(run([0, 30 * DAY, 1], days(29)), (0, 1));
    assert_eq!(run([5000, 0, 1], Some(millis(1000))), (0, 1));
}

#[test]
fn an_iterator_that_blocks_after_a_leap_still_moves_the_watermark() {
    let (job, (sender, receiver)) = (Job::new(), mpsc::channel());
    let notes = job.read(
        [source::iter(receiver.into_iter().map(At))],
        Watermarks::ascending(crate::notes::Note::time),
    );
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    [1, 30 * DAY].into_iter().for_each(|time| sender.send(time).unwrap());
    reach(&job, 30 * DAY);
    assert_eq!(tally.fired(), [(0, 1)]);
}

/// The events of one partition that are late in windows of 10 ms, by the words of the manual.
fn late_by_the_rule(events: &[Event], promise: Promise) -> Vec<Event> {
    let (mut late, mut watermark, mut largest, mut in_a_row) = (Vec::new(), i64::MIN, None, 0);
    for (index, event) in events.iter().enumerate() {
        if event.time - event.time.rem_euclid(10) + 10 <= watermark {
            late.push(*event);
        }
        let is_ahead_of = |other: i64, days: i64| event.time > other + days * DAY;
        let is_jump = largest.is_some_and(|largest| is_ahead_of(largest, 365));
        let is_spike = largest.is_none_or(|largest| is_ahead_of(largest, 1))
            && events.get(index + 1).is_some_and(|next| is_ahead_of(next.time, 1));
        in_a_row += 1;
        if !(is_jump || is_spike) || in_a_row >= 16 {
            (in_a_row, largest) = (0, largest.max(Some(event.time)));
            watermark = watermark.max(promise.after(event).unwrap_or(i64::MIN));
        }
    }
    late
}

/// Partitions with real gaps, and with single times that are wrong either way.
fn feed() -> impl Strategy<Value = Feed> {
    let leap = || prop_oneof![DAY - 3..DAY + 3, DAY..400 * DAY];
    let step = prop_oneof![12 => 0..9_i64, 1 => leap()];
    let error = prop_oneof![12 => -30..1_i64, 2 => leap(), 1 => leap().prop_map(|leap| -leap)];
    let partition = vec((step, error, 0..4_i64), 0..60).prop_map(|rows| {
        let mut now = 0;
        let event = |(step, error, value)| {
            now += step;
            Event { key: 0, time: now + error, value }
        };
        rows.into_iter().map(event).collect()
    });
    (vec(partition, 1..4), 0..12_u64, 1..3_i64).prop_map(|(partitions, bound, every)| Feed {
        partitions,
        promise: Promise { bound, every },
    })
}

fn keep_late<M: Keeps<(), u64, Event>>(events: Stream<Event, M>, late: &Ledger<Event>) {
    let mut windows = events.key_by(|_| ()).window(Tumbling::of(millis(10)));
    windows.late().map(|late| late.record).sink(late.clone());
    windows.aggregate(Count).for_each(drop);
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn the_late_records_are_those_of_the_rule_across_restarts(
        feed in feed(), runs in vec((setup(), 1..25_usize), 0..4), last in setup(),
    ) {
        let (dir, late) = (tempdir()?, Ledger::default());
        let job = |setup: weirline_tests::Setup, ration: &Ration| {
            let job = setup.job().checkpoints(on_demand(&dir));
            let partitions = feed.partitions.iter().map(|events| ration.source(events.clone()));
            keep_late(job.read(partitions, setup.watermarks(&feed)), &late);
            job
        };
        for (setup, records) in runs {
            let ration = Ration::default();
            let running = start(job(setup, &ration), &ration, records);
            running.stop();
            join(running)?;
        }
        finish(job(last, &Ration::unlimited()));
        let by_the_rule = |events: &Vec<Event>| late_by_the_rule(events, feed.promise);
        let mut expected = Vec::from_iter(feed.partitions.iter().flat_map(by_the_rule));
        let mut late = late.rows();
        late.sort_unstable();
        expected.sort_unstable();
        prop_assert_eq!(late, expected);
    }
}
