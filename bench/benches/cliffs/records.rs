//! What the cases share.

use weirline::{Job, Watermarks};

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub key: u64,
    pub time: i64,
}

pub fn key(record: &Record) -> u64 {
    record.key
}

pub fn ascending() -> Watermarks<Record> {
    Watermarks::ascending(|record: &Record| record.time)
}

pub fn job() -> Job {
    Job::new().source_threads(2).workers(2)
}

/// A number below `limit` that looks random, and depends on `number` and `salt` alone.
pub fn random(number: u64, salt: u64, limit: u64) -> u64 {
    let mixed = (4 * number + salt + 1).wrapping_mul(0xD134_2543_DE82_EF95);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xAF25_1AF3_B0F0_25B5);
    ((mixed >> 32) * limit) >> 32
}
