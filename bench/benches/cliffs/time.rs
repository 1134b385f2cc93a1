//! Jobs that are timed at two sizes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use weirline::{Count, Job, Sessions, Sliding, Stream, secs, source};

use crate::records::{Record, ascending, job, key, random};

/// A size is run again, and its best time is taken, until it has had this many seconds.
const ENOUGH_SECONDS: f64 = 2.0;

pub struct Case {
    pub name: &'static str,
    pub sizes: [u64; 2],
    /// Describes the job of one size.
    describe: fn(&Job, u64) -> Stream<()>,
}

pub const ALL: &[Case] = &[
    Case {
        name: "short sessions, at ten times the records and lateness",
        sizes: [1, 10],
        describe: |job, scale| sessions(job, scale, rare_key),
    },
    Case {
        name: "short and long sessions, at ten times the records and lateness",
        sizes: [1, 10],
        describe: |job, scale| sessions(job, scale, move |time| short_or_long(time, scale)),
    },
    Case {
        name: "windows sliding by 1 s with lateness, at ten times the overlap",
        sizes: [100, 1000],
        describe: sliding,
    },
    Case {
        name: "an interval join on one key, from one sorted partition to four",
        sizes: [1, 4],
        describe: hot_key_join,
    },
];

impl Case {
    pub fn seconds(&self, size: u64) -> f64 {
        let mut times = Vec::new();
        while times.iter().sum::<f64>() < ENOUGH_SECONDS {
            let (job, results) = (job(), Arc::new(AtomicU64::new(0)));
            let count = Arc::clone(&results);
            (self.describe)(&job, size)
                .for_each_batch(move |batch| _ = count.fetch_add(batch.len() as u64, Relaxed));
            let start = Instant::now();
            let report = job.run().expect("the job runs");
            times.push(start.elapsed().as_secs_f64());
            assert!(results.load(Relaxed) > 0 && report.late() == 0);
        }
        times.into_iter().fold(f64::INFINITY, f64::min)
    }
}

/// One record a millisecond. One in a hundred is behind, by less than `lateness` seconds.
fn out_of_order(
    job: &Job,
    records: u64,
    lateness: u64,
    key_at: impl Fn(u64) -> u64 + Send + 'static,
) -> Stream<Record> {
    let record = move |number: u64| {
        let is_behind = random(number, 0, 100) == 0;
        let behind = if is_behind { random(number, 1, 1000 * lateness) } else { 0 };
        let time = number.saturating_sub(behind);
        Record { key: key_at(time), time: time as i64 }
    };
    job.read([source::collection((0..records).map(record))], ascending())
}

const SESSION_RECORDS: u64 = 1_000_000;
const RARE_KEYS: u64 = 1_000_000;

fn rare_key(time: u64) -> u64 {
    random(time, 2, RARE_KEYS)
}

/// Half of the records are of ten keys at a time, whose sessions last for a fifth of the input.
fn short_or_long(time: u64, scale: u64) -> u64 {
    let fifth = time / (scale * SESSION_RECORDS / 5);
    if time.is_multiple_of(2) { rare_key(time) } else { RARE_KEYS + 10 * fifth + time / 2 % 10 }
}

fn sessions(job: &Job, scale: u64, key_at: impl Fn(u64) -> u64 + Send + 'static) -> Stream<()> {
    let lateness = 600 * scale;
    let records = out_of_order(job, SESSION_RECORDS * scale, lateness, key_at);
    let windows = records.key_by(key).window(Sessions::with_gap(secs(1)));
    windows.allowed_lateness(secs(lateness)).aggregate(Count).map(drop)
}

/// Each late record fires up to `overlap` windows again.
fn sliding(job: &Job, overlap: u64) -> Stream<()> {
    let records = out_of_order(job, 3_000_000, overlap, |time| random(time, 2, 100));
    let windows = records.key_by(key).window(Sliding::of(secs(overlap), secs(1)));
    windows.allowed_lateness(secs(overlap)).aggregate(Count).map(drop)
}

/// The same records and pairs, however many `partitions` each side has.
fn hot_key_join(job: &Job, partitions: u64) -> Stream<()> {
    let [left, right] = [(); 2].map(|()| {
        let partition = |first: u64| {
            let times = (first..2_000_000).step_by(partitions as usize);
            source::collection(times.map(|time| Record { key: 0, time: time as i64 }))
        };
        job.read((0..partitions).map(partition), ascending()).key_by(key)
    });
    left.connect(right).interval_join(0..=1, |_, _| ())
}
