//! The sum.

use super::{Aggregate, Number, Total};
use crate::fail;

/// The sum. If the true total of integers overflows their type, the job fails.
#[derive(Clone, Copy, Debug)]
pub struct Sum<F>(F);

impl<F> Sum<F> {
    /// Over the value that `value` takes from each record.
    pub fn of<T, V: Number>(value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self(value)
    }
}

impl<T, V: Number, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Sum<F> {
    type State = V::Total;
    type Output = V;

    #[inline]
    fn create(&self, first: &T) -> V::Total {
        V::Total::of((self.0)(first))
    }

    #[inline]
    fn add(&self, total: &mut V::Total, record: &T) {
        self.merge(total, self.create(record));
    }

    #[inline]
    fn merge(&self, total: &mut V::Total, other: V::Total) {
        *total = total.merge(other).unwrap_or_else(|| overflow());
    }

    #[inline]
    fn finish(&self, total: V::Total) -> V {
        total.finish().unwrap_or_else(|| overflow())
    }
}

#[cold]
fn overflow() -> ! {
    fail("a sum overflowed")
}
