//! When a stage waits for its slowest input, and what the job says of that.

use weirline::{
    Context, Input, Job, KeyedFunction, Stream, Timer, Watermarks, millis, sink::Results,
    status::Cause,
};
use weirline_tests::{eventually, join};

fn echo(time: i64, _: &mut Option<()>, cx: &mut Context<(), i64>) {
    cx.emit(time);
}

/// An input that stays silent, one that is to be used, and the two together.
fn inputs(job: &Job, watermarks: fn() -> Watermarks<i64>) -> ([Input<i64>; 2], Stream<i64>) {
    let [(silent, one), (busy, other)] = [0, 1].map(|_| job.input(watermarks()));
    ([silent, busy], one.union(other))
}

fn ascending() -> Watermarks<i64> {
    Watermarks::ascending(|&time| time)
}

#[test]
fn a_function_waits_for_a_silent_input_and_the_diagnosis_says_so() {
    let job = Job::new();
    let ([silent, busy], times) = inputs(&job, ascending);
    let mut echoes = times.key_by(|_| ()).process_with(echo).named("echo").results();
    let job = job.spawn().unwrap();
    busy.send(1).unwrap();
    busy.send(2).unwrap();
    eventually(&job, |status| status.workers.iter().map(|worker| worker.held).sum::<usize>() == 2);
    assert_eq!(echoes.try_next(), None);

    let earlier = job.status();
    let diagnosis = job.status().diagnose(&earlier);
    assert_eq!(diagnosis.cause, Cause::SilentPartition { partition: 0 });
    let start =
        "The stage `echo` has 2 records to take in canonical order, and waits for partition 0";
    assert!(diagnosis.explanation.starts_with(start), "{diagnosis}");
    assert!(diagnosis.remedy.contains("idle_after") && diagnosis.remedy.contains("on_arrival"));

    silent.end();
    assert_eq!((echoes.next(), echoes.next()), (Some(1), Some(2)));
    busy.end();
    join(job).unwrap();
}

fn gets_records_at_once(job: Job, [silent, busy]: [Input<i64>; 2], mut results: Results<i64>) {
    let job = job.spawn().unwrap();
    for time in [1, 2] {
        busy.send(time).unwrap();
        assert_eq!(results.next(), Some(time));
    }
    silent.end();
    busy.end();
    join(job).unwrap();
}

#[test]
fn a_function_does_not_wait_on_arrival() {
    let job = Job::new();
    let (inputs, times) = inputs(&job, ascending);
    gets_records_at_once(
        job,
        inputs,
        times.key_by(|_| ()).on_arrival().process_with(echo).results(),
    );
}

#[test]
fn live_inputs_without_watermarks_go_on_arrival_through_every_stage() {
    let job = Job::new();
    let (inputs, times) = inputs(&job, || Watermarks::at_end(|&time| time));
    let once = times.key_by(|_| ()).process_with(echo);
    gets_records_at_once(job, inputs, once.key_by(|_| ()).process_with(echo).results());
}

#[test]
fn an_inner_joins_pair_does_not_wait_for_the_watermark() {
    let job = Job::new();
    let lagging = || Watermarks::bounded(|&time: &i64| time, weirline::secs(60));
    let [(left, lefts), (right, rights)] = [0, 1].map(|_| job.input(lagging()));
    let both = lefts.key_by(|_| ()).connect(rights.key_by(|_| ()));
    let mut pairs = both.interval_join(0..=5, |&l, &r| (l, r)).results();
    let job = job.spawn().unwrap();
    left.send(10).unwrap();
    right.send(12).unwrap();
    assert_eq!(pairs.next(), Some((10, 12)));
    left.end();
    right.end();
    join(job).unwrap();
}

/// Echoes each record, and emits its negative once the clock has moved on.
struct Reminder;

impl KeyedFunction<(), i64> for Reminder {
    type State = i64;
    type Output = i64;

    fn on_record(&self, time: i64, last: &mut Option<i64>, cx: &mut Context<(), i64>) {
        *last = Some(time);
        cx.emit(time);
        cx.set_timer(Timer::Processing(cx.now() + 5));
    }

    fn on_timer(&self, _: Timer, last: &mut Option<i64>, cx: &mut Context<(), i64>) {
        cx.emit(-last.take().unwrap());
    }
}

#[test]
fn a_later_function_gets_a_processing_timers_result_while_input_is_quiet() {
    for watermarks in [ascending(), ascending().idle_after(millis(1))] {
        let job = Job::new().workers(3);
        let (input, times) = job.input(watermarks);
        let reminders = times.key_by(|_| ()).process(Reminder);
        let mut results = reminders.key_by(|_| ()).process_with(echo).results();
        let job = job.spawn().unwrap();
        for time in [1, 1, 2] {
            input.send(time).unwrap();
            let mut seen = Vec::new();
            eventually(&job, |_| {
                seen.extend(results.try_next());
                seen.len() == 2
            });
            assert_eq!(seen, [time, -time]);
        }
        input.end();
        join(job).unwrap();
    }
}
