//! The status, its diagnosis and its warnings, with each cause provoked on a real job.

use std::{
    fmt::{self, Write},
    hint::black_box,
    sync::{Mutex, mpsc},
};

use tracing::{Event, Level, Metadata, Subscriber, field::Field, span};
use weirline::{
    BoxError, Count, Handle, Input, Job, ManualClock, Reduce, Running, Sink, SinkError, Source,
    Status, Stream, Tumbling, Watermarks, Windowed, millis, secs,
    source::{self, Batch, Flow},
    status::{Activity, Cause, Diagnosis, PartitionState, SenderMode},
};
use weirline_tests::{eventually, finish};

/// A key and a time.
type Record = (u64, i64);

fn ascending() -> Watermarks<Record> {
    Watermarks::ascending(|record: &Record| record.1)
}

fn counts(records: Stream<Record>) -> Stream<Windowed<u64, u64>> {
    let keyed = records.named("clicks").key_by(|record| record.0);
    keyed.window(Tumbling::of(secs(10))).aggregate(Count).named("counts")
}

fn job() -> Job {
    Job::new().source_threads(2).workers(2).channel_capacity(2)
}

fn endless() -> [impl Source<Record = Record>; 2] {
    [0, 1].map(|_| source::collection((0..).map(|time| (time as u64 % 64, time))))
}

/// A job that counts two pushed partitions, into a later stage that holds no windows.
fn pushed(watermarks: Watermarks<Record>) -> ([Input<Record>; 2], Running) {
    let job = job().channel_capacity(64).pre_aggregate(false);
    let ((first, one), (second, other)) = (source::input(), source::input());
    counts(job.read([one, other], watermarks)).ordered().for_each(drop);
    ([first, second], job.spawn().unwrap())
}

/// Sends each partition a record, and waits until the workers have them.
fn send(job: &Handle, inputs: &[Input<Record>], times: &[i64]) -> Status {
    let taken = |status: &Status| status.operators[1].counts.accepted;
    let wanted = taken(&job.status()) + times.len() as u64;
    inputs.iter().zip(times).for_each(|(input, &time)| _ = input.send((7, time)).unwrap());
    eventually(job, |status| taken(status) == wanted);
    // A worker says what it holds before it waits again.
    eventually(job, |status| {
        status.threads.iter().all(|thread| thread.activity == Activity::Waiting)
    });
    eventually(job, |status| {
        let settled = |(p, time): (&weirline::status::PartitionStatus, _)| {
            p.state != PartitionState::Reading
                && p.records > 0
                && p.watermark.is_none_or(|w| w == time)
        };
        status.partitions.iter().zip(times.iter().copied()).all(settled)
    })
}

/// Diagnoses one stretch of time after another, until the cause is the one expected.
#[track_caller]
fn diagnosed(job: &Handle, expected: impl Fn(Cause) -> bool) -> (Diagnosis, Status) {
    let mut earlier = job.status();
    let mut found = None;
    let status = eventually(job, |status| {
        if status.seconds - earlier.seconds >= 0.3 {
            let diagnosis = status.diagnose(&std::mem::replace(&mut earlier, status.clone()));
            println!("{diagnosis}");
            found = expected(diagnosis.cause).then_some(diagnosis);
        }
        found.is_some()
    });
    (found.unwrap(), status)
}

#[track_caller]
fn assert_says(diagnosis: &Diagnosis, phrases: &[&str]) {
    phrases.iter().for_each(|words| assert!(diagnosis.explanation.contains(words), "{diagnosis}"));
}

#[test]
fn a_silent_partition_is_named() {
    let (inputs, job) = pushed(ascending());
    let earlier = send(&job, &inputs, &[1000, 1000]);
    let diagnosis = send(&job, &inputs, &[43_000]).diagnose(&earlier);
    assert_eq!(diagnosis.cause, Cause::SilentPartition { partition: 1 });
    assert_eq!(diagnosis.firing_at, Some(10_000));
    let start = "The window ending 1970-01-01T00:00:10Z in `counts` waits for partition 1 of \
                 `clicks`, which is 42 s behind and has read nothing";
    assert_says(&diagnosis, &[start]);
}

#[test]
fn a_partition_that_never_spoke_is_silent_even_when_the_rest_are_quiet() {
    let (inputs, job) = pushed(ascending());
    send(&job, &inputs, &[1000]);
    let earlier = send(&job, &inputs, &[43_000]);
    assert_eq!(job.status().diagnose(&earlier).cause, Cause::SilentPartition { partition: 1 });
}

#[test]
fn a_silent_partition_is_named_while_its_windows_are_still_being_pre_aggregated() {
    let (job, (_silent, pushed), [busy, _]) = (job().source_threads(1), source::input(), endless());
    let partitions: [Box<dyn Source<Record = Record>>; 2] = [Box::new(busy), Box::new(pushed)];
    counts(job.read(partitions, ascending())).for_each(drop);
    diagnosed(&job.spawn().unwrap(), |cause| cause == Cause::SilentPartition { partition: 1 });
}

#[test]
fn a_lagging_partition_is_named() {
    let (inputs, job) = pushed(ascending());
    let earlier = send(&job, &inputs, &[1000, 60_000]);
    let diagnosis = send(&job, &inputs, &[2000, 61_000]).diagnose(&earlier);
    assert_eq!(diagnosis.cause, Cause::LaggingPartition { partition: 0 });
    assert_says(&diagnosis, &["partition 0 of `clicks`, which is 59 s behind and reads"]);
}

#[test]
fn input_that_is_all_quiet_is_named() {
    let (inputs, job) = pushed(ascending());
    let earlier = send(&job, &inputs, &[1000, 2000]);
    let diagnosis = job.status().diagnose(&earlier);
    assert_eq!((diagnosis.cause, diagnosis.firing_at), (Cause::AllQuiet, Some(10_000)));
}

#[test]
fn input_that_is_all_idle_is_quiet_too() {
    let (inputs, job) = pushed(ascending().idle_after(millis(1)));
    send(&job, &inputs, &[1000, 2000]);
    let earlier = eventually(&job, |status| {
        status.partitions.iter().all(|p| p.state == PartitionState::Idle)
            && status
                .workers
                .iter()
                .all(|w| w.watermark == Some(2000) && w.waits_for_thread.is_none())
    });
    assert_eq!(job.status().diagnose(&earlier).cause, Cause::AllQuiet);
}

#[test]
fn a_generator_that_gives_no_watermark_is_named() {
    let (inputs, job) = pushed(Watermarks::marked(|record: &Record| record.1, |_| None));
    send(&job, &inputs, &[1000, 1000]);
    let read = |all| eventually(&job, |status| status.partitions.iter().all(|p| p.records == all));
    let earlier = read(1);
    send(&job, &inputs, &[50_000, 50_000]);
    assert_eq!(read(2).diagnose(&earlier).cause, Cause::NoWatermark { partition: 0 });
}

#[test]
fn a_stalled_source_is_named() {
    struct Down;
    impl Source for Down {
        type Record = Record;
        fn poll(&mut self, _: &mut Batch<'_, Record>) -> Result<Flow, BoxError> {
            Ok(Flow::Stalled(None))
        }
    }
    let job = job();
    counts(job.read([Down], ascending())).for_each(drop);
    diagnosed(&job.spawn().unwrap(), |cause| cause == Cause::StalledSource { partition: 0 });
}

#[test]
fn a_slow_sink_is_traced_through_the_stages_while_every_thread_is_blocked() {
    struct Stuck(mpsc::Receiver<()>);
    impl<T> Sink<T> for Stuck {
        fn write(&mut self, _: &mut Vec<T>) -> Result<(), SinkError> {
            Ok(self.0.recv()?)
        }
    }
    let (job, (release, held)) = (job(), mpsc::channel());
    counts(job.read(endless(), ascending())).sink(Stuck(held));
    let job = job.spawn().unwrap();
    let earlier = eventually(&job, |status| {
        status.threads.last().unwrap().activity == Activity::InSink
            && status.workers[2].channel.depth == 2
    });
    let (_, status) = diagnosed(&job, |cause| cause == Cause::SlowSink { thread: 4 });
    assert!(status.since(&earlier).threads[4].in_sink >= 0.25);
    let (diagnosis, status) = diagnosed(&job, |cause| cause == Cause::SlowSink { thread: 4 });
    let trail = [
        "has been blocked on worker 0 of `gather-0`",
        "; worker 0 of `gather-0` has been waiting on the sink for 100% of the time.",
    ];
    assert_says(&diagnosis, &trail);

    let json = serde_json::to_value(&status).unwrap();
    assert_eq!(json["threads"][4]["activity"], "in_sink");
    assert_eq!(json["workers"][2]["upstream"], serde_json::json!([1]));
    assert_eq!(json["workers"][2]["channel"]["capacity"], 2);
    assert!(status.watermark_transit.count > 0 && status.firing_latency.count > 0);
    assert_eq!(serde_json::to_value(&diagnosis).unwrap()["cause"]["kind"], "slow_sink");
    drop(release);
}

/// A job whose workers take long over each record.
fn laborious(key: fn(&Record) -> u64) -> Running {
    let job = job().pre_aggregate(false).batch_size(64);
    let labour = |_: &mut i64, _| (0..5000).for_each(|step| _ = black_box(step));
    let windows = job.read(endless(), ascending()).key_by(key).window(Tumbling::of(secs(10)));
    windows.aggregate(Reduce::of(|record: &Record| record.1, labour)).for_each(drop);
    job.spawn().unwrap()
}

#[test]
fn a_hot_key_is_named() {
    let job = laborious(|record| if record.1 % 10 == 0 { record.0 } else { 0 });
    let (diagnosis, status) = diagnosed(&job, |cause| matches!(cause, Cause::HotKey { .. }));
    let hottest = status.workers.iter().max_by_key(|worker| worker.channel.records).unwrap();
    assert_eq!(diagnosis.cause, Cause::HotKey { worker: hottest.index });
    assert_says(&diagnosis, &["has been blocked on worker", "of those have one key"]);
}

#[test]
fn a_hot_key_among_unique_keys_is_named() {
    let job = job().batch_size(64);
    let labour = |_: &mut i64, _| (0..2000).for_each(|step| _ = black_box(step));
    let is_hot = |record: &Record| record.1 > 200_000 && record.1 % 5 < 2;
    let key = move |record: &Record| if is_hot(record) { (0, 0) } else { (record.0, record.1) };
    let windows = job.read(endless(), ascending()).key_by(key).window(Tumbling::of(secs(100)));
    windows.aggregate(Reduce::of(|record: &Record| record.1, labour)).for_each(drop);
    let job = job.spawn().unwrap();
    let (diagnosis, status) = diagnosed(&job, |cause| matches!(cause, Cause::HotKey { .. }));
    assert!(status.senders.iter().all(|sender| sender.mode == SenderMode::Partitioning));
    let hottest = status.workers.iter().max_by_key(|worker| worker.channel.fragments).unwrap();
    assert_eq!(diagnosis.cause, Cause::HotKey { worker: hottest.index });
}

#[test]
fn work_that_is_spread_evenly_has_no_hot_key() {
    let job = laborious(|record| record.1 as u64 % 1000);
    diagnosed(&job, |cause| {
        assert!(!matches!(cause, Cause::HotKey { .. } | Cause::WatermarkStorm { .. }));
        matches!(cause, Cause::BusyWorker { .. })
    });
}

#[test]
fn a_watermark_storm_is_named() {
    let job = Job::new().source_threads(2).workers(2);
    counts(job.read(endless(), ascending().immediate())).for_each(drop);
    let storm = |cause| cause == Cause::WatermarkStorm { operator: 1 };
    assert_says(&diagnosed(&job.spawn().unwrap(), storm).0, &["is busy with watermarks"]);
}

#[test]
fn a_job_that_runs_flat_out_with_coalesced_watermarks_is_healthy() {
    let job = Job::new().source_threads(2).workers(2);
    counts(job.read(endless(), ascending())).for_each(drop);
    diagnosed(&job.spawn().unwrap(), |cause| {
        assert!(!matches!(cause, Cause::WatermarkStorm { .. } | Cause::AllQuiet));
        cause == Cause::Healthy
    });
}

#[test]
fn a_live_job_is_healthy_while_no_window_is_kept_waiting() {
    let (inputs, job) = pushed(ascending());
    let mut earlier = send(&job, &inputs, &[1000, 1000]);
    // A pause within a window, and a lead that crosses a window's end for a moment.
    for times in [&[2000, 2000][..], &[5000], &[9000, 8000], &[10_500, 9500], &[21_000, 21_000]] {
        let status = send(&job, &inputs, times);
        let status = eventually(&job, |now| {
            now.seconds > status.seconds + 0.05
                && now.workers.iter().all(|w| w.watermark >= status.partitions[1].watermark)
        });
        let diagnosis = status.diagnose(&std::mem::replace(&mut earlier, status.clone()));
        assert_eq!(diagnosis.cause, Cause::Healthy, "{diagnosis}");
    }
}

#[test]
fn the_handle_forgets_what_happened_long_ago() {
    let (inputs, job) = pushed(ascending());
    send(&job, &inputs, &[1000, 2000]);
    eventually(&job, |_| job.diagnosis().cause == Cause::AllQuiet);
}

/// Every warning of this process, with its fields.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }
    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            write!(line, "{field}={value:?} ").unwrap();
        });
        WARNINGS.lock().unwrap().push(line);
    }
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn warnings_about(operator: &str) -> Vec<String> {
    WARNINGS.lock().unwrap().iter().filter(|line| line.contains(operator)).cloned().collect()
}

#[test]
fn a_job_warns_of_late_records_and_stuck_windows_with_the_remedy() {
    tracing::subscriber::set_global_default(Recorder).unwrap();

    let short = job();
    let records = [(1, 20_000), (1, 1), (1, 2)];
    counts(short.read([source::collection(records)], ascending())).named("brief").for_each(drop);
    finish(short);
    let [warning] = &warnings_about("brief")[..] else { panic!("{WARNINGS:?}") };
    assert!(warning.contains("late=2") && warning.contains("allowed_lateness"), "{warning}");

    let other = job();
    let keyed = other.read([source::collection(records)], ascending()).key_by(|_| ());
    keyed.rolling(secs(1), Count).named("recent").for_each(drop);
    finish(other);
    let [warning] = &warnings_about("recent")[..] else { panic!("{WARNINGS:?}") };
    assert!(warning.contains("late()") && !warning.contains("allowed_lateness"), "{warning}");

    let clock = ManualClock::at(100_000);
    let (long, (first, one), (_second, other)) =
        (job().clock(clock.clone()), source::input(), source::input());
    counts(long.read([one, other], ascending())).named("standing").for_each(drop);
    let long = long.spawn().unwrap();
    first.send((1, 1000)).unwrap();
    first.send((1, 50_000)).unwrap();
    let mut now = 100_000;
    eventually(&long, |_| {
        now += 1000;
        clock.set(now);
        !warnings_about("standing").is_empty()
    });
    let warning = &warnings_about("standing")[0];
    assert!(warning.contains("partition 1") && warning.contains("idle_after"), "{warning}");
}
