//! What a case is, and how it is timed.

use std::time::Instant;

/// A name, the records of the large input, and a function that runs so many and returns how many
/// seconds that took.
pub type Case = (&'static str, u64, fn(u64) -> f64);

pub fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
