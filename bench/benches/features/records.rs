//! The records that the cases share, and a way to count what comes of them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use weirline::{Job, Report, Stream, Watermarks, millis, source};

pub const M: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Record {
    pub key: u64,
    pub time: i64,
    pub value: u64,
}

pub fn key(record: &Record) -> u64 {
    record.key
}

pub fn value(record: &Record) -> u64 {
    record.value
}

/// The shape of a stream of two partitions.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    /// Makes a key of a record's number and a random number below `keys`.
    pub key: fn(u64, u64) -> u64,
    /// Records a millisecond, in each partition.
    pub rate: u64,
    pub disorder: u64,
    /// Out of 256, the records that come 12 s behind.
    pub late: u64,
}

pub const USUAL: Shape =
    Shape { keys: 5000, key: |_, random| random, rate: 50, disorder: 500, late: 0 };

pub const SPARSE: Shape = Shape { keys: 200_000, ..USUAL };

impl Shape {
    pub fn partition(self, partition: u64, records: u64) -> impl Iterator<Item = Record> + Clone {
        (0..records / 2).map(move |index| {
            let number = 2 * index + partition;
            let mixed = (number + 1).wrapping_mul(0xD134_2543_DE82_EF95);
            let random = (mixed ^ mixed >> 29).wrapping_mul(0xAF25_1AF3_B0F0_25B5);
            let (high, middle, low) = (random >> 32, random >> 16 & 0xFFFF, random >> 8 & 0xFF);
            let delay = if low < self.late { 12_000 } else { (middle * self.disorder) >> 16 };
            let time =
                1_600_000_000_000 + (index / self.rate - delay.min(index / self.rate)) as i64;
            Record { key: (self.key)(number, (high * self.keys) >> 32), time, value: low }
        })
    }

    pub fn watermarks(self) -> Watermarks<Record> {
        Watermarks::bounded(|record: &Record| record.time, millis(self.disorder))
    }

    pub fn read(self, job: &Job, records: u64) -> Stream<Record> {
        let partitions =
            [0, 1].map(|partition| source::collection(self.partition(partition, records)));
        job.read(partitions, self.watermarks())
    }
}

pub fn job() -> Job {
    Job::new().source_threads(2).workers(2)
}

/// Runs the job, and returns the sum of `weight` over the stream.
pub fn total<T: Send + 'static>(
    job: Job,
    stream: Stream<T>,
    weight: fn(&T) -> u64,
) -> (u64, Report) {
    let total = Arc::new(AtomicU64::new(0));
    let sum = Arc::clone(&total);
    stream.for_each_batch(move |batch| {
        _ = sum.fetch_add(batch.iter().map(weight).fold(0, u64::wrapping_add), Relaxed)
    });
    let report = job.run().expect("the job runs");
    (total.load(Relaxed), report)
}
