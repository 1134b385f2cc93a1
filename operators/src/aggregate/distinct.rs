//! The number of different values, exactly.

use std::{hash::Hash, mem};

use foldhash::HashSet;

use super::Aggregate;

/// The number of different values. Each is kept; [`ApproxDistinct`](super::ApproxDistinct) takes a
/// bounded amount of memory.
#[derive(Clone, Copy, Debug)]
pub struct Distinct<F>(F);

impl<F> Distinct<F> {
    /// Over the value that `value` takes from each record.
    pub fn of<T, V: Hash + Eq>(value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self(value)
    }
}

impl<T, V, F> Aggregate<T> for Distinct<F>
where
    V: Hash + Eq + Clone + Send + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type State = HashSet<V>;
    type Output = u64;
    const GROWS: bool = true;

    fn create(&self, first: &T) -> HashSet<V> {
        HashSet::from_iter([(self.0)(first)])
    }

    #[inline]
    fn add(&self, values: &mut HashSet<V>, record: &T) {
        values.insert((self.0)(record));
    }

    fn merge(&self, values: &mut HashSet<V>, mut other: HashSet<V>) {
        if other.len() > values.len() {
            mem::swap(values, &mut other);
        }
        values.extend(other);
    }

    fn finish(&self, values: HashSet<V>) -> u64 {
        self.peek(&values)
    }

    fn peek(&self, values: &HashSet<V>) -> u64 {
        values.len() as u64
    }
}
