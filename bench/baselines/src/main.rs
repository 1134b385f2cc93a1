//! Counts and sums 50 million records by key, and prints the seconds and a checksum.
//!
//! Usage: `baselines integer|text KEYS`

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use compact_str::ToCompactString;
use weirline::{BoxError, Count, Job, Key, Sum, Tumbling, Watermarks, secs, source};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
static CHECKSUM: AtomicU64 = AtomicU64::new(0);

const RECORDS_EACH: u64 = 25_000_000;

struct Record<K> {
    key: K,
    time: i64,
    value: u64,
}

#[inline(always)]
fn scramble(number: u64) -> u64 {
    let number = (number ^ number >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (number ^ number >> 27).wrapping_mul(0x94D0_49BB_1331_11EB)
}

/// Two partitions, each of 256 records a millisecond that are up to 2 s out of order.
fn run<K: Key>(keys: u64, key: impl Fn(u64) -> K + Copy + Send + 'static) -> Result<(), BoxError> {
    let partitions = [1, 2].map(|partition: u64| {
        source::collection((0..RECORDS_EACH).map(move |index| {
            let random = scramble(partition << 40 | index);
            let time = (index / 256) as i64 - (random >> 16 & 0x7FF) as i64;
            Record { key: key(((random >> 32) * keys) >> 32), time, value: random >> 8 & 0xFF }
        }))
    });
    let job = Job::new().source_threads(2).workers(2);
    job.read(partitions, Watermarks::bounded(|record: &Record<K>| record.time, secs(3)))
        .key_by_ref(|record| &record.key)
        .window(Tumbling::of(secs(10)))
        .aggregate((Count, Sum::of(|record: &Record<K>| record.value)))
        .for_each_batch(|results| {
            let terms =
                results.iter().map(|result| scramble(result.value.0 << 32 | result.value.1));
            CHECKSUM.fetch_add(terms.fold(0, u64::wrapping_add), Relaxed);
        });
    let started = Instant::now();
    job.run()?;
    println!("{} {}", started.elapsed().as_secs_f64(), CHECKSUM.load(Relaxed));
    Ok(())
}

fn main() -> Result<(), BoxError> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [kind, keys] if kind == "integer" => run(keys.parse()?, |number| number),
        [kind, keys] if kind == "text" => run(keys.parse()?, |number| number.to_compact_string()),
        _ => Err("usage: baselines integer|text KEYS".into()),
    }
}
