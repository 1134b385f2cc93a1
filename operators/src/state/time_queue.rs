//! A queue by time: a hierarchical timing wheel.
//!
//! A time is read as digits. An entry goes to the level of the highest digit in which its time differs
//! from the queue's base, and there to the bucket of that digit. So a bucket of level 0 holds one
//! time. Any other is spread over the lower levels once its first entry is due. Nothing is compared or
//! sorted, an entry moves at most once for each level, and empty stretches of time cost nothing.

use crate::{
    Item,
    prefetch::{prefetch, prefetch_to_write},
};

const DIGIT_BITS: u32 = 7;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const BUCKETS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize * BUCKETS_PER_LEVEL;
/// Buckets grow by blocks of about this size, so that growing copies little and memory comes back.
const BLOCK_BYTES: usize = 16 << 10;
/// So many emptied blocks are kept however few are in use.
const SPARE_BLOCKS: usize = 8;

/// What waits for a time.
pub(crate) trait Timed {
    fn time(&self) -> i64;
}

impl<X> Timed for (i64, X) {
    #[inline(always)]
    fn time(&self) -> i64 {
        self.0
    }
}

impl<K, T> Timed for Item<K, T> {
    #[inline(always)]
    fn time(&self) -> i64 {
        self.time
    }
}

/// Gives its entries back in order of time, and those of one time in the order they were added.
pub(crate) struct TimeQueue<X> {
    /// Level by level, as far up as has been needed.
    buckets: Vec<Bucket<X>>,
    wheel: Wheel,
    /// Emptied blocks, the latest last. Filling those again finds them still in cache.
    spare: Vec<Vec<X>>,
    len: usize,
}

struct Bucket<X> {
    full: Vec<Vec<X>>,
    last: Vec<X>,
    earliest: i64,
}

impl<X> Default for TimeQueue<X> {
    fn default() -> Self {
        Self { buckets: Vec::new(), wheel: Wheel::default(), spare: Vec::new(), len: 0 }
    }
}

impl<X: Timed> TimeQueue<X> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// An entry for a time before one that has been taken comes out soon, but not in order.
    #[inline(always)]
    pub fn push(&mut self, entry: X) {
        let time = entry.time();
        let index = self.wheel.bucket_for(time);
        self.len += 1;
        match self.buckets.get_mut(index) {
            Some(bucket)
                if !bucket.last.is_empty() && bucket.last.len() < bucket.last.capacity() =>
            {
                bucket.last.push(entry);
                bucket.earliest = bucket.earliest.min(time);
                // More buckets are being filled than the processor can follow by itself.
                prefetch_to_write(bucket.last.as_ptr_range().end.wrapping_byte_add(320));
            }
            _ => self.push_first(index, entry),
        }
    }

    /// Adds the first entry of a bucket, or of a block.
    #[inline(never)]
    fn push_first(&mut self, index: usize, entry: X) {
        if index >= self.buckets.len() {
            let empty = || Bucket { full: Vec::new(), last: Vec::new(), earliest: i64::MAX };
            self.buckets.resize_with((index + 1).next_multiple_of(BUCKETS_PER_LEVEL), empty);
        }
        let bucket = &mut self.buckets[index];
        if bucket.last.len() == bucket.last.capacity() {
            bucket.make_room(&mut self.spare);
        }
        bucket.earliest = bucket.earliest.min(entry.time());
        bucket.last.push(entry);
        self.wheel.occupy(index);
    }

    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        Some(self.buckets[self.wheel.first_occupied()?].earliest)
    }

    /// Moves all entries of the earliest time to the end of `due`, if that time is at most `through`.
    pub fn take_next(&mut self, through: i64, due: &mut Vec<X>) -> bool {
        while let Some(index) = self.wheel.first_occupied() {
            let bucket = &mut self.buckets[index];
            if bucket.earliest > through {
                break;
            }
            if index >= BUCKETS_PER_LEVEL {
                self.spread(index);
                continue;
            }
            bucket.earliest = i64::MAX;
            self.wheel.vacate(index);
            let before = due.len();
            for mut block in bucket.full.drain(..) {
                due.append(&mut block);
                self.spare.push(block);
            }
            if due.is_empty() && bucket.last.capacity() == Bucket::<X>::BLOCK {
                std::mem::swap(due, &mut bucket.last);
            }
            due.append(&mut bucket.last);
            if bucket.last.capacity() == Bucket::<X>::BLOCK {
                self.spare.push(std::mem::take(&mut bucket.last));
            }
            self.len -= due.len() - before;
            self.spare.truncate(SPARE_BLOCKS + self.len / Bucket::<X>::BLOCK / 4);
            return true;
        }
        false
    }

    /// Takes the first stretch of times, if its earliest is at most `through`, and returns that time and
    /// its entries. They are in no order, and may be up to a level's width later.
    pub fn take_unsorted(&mut self, through: i64) -> Option<(i64, Blocks<X>)> {
        loop {
            let index = self.wheel.first_occupied()?;
            let earliest = Some(self.buckets[index].earliest).filter(|&time| time <= through)?;
            if index < 2 * BUCKETS_PER_LEVEL {
                return Some((earliest, self.take_bucket(index)));
            }
            self.spread(index);
        }
    }

    /// Takes back an emptied block.
    pub fn recycle(&mut self, block: Vec<X>) {
        if block.capacity() == Bucket::<X>::BLOCK
            && self.spare.len() < SPARE_BLOCKS + self.len / Bucket::<X>::BLOCK / 4
        {
            self.spare.push(block);
        }
    }

    /// Empties the first bucket, and moves the base up to its earliest entry.
    fn take_bucket(&mut self, index: usize) -> Blocks<X> {
        let bucket = &mut self.buckets[index];
        let mut blocks = std::mem::take(&mut bucket.full);
        blocks.push(std::mem::take(&mut bucket.last));
        self.wheel.vacate(index);
        self.wheel.base = self.wheel.base.max(std::mem::replace(&mut bucket.earliest, i64::MAX));
        self.len -= blocks.iter().map(Vec::len).sum::<usize>();
        Blocks(blocks.into_iter())
    }

    /// Moves the entries of the first bucket down to lower levels.
    #[inline(never)]
    fn spread(&mut self, index: usize) {
        let mut blocks = self.take_bucket(index);
        while let Some(emptied) = blocks.drain_next(|entry| self.push(entry)) {
            self.recycle(emptied);
        }
    }

    /// Shows `visit` every entry. Those of one time come in order.
    pub fn for_each(&self, mut visit: impl FnMut(&X)) {
        for bucket in &self.buckets {
            bucket.full.iter().flatten().chain(&bucket.last).for_each(&mut visit);
        }
    }
}

/// The entries of a bucket, which are likely to be out of cache.
pub(crate) struct Blocks<X>(std::vec::IntoIter<Vec<X>>);

impl<X> Blocks<X> {
    /// Gives `take` the entries of the next block, and returns that.
    #[inline(always)]
    pub fn drain_next(&mut self, mut take: impl FnMut(X)) -> Option<Vec<X>> {
        let mut block = self.0.next()?;
        let mut next = self.0.as_slice().first().unwrap_or(&block).as_ptr();
        for entry in block.drain(..) {
            prefetch(next);
            next = next.wrapping_add(1);
            take(entry);
        }
        Some(block)
    }
}

impl<X> Bucket<X> {
    const BLOCK: usize =
        if size_of::<X>() < BLOCK_BYTES { BLOCK_BYTES / size_of::<X>() } else { 1 };

    /// A bucket with a few entries takes no whole block.
    #[cold]
    fn make_room(&mut self, spare: &mut Vec<Vec<X>>) {
        let len = self.last.len();
        if 16 * (len + 1) < Self::BLOCK {
            return self.last.reserve_exact(3 * len + 8);
        }
        let mut block = spare.pop().unwrap_or_else(|| Vec::with_capacity(Self::BLOCK));
        if len < Self::BLOCK {
            block.append(&mut self.last);
            self.last = block;
        } else {
            self.full.push(std::mem::replace(&mut self.last, block));
        }
    }
}

/// Which bucket a time belongs in, and which buckets hold anything.
struct Wheel {
    /// No entry is earlier, but for those that were added too late.
    base: i64,
    /// A bit for each bucket.
    occupied: [u64; BUCKETS / 64],
    /// A bit for each of those words that is not zero.
    summary: u64,
}

impl Default for Wheel {
    fn default() -> Self {
        Self { base: i64::MIN, occupied: [0; BUCKETS / 64], summary: 0 }
    }
}

impl Wheel {
    #[inline(always)]
    fn bucket_for(&self, time: i64) -> usize {
        let time = time.max(self.base);
        let level = ((time ^ self.base) as u64 | 1).ilog2() / DIGIT_BITS;
        // With the sign bit flipped, digits are in the order of their times.
        let digit = ((time ^ i64::MIN) as u64 >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        level as usize * BUCKETS_PER_LEVEL + digit
    }

    #[inline]
    fn occupy(&mut self, bucket: usize) {
        self.occupied[bucket / 64] |= 1 << (bucket % 64);
        self.summary |= 1 << (bucket / 64);
    }

    #[inline]
    fn vacate(&mut self, bucket: usize) {
        self.occupied[bucket / 64] &= !(1 << (bucket % 64));
        if self.occupied[bucket / 64] == 0 {
            self.summary &= !(1 << (bucket / 64));
        }
    }

    #[inline]
    fn first_occupied(&self) -> Option<usize> {
        let word = self.summary.trailing_zeros() as usize;
        Some(64 * word + self.occupied.get(word)?.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn distance() -> impl Strategy<Value = u64> {
        (0..64_u32, any::<u64>()).prop_map(|(shift, bits)| bits >> shift.max(shift * 3 % 64))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each step adds some entries for one time after now, or moves now on and takes what is due.
        #[test]
        fn it_gives_entries_back_as_a_stable_sort_would(
            mut now in prop_oneof![Just(i64::MIN), -300..300_i64, any::<i64>()],
            steps in vec((distance(), prop_oneof![2 => Just(0), 5 => 1..3_usize, 1 => 1..700_usize]), 0..60),
        ) {
            let (mut queue, mut plain) = (TimeQueue::default(), Vec::new());
            let mut numbers = 0..;
            for (distance, count) in steps.into_iter().chain([(u64::MAX, 0)]) {
                let time = now.saturating_add_unsigned(distance);
                for number in numbers.by_ref().take(count) {
                    queue.push((time, number));
                    plain.push((time, number));
                }
                plain.sort();
                if count == 0 {
                    let (mut shown, mut due) = (Vec::new(), Vec::new());
                    queue.for_each(|&entry: &(i64, u32)| shown.push(entry));
                    shown.sort_by_key(Timed::time);
                    prop_assert_eq!(&shown, &plain);
                    now = time;
                    while queue.take_next(now, &mut due) {}
                    let expected = plain.partition_point(|entry| entry.0 <= now);
                    prop_assert_eq!(due, Vec::from_iter(plain.drain(..expected)));
                }
                prop_assert_eq!(queue.len(), plain.len());
                prop_assert_eq!(queue.earliest(), plain.first().map(Timed::time));
            }
        }
    }

    #[test]
    fn an_entry_that_is_added_too_late_is_due_at_once() {
        let (mut queue, mut due) = (TimeQueue::default(), Vec::new());
        [1000, 1005].into_iter().for_each(|time| queue.push((time, ())));
        queue.take_next(1000, &mut due);
        queue.push((7, ()));
        assert_eq!(queue.earliest(), Some(7));
        queue.take_next(7, &mut due);
        assert_eq!(due, [(1000, ()), (7, ())]);
    }
}
