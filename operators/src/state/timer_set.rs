//! One key's timers of one kind.

use std::collections::BTreeSet;

use super::keyed_store::KeyState;

/// A set of times. Setting one timer and then cancelling another allocates nothing.
#[derive(Default)]
pub(crate) enum TimerSet {
    #[default]
    None,
    One(i64),
    /// The earlier one first.
    Two(i64, i64),
    /// Never empty. The box keeps the usual key's slot small.
    #[allow(clippy::box_collection)]
    Many(Box<BTreeSet<i64>>),
}

impl TimerSet {
    #[inline(always)]
    pub fn first(&self) -> Option<i64> {
        match self {
            Self::None => None,
            Self::One(first) | Self::Two(first, _) => Some(*first),
            Self::Many(all) => all.first().copied(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(_) => 1,
            Self::Two(..) => 2,
            Self::Many(all) => all.len(),
        }
    }

    pub fn times(&self) -> Vec<i64> {
        match self {
            Self::None => Vec::new(),
            Self::One(only) => vec![*only],
            Self::Two(first, second) => vec![*first, *second],
            Self::Many(all) => all.iter().copied().collect(),
        }
    }

    #[inline]
    pub fn contains(&self, time: i64) -> bool {
        match self {
            Self::None => false,
            Self::One(only) => *only == time,
            Self::Two(first, second) => *first == time || *second == time,
            Self::Many(all) => all.contains(&time),
        }
    }

    #[inline]
    pub fn insert(&mut self, time: i64) {
        match *self {
            Self::None => *self = Self::One(time),
            Self::Many(ref mut all) => _ = all.insert(time),
            _ if self.contains(time) => {}
            Self::One(other) => *self = Self::Two(other.min(time), other.max(time)),
            Self::Two(first, second) => *self = Self::Many(Box::new([first, second, time].into())),
        }
    }

    #[inline]
    pub fn remove(&mut self, time: i64) {
        match *self {
            Self::One(only) if only == time => *self = Self::None,
            Self::Two(first, second) if first == time => *self = Self::One(second),
            Self::Two(first, second) if second == time => *self = Self::One(first),
            Self::Many(ref mut all) => {
                all.remove(&time);
                if all.is_empty() {
                    *self = Self::None;
                }
            }
            _ => {}
        }
    }
}

impl KeyState for TimerSet {
    fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    fn due(&self) -> Option<i64> {
        self.first()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_behaves_as_a_btree_set(steps in vec((any::<bool>(), 0..4_i64), 0..40)) {
            let (mut timers, mut plain) = (TimerSet::default(), BTreeSet::new());
            for (inserts, time) in steps {
                prop_assert_eq!(timers.contains(time), plain.contains(&time));
                if inserts {
                    timers.insert(time);
                    plain.insert(time);
                } else {
                    timers.remove(time);
                    plain.remove(&time);
                }
                prop_assert_eq!(timers.times(), Vec::from_iter(plain.iter().copied()));
                prop_assert_eq!((timers.len(), timers.first()), (plain.len(), plain.first().copied()));
                prop_assert_eq!(timers.is_empty(), plain.is_empty());
            }
        }
    }
}
