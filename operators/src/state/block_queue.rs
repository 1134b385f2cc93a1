//! A long queue that never copies to grow.

use std::collections::VecDeque;

const BLOCK_BYTES: usize = 64 << 10;

/// First in, first out. Its memory follows its length, a block at a time.
pub(crate) struct BlockQueue<X> {
    /// None is empty.
    earlier: VecDeque<VecDeque<X>>,
    last: Vec<X>,
    /// The block that was last emptied, which is likely to be in cache.
    spare: Vec<X>,
    len: usize,
}

impl<X> Default for BlockQueue<X> {
    fn default() -> Self {
        Self { earlier: VecDeque::new(), last: Vec::new(), spare: Vec::new(), len: 0 }
    }
}

impl<X> BlockQueue<X> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn push(&mut self, item: X) {
        if self.last.len() == self.last.capacity() {
            self.close_block();
        }
        self.last.push(item);
        self.len += 1;
    }

    #[cold]
    fn close_block(&mut self) {
        self.spare.reserve_exact((BLOCK_BYTES / size_of::<X>()).clamp(1, self.len + 8));
        let full = std::mem::replace(&mut self.last, std::mem::take(&mut self.spare));
        self.earlier.extend((!full.is_empty()).then(|| full.into()));
    }

    /// Gives `take` the first `count`.
    #[inline(always)]
    pub fn drain_first(&mut self, mut count: usize, mut take: impl FnMut(X)) {
        self.len -= count;
        while count > 0 {
            if self.earlier.is_empty() {
                self.close_block();
            }
            let first = &mut self.earlier[0];
            let taken = count.min(first.len());
            first.drain(..taken).for_each(&mut take);
            count -= taken;
            if first.is_empty() {
                self.spare = self.earlier.pop_front().unwrap_or_default().into();
            }
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &X> {
        self.earlier.iter().flatten().chain(&self.last)
    }

    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut X> {
        self.earlier.iter_mut().flatten().chain(&mut self.last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each step adds so many, and takes up to so many.
        #[test]
        fn it_behaves_as_a_vec_deque(steps in vec((0..40_usize, 0..40_usize), 0..20)) {
            let (mut queue, mut plain, mut numbers) = (BlockQueue::default(), VecDeque::new(), 0..);
            for (added, most) in steps {
                for number in numbers.by_ref().take(added) {
                    queue.push(number);
                    plain.push_back(number);
                }
                let (count, mut taken) = (most.min(plain.len()), Vec::new());
                queue.drain_first(count, |number| taken.push(number));
                prop_assert!(plain.drain(..count).eq(taken));
                prop_assert!(queue.len() == plain.len() && queue.iter().eq(&plain));
            }
        }
    }
}
