//! From a hash to the position of an entry, in four bytes a bucket.

use crate::{
    cache::{L1_BYTES, L2_BYTES},
    fail,
    prefetch::prefetch,
};

const FEWEST_BUCKETS: usize = 8;
/// How many buckets a guess looks at.
const NEAR: usize = 4;
const EMPTY: u32 = u32::MAX;

pub(super) struct Index {
    /// Linear probing over a power of two. The bits under the mask are an entry's position, and
    /// those above come from its hash. A few more, always empty, let a guess look past the end.
    buckets: Vec<u32>,
    mask: u32,
    /// How many entries it is meant for.
    room: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_room(0)
    }
}

/// Few keys should be further from home than a guess looks, and the nearer the cache that an index
/// fits in, the sparser it can afford to be.
fn room_in(buckets: usize) -> usize {
    match buckets * size_of::<u32>() {
        bytes if bytes < L1_BYTES => buckets / 4,
        bytes if bytes <= 2 * L2_BYTES => buckets * 2 / 5,
        _ => buckets / 2,
    }
}

impl Index {
    pub fn with_room(entries: usize) -> Self {
        let mut buckets = FEWEST_BUCKETS;
        while room_in(buckets) < entries {
            buckets *= 2;
        }
        let Ok(mask) = u32::try_from(buckets - 1) else { fail("over a billion keys in one table") };
        Self { buckets: vec![EMPTY; buckets + NEAR], mask, room: room_in(buckets) }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.room
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..=self.mask as usize])
    }

    pub fn clear(&mut self) {
        self.buckets.fill(EMPTY);
    }

    /// The position under `hash` that `is_it` accepts, or else the free bucket where one belongs.
    /// `is_it` is also shown positions that are too large to be an entry's.
    #[inline(always)]
    pub fn find(&self, hash: u32, mut is_it: impl FnMut(usize) -> bool) -> Result<usize, usize> {
        let (mask, mut index) = (self.mask as usize, hash as usize);
        let buckets = &self.buckets[..=mask];
        loop {
            let bucket = buckets[index & mask];
            let position = (bucket ^ (hash & !self.mask)) as usize;
            if is_it(position) {
                return Ok(position);
            } else if bucket == EMPTY {
                return Err(index & mask);
            }
            index += 1;
        }
    }

    /// Fills a free bucket that `find` gave.
    #[inline(always)]
    pub fn set(&mut self, bucket: usize, hash: u32, position: usize) {
        self.buckets[bucket] = (hash & !self.mask) | position as u32;
    }

    /// Adds the position of a key that is not here. There must be room for it.
    #[inline]
    pub fn add(&mut self, hash: u32, position: usize) {
        if let Err(bucket) = self.find(hash, |_| false) {
            self.set(bucket, hash, position);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        prefetch(self.buckets.as_ptr().wrapping_add((hash & self.mask) as usize));
    }

    /// The position that `hash` probably names, found without a branch. Where hash bits differ or
    /// a bucket is empty, it comes out too large to be an entry's.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> u32 {
        guess(&self.buckets, self.mask, hash)
    }

    /// Whether a position under `hash` could lie further on than a guess looks.
    #[inline(always)]
    pub fn is_crowded(&self, hash: u32) -> bool {
        let home = (hash & self.mask) as usize;
        let full = self.buckets[home..home + NEAR]
            .iter()
            .fold(true, |full, &bucket| full & (bucket != EMPTY));
        full | (home + NEAR > self.mask as usize + 1)
    }

    /// As `guess`, for each hash.
    #[inline]
    pub fn guess_each(&self, hashes: &[u32], positions: &mut [u32]) {
        guess_each(&self.buckets, self.mask, hashes, positions);
    }
}

#[inline(always)]
fn guess(buckets: &[u32], mask: u32, hash: u32) -> u32 {
    let home = (hash & mask) as usize;
    buckets[home..home + NEAR].iter().map(|bucket| bucket ^ (hash & !mask)).fold(EMPTY, u32::min)
}

// With AVX-512 this would use gathers, which are slower.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1"))]
fn guess_each(buckets: &[u32], mask: u32, hashes: &[u32], positions: &mut [u32]) {
    let buckets = &buckets[..mask as usize + NEAR];
    for (&hash, position) in hashes.iter().zip(positions) {
        *position = guess(buckets, mask, hash);
    }
}
