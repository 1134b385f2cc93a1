//! Times that are wild, extreme, equal or late.

use std::time::Duration;

use weirline::{
    Count, Job, ManualClock, Sum, Tumbling, Watermarks, Windowed, millis, source,
    status::PartitionState::Quiet,
};
use weirline_tests::{finish, join, model::Shape};

use crate::notes::{
    Note::{self, At, Mark},
    Tally, frozen, marks, reach, send, settle,
};

const EIGHTY_YEARS: i64 = 80 * 365 * 86_400_000;

fn read(job: &Job, times: impl IntoIterator<Item = i64>) -> Tally {
    let notes = source::collection(Vec::from_iter(times.into_iter().map(At)));
    Tally::of(job.read([notes], Watermarks::ascending(Note::time)))
}

#[test]
fn one_wild_time_makes_nothing_late_and_is_named() {
    for batch_size in [1, 2, 100] {
        let job = Job::new().batch_size(batch_size);
        let tally = read(&job, [1, 2, EIGHTY_YEARS, 3, 4, 11]);
        let report = finish(job);
        assert_eq!((tally.fired(), report.late()), (vec![(0, 4), (10, 1), (EIGHTY_YEARS, 1)], 0));
        let outliers =
            report.outliers.iter().map(|it| (it.partition, it.record.sequence, it.record.time));
        assert_eq!(Vec::from_iter(outliers), [(0, 2, EIGHTY_YEARS)]);
    }
}

#[test]
fn a_wild_first_time_makes_nothing_late() {
    let job = frozen().0;
    let tally = read(&job, [EIGHTY_YEARS, 1, 2]);
    assert_eq!((finish(job).late(), tally.fired()), (0, vec![(0, 2), (EIGHTY_YEARS, 1)]));
}

#[test]
fn a_real_gap_is_followed_after_sixteen_records() {
    for (beyond, late) in [(15, vec![]), (16, vec![3])] {
        let job = Job::new();
        let tally = read(&job, [1, 2].into_iter().chain([EIGHTY_YEARS].repeat(beyond)).chain([3]));
        finish(job);
        assert_eq!(tally.late.take(), late);
    }
}

#[test]
fn a_client_whose_clock_is_an_hour_ahead_makes_nothing_late() {
    for burst in [1, 40] {
        let (job, clock) = frozen();
        let (input, notes) = job.input(Watermarks::ascending(Note::time));
        let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
        for now in 0..20 {
            clock.set(now);
            send(&input, [At(now + 3_600_000)].repeat(burst).into_iter().chain([At(now)]));
            settle(&job, 0, (now as u64 + 1) * (burst as u64 + 1), Quiet);
        }
        reach(&job, 19);
        assert_eq!(tally.fired(), [(0, 10)]);
        input.end();
        assert_eq!(join(job).unwrap().late(), 0);
    }
}

#[test]
fn the_largest_settings_and_times_overflow_nothing() {
    const MOST: u64 = i64::MAX as u64;
    let times = [i64::MIN, i64::MIN + 1, -1, 0, i64::MAX - 1, i64::MAX];
    // The number of windows that each of those falls in, all told.
    let shapes = [
        (Shape::Tumbling { size: 10, offset: 3 }, 6),
        (Shape::Tumbling { size: MOST, offset: MOST - 1 }, 6),
        (Shape::Sliding { size: 10, slide: 5, offset: 0 }, 12),
        (Shape::Sliding { size: MOST - 1, slide: MOST / 2, offset: 1 }, 12),
        (Shape::Sessions { gap: 10 }, 6),
        (Shape::Sessions { gap: MOST }, 6),
    ];
    for (shape, expected) in shapes {
        for [bound, lateness, drift] in [[0, 0, 0], [5, 7, 9], [MOST; 3]].map(|s| s.map(millis)) {
            let job = Job::new().batch_size(1);
            let watermarks = Watermarks::bounded(|&time: &i64| time, bound).max_drift(drift);
            let records = job.read([times; 2].map(source::collection), watermarks.max_jump(None));
            let windows = records.key_by(|_| ()).window(shape.windows()).allowed_lateness(lateness);
            let counts = windows.aggregate(Count).ordered().collect();
            assert_eq!(finish(job).late(), 0, "{shape:?}, bound {bound:?}");
            let total = counts.take().iter().map(|count| count.value).sum::<u64>();
            assert_eq!(total, 2 * expected, "{shape:?}, bound {bound:?}");
        }
    }
    let job = Job::new();
    let watermarks = Watermarks::bounded(Note::time, Duration::MAX);
    _ = Tally::of(job.read([source::collection([At(0)])], watermarks));
    assert!(matches!(job.run(), Err(weirline::Error::Config(_))));
}

#[test]
fn records_of_one_time_are_on_time_whatever_the_batch_size() {
    for batch_size in 1..=3 {
        let job = Job::new().batch_size(batch_size);
        let tally = read(&job, [9, 9, 9]);
        assert_eq!((finish(job).late(), tally.fired()), (0, vec![(0, 3)]));
    }
}

#[test]
fn a_record_behind_its_own_watermark_is_late_however_slow_the_others_are() {
    for (threads, batch_size) in [1, 2].into_iter().flat_map(|t| [(t, 1), (t, 2), (t, 3)]) {
        let job = Job::new().source_threads(threads).batch_size(batch_size);
        let partitions = [vec![At(1), Mark(10), At(5)], vec![At(2), Mark(10)]];
        let tally = Tally::of(job.read(partitions.map(source::collection), marks()));
        finish(job);
        assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 2)], vec![5]));
    }
}

#[test]
fn results_reach_the_next_stage_ahead_of_the_watermark_that_fired_them() {
    let job = Job::new().workers(3);
    let (input, notes) = job.input(marks());
    let records = notes.filter(Note::is_record).key_by(Note::time);
    let fives = records.window(Tumbling::of(millis(5))).aggregate(Count);
    let tens = fives.key_by(|_| ()).window(Tumbling::of(millis(10)));
    let tens = tens.aggregate(Sum::of(|five: &Windowed<i64, u64>| five.value));
    let tens = tens.map(|ten| (ten.window.start, ten.value)).collect();
    let job = job.spawn().unwrap();
    send(&input, [At(1), At(2), At(7), Mark(10)]);
    reach(&job, 10);
    assert_eq!(tens.take(), [(0, 3)]);
    input.end();
    assert_eq!((join(job).unwrap().late(), tens.take()), (0, vec![]));
}

#[test]
fn late_records_stay_whole_under_pre_aggregation() {
    let job = Job::new().pre_aggregate(true);
    let notes = source::collection([At(1), Mark(10), At(2), At(3), At(4)]);
    let tally = Tally::of(job.read([notes], marks()));
    let workers = finish(job).status.workers;
    assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 1)], vec![2, 3, 4]));
    assert_eq!(workers.iter().map(|worker| worker.channel.fragments).sum::<u64>(), 1);
}

#[test]
fn a_clock_that_goes_back_does_not_take_the_watermark_with_it() {
    let clock = ManualClock::at(100);
    let job = Job::new().clock(clock.clone());
    let (input, notes) = job.input(Watermarks::clock_lag(Note::time, millis(10)));
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    reach(&job, 90);
    clock.set(95);
    send(&input, [At(89)]);
    assert_eq!(settle(&job, 0, 1, Quiet).partitions[0].watermark, Some(90));
    clock.set(101);
    reach(&job, 91);
    assert_eq!(tally.late.take(), [89]);
}
