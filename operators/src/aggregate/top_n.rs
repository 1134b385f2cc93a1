//! The records with the highest scores.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{
    Aggregate,
    compare::{ascending, descending},
};
use crate::ConfigError;

/// A value and its score. The higher score comes first, then the lesser value. NaN comes last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored<O, V> {
    pub(super) score: O,
    pub(super) value: V,
}

impl<O: PartialOrd, V: PartialOrd> PartialOrd for Scored<O, V> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let by_score = descending(&self.score, &other.score);
        Some(by_score.then_with(|| ascending(&self.value, &other.value)))
    }
}

impl<O: PartialOrd, V: PartialOrd> PartialEq for Scored<O, V> {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

/// The values of the records with the highest scores, from the highest down. Equal scores go by
/// value, from the least, so that the order of arrival never matters. NaN comes last.
#[derive(Clone, Copy, Debug)]
pub struct TopN<G, F> {
    n: usize,
    score: G,
    value: F,
}

impl<G, F> TopN<G, F> {
    /// Keeps what `value` takes from at most `n` records. For the lowest scores, have `score` give
    /// a [`Reverse`](std::cmp::Reverse).
    pub fn of<T, O: PartialOrd, V: PartialOrd>(n: usize, score: G, value: F) -> Self
    where
        G: Fn(&T) -> O,
        F: Fn(&T) -> V,
    {
        Self { n, score, value }
    }

    /// Returns whether `entry` is among the best.
    fn insert<E: PartialOrd>(&self, best: &mut Vec<E>, entry: E) -> bool {
        let position = best.partition_point(|other| *other <= entry);
        if position >= self.n {
            return false;
        }
        best.truncate(self.n - 1);
        best.insert(position, entry);
        true
    }
}

pub(super) fn check_n(n: usize) -> Result<(), ConfigError> {
    ConfigError::check_count("the N of a top N", n as u64, u64::MAX)
}

impl<T, O, V, G, F> Aggregate<T> for TopN<G, F>
where
    O: PartialOrd + Clone + Send + 'static,
    V: PartialOrd + Clone + Send + 'static,
    G: Fn(&T) -> O + Send + Sync + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    /// The best so far, in order.
    type State = Vec<Scored<O, V>>;
    type Output = Vec<V>;

    fn create(&self, first: &T) -> Self::State {
        vec![Scored { score: (self.score)(first), value: (self.value)(first) }]
    }

    #[inline]
    fn add(&self, best: &mut Self::State, record: &T) {
        let score = (self.score)(record);
        // Taking the value may allocate, so a record that loses is spared it.
        let loses = best.get(self.n - 1).is_some_and(|nth| descending(&score, &nth.score).is_gt());
        if !loses {
            self.insert(best, Scored { score, value: (self.value)(record) });
        }
    }

    fn merge(&self, best: &mut Self::State, other: Self::State) {
        for entry in other {
            if !self.insert(best, entry) {
                break;
            }
        }
    }

    fn finish(&self, best: Self::State) -> Vec<V> {
        best.into_iter().map(|entry| entry.value).collect()
    }

    fn peek(&self, best: &Self::State) -> Vec<V> {
        best.iter().map(|entry| entry.value.clone()).collect()
    }

    fn state_settings(&self) -> String {
        format!(", with a top {}", self.n)
    }

    fn check(&self) -> Result<(), ConfigError> {
        check_n(self.n)
    }
}
