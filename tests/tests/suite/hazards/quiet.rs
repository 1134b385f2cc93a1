//! Inputs that fall silent, go idle and wake.

use std::sync::{Mutex, mpsc};

use weirline::{
    Count, Handle, Input, Job, Status, Stream, Tumbling, Watermarks, millis, secs, source,
    status::{
        Activity,
        PartitionState::{Ended, Idle, Paused, Quiet},
    },
};
use weirline_tests::{eventually, join};

use super::gate;
use crate::notes::{
    Note::{self, At, Mark},
    Tally, frozen, hold, inputs, marks, reach, send, settle,
};

/// Two partitions, each on a thread of its own, that go idle after so many seconds.
fn pair(job: &Job, timeouts: [u64; 2]) -> ([Input<Note>; 2], Tally) {
    let [a, b] = timeouts.map(|timeout| job.input(marks().idle_after(secs(timeout))));
    ([a.0, b.0], Tally::of(a.1.union(b.1)))
}

/// Waits until every worker waits for the thread of `partition`, or for none.
#[track_caller]
fn held_by(job: &Handle, partition: Option<usize>) -> Vec<Option<i64>> {
    let status = eventually(job, |status| {
        let thread = partition.map(|partition| status.partitions[partition].thread);
        status.workers.iter().all(|worker| worker.waits_for_thread == thread)
    });
    status.workers.iter().map(|worker| worker.watermark).collect()
}

#[test]
fn a_silent_partition_holds_windows_back_until_it_is_idle() {
    for threads in [1, 2, 8] {
        let (job, clock) = frozen();
        let job = job.source_threads(threads);
        let ([a, b], notes) = inputs(&job, marks().idle_after(secs(1)));
        let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
        send(&a, [At(1), At(5), Mark(20)]);
        settle(&job, 0, 3, Quiet);
        hold(&job, 1);
        assert_eq!(settle(&job, 1, 0, Quiet).partitions[1].watermark, None);
        assert_eq!(held_by(&job, Some(1)), [None, None]);
        assert_eq!(tally.fired(), []);

        clock.set(1000);
        reach(&job, 20);
        assert_eq!(tally.fired(), [(0, 2)]);
        [a, b].iter().for_each(Input::end);
        join(job).unwrap();
    }
}

#[test]
fn a_thread_with_no_partition_holds_nothing_back() {
    let job = frozen().0.source_threads(8);
    let (([], none), ([a], some)) = (inputs(&job, marks()), inputs(&job, marks()));
    let (tally, job) = (Tally::of(none.union(some)), job.spawn().unwrap());
    send(&a, [At(1), At(5), Mark(20)]);
    reach(&job, 20);
    assert_eq!(tally.fired(), [(0, 2)]);
}

#[test]
fn silence_fires_nothing_and_the_status_shows_what_is_missing() {
    let (job, clock) = frozen();
    let (input, notes) = job.input(Watermarks::ascending(Note::time));
    let (tally, job) = (Tally::in_windows(10_000, notes), job.spawn().unwrap());
    send(&input, [At(1000), At(3000)]);
    settle(&job, 0, 2, Quiet);
    clock.set(3_600_000);
    // A record that does not move the watermark shows that the thread has seen the clock.
    send(&input, [Mark(3000)]);
    settle(&job, 0, 3, Quiet);
    hold(&job, 1);
    let status = reach(&job, 3000);
    assert_eq!(status.partitions[0].watermark, Some(3000));
    assert!(status.workers.iter().any(|worker| worker.next_firing == Some(10_000)));
    assert_eq!(tally.fired(), []);
}

#[test]
fn following_the_clock_fires_the_last_window_when_it_is_due() {
    // Going idle at the same moment must make no difference.
    for idle_after in [secs(1), millis(6999), secs(7), secs(3600)] {
        let (job, clock) = frozen();
        let watermarks = Watermarks::ascending(Note::time).follow_clock_after(secs(1));
        let (input, notes) = job.input(watermarks.idle_after(idle_after));
        let (tally, job) = (Tally::in_windows(10_000, notes), job.spawn().unwrap());
        send(&input, [At(1000), At(3000)]);
        settle(&job, 0, 2, Quiet);
        clock.set(6999);
        reach(&job, 9999);
        assert_eq!(tally.fired(), []);
        clock.set(7000);
        reach(&job, 10_000);
        assert_eq!(tally.fired(), [(0, 2)]);
    }
}

#[test]
fn a_paused_partition_is_never_idle() {
    let (job, clock) = frozen();
    let job = job.batch_size(1);
    let (a, ahead) = job.input(marks().idle_after(secs(1)).max_drift(millis(5)));
    let (b, behind) = job.input(marks());
    let (tally, job) = (Tally::of(ahead.union(behind)), job.spawn().unwrap());
    send(&a, [Mark(100), At(100), At(105)]);
    settle(&job, 0, 1, Paused);
    clock.set(5000);
    send(&b, [Mark(1)]);
    assert_eq!(reach(&job, 1).partitions[0].state, Paused);

    send(&b, [Mark(200)]);
    settle(&job, 0, 3, Quiet);
    reach(&job, 100);
    [a, b].iter().for_each(Input::end);
    assert_eq!(join(job).unwrap().late(), 0);
    assert_eq!(tally.fired(), [(100, 2)]);
}

#[test]
fn time_blocked_on_a_full_channel_does_not_make_a_partition_idle() {
    for unread in [0, 1] {
        let (job, clock) = frozen();
        let job = job.source_threads(1).workers(1).batch_size(1).pre_aggregate(false);
        let ([a, b], notes) = inputs(&job, marks().idle_after(secs(1)));
        let windows = notes.filter(Note::is_record).key_by(|_| ()).window(Tumbling::of(millis(10)));
        let (gate, keeper) = gate();
        let gate = Mutex::new(gate);
        windows.aggregate(Count).for_each_batch(move |batch| {
            weirline::Sink::write(&mut *gate.lock().unwrap(), batch).unwrap();
        });
        let job = job.spawn().unwrap();
        send(&a, [Mark(100)]);
        settle(&job, 0, 1, Quiet);
        send(&b, [At(1), Mark(10)]);
        keeper.await_stall();
        send(&b, (0..100).map(|_| At(15)).chain([Mark(500)]));
        eventually(&job, |status| matches!(status.threads[0].activity, Activity::Blocked { .. }));
        send(&a, (0..unread).map(|_| At(100)));
        clock.set(5000);

        let written = keeper.open();
        settle(&job, 1, 103, Quiet);
        settle(&job, 0, 1 + unread, Quiet);
        reach(&job, 100);
        send(&a, [At(105)]);
        [a, b].iter().for_each(Input::end);
        assert_eq!((join(job).unwrap().late(), written()), (0, 3));
    }
}

#[test]
fn an_ended_partition_beside_an_idle_one_does_not_end_time() {
    for threads in [1, 2] {
        let (job, clock) = frozen();
        let job = job.source_threads(threads);
        let ([a, b], notes) = inputs(&job, marks().idle_after(secs(1)));
        let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
        send(&a, [At(1), Mark(6)]);
        a.end();
        send(&b, [At(2), Mark(6)]);
        settle(&job, 0, 2, Ended);
        settle(&job, 1, 2, Quiet);
        reach(&job, 6);
        clock.set(1000);
        settle(&job, 1, 2, Idle);
        assert_eq!(held_by(&job, None), [Some(6); 2]);

        send(&b, [At(7), Mark(10)]);
        reach(&job, 10);
        assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 3)], vec![]));
    }
}

#[test]
fn the_order_of_going_idle_does_not_change_the_watermark() {
    for (timeouts, last, meanwhile) in [([1, 2], 1, 4), ([2, 1], 0, 6)] {
        let (job, clock) = frozen();
        let (([a, b], _), job) = (pair(&job, timeouts), job.spawn().unwrap());
        send(&a, [Mark(6)]);
        send(&b, [Mark(4)]);
        (0..2).for_each(|partition| _ = settle(&job, partition, 1, Quiet));
        reach(&job, 4);
        clock.set(1000);
        settle(&job, 1 - last, 1, Idle);
        assert_eq!(held_by(&job, Some(last)), [Some(meanwhile); 2]);
        clock.set(2000);
        assert_eq!(held_by(&job, None), [Some(6); 2]);
    }
}

#[test]
fn a_record_wakes_an_idle_partition_without_a_watermark() {
    let (job, clock) = frozen();
    let (([a, b], tally), job) = (pair(&job, [1, 3600]), job.spawn().unwrap());
    [&a, &b].into_iter().for_each(|input| send(input, [Mark(10)]));
    settle(&job, 0, 1, Quiet);
    reach(&job, 10);
    clock.set(1000);
    held_by(&job, Some(1));

    send(&a, [At(12)]);
    held_by(&job, Some(0));
    send(&b, [Mark(30)]);
    eventually(&job, |status| status.workers.iter().all(|worker| worker.skew_ms == Some(20)));
    assert_eq!(tally.fired(), []);
    send(&a, [At(15), Mark(30)]);
    reach(&job, 30);
    assert_eq!((tally.fired(), tally.late.take()), (vec![(10, 2)], vec![]));
}

#[test]
fn a_partition_that_wakes_behind_loses_only_what_is_late_and_keeps_that_whole() {
    let (job, clock) = frozen();
    let (([a, b], tally), job) = (pair(&job, [1, 3600]), job.spawn().unwrap());
    send(&a, [Mark(0)]);
    send(&b, [At(1), Mark(20)]);
    settle(&job, 0, 1, Quiet);
    clock.set(1000);
    reach(&job, 20);
    // Every one of these is ahead of its own partition's watermark.
    for (time, records) in [(2, 2), (3, 3), (21, 4), (4, 5)] {
        send(&a, [At(time)]);
        settle(&job, 0, records, Quiet);
        held_by(&job, Some(0));
    }
    [a, b].iter().for_each(Input::end);
    join(job).unwrap();
    assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 1), (20, 1)], vec![2, 3, 4]));
}

#[test]
fn what_an_idle_stage_fires_behind_the_next_is_late_and_opens_no_window_again() {
    let (job, clock) = frozen();
    let job = job.workers(1);
    let ((a, first), (b, second)) = (job.input(marks().idle_after(secs(1))), job.input(marks()));
    let counts = first.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    let tally = Tally::of(counts.map(|count| At(count.window.end - 1)).union(second));
    let job = job.spawn().unwrap();
    send(&a, [At(1)]);
    send(&b, [At(2), Mark(20)]);
    settle(&job, 0, 1, Quiet);
    clock.set(1000);
    eventually(&job, |status| status.workers[1].watermark == Some(20));
    [a, b].iter().for_each(Input::end);
    join(job).unwrap();
    assert_eq!((tally.fired(), tally.late.take()), (vec![(0, 1)], vec![9]));
}

/// Counts each key in windows of 10 s, and gives a record for each. The first to fire waits for
/// `stall`.
fn stalling_counts(keys: Stream<u8>, stall: Option<mpsc::Receiver<()>>) -> Stream<Note> {
    let counts = keys.key_by(|&key| key).window(Tumbling::of(secs(10))).aggregate(Count);
    let stall = Mutex::new(stall);
    counts.map(move |count| {
        let stall = stall.lock().unwrap().take();
        _ = stall.map(|stall| stall.recv());
        At(count.window.end - 1)
    })
}

#[test]
fn a_stage_waits_for_every_worker_before_it_that_is_idle_but_behind() {
    for (union_with, expected) in
        [("nothing", 100), ("an ended input", 100), ("its own input", 200), ("a twin stage", 200)]
    {
        let ((job, clock), (release, stall)) = (frozen(), mpsc::channel::<()>());
        let watermarks = Watermarks::ascending(|_: &u8| 0).follow_clock_after(secs(1));
        let (input, keys) = job.input(watermarks.idle_after(secs(1)));
        let (keys, copy) = keys.fork();
        let notes = stalling_counts(keys, Some(stall));
        let notes = match union_with {
            "nothing" => notes,
            "an ended input" => notes.union(job.read([source::collection([])], marks())),
            "its own input" => notes.union(copy.map(|_| At(0))),
            _ => notes.union(stalling_counts(copy, None)),
        };
        let (tally, job) = (Tally::in_windows(10_000, notes), job.spawn().unwrap());
        send(&input, 0..100);
        settle(&job, 0, 100, Quiet);
        // The silence begins only when the empty input has been read to its end too.
        eventually(&job, |status| status.partitions[1..].iter().all(|it| it.state == Ended));
        clock.set(1000);
        held_by(&job, None);
        let heard = |status: &Status| {
            [2, 1].map(|back| status.workers[status.workers.len() - back].channel.watermarks)
        };
        let before = heard(&reach(&job, 1000));
        clock.set(10_000);
        eventually(&job, |status| heard(status).iter().zip(before).all(|(&now, then)| now > then));
        drop(release);
        input.end();
        let late = join(job).unwrap().late();
        assert_eq!((late, tally.fired()), (0, vec![(0, expected)]), "with {union_with}");
    }
}

#[test]
fn a_lone_record_and_its_watermark_arrive_while_the_source_blocks() {
    for periodic in [false, true] {
        let ((job, clock), (sender, receiver)) = (frozen(), mpsc::channel());
        let watermarks = Watermarks::ascending(Note::time);
        let watermarks = if periodic { watermarks.periodic(millis(200), 1000) } else { watermarks };
        let _tally = Tally::of(job.read([source::iter(receiver)], watermarks));
        let job = job.spawn().unwrap();
        sender.send(At(7)).unwrap();
        hold(&job, 1);
        if periodic {
            assert!(job.status().workers.iter().all(|worker| worker.watermark.is_none()));
            clock.set(200);
        }
        reach(&job, 7);
        drop(sender);
        join(job).unwrap();
    }
}
