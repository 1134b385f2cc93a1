//! A window's whole contents.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::prefetch::{prefetch, prefetch_all};

/// A block stops growing at about this many bytes.
const BLOCK_BYTES: usize = 2048;

/// The values that [`Contents`](crate::aggregate::Contents) keeps, in order.
///
/// They lie in small blocks, so that neither growing nor merging copies many. A checkpoint holds
/// them as one sequence.
#[derive(Clone, Debug)]
pub struct ChunkedVec<V> {
    last: Vec<V>,
    earlier: Vec<Vec<V>>,
}

impl<V> ChunkedVec<V> {
    const BLOCK: usize = BLOCK_BYTES.div_ceil(if size_of::<V>() == 0 { 1 } else { size_of::<V>() });

    pub(crate) fn of(first: V) -> Self {
        Self { last: vec![first], earlier: Vec::new() }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: V) {
        if self.last.len() == self.last.capacity() {
            self.make_room();
        }
        prefetch(self.last.as_ptr_range().end.wrapping_byte_add(64));
        self.last.push(value);
    }

    #[cold]
    fn make_room(&mut self) {
        match self.last.len() {
            len if len < Self::BLOCK => {
                self.last.reserve_exact((4 * len).clamp(1, Self::BLOCK) - len)
            }
            _ => self
                .earlier
                .push(std::mem::replace(&mut self.last, Vec::with_capacity(Self::BLOCK))),
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        if other.earlier.is_empty() && other.last.len() < Self::BLOCK / 4 {
            return other.last.into_iter().for_each(|value| self.push(value));
        }
        self.earlier.push(std::mem::replace(&mut self.last, other.last));
        self.earlier.append(&mut other.earlier);
    }

    fn len(&self) -> usize {
        self.earlier.iter().map(Vec::len).sum::<usize>() + self.last.len()
    }

    pub(crate) fn into_vec(self) -> Vec<V> {
        if self.earlier.is_empty() {
            return self.last;
        }
        let mut all = Vec::with_capacity(self.len());
        let mut blocks = self.earlier.into_iter();
        while let Some(mut block) = blocks.next() {
            prefetch_all(blocks.as_slice().get(1).unwrap_or(&self.last));
            all.append(&mut block);
        }
        all.extend(self.last);
        all
    }
}

impl<V: Serialize> Serialize for ChunkedVec<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.earlier.iter().flatten().chain(&self.last).collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for ChunkedVec<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|last| Self { last, earlier: Vec::new() })
    }
}
