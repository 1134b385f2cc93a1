//! An ordered map that usually has one entry, such as a key's windows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The last entry lies in place, so a map of one allocates nothing and is read without a cache miss.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SmallMap<K: Ord, V> {
    /// `None` only if the map is empty.
    last: Option<(K, V)>,
    earlier: BTreeMap<K, V>,
}

impl<K: Ord, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { last: None, earlier: BTreeMap::new() }
    }
}

impl<K: Ord + Copy, V> SmallMap<K, V> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    #[inline]
    pub fn first(&self) -> Option<(K, &V)> {
        let first = self.earlier.first_key_value().map(|(&key, value)| (key, value));
        first.or(self.last.as_ref().map(|(key, value)| (*key, value)))
    }

    /// The last entry whose key is at most `limit`.
    #[inline]
    pub fn last_up_to(&self, limit: K) -> Option<(K, &V)> {
        match self.last.as_ref()? {
            (key, value) if *key <= limit => Some((*key, value)),
            _ => self.earlier.range(..=limit).next_back().map(|(&key, value)| (key, value)),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        match self.last.as_mut()? {
            (last, value) if *last == key => Some(value),
            _ => self.earlier.get_mut(&key),
        }
    }

    /// The key's value, which `create` makes if there is none.
    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, create: impl FnOnce() -> V) -> &mut V {
        match self.last {
            Some((last, _)) if key < last => self.earlier.entry(key).or_insert_with(create),
            _ => {
                if let Some((earlier, value)) = self.last.take_if(|(last, _)| *last < key) {
                    self.earlier.insert(earlier, value);
                }
                &mut self.last.get_or_insert_with(|| (key, create())).1
            }
        }
    }

    /// Adds an entry for a key that has none.
    #[inline]
    pub fn add(&mut self, key: K, value: V) {
        self.get_or_insert_with(key, || value);
    }

    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let removed = match self.last.take_if(|(last, _)| *last == key) {
            Some((_, value)) => {
                self.last = self.earlier.pop_last();
                Some(value)
            }
            None => self.earlier.remove(&key),
        };
        if self.earlier.is_empty() {
            // An emptied tree keeps its root.
            self.earlier = BTreeMap::new();
        }
        removed
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let earlier = self.earlier.iter().map(|(&key, value)| (key, value));
        earlier.chain(self.last.iter().map(|(key, value)| (*key, value)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        let earlier = self.earlier.iter_mut().map(|(&key, value)| (key, value));
        earlier.chain(self.last.iter_mut().map(|(key, value)| (*key, value)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_behaves_as_a_btree_map(steps in vec((any::<bool>(), 0..5_u8, 0..5_u8), 0..60)) {
            let (mut map, mut plain) = (SmallMap::default(), BTreeMap::new());
            for (adds, key, probe) in steps {
                if adds {
                    *map.get_or_insert_with(key, || 0) += 1;
                    *plain.entry(key).or_insert(0) += 1;
                } else {
                    prop_assert_eq!(map.remove(key), plain.remove(&key));
                }
                prop_assert_eq!(map.get_mut(probe), plain.get_mut(&probe));
                let entries = Vec::from_iter(plain.iter().map(|(&key, value)| (key, value)));
                prop_assert_eq!(&Vec::from_iter(map.iter()), &entries);
                prop_assert_eq!((map.first(), map.is_empty()), (entries.first().copied(), plain.is_empty()));
                prop_assert_eq!(map.last_up_to(probe), entries.into_iter().rfind(|entry| entry.0 <= probe));
            }
        }
    }
}
