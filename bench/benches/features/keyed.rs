//! Keyed functions, joins and the other operators without windows.

use std::time::{Duration, Instant};

use compact_str::{CompactString, format_compact};
use weirline::{
    Change, Context, Count, Job, Key, KeyedFunction, Max, Stream, Timer, Tumbling, Watermarks,
    millis, secs, source,
};

use crate::{
    records::{M, Record, SPARSE, Shape, USUAL, job, key, total, value},
    timing::{Case, timed},
};

pub const ALL: &[Case] = &[
    ("timers", 10 * M, |n| timers(SPARSE, key, n, false)),
    ("timers, in time order", 10 * M, |n| timers(SPARSE, key, n, true)),
    ("timers, text keys", 10 * M, |n| timers(SPARSE, text_key, n, false)),
    ("timers, a record each millisecond", 10 * M, |n| {
        timers(Shape { rate: 1, ..USUAL }, key, n, true)
    }),
    ("a function, then windows", 10 * M, function_then_windows),
    ("two functions", 10 * M, two_functions),
    ("window join", 5 * M, window_join),
    ("interval join", 10 * M, |n| interval_join(key, n)),
    ("interval join, text keys", 10 * M, |n| interval_join(text_key, n)),
    ("full interval join", 10 * M, full_join),
    ("join with no limit", 10 * M, unlimited_join),
    ("as-of join", 10 * M, as_of_join),
    ("rolling maximum, over time", 10 * M, rolling),
    ("rolling maximum, over rows", 10 * M, rolling_rows),
    ("dedup with a time to live", 10 * M, dedup),
    ("running count", 10 * M, running),
];

fn text_key(record: &Record) -> CompactString {
    format_compact!("user-{}", itoa::Buffer::new().format(record.key))
}

/// Times a job whose `results` are to number `expected`.
fn counted<T: Send + 'static>(job: Job, results: Stream<T>, expected: u64) -> f64 {
    timed(|| assert_eq!(total(job, results, |_| 1).0, expected))
}

/// Emits a key's count once it has been silent for a second.
struct Timeout;

impl<K: Key> KeyedFunction<K, Record> for Timeout {
    type State = (u64, i64);
    type Output = u64;

    fn on_record(&self, record: Record, state: &mut Option<(u64, i64)>, cx: &mut Context<K, u64>) {
        let (count, deadline) = state.get_or_insert((0, i64::MIN));
        cx.cancel_timer(Timer::Event(*deadline));
        (*count, *deadline) = (*count + 1, (record.time + 1000).max(*deadline));
        cx.set_timer(Timer::Event(*deadline));
    }

    fn on_timer(&self, _: Timer, state: &mut Option<(u64, i64)>, cx: &mut Context<K, u64>) {
        cx.emit(state.take().map_or(0, |(count, _)| count));
    }
}

fn timers<K: Key>(
    shape: Shape,
    key: impl Fn(&Record) -> K + Send + Sync + 'static,
    records: u64,
    in_time_order: bool,
) -> f64 {
    let job = job();
    let keyed = shape.read(&job, records).key_by(key);
    let counts = if in_time_order { keyed.in_time_order() } else { keyed }.process(Timeout);
    timed(|| assert_eq!(total(job, counts, |&count| count).0, records))
}

/// Gives each record the value of its key's previous one.
fn previous(records: Stream<Record>) -> Stream<Record> {
    records.key_by(key).process_with(|record, last, cx| {
        cx.emit(Record { value: last.replace(record.value).unwrap_or(0), ..record });
    })
}

fn function_then_windows(records: u64) -> f64 {
    let job = job();
    let keyed = previous(USUAL.read(&job, records)).key_by(value);
    let counts = keyed.window(Tumbling::of(secs(10))).aggregate(Count);
    timed(|| assert_eq!(total(job, counts, |count| count.value).0, records))
}

fn two_functions(records: u64) -> f64 {
    let job = job();
    let once = previous(USUAL.read(&job, records));
    counted(job, previous(once.map(|record| Record { key: record.value, ..record })), records)
}

/// Two streams whose records pair off one to one.
fn sides(job: &Job, records: u64) -> [Stream<Record>; 2] {
    let side = Shape { key: |number, _| number, ..USUAL }.partition(0, records);
    [side.clone(), side].map(|side| {
        job.read([source::collection(side)], Watermarks::bounded(|r: &Record| r.time, secs(1)))
    })
}

fn window_join(records: u64) -> f64 {
    let job = job();
    let [left, right] = sides(&job, records).map(|side| side.key_by(key));
    let pairs = left.connect(right).window(Tumbling::of(secs(1))).join(|a, b| a.value + b.value);
    counted(job, pairs, records / 2)
}

fn interval_join<K: Key>(
    key: impl Fn(&Record) -> K + Copy + Send + Sync + 'static,
    records: u64,
) -> f64 {
    let job = job();
    let [left, right] = sides(&job, records).map(|side| side.key_by(key));
    counted(
        job,
        left.connect(right).interval_join(-1000..=1000, |a, b| a.value + b.value),
        records / 2,
    )
}

fn full_join(records: u64) -> f64 {
    let job = job();
    let [left, right] = sides(&job, records);
    let both = left.filter(|record| record.value > 127).key_by(key).connect(right.key_by(key));
    counted(job, both.full_interval_join(-1000..=1000, |a, _| a.is_some()), records / 2)
}

fn unlimited_join(records: u64) -> f64 {
    let job = job();
    let [left, right] = sides(&job, records).map(|side| side.key_by(key));
    counted(job, left.connect(right).join(|a, b| a.value + b.value), records / 2)
}

fn as_of_join(records: u64) -> f64 {
    let job = job();
    let [left, right] = sides(&job, records).map(|side| side.key_by(|record| record.key % 5000));
    counted(job, left.connect(right).as_of_join(secs(1), |a, b| a.value + b.value), records / 2)
}

fn rolling(records: u64) -> f64 {
    let job = job();
    let results = USUAL.read(&job, records).key_by(key).rolling(secs(5), Max::of(value));
    counted(job, results, records)
}

fn rolling_rows(records: u64) -> f64 {
    let job = job();
    let results = USUAL.read(&job, records).key_by(key).rolling_rows(20, Max::of(value));
    counted(job, results, records)
}

fn dedup(records: u64) -> f64 {
    let job = job();
    let [one, other] = sides(&job, records);
    counted(job, one.union(other).key_by(key).time_to_live(secs(5)).dedup_first(), records / 2)
}

fn running(records: u64) -> f64 {
    let job = job();
    let counts = USUAL.read(&job, records).key_by(key).running(secs(1)).changes(Count);
    let added = |change: &Change<(u64, u64)>| match *change {
        Change::Insert((_, count)) => count,
        Change::Retract((_, count)) => count.wrapping_neg(),
    };
    timed(|| assert_eq!(total(job, counts, added).0, records))
}

/// On a quiet stream, the median and the longest of 200 waits for a timer, and then for an inner join's
/// pair. Each runs from the send of the record that brings the result about.
pub fn quiet_latencies() -> [[Duration; 2]; 2] {
    let (job, record) = (job(), |key, time| Record { key, time, value: 0 });
    let time = |record: &Record| record.time;
    let (timed_input, records) = job.input(Watermarks::ascending(time));
    let mut timeouts = records.key_by(key).process(Timeout).results();
    let [(left, lefts), (right, rights)] =
        [0, 1].map(|_| job.input(Watermarks::bounded(time, secs(60))));
    let mut pairs =
        lefts.key_by(key).connect(rights.key_by(key)).interval_join(0..=5, |_, _| ()).results();
    let _running = job.spawn().expect("the job starts");

    let mut waits = [Vec::new(), Vec::new()];
    timed_input.send(record(0, 0)).expect("the job runs");
    for key in 1..=200 {
        let next = record(key, 2000 * key as i64);
        left.send(next).expect("the job runs");
        std::thread::sleep(millis(5));
        let start = Instant::now();
        assert!(timed_input.send(next).is_ok() && timeouts.next() == Some(1));
        waits[0].push(start.elapsed());
        let start = Instant::now();
        assert!(right.send(next).is_ok() && pairs.next().is_some());
        waits[1].push(start.elapsed());
    }
    waits.map(|mut waits| {
        waits.sort();
        [waits[100], waits[199]]
    })
}
