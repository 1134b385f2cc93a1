//! A queue by time: a hierarchical timing wheel.
//!
//! A time is read as digits. An entry goes to the level of the highest digit in which its time differs
//! from the queue's base, and there to the bucket of that digit. So a bucket of level 0 holds one
//! time. Any other is spread over the lower levels once its first entry is due. Nothing is compared or
//! sorted, an entry moves at most once for each level, and empty stretches of time cost nothing.

use crate::{
    Item,
    prefetch::{prefetch, prefetch_all},
};

const DIGIT_BITS: u32 = 8;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const BUCKETS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize * BUCKETS_PER_LEVEL;
/// Buckets grow by blocks of about this size, so that growing copies little and memory comes back.
const BLOCK_BYTES: usize = 4096;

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
    len: usize,
}

struct Bucket<X> {
    full: Vec<Vec<X>>,
    last: Vec<X>,
    earliest: i64,
}

impl<X> Default for TimeQueue<X> {
    fn default() -> Self {
        Self { buckets: Vec::new(), wheel: Wheel::default(), len: 0 }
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
        if index >= self.buckets.len() {
            self.add_levels(index);
        }
        let bucket = &mut self.buckets[index];
        if bucket.last.len() == bucket.last.capacity() {
            bucket.make_room();
        }
        if bucket.last.is_empty() {
            self.wheel.occupy(index);
        }
        // More buckets are being filled than the processor can follow by itself.
        prefetch(bucket.last.as_ptr_range().end.wrapping_byte_add(192));
        bucket.earliest = bucket.earliest.min(time);
        bucket.last.push(entry);
        self.len += 1;
    }

    #[cold]
    fn add_levels(&mut self, index: usize) {
        let empty = || Bucket { full: Vec::new(), last: Vec::new(), earliest: i64::MAX };
        self.buckets.resize_with((index + 1).next_multiple_of(BUCKETS_PER_LEVEL), empty);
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
            let earliest = std::mem::replace(&mut bucket.earliest, i64::MAX);
            self.wheel.vacate(index);
            if index >= BUCKETS_PER_LEVEL {
                self.spread(index, earliest);
                continue;
            }
            let before = due.len();
            bucket.full.drain(..).for_each(|mut block| due.append(&mut block));
            due.append(&mut bucket.last);
            self.len -= due.len() - before;
            return true;
        }
        false
    }

    /// As `take_next`, for one time after another until `due` holds `enough`. Returns whether it holds any.
    pub fn take_some(&mut self, through: i64, due: &mut Vec<X>, enough: usize) -> bool {
        while due.len() < enough && self.take_next(through, due) {}
        !due.is_empty()
    }

    /// Moves the base up to the `earliest` entry of the first bucket, and that bucket's entries down.
    #[inline(never)]
    fn spread(&mut self, index: usize, earliest: i64) {
        let bucket = &mut self.buckets[index];
        let mut blocks = std::mem::take(&mut bucket.full);
        blocks.push(std::mem::take(&mut bucket.last));
        self.wheel.base = earliest;
        let mut blocks = blocks.into_iter();
        while let Some(block) = blocks.next() {
            prefetch_all(blocks.as_slice().first().map_or(&[], Vec::as_slice));
            self.len -= block.len();
            block.into_iter().for_each(|entry| self.push(entry));
        }
    }

    /// Shows `visit` every entry. Those of one time come in order.
    pub fn for_each(&self, mut visit: impl FnMut(&X)) {
        for bucket in &self.buckets {
            bucket.full.iter().flatten().chain(&bucket.last).for_each(&mut visit);
        }
    }
}

impl<X> Bucket<X> {
    const BLOCK: usize = BLOCK_BYTES.div_ceil(size_of::<X>());

    #[cold]
    fn make_room(&mut self) {
        match self.last.len() {
            len if len < Self::BLOCK => {
                self.last.reserve_exact((4 * len + 4).min(Self::BLOCK) - len)
            }
            _ => self.full.push(std::mem::replace(&mut self.last, Vec::with_capacity(Self::BLOCK))),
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
                    queue.take_some(now, &mut due, usize::MAX);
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
        queue.take_some(7, &mut due, usize::MAX);
        assert_eq!(due, [(1000, ()), (7, ())]);
    }
}
