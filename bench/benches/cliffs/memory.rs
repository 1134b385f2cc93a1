//! Jobs whose heap is measured while they run, after keys have come and gone.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    thread,
};

use weirline::{
    Context, Count, Counted, KeyedFunction, Sessions, Sliding, Stream, Timer, Tumbling,
    WindowedStream, millis, secs, window::WindowsOf,
};

use crate::records::{Record, ascending, job, key};

const BURST_KEYS: u64 = 3_000_000;
const CALM_SECONDS: i64 = 1200;
/// A job has done its work once it gives a result this many milliseconds before the last record.
const NEAR_THE_END: i64 = 3000;

pub struct Case {
    pub name: &'static str,
    input: fn() -> Box<dyn Iterator<Item = Record>>,
    /// Describes the job, and gives the time of each result.
    describe: fn(Stream<Record>) -> Stream<i64>,
}

const fn after_burst(name: &'static str, describe: fn(Stream<Record>) -> Stream<i64>) -> Case {
    Case { name, input: burst_then_calm, describe }
}

pub const ALL: &[Case] = &[
    after_burst("after a burst: tumbling windows", |records| {
        ends(records.key_by(key).window(Tumbling::of(secs(1))))
    }),
    after_burst("after a burst: sliding windows", |records| {
        ends(records.key_by(key).window(Sliding::of(secs(5), secs(1))))
    }),
    after_burst("after a burst: sliding windows with lateness", |records| {
        ends(records.key_by(key).window(Sliding::of(secs(5), secs(1))).allowed_lateness(secs(5)))
    }),
    after_burst("after a burst: sessions", |records| {
        ends(records.key_by(key).window(Sessions::with_gap(millis(500))))
    }),
    after_burst("after a burst: early firing", |records| {
        ends(records.key_by(key).window(Tumbling::of(secs(1))).fire_early_after(5))
    }),
    after_burst("after a burst: sessions with a gap from the record", |records| {
        ends(records.key_by(key).window(Sessions::with_gap_of(|_| millis(500))))
    }),
    after_burst("after a burst: late updates as changes", |records| {
        let windows = records.key_by(key).window(Tumbling::of(secs(1))).allowed_lateness(secs(5));
        windows.aggregate_as_changes(Count).map(|change| change.row().window.end)
    }),
    after_burst("after a burst: an interval join", |records| {
        let (left, right) = records.fork();
        left.key_by(key).connect(right.key_by(key)).interval_join(0..=500, |_, right| right.time)
    }),
    after_burst("after a burst: a keyed function", |records| records.key_by(key).process(Timeout)),
    Case {
        name: "count windows over 8 million keys that each come once, and live for 1 s",
        input: each_key_once,
        describe: |records| {
            let counts =
                records.key_by(key).time_to_live(secs(1)).window(Counted::of(10)).aggregate(Count);
            counts.map(|count| count.window.end)
        },
    },
];

impl Case {
    /// How much `allocated` has grown once the job has taken all of its input, which does not end.
    pub fn bytes_in_use(&self, allocated: &dyn Fn() -> usize) -> usize {
        let (before, job) = (allocated(), job());
        let (input, records) = job.input(ascending());
        let reached = Arc::new(AtomicI64::new(i64::MIN));
        let latest = Arc::clone(&reached);
        (self.describe)(records).for_each(move |time| _ = latest.fetch_max(time, Relaxed));
        let running = job.spawn().expect("the job starts");
        let mut last_time = 0;
        for record in (self.input)() {
            input.send(record).expect("the job runs");
            last_time = record.time;
        }
        while reached.load(Relaxed) < last_time - NEAR_THE_END {
            thread::sleep(millis(10));
        }
        // The other worker may be a little behind.
        thread::sleep(millis(200));
        let bytes = allocated().saturating_sub(before);
        input.end();
        running.join().expect("the job ends");
        bytes
    }
}

/// A second with very many keys, and then many seconds with a hundred.
fn burst_then_calm() -> Box<dyn Iterator<Item = Record>> {
    let burst = (0..BURST_KEYS).map(|key| Record { key, time: (key * 1000 / BURST_KEYS) as i64 });
    let calm = |second: i64| {
        (0..400).map(move |tick| Record { key: tick % 100, time: 1000 * second + tick as i64 })
    };
    Box::new(burst.chain((1..=CALM_SECONDS).flat_map(calm)))
}

/// A hundred keys a millisecond.
fn each_key_once() -> Box<dyn Iterator<Item = Record>> {
    Box::new((0..8_000_000).map(|key| Record { key, time: key as i64 / 100 }))
}

fn ends<F, W: WindowsOf<Record>>(windows: WindowedStream<Record, F, W>) -> Stream<i64>
where
    F: Fn(&Record) -> u64 + Send + Sync + 'static,
{
    windows.aggregate(Count).map(|result| result.window.end)
}

/// Forgets a key half a second after its last record.
struct Timeout;

impl KeyedFunction<u64, Record> for Timeout {
    type State = i64;
    type Output = i64;

    fn on_record(&self, record: Record, deadline: &mut Option<i64>, cx: &mut Context<u64, i64>) {
        if let Some(earlier) = deadline.replace(record.time + 500) {
            cx.cancel_timer(Timer::Event(earlier));
        }
        cx.set_timer(Timer::Event(record.time + 500));
        cx.emit(record.time);
    }

    fn on_timer(&self, _: Timer, deadline: &mut Option<i64>, _: &mut Context<u64, i64>) {
        *deadline = None;
    }
}
