//! Results that the program fetches: none is lost to a crash, and no order of calls hangs.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    pin::pin,
    sync::mpsc,
    task::{Context, Waker},
    thread,
};

use tempfile::tempdir;
use weirline::{
    Count, Durable, Job, Tumbling, Watermarks, limits::MAX_ABANDONED_RESULTS, millis, secs,
    sink::Results, source, status::Activity,
};
use weirline_tests::{
    eventually, finish, join,
    restart::{ascending, on_demand},
};

/// Several times what a queue of results holds.
const MANY: i64 = 100_000;

fn durable(dir: &Path, times: Range<i64>) -> (Job<Durable>, Results<i64>) {
    let job = Job::new().checkpoints(on_demand(dir));
    let results = job.read([source::collection(times)], ascending()).results();
    (job, results)
}

/// What a restart gives.
fn rest(dir: &Path, times: Range<i64>) -> Vec<i64> {
    let (job, results) = durable(dir, times);
    finish(job);
    results.collect()
}

/// Runs a program on a thread of its own, and fails if it hangs.
fn to_the_end(program: impl FnOnce() + Send + 'static) {
    let (done, is_done) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _done = done;
        program();
    });
    assert_ne!(is_done.recv_timeout(secs(60)), Err(mpsc::RecvTimeoutError::Timeout), "it hangs");
    thread.join().unwrap();
}

#[test]
fn a_crash_after_the_last_checkpoint_loses_no_unread_result() {
    let dir = tempdir().unwrap();
    let (job, mut results) = durable(dir.path(), 0..15_000);
    finish(job);
    assert!(results.by_ref().take(100).eq(0..100));
    std::mem::forget(results);
    assert_eq!(rest(dir.path(), 0..15_000), Vec::from_iter(0..15_000));
    assert_eq!(rest(dir.path(), 0..15_000), [0; 0]);
}

#[test]
fn the_result_that_a_reader_panicked_on_comes_again() {
    let dir = tempdir().unwrap();
    let (job, results) = durable(dir.path(), 0..MANY);
    let job = job.spawn().unwrap();
    let read = AssertUnwindSafe(|| results.for_each(|time| assert!(time < 100)));
    assert!(catch_unwind(read).is_err());
    join(job).unwrap();
    assert_eq!(rest(dir.path(), 0..MANY), Vec::from_iter(100..MANY));
}

#[test]
fn results_come_once_across_stops_however_many_are_read_and_when() {
    let (dir, mut all) = (tempdir().unwrap(), Vec::new());
    for (before, after) in [(100, 0), (0, 50), (30_000, 7), (1, usize::MAX)] {
        let (job, mut results) = durable(dir.path(), 0..2 * MANY);
        let job = job.spawn().unwrap();
        all.extend(results.by_ref().take(before));
        job.stop();
        join(job).unwrap();
        all.extend(results.take(after));
    }
    all.extend(rest(dir.path(), 0..2 * MANY));
    assert_eq!(all, Vec::from_iter(0..2 * MANY));
}

#[test]
fn results_of_several_workers_that_were_not_collected_survive_a_crash() {
    let dir = tempdir().unwrap();
    let run = |workers| {
        let job = Job::new().workers(workers).checkpoints(on_demand(&dir));
        let times = job.read([source::collection(0..1000)], ascending());
        let counts = times.key_by(|time| time % 5).window(Tumbling::of(millis(10)));
        let counts = counts.aggregate(Count).collect();
        finish(job);
        counts
    };
    drop(run(3));
    assert_eq!(run(2).take().iter().map(|count| count.value).sum::<u64>(), 1000);
    assert_eq!(run(2).take(), []);
}

#[test]
fn a_job_that_keeps_dropped_results_fails_before_it_runs_out_of_memory() {
    let dir = tempdir().unwrap();
    let (job, results) = durable(dir.path(), 0..i64::MAX);
    let job = job.spawn().unwrap();
    drop(results);
    let error = join(job).unwrap_err().to_string();
    assert!(
        error.contains(&format!("more than {MAX_ABANDONED_RESULTS} are now unread")),
        "{error}"
    );
}

#[test]
fn results_that_are_dropped_before_the_start_are_not_kept() {
    let dir = tempdir().unwrap();
    let (job, results) = durable(dir.path(), 0..10);
    drop(results);
    finish(job);
    assert_eq!(rest(dir.path(), 0..10), [0; 0]);
}

#[test]
fn a_program_can_run_a_job_and_then_read() {
    to_the_end(|| {
        let job = Job::new();
        let results = job.read([source::collection(0..MANY)], ascending()).results();
        job.run().unwrap();
        assert!(results.eq(0..MANY));
    });
}

#[test]
fn a_program_can_send_everything_and_then_read() {
    to_the_end(|| {
        let job = Job::new();
        let (input, times) = job.input(ascending());
        let (results, _job) = (times.results(), job.spawn().unwrap());
        (0..MANY).for_each(|time| _ = input.send(time).unwrap());
        input.end();
        assert!(results.eq(0..MANY));
    });
}

#[test]
fn the_reader_can_take_checkpoints_and_they_do_not_let_the_job_run_away() {
    to_the_end(|| {
        let dir = tempdir().unwrap();
        let (job, mut results) = durable(dir.path(), 0..i64::MAX);
        let job = job.spawn().unwrap();
        for time in 0..20 {
            assert_eq!(results.next(), Some(time));
            eventually(&job, |status| status.threads[0].activity == Activity::InSink);
            job.checkpoint().unwrap();
        }
        let read = job.status().partitions[0].records;
        assert!(read < 30_000, "{read} records were read");
        drop(job);
        std::mem::forget(results);

        let (job, results) = durable(dir.path(), 0..i64::MAX);
        let _job = job.spawn().unwrap();
        assert!(results.take(MANY as usize).eq(19..19 + MANY));
    });
}

#[test]
fn the_reader_can_stop_and_join() {
    to_the_end(|| {
        let job = Job::new();
        let mut results = job.read([source::collection(0..)], ascending()).results();
        let job = job.spawn().unwrap();
        assert_eq!(results.next(), Some(0));
        eventually(&job, |status| status.threads[0].in_sink > 0.05);
        job.stop();
        let records = job.join().unwrap().records();
        assert!(results.eq(1..records as i64));
    });
}

#[test]
fn results_can_be_read_before_the_late_records() {
    to_the_end(|| {
        let job = Job::new();
        let times = (0..MANY).flat_map(|time| [10 * time + 10, 0]);
        let times = job.read([source::collection(times)], ascending());
        let mut windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
        let late = windows.late().results();
        let (counts, _job) = (windows.aggregate(Count).results(), job.spawn().unwrap());
        assert_eq!([counts.count(), late.count()], [MANY as usize; 2]);
    });
}

#[test]
fn a_task_can_wait_for_the_end_and_then_read() {
    to_the_end(|| {
        let job = Job::new();
        let mut results = job.read([source::collection(0..MANY)], ascending()).results();
        let job = job.spawn().unwrap();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            assert_eq!(results.next_async().await, Some(0));
            job.finished().await.unwrap();
        });
        assert!(results.eq(1..MANY));
    });
}

#[test]
fn a_slow_reader_on_another_thread_holds_the_job_up() {
    let job = Job::new();
    let times = job.read([source::collection(0..10 * MANY)], Watermarks::at_end(|&time| time));
    let (mut results, job) = (times.results(), job.spawn().unwrap());
    let (handle, (has_read, first_read)) = (job.handle(), mpsc::channel());
    let reader = thread::spawn(move || {
        for time in 0..10 * MANY {
            assert_eq!(results.next(), Some(time));
            if time % MANY == 0 {
                has_read.send(()).unwrap();
                let is_held = |activity| activity == Activity::InSink;
                let status = eventually(&handle, |status| is_held(status.threads[0].activity));
                assert!((status.partitions[0].records as i64) < time + 50_000);
            }
        }
    });
    first_read.recv().unwrap();
    join(job).unwrap();
    reader.join().unwrap();
}

#[test]
fn the_result_that_a_reader_gave_up_on_comes_again() {
    let dir = tempdir().unwrap();
    let (job, mut results) = durable(dir.path(), 0..1000);
    finish(job);
    assert_eq!(results.try_for_each(|time| if time < 100 { Ok(()) } else { Err(time) }), Err(100));
    drop(results);
    assert_eq!(rest(dir.path(), 0..1000), Vec::from_iter(100..1000));
}

#[test]
fn a_stop_from_another_thread_does_not_count_the_result_in_hand_as_read() {
    let dir = tempdir().unwrap();
    let (job, mut results) = durable(dir.path(), 0..MANY);
    let job = job.spawn().unwrap();
    assert_eq!(results.next(), Some(0));
    thread::spawn(move || (job.stop(), join(job).unwrap())).join().unwrap();
    std::mem::forget(results);
    assert_eq!(rest(dir.path(), 0..MANY), Vec::from_iter(0..MANY));
}

#[test]
fn only_results_that_are_unread_keep_their_type_from_changing() {
    let dir = tempdir().unwrap();
    let as_text = || {
        let job = Job::new().checkpoints(on_demand(&dir));
        let times = job.read([source::collection(0..10)], ascending());
        let _texts = times.map(|time| time.to_string()).results();
        job.run()
    };
    let (job, results) = durable(dir.path(), 0..10);
    finish(job);
    assert!(as_text().unwrap_err().to_string().contains("`record` was i64, and is now text"));
    assert_eq!(results.count(), 10);
    as_text().unwrap();
}

#[test]
fn a_task_that_reads_while_it_waits_for_the_end_holds_the_job_up() {
    let job = Job::new();
    let mut results = job.read([source::collection(0..10 * MANY)], ascending()).results();
    let job = job.spawn().unwrap();
    let (mut finished, mut cx) = (pin!(job.finished()), Context::from_waker(Waker::noop()));
    let mut read = 0;
    while read < 20 {
        read += i64::from(pin!(results.next_async()).poll(&mut cx).is_ready());
        assert!(finished.as_mut().poll(&mut cx).is_pending());
        eventually(&job, |status| status.threads[0].activity == Activity::InSink);
    }
    let status = eventually(&job, |status| status.threads[0].in_sink > 0.2);
    assert!(status.partitions[0].records < 50_000);
}
