//! Aggregates that add up changes.

mod balance;
mod multiset;

pub use balance::{Balance, FloatBalance, NetNumber};
pub use multiset::Multiset;

use super::{Aggregate, Scored, compare::is_nan, top_n::check_n};
use crate::{Change, ConfigError, fail};

/// Aggregates over a stream of [`Change`]s. Each covers the rows that were inserted and not
/// retracted, in whatever order it sees the two, and its closures take a row.
///
/// `count`, `sum` and `mean` keep a few numbers. The others keep every value that remains.
#[derive(Clone, Copy, Debug)]
pub struct Net;

impl Net {
    /// The number of rows. It is negative for a window with more retractions than insertions.
    pub fn count<T>() -> impl Aggregate<Change<T>, State = (i64, i128), Output = i64> {
        Totals { value: |_: &T| 0, result: |rows, _| rows }
    }

    /// The sum of what `value` takes from each row. If that is out of the range of its type, the
    /// job fails.
    pub fn sum<T, V: NetNumber>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = (i64, V::Balance), Output = V> {
        let problem = "a sum of changes is out of the range of its type";
        let result = move |_, sum| V::from_balance(sum).unwrap_or_else(|| fail(problem));
        Totals { value, result }
    }

    /// The arithmetic mean, if any row remains.
    pub fn mean<T, V: NetNumber>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = (i64, V::Balance), Output = Option<f64>> {
        let result = |rows, sum: V::Balance| (rows > 0).then(|| sum.to_float() / rows as f64);
        Totals { value, result }
    }

    /// The smallest value, if any row remains. NaN counts only where there is nothing else.
    pub fn min<T, V: PartialOrd + Clone + Send + 'static>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = Multiset<V>, Output = Option<V>> {
        Self::contents(value, |values| values.iter().next().cloned())
    }

    /// The largest value, if any row remains. NaN counts only where there is nothing else.
    pub fn max<T, V: PartialOrd + Clone + Send + 'static>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = Multiset<V>, Output = Option<V>> {
        Self::contents(value, |values| {
            let largest = values.iter().rfind(|value| !is_nan(value));
            largest.or_else(|| values.iter().next()).cloned()
        })
    }

    /// The number of different values.
    pub fn distinct<T, V: PartialOrd + Clone + Send + 'static>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = Multiset<V>, Output = u64> {
        Self::contents(value, Multiset::distinct)
    }

    /// As [`TopN`](super::TopN). A retraction makes room for the next best, so all are kept.
    pub fn top_n<T, O, V>(
        n: usize,
        score: impl Fn(&T) -> O + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = Multiset<Scored<O, V>>, Output = Vec<V>>
    where
        O: PartialOrd + Clone + Send + 'static,
        V: PartialOrd + Clone + Send + 'static,
    {
        let best = move |all: &Multiset<Scored<O, V>>| {
            all.iter().take(n).map(|entry| entry.value.clone()).collect()
        };
        let value = move |row: &T| Scored { score: score(row), value: value(row) };
        Remaining { value, function: best, checked: check_n(n) }
    }

    /// Any function of the values that remain, such as a median.
    pub fn contents<T, V: PartialOrd + Clone + Send + 'static, O: Send + 'static>(
        value: impl Fn(&T) -> V + Send + Sync + 'static,
        function: impl Fn(&Multiset<V>) -> O + Send + Sync + 'static,
    ) -> impl Aggregate<Change<T>, State = Multiset<V>, Output = O> {
        Remaining { value, function, checked: Ok(()) }
    }
}

/// Keeps the number of rows and the sum of their values, of which `result` makes its result.
struct Totals<F, G> {
    value: F,
    result: G,
}

impl<T, V: NetNumber, O: Send + 'static, F, G> Aggregate<Change<T>> for Totals<F, G>
where
    F: Fn(&T) -> V + Send + Sync + 'static,
    G: Fn(i64, V::Balance) -> O + Send + Sync + 'static,
{
    type State = (i64, V::Balance);
    type Output = O;

    #[inline]
    fn create(&self, first: &Change<T>) -> Self::State {
        (first.weight(), (self.value)(first.row()).weighted(first.weight()))
    }

    #[inline]
    fn add(&self, state: &mut Self::State, change: &Change<T>) {
        self.merge(state, self.create(change));
    }

    #[inline]
    fn merge(&self, (rows, sum): &mut Self::State, (other_rows, other_sum): Self::State) {
        *rows += other_rows;
        sum.merge(other_sum);
    }

    fn finish(&self, (rows, sum): Self::State) -> O {
        (self.result)(rows, sum)
    }

    fn is_empty(&self, &(rows, sum): &Self::State) -> bool {
        rows == 0 && sum.to_float() == 0.0
    }
}

/// Keeps the values that remain, of which `function` makes its result.
struct Remaining<F, G> {
    value: F,
    function: G,
    /// The outcome of checking the settings of `function`.
    checked: Result<(), ConfigError>,
}

impl<T, V, O: Send + 'static, F, G> Aggregate<Change<T>> for Remaining<F, G>
where
    V: PartialOrd + Clone + Send + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
    G: Fn(&Multiset<V>) -> O + Send + Sync + 'static,
{
    type State = Multiset<V>;
    type Output = O;
    const GROWS: bool = true;

    fn create(&self, first: &Change<T>) -> Multiset<V> {
        Multiset::of((self.value)(first.row()), first.weight())
    }

    fn add(&self, values: &mut Multiset<V>, change: &Change<T>) {
        values.add((self.value)(change.row()), change.weight());
    }

    fn merge(&self, values: &mut Multiset<V>, other: Multiset<V>) {
        values.merge(other);
    }

    fn finish(&self, values: Multiset<V>) -> O {
        self.peek(&values)
    }

    fn peek(&self, values: &Multiset<V>) -> O {
        (self.function)(values)
    }

    fn is_empty(&self, values: &Multiset<V>) -> bool {
        values.is_empty()
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.checked.clone()
    }
}
