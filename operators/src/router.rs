//! Which worker owns a key.

use std::hash::Hash;

use crate::hash::KeyHasher;

/// About how many shards all workers have together. A sender fills a list for each.
const SHARDS: usize = 64;

/// Shares keys among workers, and each worker's among its shards. Each router does so differently.
#[derive(Clone, Debug)]
pub struct Router {
    hasher: KeyHasher,
    /// Shards are numbered across all workers, each of which has `1 << bits`.
    shards: u32,
    bits: u32,
}

impl Router {
    /// For a stage of so many workers.
    pub fn new(workers: usize) -> Self {
        let bits = SHARDS.div_ceil(workers).next_power_of_two().ilog2();
        Self { hasher: KeyHasher::default(), shards: (workers as u32) << bits, bits }
    }

    /// The worker that owns `key`.
    #[inline(always)]
    pub fn owner(&self, key: &impl Hash) -> usize {
        self.owner_of(self.shard(key))
    }

    pub(crate) fn shards(&self) -> usize {
        self.shards as usize
    }

    #[inline(always)]
    pub(crate) fn shard(&self, key: &impl Hash) -> usize {
        ((u64::from(self.hasher.hash(key)) * u64::from(self.shards)) >> 32) as usize
    }

    #[inline(always)]
    pub(crate) fn owner_of(&self, shard: usize) -> usize {
        shard >> self.bits
    }

    pub(crate) fn shards_each(&self) -> usize {
        1 << self.bits
    }

    /// A shard's number among those of its worker.
    #[inline(always)]
    pub(crate) fn local(&self, shard: usize) -> usize {
        shard & (self.shards_each() - 1)
    }
}
