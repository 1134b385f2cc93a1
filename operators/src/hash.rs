//! The hash of keys.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{fast::RandomState, quality::FixedState};

/// It is foldhash, except for a key that is one integer: foldhash takes the high half of a product,
/// which vector instructions cannot.
#[derive(Clone, Debug)]
pub(crate) struct KeyHasher<S = RandomState> {
    general: S,
    seeds: [u64; 2],
}

impl Default for KeyHasher {
    /// Each has seeds of its own, so chosen keys cannot flood a table.
    fn default() -> Self {
        let general = RandomState::default();
        Self { seeds: [0, 1].map(|number: u64| general.hash_one(number)), general }
    }
}

impl KeyHasher<FixedState> {
    /// The same in every run and process.
    #[inline(always)]
    pub fn stable() -> Self {
        Self { general: FixedState::default(), seeds: [0x9E37_79B9_7F4A_7C15, 0] }
    }
}

impl<S: BuildHasher> KeyHasher<S> {
    #[inline(always)]
    pub fn hash(&self, key: &impl Hash) -> u32 {
        // Once this is inlined, only one of the two ways is left.
        let mut recorder =
            Recorder { general: self.general.build_hasher(), integer: None, writes: 0 };
        key.hash(&mut recorder);
        let Some(integer) = recorder.integer.filter(|_| recorder.writes == 1) else {
            return recorder.finish() as u32;
        };
        let seeded = integer ^ self.seeds[0];
        let mixed = (seeded ^ seeded >> 32).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        ((mixed ^ mixed >> 32 ^ self.seeds[1]).wrapping_mul(0x94D0_49BB_1331_11EB) >> 32) as u32
    }
}

/// Passes a key on to a hasher, and notes what it is made of.
struct Recorder<H> {
    general: H,
    integer: Option<u64>,
    writes: usize,
}

macro_rules! integers {
    ($($write:ident $integer:ty),*) => {$(
        #[inline(always)]
        fn $write(&mut self, integer: $integer) {
            self.general.$write(integer);
            (self.integer, self.writes) = (Some(integer as u64), self.writes + 1);
        }
    )*};
}

impl<H: Hasher> Hasher for Recorder<H> {
    integers!(write_u8 u8, write_u16 u16, write_u32 u32, write_u64 u64, write_usize usize);

    #[inline(always)]
    fn write_u128(&mut self, integer: u128) {
        self.general.write_u128(integer);
        self.writes += 1;
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.general.write(bytes);
        self.writes += 1;
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.general.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Tables go by a hash's low bits, and key groups by its high ones.
    fn assert_spread<K: Hash>(hasher: &KeyHasher, key: impl Fn(u64) -> K) {
        let hashes = Vec::from_iter((0..4096).map(|number| hasher.hash(&key(number))));
        for shift in [0, 20] {
            // At random, 4,096 keys take 2,589 of 4,096 places, give or take 20.
            let places = BTreeSet::from_iter(hashes.iter().map(|hash| hash >> shift & 0xFFF)).len();
            assert!(places > 2300, "{places} places");
        }
    }

    #[test]
    fn integers_spread_whatever_their_stride() {
        for seed in 1..4_u64 {
            let seeds = [seed, !seed].map(|seed| seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
            let hasher = KeyHasher { seeds, ..KeyHasher::default() };
            let strides = (0..=52).map(|shift| 1 << shift).chain([1000, (1 << 32) + 1, u64::MAX]);
            strides.for_each(|stride| assert_spread(&hasher, |number| number.wrapping_mul(stride)));
        }
    }

    #[test]
    fn every_part_of_any_other_key_counts() {
        fn distinct<K: Hash>(key: impl Fn(u64) -> K) -> usize {
            let hasher = KeyHasher::default();
            BTreeSet::from_iter((0..100).map(|number| hasher.hash(&key(number)))).len()
        }
        let counts = [
            distinct(|number| (number, 7_u8)),
            distinct(|number| number.to_string()),
            distinct(|number| (u128::from(number) << 64, 7_u8)),
            distinct(Some),
        ];
        assert!(counts.iter().all(|&count| count > 95), "{counts:?}");
    }
}
