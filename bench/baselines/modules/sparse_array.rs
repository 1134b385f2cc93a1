//! In place of `partial/sparse_array.rs`: a `Vec<Option<V>>`, with the same prefetching.

use std::ops::Range;

use crate::prefetch::prefetch;

const AHEAD: usize = 32;
pub(super) const WORD: usize = 8;

pub(super) struct SparseArray<V> {
    values: Vec<Option<V>>,
    filled: usize,
}

impl<V> SparseArray<V> {
    pub fn new(words: usize) -> Self {
        Self { values: (0..WORD * words).map(|_| None).collect(), filled: 0 }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn filled(&self) -> usize {
        self.filled
    }

    pub fn filled_in(&self, range: Range<usize>) -> usize {
        self.values.iter().take(range.end).skip(range.start).flatten().count()
    }

    #[inline(always)]
    pub fn upsert<const COLD: bool, R>(
        &mut self,
        indices: &[u32],
        inputs: impl IntoIterator<Item = R>,
        create: impl Fn(R) -> V,
        update: impl Fn(&mut V, R),
    ) {
        let values = self.values.as_mut_slice();
        for (position, (&index, input)) in indices.iter().zip(inputs).enumerate() {
            if COLD && let Some(&later) = indices.get(position + AHEAD) {
                prefetch(values.as_ptr().wrapping_add(later as usize));
            }
            match &mut values[index as usize] {
                Some(value) => update(value, input),
                empty => {
                    *empty = Some(create(input));
                    self.filled += 1;
                }
            }
        }
    }

    #[inline(always)]
    pub fn drain(&mut self, range: Range<usize>, mut take: impl FnMut(usize, V)) {
        let values = self.values.iter_mut().take(range.end).skip(range.start);
        for (distance, value) in values.enumerate() {
            if let Some(value) = value.take() {
                self.filled -= 1;
                take(distance, value);
            }
        }
    }
}
