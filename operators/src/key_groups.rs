//! Which worker owns a key.
//!
//! Keys fall into a fixed number of key groups, by a hash that is the same in every run and process.
//! A worker owns a range of groups. That range is cut into *shards*, so that a large pane can be
//! worked on one cache-sized table at a time.

use std::hash::{BuildHasher, Hash};

use crate::hash::KeyHasher;

/// Enough that each of the most workers that a job may have gets several.
pub const KEY_GROUPS: u32 = 1 << 15;

/// About how many shards all workers have together. A sender appends to a list for each shard of a
/// pane, and beyond this many lists the pages that they are on no longer fit in the first-level TLB.
const SHARDS: usize = 64;

/// The key's group, which is below [`KEY_GROUPS`].
#[inline(always)]
pub fn key_group(key: &impl Hash) -> u32 {
    KeyHasher::stable().hash(key) >> (u32::BITS - KEY_GROUPS.ilog2())
}

/// Orders the results that different keys give at one time, in the same way in every run. It is in the
/// second quarter of all ranks, which leaves room for records before and after those.
#[inline]
pub fn key_rank(key: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key) >> 2 | 1 << 62
}

/// Shares the key groups among the workers of a stage.
#[derive(Clone, Copy, Debug)]
pub struct Router {
    /// Shards are numbered across all workers.
    shards: u32,
    /// Each worker has `1 << shard_bits` of them.
    shard_bits: u32,
}

impl Router {
    /// For a stage of so many workers.
    pub fn new(workers: usize) -> Self {
        let shard_bits = SHARDS.div_ceil(workers).next_power_of_two().ilog2();
        Self { shards: (workers as u32) << shard_bits, shard_bits }
    }

    /// The worker that owns `key`.
    #[inline(always)]
    pub fn worker(self, key: &impl Hash) -> usize {
        self.worker_of(self.shard(key))
    }

    pub(crate) fn workers(self) -> usize {
        self.worker_of(self.shards())
    }

    pub(crate) fn shards(self) -> usize {
        self.shards as usize
    }

    pub(crate) fn shards_per_worker(self) -> usize {
        1 << self.shard_bits
    }

    #[inline(always)]
    pub(crate) fn shard(self, key: &impl Hash) -> usize {
        (key_group(key) * self.shards / KEY_GROUPS) as usize
    }

    #[inline(always)]
    pub(crate) fn worker_of(self, shard: usize) -> usize {
        shard >> self.shard_bits
    }

    /// A shard's number among those of its worker.
    #[inline(always)]
    pub(crate) fn local(self, shard: usize) -> usize {
        shard & (self.shards_per_worker() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_the_same_group_in_every_run() {
        assert_eq!([0_u64, 1, u64::MAX].map(|key| key_group(&key)), [11835, 7384, 27234]);
    }

    #[test]
    fn a_worker_owns_one_range_of_groups() {
        for workers in [1, 2, 3, 7, 64, 100, 4096] {
            let router = Router::new(workers);
            assert_eq!(router.workers(), workers);
            for key in 0..2000_u32 {
                let expected = key_group(&key) as usize * workers / KEY_GROUPS as usize;
                assert_eq!(router.worker(&key), expected);
            }
        }
    }

    #[test]
    fn ordinary_keys_are_shared_evenly() {
        fn assert_even<K: Hash>(key: impl Fn(u64) -> K) {
            let (router, mut counts) = (Router::new(2), [0; SHARDS]);
            (0..64_000).for_each(|number| counts[router.shard(&key(number))] += 1);
            assert!(counts.iter().all(|count| (850..1150).contains(count)), "{counts:?}");
        }
        assert_even(|number| number);
        assert_even(|number| number << 32);
        assert_even(|number| format!("user-{number}"));
        assert_even(|number| (number as u32 / 100, number as u8 % 100));
    }
}
