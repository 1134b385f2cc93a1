//! What a restart finds after a stop, a drain, the end of input, or a crash at the very start.

use std::sync::{Arc, Mutex};

use tempfile::tempdir;
use weirline::{
    Bookmark, BoxError, Context, Count, Durable, Job, KeyedFunction, ManualClock, Sink, SinkError,
    Source, Stream, Timer, Tumbling, Watermarks, millis,
    source::{self, Batch, Flow},
    status::PartitionState,
};
use weirline_tests::{
    eventually, finish, join,
    restart::{Ledger, Ration, ascending, count_tens, on_demand, start},
};

/// Emits its key when the clock reaches 100.
struct Reminder;

impl KeyedFunction<i64, i64> for Reminder {
    type State = ();
    type Output = i64;

    fn on_record(&self, _: i64, _: &mut Option<()>, cx: &mut Context<i64, i64>) {
        cx.set_timer(Timer::Processing(100));
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<i64, i64>) {
        cx.emit(*cx.key());
    }
}

/// Moves the clock to 100 while the last checkpoint is being taken.
struct MovesClock(ManualClock);

impl Sink<i64> for MovesClock {
    fn write(&mut self, _: &mut Vec<i64>) -> Result<(), SinkError> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), SinkError> {
        self.0.set(100);
        // A worker that is wrongly still ticking gets the time to show it.
        std::thread::sleep(millis(20));
        Ok(())
    }
}

#[test]
fn what_the_clock_fires_comes_once_across_a_stop() {
    type Stage = fn(Stream<i64, Durable>) -> Stream<i64, Durable>;
    let timers: Stage = |keys| keys.key_by(|&key| key).process(Reminder);
    let windows: Stage = |keys| {
        let windows = keys.key_by(|&key| key).window(Tumbling::of(millis(100)));
        windows.in_processing_time().aggregate(Count).map(|count| count.key)
    };
    for stage in [timers, windows] {
        let (dir, clock) = (tempdir().unwrap(), ManualClock::at(0));
        let fired = Arc::new(Mutex::new(Vec::new()));
        let start = || {
            let job = Job::new().workers(2).clock(clock.clone()).checkpoints(on_demand(&dir));
            let ((input, keys), fired) = (job.input(ascending()), Arc::clone(&fired));
            let (keys, copies) = keys.fork();
            stage(keys).for_each(move |key| fired.lock().unwrap().push(key));
            copies.sink(MovesClock(clock.clone()));
            (input, job.spawn().unwrap())
        };
        let (input, job) = start();
        (0..50).for_each(|key| _ = input.send(key).unwrap());
        job.stop();
        join(job).unwrap();
        assert_eq!(*fired.lock().unwrap(), [0; 0]);

        let (_input, job) = start();
        eventually(&job, |_| fired.lock().unwrap().len() >= 50);
        job.stop();
        join(job).unwrap();
        fired.lock().unwrap().sort_unstable();
        assert_eq!(*fired.lock().unwrap(), Vec::from_iter(0..50));
    }
}

/// A log that is read from where it ends when the source is made. It gives one record.
struct Tail {
    next: i64,
    has_read: bool,
}

impl Source for Tail {
    type Record = i64;

    fn poll(&mut self, batch: &mut Batch<'_, i64>) -> Result<Flow, BoxError> {
        if std::mem::replace(&mut self.has_read, true) {
            return Ok(Flow::Quiet(None));
        }
        batch.push(self.next);
        self.next += 1;
        Ok(Flow::More)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_paced(&self) -> bool {
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        Bookmark::of(&self.next).map(Some)
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        position.read().map(|next| self.next = next)
    }
}

#[test]
fn a_log_that_moves_on_is_read_from_its_first_start_after_an_early_crash() {
    let dir = tempdir().unwrap();
    let first_record = |end_of_log| {
        let job = Job::new().checkpoints(on_demand(&dir));
        let tail = Tail { next: end_of_log, has_read: false };
        let mut records = job.read([tail], ascending()).results();
        let job = job.spawn().unwrap();
        eventually(&job, |_| job.last_checkpoint().is_some());
        records.next()
    };
    assert_eq!([first_record(7), first_record(90)], [Some(7), Some(7)]);
}

#[test]
fn a_collection_that_grew_after_its_windows_closed_is_refused() {
    let (dir, counts) = (tempdir().unwrap(), Ledger::default());
    let job = |records| {
        let job = Job::new().checkpoints(on_demand(&dir));
        count_tens(job.read([source::collection(0..records)], ascending())).sink(counts.clone());
        job
    };
    finish(job(5));
    let error = job(6).spawn().expect_err("it was not refused").to_string();
    assert!(error.contains("partition 0 of `source-0` has grown"), "{error}");
    assert_eq!((finish(job(5)).records(), counts.rows()), (5, vec![(0, 5)]));
}

#[test]
fn a_collection_that_grew_goes_on_in_a_job_without_state() {
    let (dir, doubles) = (tempdir().unwrap(), Ledger::default());
    for records in [5, 5, 40_005] {
        let job = Job::new().checkpoints(on_demand(&dir));
        let times = job.read([source::collection(0..records)], ascending());
        times.map(|time| 2 * time).sink(doubles.clone());
        finish(job);
        assert_eq!(doubles.rows(), Vec::from_iter((0..records).map(|time| 2 * time)));
    }
}

#[test]
fn a_collection_that_grew_goes_on_only_if_the_watermark_has_not_passed_it() {
    type Strategy = fn() -> Watermarks<i64>;
    let at_end: Strategy = || Watermarks::at_end(|&time| time);
    let cases = [(ascending as Strategy, 12, true), (ascending, 31, false), (at_end, 31, true)];
    for (watermarks, other, goes_on) in cases {
        let (dir, counts) = (tempdir().unwrap(), Ledger::default());
        let job = |grown: Vec<i64>, ration: &Ration| {
            let job = Job::new().checkpoints(on_demand(&dir));
            let grown = job.read([source::collection(grown)], watermarks());
            let other = job.read([ration.source([1, other, 32])], watermarks());
            count_tens(grown.union(other)).sink(counts.clone());
            job
        };
        let ration = Ration::default();
        let running = start(job(vec![2, 25], &ration), &ration, 2);
        eventually(&running, |status| status.partitions[0].state == PartitionState::Ended);
        running.stop();
        join(running).unwrap();

        let restarted = job(vec![2, 25, 26], &Ration::unlimited()).run();
        assert_eq!(restarted.is_ok(), goes_on, "{other}: {restarted:?}");
        assert!(!goes_on || counts.rows().contains(&(20, 2)));
    }
}

#[test]
fn a_job_without_state_takes_sends_again_after_a_drain() {
    let (dir, rows) = (tempdir().unwrap(), Ledger::default());
    for time in [1, 2] {
        let job = Job::new().checkpoints(on_demand(&dir));
        let (input, times) = job.input(ascending());
        times.sink(rows.clone());
        let job = job.spawn().unwrap();
        assert_eq!(input.send(time).unwrap(), time as u64);
        job.drain();
        join(job).unwrap();
    }
    assert_eq!(rows.rows(), [1, 2]);
}
