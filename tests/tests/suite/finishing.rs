//! Drain, stop and cancel; what a sink is told; and the limits.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use tempfile::tempdir;
use weirline::{
    Bookmark, ConfigError, Count, Error, Firing, Input, Job, Outcome, Running, Sink, SinkError,
    Sliding, Source, Tumbling, limits, millis, secs,
    sink::Collected,
    source::{self, Closed},
    status::Activity,
};
use weirline_tests::{
    eventually, finish, join,
    restart::{Ledger, Ration, ascending, count_tens, on_demand, start},
};

/// A job without checkpoints that has accepted 1, 2 and 11.
fn pushed() -> (Input<i64>, Running, Collected<(i64, u64, Firing)>) {
    let job = Job::new().workers(2);
    let (input, times) = job.input(ascending());
    let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    let counts = counts.map(|count| (count.window.start, count.value, count.firing)).collect();
    let job = job.spawn().unwrap();
    [1, 2, 11].into_iter().for_each(|time| _ = input.send(time).unwrap());
    (input, job, counts)
}

#[test]
fn a_drain_fires_what_is_open_and_marks_it() {
    let (_input, job, counts) = pushed();
    job.drain();
    job.stop();
    let report = join(job).unwrap();
    assert_eq!((report.outcome, report.discarded().entries), (Outcome::Drained, 0));
    assert_eq!(counts.take(), [(0, 2, Firing::OnTime), (10, 1, Firing::Partial)]);
}

#[test]
fn a_stop_without_checkpoints_reports_what_it_discarded() {
    let (input, job, counts) = pushed();
    job.stop_within(secs(120));
    drop(input);
    let report = join(job).unwrap();
    assert_eq!((report.outcome, report.discarded().entries), (Outcome::Stopped, 1));
    assert_eq!(counts.take(), [(0, 2, Firing::OnTime)]);
}

#[test]
fn a_send_to_a_finished_job_gives_back_the_record_and_the_cause() {
    let refusal = |end: fn(&Input<i64>, &Running)| {
        let (input, job, _) = pushed();
        end(&input, &job);
        _ = join(job);
        let error = input.send(42).unwrap_err();
        assert_eq!(error.record, 42);
        error.cause
    };
    assert!(matches!(refusal(|input, _| input.end()), Closed::Ended));
    assert!(matches!(refusal(|_, job| job.stop()), Closed::Stopped));
    assert!(matches!(refusal(|_, job| job.drain()), Closed::Stopped));
    let cause = refusal(|_, job| job.cancel());
    assert!(matches!(cause, Closed::Failed(error) if matches!(*error, Error::Cancelled)));
}

#[test]
fn a_stop_checkpoints_every_send_that_was_accepted() {
    let (dir, counts) = (tempdir().unwrap(), Ledger::default());
    let run = || {
        let job = Job::new().workers(3).checkpoints(on_demand(&dir));
        let (input, times) = job.input(ascending());
        count_tens(times).sink(counts.clone());
        (input, job.spawn().unwrap())
    };
    let (input, job) = run();
    let accepted: u64 = thread::scope(|scope| {
        let send = || (0..).take_while(|_| input.send(1).is_ok()).count() as u64;
        let senders = [scope.spawn(send), scope.spawn(send)];
        eventually(&job, |status| status.partitions[0].records > 1000);
        job.stop();
        senders.map(|sender| sender.join().unwrap()).iter().sum()
    });
    let report = join(job).unwrap();
    assert_eq!((input.covered(), report.discarded().entries, counts.rows()), (accepted, 0, vec![]));
    let (input, job) = run();
    input.end();
    join(job).unwrap();
    assert_eq!(counts.rows(), [(0, accepted)]);
}

struct Unwilling;

impl<T> Sink<T> for Unwilling {
    fn write(&mut self, _: &mut Vec<T>) -> Result<(), SinkError> {
        Err(SinkError::Retry(Duration::MAX))
    }
}

#[test]
fn a_sink_that_retries_holds_the_senders_up_until_a_stop_times_out() {
    let job = Job::new().batch_size(8).channel_capacity(1);
    let (input, times) = job.input(ascending());
    times.sink(Unwilling);
    let job = job.spawn().unwrap();
    let sender = thread::spawn(move || (0..).find_map(|time| input.send(time).err()).unwrap());
    eventually(&job, |status| matches!(status.threads[0].activity, Activity::Blocked { .. }));
    job.stop_within(millis(20));
    job.stop_within(Duration::MAX);
    assert!(matches!(join(job), Err(Error::StopTimedOut)));
    let refusal = sender.join().unwrap();
    assert!(refusal.record < 40_000, "{} records were buffered", refusal.record);
}

#[test]
fn a_thread_stuck_in_the_users_code_keeps_the_folder_but_not_the_caller() {
    let (dir, (release, stuck)) = (tempdir().unwrap(), mpsc::channel::<()>());
    let (job, stuck) = (Job::new().checkpoints(on_demand(&dir)), Mutex::new(stuck));
    job.read([source::collection([1])], ascending())
        .for_each(move |_| _ = stuck.lock().unwrap().recv());
    let job = job.spawn().unwrap();
    eventually(&job, |status| status.threads[0].activity == Activity::InSink);
    job.stop_within(millis(1));
    assert!(matches!(join(job), Err(Error::StopTimedOut)));
    let next = |patience| Job::new().checkpoints(on_demand(&dir).wait_for_folder(patience)).run();
    assert!(next(secs(0)).unwrap_err().to_string().contains("another job"));
    drop(release);
    next(secs(120)).unwrap();
}

#[test]
fn a_stop_does_not_wait_for_each_blocked_iterator_in_turn() {
    // A tenth of a second for each would be taken for a hang.
    let (_senders, receivers): (Vec<_>, Vec<_>) = (0..1300).map(|_| mpsc::channel()).unzip();
    let job = Job::new().source_threads(1);
    job.read(receivers.into_iter().map(source::iter), ascending()).for_each(drop);
    let job = job.spawn().unwrap();
    eventually(&job, |status| status.threads[0].activity == Activity::Waiting);
    job.stop();
    assert_eq!(join(job).unwrap().outcome, Outcome::Stopped);
}

/// Notes each call that succeeds. Every other call asks for a retry, and a write takes one row.
#[derive(Clone, Default)]
struct CallLog {
    calls: Arc<Mutex<Vec<String>>>,
    refused: bool,
}

impl CallLog {
    fn note(&mut self, call: impl Into<String>) -> Result<(), SinkError> {
        self.refused = !self.refused;
        if self.refused {
            return Err(SinkError::Retry(millis(1)));
        }
        self.calls.lock().unwrap().push(call.into());
        Ok(())
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

impl Sink<(i64, u64)> for CallLog {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        self.note(format!("open {:?}", restored.map(Bookmark::read::<char>).transpose()?))
    }

    fn write(&mut self, batch: &mut Vec<(i64, u64)>) -> Result<(), SinkError> {
        while let Some(row) = batch.first() {
            self.note(format!("write {row:?}"))?;
            batch.remove(0);
        }
        Ok(())
    }

    fn watermark(&mut self, watermark: i64) -> Result<(), SinkError> {
        // Which of the others it hears of depends on timing.
        if watermark == 25 { self.note("watermark 25") } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.note("prepare").and(Ok(Some(Bookmark::of(&'x')?)))
    }

    fn commit(&mut self) -> Result<(), SinkError> {
        self.note("commit")
    }

    fn close(&mut self) -> Result<(), SinkError> {
        self.note("close")
    }
}

#[test]
fn a_sink_hears_of_each_thing_once_and_in_order_through_retries() {
    let (dir, log, ration) = (tempdir().unwrap(), CallLog::default(), Ration::default());
    let job = |ration: &Ration| {
        let job = Job::new().workers(3).checkpoints(on_demand(&dir));
        count_tens(job.read([ration.source([1, 2, 11, 25, 26])], ascending())).sink(log.clone());
        job
    };
    let running = start(job(&ration), &ration, 4);
    running.checkpoint().unwrap();
    let calls = ["open None", "write (0, 2)", "write (10, 1)", "watermark 25", "prepare", "commit"];
    assert_eq!(log.take(), calls);
    running.cancel();
    assert!(matches!(join(running), Err(Error::Cancelled)));
    assert_eq!(log.take(), [""; 0]);

    finish(job(&Ration::unlimited()));
    let calls = Vec::from_iter(log.take().into_iter().filter(|call| call != "watermark 25"));
    assert_eq!(calls, ["open Some('x')", "write (20, 2)", "prepare", "commit", "close"]);
}

#[cfg(target_os = "linux")]
#[test]
fn dropping_a_job_leaves_no_thread_though_handles_remain() {
    // A thread that has been joined may be listed a moment longer, but with no memory of its own.
    let threads = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let status =
            tasks.filter_map(|task| std::fs::read_to_string(task.path().join("status")).ok());
        status.filter(|status| status.contains("VmRSS")).count()
    };
    weirline_tests::alone("", || {
        let (before, dir) = (threads(), tempdir().unwrap());
        let job = Job::new().workers(4).checkpoints(on_demand(&dir).allow_unseekable());
        let (_input, pushed) = job.input(ascending());
        let endless = job.read([source::iter(0..)], ascending());
        count_tens(pushed.union(endless)).for_each(drop);
        let job = job.spawn().unwrap();
        job.checkpoint().unwrap();
        let handle = job.handle();
        assert!(threads() >= before + 8);
        drop(job);
        assert!(handle.is_finished());
        assert_eq!(threads(), before);
    });
}

#[test]
fn a_job_past_a_limit_is_refused() {
    let refusal = |job: Job, partitions: u64, stages: usize, window: u64| {
        let mut times = job.read((0..partitions).map(|_| source::collection([])), ascending());
        for _ in 0..stages {
            let windows = times.key_by(|_| ()).window(Sliding::of(millis(window), millis(1)));
            times = windows.aggregate(Count).map(|count| count.window.start);
        }
        match job.run() {
            Err(Error::Config(ConfigError::PastLimit { limit, value, .. })) if value > limit => {
                limit
            }
            other => panic!("not refused: {other:?}"),
        }
    };
    let (new, most) = (Job::new, limits::MAX_PARALLELISM);
    assert_eq!(refusal(new().workers(usize::MAX), 1, 1, 2), most);
    assert_eq!(refusal(new().source_threads(most as usize + 1), 1, 1, 2), most);
    assert_eq!(refusal(new().workers(100), 1, 41, 2), limits::MAX_THREADS);
    assert_eq!(refusal(new(), u64::MAX, 1, 2), limits::MAX_PARTITIONS);
    assert_eq!(refusal(new(), 1, 1, limits::MAX_OVERLAP + 1), limits::MAX_OVERLAP);
    assert_eq!(refusal(new().batch_size(usize::MAX), 1, 1, 2), limits::MAX_BATCH_SIZE);
    assert_eq!(refusal(new().channel_capacity(usize::MAX), 1, 1, 2), limits::MAX_CHANNEL_CAPACITY);
}

#[test]
fn sources_with_threads_of_their_own_are_counted_across_the_job() {
    let (job, (_sender, receiver)) = (Job::new(), crossbeam_channel::unbounded());
    let half = 0..=limits::MAX_INPUT_THREADS / 2;
    let iterators = job.read(half.clone().map(|_| source::iter([0])), ascending());
    let boxed = |_| Box::new(source::channel(receiver.clone())) as Box<dyn Source<Record = i64>>;
    iterators.union(job.read(half.map(boxed), ascending())).for_each(drop);
    let error = job.spawn().expect_err("it was not refused");
    assert!(
        matches!(error, Error::Config(ConfigError::PastLimit { value: 10_002, .. })),
        "{error}"
    );
}

#[test]
fn senseless_checkpoint_settings_are_refused_before_the_folder_is_made() {
    let dir = tempdir().unwrap();
    let base = on_demand(dir.path().join("new"));
    for checkpoints in [base.clone().every(secs(0)), base.keep(0)] {
        let result = Job::new().checkpoints(checkpoints).run();
        assert!(matches!(result, Err(Error::Config(ConfigError::Zero(_)))));
    }
    assert!(!dir.path().join("new").exists());
    assert!(matches!(pushed().1.checkpoint(), Err(Error::Config(_))));
}
