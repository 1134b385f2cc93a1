//! The ways in and out of a job: push handles, channels, iterators, sinks and their async forms.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    task::{Context, Waker},
    thread,
};

use weirline::{
    Count, END_OF_TIME, Error, Job, Outcome, Sink, SinkError, Source, Tumbling, Watermarks,
    Windowed, millis,
    source::{self, Closed, TrySendError},
    status::Activity,
};
use weirline_tests::{eventually, finish, join};

use crate::notes::{
    Note::{self, At, Mark},
    Tally, marks, reach, send,
};

fn unordered() -> Watermarks<i64> {
    Watermarks::at_end(|&time| time)
}

#[test]
fn clones_of_a_push_handle_share_one_partition_and_lose_nothing() {
    let job = Job::new();
    let (input, notes) = job.input(marks());
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    thread::scope(|scope| {
        for input in [(); 4].map(|()| input.clone()) {
            scope.spawn(move || send(&input, [At(1)].repeat(20_000)));
        }
    });
    assert_eq!(input.send(Mark(10)).unwrap(), 80_001);
    assert_eq!(reach(&job, 10).partitions.len(), 1);
    assert_eq!(tally.fired(), [(0, 80_000)]);
}

#[test]
fn a_full_or_ended_input_gives_the_record_back() {
    let job = Job::new();
    let (input, times) = job.input(unordered());
    let times = times.collect();
    let refused = (0..).find_map(|time| input.try_send(time).err()).unwrap();
    let TrySendError::Full(first_refused) = refused else { panic!("{refused}") };
    input.end();
    let error = input.send(-1).unwrap_err();
    assert!(matches!((error.record, error.cause), (-1, Closed::Ended)));
    finish(job);
    assert_eq!(times.take(), Vec::from_iter(0..first_refused));
}

#[test]
fn a_channel_ends_at_its_last_record_and_fails_if_its_senders_vanish() {
    for ends in [true, false] {
        let (job, (sender, receiver)) = (Job::new(), crossbeam_channel::bounded(0));
        let channel = source::channel(receiver).until(|note: &Note| note.time() < 0);
        let (tally, job) = (Tally::of(job.read([channel], marks())), job.spawn().unwrap());
        // Each of these finds the source waiting.
        for (time, watermark) in [(1, 5), (12, 10)] {
            [At(time), Mark(watermark)].into_iter().for_each(|note| sender.send(note).unwrap());
            reach(&job, watermark);
        }
        assert_eq!(tally.fired(), [(0, 1)]);
        if ends {
            sender.send(At(-1)).unwrap();
            assert_eq!((join(job).unwrap().records(), tally.fired()), (4, vec![(10, 1)]));
        } else {
            drop(sender);
            assert!(matches!(join(job), Err(Error::Failed { .. })));
            assert_eq!(tally.fired(), []);
        }
    }
}

#[test]
fn results_come_as_an_iterator_that_ends_with_the_job() {
    let job = Job::new();
    let times = job.read([source::iter(0..100_000)], unordered()).results();
    let job = job.spawn().unwrap();
    assert!(times.eq(0..100_000));
    assert_eq!(join(job).unwrap().outcome, Outcome::Ended);
}

#[test]
fn dropping_the_iterator_does_not_hold_the_job_up() {
    let job = Job::new();
    let mut times = job.read([source::collection(0..100_000)], unordered()).results();
    let job = job.spawn().unwrap();
    assert_eq!(times.next(), Some(0));
    drop(times);
    assert_eq!(join(job).unwrap().records(), 100_000);
}

#[test]
fn late_records_can_be_given_a_stage_before_their_window_is_added() {
    let job = Job::new();
    let times = job.read([source::collection([1, 20, 3, 2])], Watermarks::ascending(|&t: &i64| t));
    let mut windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    let late = windows.late().in_read_order().map(|late| late.record).collect();
    windows.aggregate(Count).for_each(drop);
    finish(job);
    assert_eq!(late.take(), [3, 2]);
}

#[test]
fn rejected_records_are_counted_and_kept() {
    let job = Job::new();
    let texts = job.read([source::collection(["1", "x", "3"])], Watermarks::at_end(|_| 0));
    let (numbers, rejects) = texts.reject(|text| text.parse::<u8>().map_err(|_| text));
    let (numbers, rejects) = (numbers.named("parse").collect(), rejects.collect());
    let counts = finish(job).counts("parse").unwrap();
    assert_eq!((numbers.take(), rejects.take()), (vec![1, 3], vec!["x"]));
    assert_eq!((counts.received, counts.accepted, counts.rejected), (3, 2, 1));
}

/// Passes on the end of each result, and each watermark as an error.
struct Log(mpsc::Sender<Result<i64, i64>>);

impl Sink<Windowed<i64, u64>> for Log {
    fn write(&mut self, batch: &mut Vec<Windowed<i64, u64>>) -> Result<(), SinkError> {
        Ok(batch.drain(..).try_for_each(|result| self.0.send(Ok(result.window.end)))?)
    }

    fn watermark(&mut self, watermark: i64) -> Result<(), SinkError> {
        Ok(self.0.send(Err(watermark))?)
    }
}

#[test]
fn a_sink_gets_each_result_ahead_of_the_watermark_that_fired_it() {
    let (job, (log, entries)) = (Job::new().workers(3).batch_size(16), mpsc::channel());
    let times = job.read([source::iter(0..5000)], Watermarks::ascending(|&time: &i64| time));
    times.key_by(|time| time % 5).window(Tumbling::of(millis(10))).aggregate(Count).sink(Log(log));
    finish(job);
    let (mut watermark, mut results) = (i64::MIN, 0);
    for entry in entries {
        let (Ok(time) | Err(time)) = entry;
        assert!(time > watermark);
        results += u32::from(entry.is_ok());
        watermark = entry.err().unwrap_or(watermark);
    }
    assert_eq!((watermark, results), (END_OF_TIME, 2500));
}

fn is_pending(future: impl Future) -> bool {
    pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// On one thread, so that a form which blocked would hang the test.
fn on_one_thread<R>(future: impl Future<Output = R>) -> R {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

#[test]
fn one_thread_sends_receives_and_waits_without_blocking() {
    let job = Job::new();
    let (input, times) = job.input(unordered());
    let (mut times, job) = (times.results(), job.spawn().unwrap());
    let report = on_one_thread(async {
        // Far more than the queues hold, so that each side has to wait for the other.
        let handle = job.handle();
        tokio::spawn(async move {
            for time in 0..200_000 {
                input.send_async(time).await.unwrap();
            }
            handle.drain();
        });
        for time in 0..200_000 {
            assert_eq!(times.next_async().await, Some(time));
        }
        assert_eq!(times.next_async().await, None);
        job.finished().await.unwrap()
    });
    assert_eq!((report.outcome, report.records()), (Outcome::Drained, 200_000));
}

#[test]
fn dropping_a_pending_future_loses_nothing_and_sends_nothing() {
    let job = Job::new();
    let (input, times) = job.input(unordered());
    let mut times = times.results();
    let accepted = (0..).take_while(|&time| input.try_send(time).is_ok()).count() as i64;
    assert!(is_pending(input.send_async(-1)) && is_pending(input.ready()));
    assert!(is_pending(times.next_async()));
    let job = job.spawn().unwrap();
    assert!(is_pending(job.finished()));
    on_one_thread(input.ready());
    input.try_send(accepted).unwrap();
    input.end();
    assert!(times.eq(0..=accepted));
    on_one_thread(job.finished()).unwrap();
}

#[test]
fn a_drain_reads_every_send_that_a_channel_has_accepted() {
    type Way = fn() -> (Box<dyn Fn(i64) -> bool>, Box<dyn Source<Record = i64>>);
    macro_rules! way {
        ($make:path, $source:path) => {
            || {
                let (sender, receiver) = $make();
                (Box::new(move |time| sender.send(time).is_ok()), Box::new($source(receiver)))
            }
        };
    }
    let ways: [Way; 4] = [
        way!(mpsc::channel, source::iter),
        way!(mpsc::channel, source::channel),
        way!(crossbeam_channel::unbounded, source::iter),
        way!(crossbeam_channel::unbounded, source::channel),
    ];
    for way in ways {
        let ((send, source), job) = (way(), Job::new());
        // Far more than the job can have taken by the time of the drain.
        assert!((0..300_000).all(&send));
        let times = job.read([source], unordered()).collect();
        let job = job.spawn().unwrap();
        assert!(send(300_000));
        job.drain();
        assert_eq!(join(job).unwrap().outcome, Outcome::Drained);
        assert_eq!(times.take(), Vec::from_iter(0..=300_000));
        assert!(!send(0));
    }
}

#[test]
fn a_stop_reads_every_record_that_an_iterator_has_yielded() {
    let (job, yielded) = (Job::new(), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&yielded);
    let times = (0..).inspect(move |_| _ = counter.fetch_add(1, SeqCst));
    let times = job.read([source::iter(times)], unordered()).results();
    let job = job.spawn().unwrap();
    eventually(&job, |status| status.threads[0].activity == Activity::InSink);
    job.stop();
    assert_eq!(times.count() as u64, yielded.load(SeqCst));
    join(job).unwrap();
}

#[test]
fn a_stop_ends_though_senders_keep_a_channel_full() {
    let (job, (sender, receiver)) = (Job::new(), crossbeam_channel::bounded(100));
    job.read([source::channel(receiver)], unordered()).for_each(drop);
    let job = job.spawn().unwrap();
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| while sender.send(1).is_ok() {});
        }
        eventually(&job, |status| status.partitions[0].records > 1000);
        job.stop();
        assert_eq!(join(job).unwrap().outcome, Outcome::Stopped);
    });
}
