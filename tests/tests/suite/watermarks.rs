//! The textbook cases, each generator, and the kinds of time that come from the clock.

use weirline::{
    Count, Firing, Generator, Input, Job, NO_WATERMARK, Sessions, Tumbling, Watermarks, millis,
    minutes, secs, source, status::PartitionState::Quiet,
};
use weirline_tests::{eventually, finish, join};

use crate::notes::{
    Note::{self, At, Mark},
    Tally, frozen, hold, inputs, marks, reach, send, settle,
};

#[test]
fn with_a_bound_of_3_s_the_window_ending_at_20000_fires_at_23000() {
    let modes: [fn(Watermarks<Note>) -> _; 3] =
        [Watermarks::punctuated, Watermarks::immediate, |w| w.periodic(secs(1), 1)];
    for mode in modes {
        let job = Job::new();
        let (input, notes) = job.input(mode(Watermarks::bounded(Note::time, secs(3))));
        let (tally, job) = (Tally::in_windows(10_000, notes), job.spawn().unwrap());
        send(&input, [11_000, 21_000, 18_000, 22_999].map(At));
        reach(&job, 19_999);
        assert_eq!(tally.fired(), []);
        send(&input, [19_999, 23_000].map(At));
        reach(&job, 20_000);
        assert_eq!(tally.fired(), [(10_000, 3)]);
    }
}

#[test]
fn records_of_10_12_are_counted_though_another_partition_is_at_10_15() {
    let at = |minute: i64, second: i64| ((10 * 60 + minute) * 60 + second) * 1000;
    for threads in [1, 2] {
        let job = Job::new().source_threads(threads);
        let ([a, b], notes) = inputs(&job, Watermarks::ascending(Note::time));
        let tally = Tally::in_windows(minutes(1).as_millis() as u64, notes);
        let job = job.spawn().unwrap();
        send(&a, [at(12, 5), at(15, 0)].map(At));
        send(&b, [At(at(11, 59))]);
        hold(&job, 3);
        reach(&job, at(11, 59));
        assert_eq!(tally.fired(), []);
        send(&b, [at(12, 10), at(12, 40), at(13, 0)].map(At));
        reach(&job, at(13, 0));
        assert_eq!(tally.fired(), [(at(11, 0), 1), (at(12, 0), 3)]);
        assert_eq!(tally.late.take(), [0; 0]);
    }
}

#[test]
fn a_periodic_watermark_is_emitted_after_its_records_or_its_interval() {
    let (job, clock) = frozen();
    let (input, notes) = job.input(Watermarks::ascending(Note::time).periodic(millis(200), 3));
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    send(&input, [1, 11, 21, 31, 41].map(At));
    hold(&job, 3);
    reach(&job, 21);
    assert_eq!(tally.fired(), [(0, 1), (10, 1)]);
    clock.set(200);
    reach(&job, 41);
    assert_eq!(tally.fired(), [(20, 1), (30, 1)]);
}

#[test]
fn immediate_delivery_sends_every_watermark_and_coalescing_few() {
    let sent = |mode: fn(Watermarks<Note>) -> _| {
        let job = Job::new().workers(2).flush_interval(minutes(10));
        let notes = source::collection((0..5000).map(At));
        _ = Tally::in_windows(1000, job.read([notes], mode(Watermarks::ascending(Note::time))));
        finish(job).watermarks_sent()
    };
    assert_eq!(sent(Watermarks::immediate), 2 * 5000);
    assert!(sent(Watermarks::punctuated) <= 2 * 6);
}

#[test]
fn without_watermarks_nothing_is_late() {
    let job = Job::new();
    let notes = source::collection([1000, 1, 2].map(At));
    let tally = Tally::of(job.read([notes], Watermarks::at_end(Note::time)));
    assert_eq!((finish(job).late(), tally.fired()), (0, vec![(0, 2), (1000, 1)]));
}

/// The time of the record before last.
#[derive(Clone)]
struct Previous([i64; 2]);

impl Generator<Note> for Previous {
    fn observe(&mut self, _: &Note, time: i64) {
        self.0 = [self.0[1], time];
    }

    fn current(&self) -> i64 {
        self.0[0]
    }
}

#[test]
fn a_users_generator_runs_once_a_partition_and_cannot_lower_the_watermark() {
    let job = Job::new().source_threads(1);
    let partitions = [vec![30, 1, 2, 3], vec![4, 5]];
    let partitions = partitions.map(|times| source::collection(times.into_iter().map(At)));
    let watermarks = Watermarks::custom(Note::time, Previous([NO_WATERMARK; 2]));
    let tally = Tally::of(job.read(partitions, watermarks));
    finish(job);
    assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 3), (30, 1)], vec![2, 3]));
}

/// The share of records that are late in windows of 1 ms, and the last bound, where record `n` is
/// behind by an even spread of up to `disorder(n)`.
fn adapt(share: f64, cap: u64, disorder: fn(i64) -> i64) -> (f64, i64) {
    const RECORDS: i64 = 40_000;
    let time = move |n: i64| n - (n * 7919) % 1009 * disorder(n) / 1009;
    let job = Job::new();
    let notes = source::collection((0..RECORDS).map(move |n| At(time(n))));
    _ = Tally::in_windows(
        1,
        job.read([notes], Watermarks::adaptive(Note::time, share, millis(cap))),
    );
    let report = finish(job);
    let largest = (0..RECORDS).map(time).max().unwrap();
    (
        report.late() as f64 / RECORDS as f64,
        largest - report.status.partitions[0].watermark.unwrap(),
    )
}

#[test]
fn an_adaptive_bound_keeps_its_share_on_time_and_follows_the_disorder() {
    let (late, bound) = adapt(0.9, 10_000, |_| 1000);
    assert!((0.08..0.12).contains(&late) && (800..950).contains(&bound), "{late}, {bound}");
    let (late, bound) = adapt(0.99, 10_000, |n| if n < 20_000 { 1000 } else { 50 });
    assert!(late < 0.015 && bound <= 50, "{late}, {bound}");
    let (late, bound) = adapt(0.99, 100, |_| 1000);
    assert!(late > 0.5 && bound == 100, "{late}, {bound}");
}

#[test]
fn ingestion_time_is_the_clock_as_a_record_is_read() {
    let (job, clock) = frozen();
    let (input, notes) = job.input(Watermarks::ingestion_time());
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    // The clock goes back once, which must make nothing late.
    for (now, records) in [(3, 1), (9, 2), (12, 3), (8, 4)] {
        clock.set(now);
        send(&input, [At(-1000)]);
        settle(&job, 0, records, Quiet);
    }
    reach(&job, 12);
    assert_eq!(tally.fired(), [(0, 2)]);
    clock.set(20);
    reach(&job, 20);
    assert_eq!((tally.fired(), tally.late.take()), (vec![(10, 2)], vec![]));
}

#[test]
fn processing_time_goes_by_the_workers_clock_and_ignores_watermarks() {
    let (job, clock) = frozen();
    let (input, notes) = job.input(marks());
    let (one, other) = notes.fork();
    let fixed = one.key_by(|_| ()).window(Tumbling::of(millis(10))).in_processing_time();
    let sessions = other.key_by(|_| ()).window(Sessions::with_gap(millis(7))).in_processing_time();
    let [fixed, sessions] = [fixed.aggregate(Count), sessions.aggregate(Count)]
        .map(|counts| counts.map(|c| (c.window.start, c.window.end, c.value, c.firing)).collect());
    let job = job.spawn().unwrap();
    for (sent, (now, note)) in (1..).zip([(3, Mark(1000)), (9, At(-50)), (25, At(5))]) {
        clock.set(now);
        reach(&job, now);
        send(&input, [note]);
        eventually(&job, |s| s.workers.iter().map(|w| w.channel.records).sum::<u64>() == 2 * sent);
    }
    assert_eq!(fixed.take(), [(0, 10, 2, Firing::OnTime)]);
    assert_eq!(sessions.take(), [(3, 16, 2, Firing::OnTime)]);
    job.drain();
    assert_eq!(join(job).unwrap().late(), 0);
    assert_eq!(fixed.take(), [(20, 30, 1, Firing::Partial)]);
}

#[test]
fn the_arrival_rule_takes_a_record_that_beats_the_workers_watermark() {
    for (arrival_rule, count, late) in [(true, 2, vec![]), (false, 1, vec![5])] {
        let job = if arrival_rule { Job::new().arrival_rule() } else { Job::new() };
        let ([a, b], notes) = inputs(&job, marks());
        let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
        send(&a, [At(1), Mark(10), At(5)]);
        eventually(&job, |status| {
            let crossed = status.workers.iter().map(|w| w.channel.records + w.channel.fragments);
            crossed.sum::<u64>() == 2
        });
        [a, b].iter().for_each(Input::end);
        join(job).unwrap();
        assert_eq!((tally.fired(), tally.late.take()), (vec![(0, count)], late));
    }
}

#[test]
fn under_immediate_delivery_large_batches_get_past_a_flood_of_small_ones() {
    let job = Job::new().source_threads(2).workers(1);
    let read = |records_a_tick: i64| {
        let watermarks = Watermarks::ascending(move |n: &i64| n / records_a_tick).immediate();
        // Neither is ever paused for the other.
        job.read([source::iter((0..).filter(|_| true))], watermarks).map(|n| n % 2)
    };
    let windows = read(1).union(read(1000)).key_by(|&n| n).window(Tumbling::of(millis(1)));
    // A worker that is slow to fold keeps its channel full.
    let slow = |_: &i64| (0..3000).map(std::hint::black_box).sum::<u64>();
    windows.aggregate(weirline::Max::of(slow)).for_each(drop);
    let job = job.spawn().unwrap();
    eventually(&job, |status| status.workers[0].watermark >= Some(12));
    job.stop();
    join(job).unwrap();
}
