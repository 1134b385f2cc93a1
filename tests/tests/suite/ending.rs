//! What the end of input does with a keyed function's timers and state.

use std::collections::VecDeque;

use tempfile::tempdir;
use weirline::{
    Context, Count, END_OF_TIME, Job, KeyedFunction, Timer, Tumbling, Watermarks, millis, secs,
    source,
};
use weirline_tests::{
    eventually, finish, join,
    restart::{Ledger, Ration, ascending, on_demand, start},
};

/// Buffers each key's times. A timer gives out the oldest, and sets a timer for the next.
struct OneByOne;

impl KeyedFunction<i64, i64> for OneByOne {
    type State = VecDeque<i64>;
    type Output = i64;

    fn on_record(&self, time: i64, buffer: &mut Option<Self::State>, cx: &mut Context<i64, i64>) {
        if buffer.is_none() {
            cx.set_timer(Timer::Event(time));
        }
        buffer.get_or_insert_default().push_back(time);
    }

    fn on_timer(&self, _: Timer, buffer: &mut Option<Self::State>, cx: &mut Context<i64, i64>) {
        let times = buffer.as_mut().unwrap();
        cx.emit(times.pop_front().unwrap());
        match times.front() {
            Some(&next) => cx.set_timer(Timer::Event(next)),
            None => *buffer = None,
        }
    }
}

fn sorted<T: Ord>(mut rows: Vec<T>) -> Vec<T> {
    rows.sort_unstable();
    rows
}

#[test]
fn a_timer_that_sets_the_next_empties_its_buffer() {
    let time = |&time: &i64| time;
    for watermarks in [Watermarks::bounded(time, millis(500)), Watermarks::at_end(time)] {
        let job = Job::new().workers(3);
        let times = job.read([source::collection(0..1000)], watermarks);
        let times = times.key_by(|time| time % 4).process(OneByOne).collect();
        assert_eq!(finish(job).discarded().entries, 0);
        assert_eq!(sorted(times.take()), Vec::from_iter(0..1000));
    }
}

#[test]
fn a_drain_empties_it_too() {
    let job = Job::new();
    let (input, times) = job.input(Watermarks::bounded(|&time: &i64| time, secs(9)));
    let (times, job) = (times.key_by(|_| 0).process(OneByOne).collect(), job.spawn().unwrap());
    (0..100).for_each(|time| _ = input.send(time).unwrap());
    job.drain();
    assert_eq!(join(job).unwrap().discarded().entries, 0);
    assert_eq!(times.take(), Vec::from_iter(0..100));
}

#[test]
fn the_times_of_an_earlier_stages_last_results_count_as_seen() {
    let job = Job::new().workers(3);
    let times = job.read([source::collection(0..25)], Watermarks::at_end(|&time: &i64| time));
    let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    let ends = counts.map(|count| count.window.end - 1).key_by(|_| 0).process(OneByOne).collect();
    finish(job);
    assert_eq!(ends.take(), [9, 19, 29]);
}

/// Emits its key and the time every 100 ms from the key's first record on.
struct Heartbeat;

impl KeyedFunction<i64, i64> for Heartbeat {
    type State = ();
    type Output = (i64, i64);

    fn on_record(&self, time: i64, seen: &mut Option<()>, cx: &mut Context<i64, (i64, i64)>) {
        if seen.replace(()).is_none() {
            cx.set_timer(Timer::Event(time + 100));
        }
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<i64, (i64, i64)>) {
        cx.emit((*cx.key(), cx.time()));
        cx.set_timer(Timer::Event(cx.time() + 100));
    }
}

#[test]
fn a_repeating_timer_runs_to_the_largest_believed_time_on_any_threads_and_across_a_restart() {
    const WILD: i64 = 80 * 365 * 86_400_000;
    for workers in [1, 4] {
        let (dir, beats) = (tempdir().unwrap(), Ledger::default());
        let job = |ration: &Ration| {
            let job = Job::new().workers(workers).checkpoints(on_demand(&dir));
            let times = ration.source([0, 301, WILD, 2]);
            let times = job.read([times], Watermarks::at_end(|&time: &i64| time));
            times.key_by(|time| time % 2).process(Heartbeat).sink(beats.clone());
            job
        };
        let ration = Ration::default();
        start(job(&ration), &ration, 2).checkpoint().unwrap();
        let report = finish(job(&Ration::unlimited()));
        assert_eq!(sorted(beats.rows()), [(0, 100), (0, 200), (0, 300), (1, 401)]);
        // Each key's state, and the timer that each had set next.
        assert_eq!(report.discarded().entries, 4);
    }
}

/// Sums each key's times, and gives the sums of the even keys at the end.
struct EvenTotals;

impl KeyedFunction<i64, i64> for EvenTotals {
    type State = i64;
    type Output = (i64, i64, i64);

    fn on_record(&self, time: i64, sum: &mut Option<i64>, _: &mut Context<i64, Self::Output>) {
        *sum.get_or_insert(0) += time;
    }

    fn on_end(&self, sum: &mut Option<i64>, cx: &mut Context<i64, Self::Output>) {
        if cx.key() % 2 == 0 {
            cx.emit((*cx.key(), sum.take().unwrap(), cx.time()));
        }
    }
}

#[test]
fn each_key_with_state_gets_one_last_call_and_what_it_keeps_is_counted() {
    let (dir, totals) = (tempdir().unwrap(), Ledger::default());
    let job = |ration: &Ration| {
        let job = Job::new().workers(2).checkpoints(on_demand(&dir));
        let times = job.read([ration.source(Vec::from_iter(0..9))], ascending());
        times.key_by(|time| time % 3).in_time_order().process(EvenTotals).sink(totals.clone());
        job
    };
    let ration = Ration::default();
    let running = start(job(&ration), &ration, 5);
    running.stop();
    assert_eq!((join(running).unwrap().discarded().entries, totals.rows()), (0, vec![]));
    for _ in 0..2 {
        assert_eq!(finish(job(&Ration::unlimited())).discarded().entries, 1);
        assert_eq!(sorted(totals.rows()), [(0, 9, 8), (2, 15, 8)]);
    }
}

#[test]
fn the_window_of_a_suspect_record_does_not_count_as_seen() {
    let job = Job::new();
    let times = (0..1000).map(|time| if time == 100 { 30 * 86_400_000 } else { time });
    let times = job.read([source::collection(times)], ascending());
    let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    let beats = counts.ordered().map(|count| count.window.start).key_by(|_| 0).process(Heartbeat);
    let beats = beats.collect();
    finish(job);
    assert_eq!(beats.take(), Vec::from_iter((1..=10).map(|beat| (0, 100 * beat))));
}

#[test]
fn a_stage_that_ended_before_a_restart_does_not_end_time_for_the_next() {
    for drains in [false, true] {
        let (dir, beats) = (tempdir().unwrap(), Ledger::default());
        let start = || {
            let job = Job::new().workers(2).checkpoints(on_demand(&dir));
            let early = job.read([source::collection([0])], ascending()).key_by(|_| ());
            let early = early.window(Tumbling::of(millis(10))).aggregate(Count).map(|_| 0);
            let (input, later) = job.input(Watermarks::bounded(|&time: &i64| time, secs(1)));
            early.union(later).key_by(|_| 0).on_arrival().process(Heartbeat).sink(beats.clone());
            (input, job.spawn().unwrap())
        };
        let (_input, job) = start();
        eventually(&job, |status| status.workers[0].watermark == Some(END_OF_TIME));
        job.stop();
        join(job).unwrap();

        let (input, job) = start();
        input.send(350).unwrap();
        if drains {
            job.drain()
        } else {
            input.end()
        }
        join(job).unwrap();
        assert_eq!(beats.rows(), [(0, 100), (0, 200), (0, 300)]);
    }
}
