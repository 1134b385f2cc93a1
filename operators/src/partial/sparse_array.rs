//! An array of optional values, for lookups at random.
//!
//! It is a `Vec<Option<V>>` with the tags kept apart. That makes the values denser, lets the branch
//! on a tag resolve without waiting for its value, and leaves the memory of unused places untouched.

#![allow(unsafe_code)]

use std::{mem::MaybeUninit, ops::Range};

use crate::prefetch::prefetch;

/// How many lookups ahead a value is prefetched.
const AHEAD: usize = 32;
/// How many tags are searched at once.
pub(super) const WORD: usize = 8;

pub(super) struct SparseArray<V> {
    /// 1 where the value is initialised, and 0 elsewhere.
    tags: Box<[u8]>,
    values: Box<[MaybeUninit<V>]>,
    filled: usize,
}

impl<V> SparseArray<V> {
    pub fn new(words: usize) -> Self {
        let len = WORD * words;
        Self { tags: vec![0; len].into(), values: Box::new_uninit_slice(len), filled: 0 }
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    /// How many hold a value.
    pub fn filled(&self) -> usize {
        self.filled
    }

    /// How many in `range` do.
    pub fn filled_in(&self, range: Range<usize>) -> usize {
        let tags = &self.tags[range.start.min(self.len())..range.end.min(self.len())];
        let words = tags.as_chunks::<WORD>().0.iter();
        words.map(|&tags| u64::from_le_bytes(tags).count_ones() as usize).sum()
    }

    /// For each of `indices` and its input, updates the value there or creates it.
    /// `COLD` prefetches.
    #[inline(always)]
    pub fn upsert<const COLD: bool, R>(
        &mut self,
        indices: &[u32],
        inputs: impl IntoIterator<Item = R>,
        create: impl Fn(R) -> V,
        update: impl Fn(&mut V, R),
    ) {
        let (tags, filled) = (&mut *self.tags, &mut self.filled);
        let values = &mut self.values[..tags.len()];
        for (position, (&index, input)) in indices.iter().zip(inputs).enumerate() {
            if COLD && let Some(&later) = indices.get(position + AHEAD) {
                prefetch(values.as_ptr().wrapping_add(later as usize));
            }
            let (tag, value) = (&mut tags[index as usize], &mut values[index as usize]);
            if *tag == 0 {
                value.write(create(input));
                (*tag, *filled) = (1, *filled + 1);
            } else {
                // SAFETY: its tag is set, which happens only once the value is written.
                update(unsafe { value.assume_init_mut() }, input);
            }
        }
    }

    /// Gives up each value in `range`, which is of whole words, with its distance from the start.
    #[inline(always)]
    pub fn drain(&mut self, range: Range<usize>, mut take: impl FnMut(usize, V)) {
        let range = range.start.min(self.len())..range.end.min(self.len());
        let (words, values) =
            (self.tags[range.clone()].as_chunks_mut::<WORD>().0, &self.values[range]);
        for (word, tags) in words.iter_mut().enumerate() {
            let mut bits = u64::from_le_bytes(*tags);
            while bits != 0 {
                let byte = bits.trailing_zeros() as usize / 8;
                (bits, tags[byte]) = (bits & (bits - 1), 0);
                self.filled -= 1;
                // SAFETY: its tag was set, and has been cleared, so it is not read again.
                take(WORD * word + byte, unsafe { values[WORD * word + byte].assume_init_read() });
            }
        }
    }
}

impl<V> Drop for SparseArray<V> {
    fn drop(&mut self) {
        if std::mem::needs_drop::<V>() {
            self.drain(0..self.len(), |_, value| drop(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_list_of_options(steps in vec((vec(0..64_u32, 0..50), 0..10_usize, 0..3_usize), 0..12)) {
            // Each value holds a count of references, which shows a leak or a second drop.
            let alive = Rc::new(());
            let (mut array, mut plain) = (SparseArray::new(64 / WORD), vec![None::<Vec<usize>>; 64]);
            for (indices, word, words) in steps {
                let create = |turn| (vec![turn], Rc::clone(&alive));
                array.upsert::<true, _>(&indices, 0.., create, |value, turn| value.0.push(turn));
                for (turn, &index) in indices.iter().enumerate() {
                    plain[index as usize].get_or_insert_default().push(turn);
                }
                let (count, mut drained) = (array.filled_in(WORD * word..WORD * (word + words)), Vec::new());
                array.drain(WORD * word..WORD * (word + words), |at, value| drained.push((at, value.0)));
                let range = plain.iter_mut().skip(WORD * word).take(WORD * words).enumerate();
                let expected = range.filter_map(|(at, value)| Some((at, value.take()?)));
                prop_assert_eq!(count, drained.len());
                prop_assert_eq!(drained, Vec::from_iter(expected));
                let filled = plain.iter().flatten().count();
                prop_assert_eq!((array.filled(), Rc::strong_count(&alive)), (filled, 1 + filled));
            }
            drop(array);
            prop_assert_eq!(Rc::strong_count(&alive), 1);
        }
    }
}
