//! Variance and standard deviation.

use serde::{Deserialize, Serialize};

use super::{Aggregate, Number};

/// How widely some numbers are spread: the state and the result of [`Variance`].
///
/// It is updated by the method of Chan, Golub and LeVeque, on the numbers' distances from one of
/// them. So a small spread of large numbers keeps its digits, and equal numbers give exactly 0.
/// As with a float sum, the last digits depend on the order of merging.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    count: u64,
    /// One of the numbers.
    origin: f64,
    /// The mean, less `origin`.
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Spread {
    /// The spread of one number. A NaN or an infinity makes every result NaN.
    #[inline]
    pub fn of(number: f64) -> Self {
        let squares = if number.is_finite() { 0.0 } else { f64::NAN };
        Self { count: 1, origin: number, mean: 0.0, squares }
    }

    /// Adds all the numbers of `other`.
    #[inline]
    pub fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        let distance = (other.origin - self.origin) + (other.mean - self.mean);
        let step = distance * (other.count as f64 / count as f64);
        self.squares += other.squares + distance * step * self.count as f64;
        self.mean += step;
        self.count = count;
    }

    /// The variance of a sample, which divides by one less than the count. One number has none.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squares / (self.count - 1) as f64)
    }

    /// The standard deviation of a sample. One number has none.
    pub fn std_dev(&self) -> Option<f64> {
        self.variance().map(f64::sqrt)
    }

    /// The variance of a whole population, which divides by the count.
    pub fn population_variance(&self) -> f64 {
        self.squares / self.count as f64
    }

    /// The standard deviation of a whole population.
    pub fn population_std_dev(&self) -> f64 {
        self.population_variance().sqrt()
    }
}

/// The variance and the standard deviation, as a [`Spread`]. Values are taken as floats.
#[derive(Clone, Copy, Debug)]
pub struct Variance<F>(F);

impl<F> Variance<F> {
    /// Over the value that `value` takes from each record.
    pub fn of<T, V: Number>(value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self(value)
    }
}

impl<T, V: Number, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Variance<F> {
    type State = Spread;
    type Output = Spread;

    #[inline]
    fn create(&self, first: &T) -> Spread {
        Spread::of((self.0)(first).to_f64())
    }

    #[inline]
    fn add(&self, spread: &mut Spread, record: &T) {
        spread.merge(self.create(record));
    }

    #[inline]
    fn merge(&self, spread: &mut Spread, other: Spread) {
        spread.merge(other);
    }

    fn finish(&self, spread: Spread) -> Spread {
        spread
    }
}
