//! Quantiles, estimated.

use std::mem;

use datasketches::ddsketch::{DatadogDeserializer, DdSketch, DdSketchBuilder, StoreKind};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Aggregate, Number};
use crate::{ConfigError, fail};

/// So many numbers take less memory as they are than as a sketch.
const MOST_EXACT: usize = 64;
/// A store that is bounded would lose the accuracy of all other numbers to a single huge one.
const STORE: StoreKind = StoreKind::UnboundedDense;

/// Estimates of some quantiles, by the DDSketch of Apache DataSketches.
///
/// Quantile `q` of `n` numbers is the one with `q * (n - 1)` before it, rounded down. Each estimate
/// is within 1% of that number by default. Quantiles 0 and 1 are exact, as are all of up to 64
/// numbers. The same numbers give the same estimates, in any order.
///
/// NaN and infinities are left out. If there is nothing else, each estimate is NaN.
#[derive(Clone, Copy, Debug)]
pub struct ApproxQuantiles<F, const N: usize> {
    value: F,
    quantiles: [f64; N],
    relative_error: f64,
}

impl<F, const N: usize> ApproxQuantiles<F, N> {
    /// Over the value that `value` takes from each record. Each of `quantiles` is from 0 to 1.
    pub fn of<T, V: Number>(quantiles: [f64; N], value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self { value, quantiles, relative_error: 0.01 }
    }

    /// Sets the largest relative error, from 0.001 to 0.5. At the default of 0.01, a state takes
    /// about 1 KB for each power of ten that its numbers span, and at 0.001 ten times that.
    pub fn relative_error(self, relative_error: f64) -> Self {
        Self { relative_error, ..self }
    }

    #[inline]
    fn insert(&self, state: &mut Numbers, number: f64) {
        match state {
            _ if !number.is_finite() => {}
            Numbers::Sketch(sketch) => sketch.0.update(number),
            Numbers::Exact(numbers) if numbers.len() < MOST_EXACT => numbers.push(number),
            Numbers::Exact(numbers) => {
                let builder = DdSketchBuilder::new(self.relative_error).store(STORE);
                let mut sketch = builder.build().expect("the relative error was checked");
                numbers.iter().for_each(|&number| sketch.update(number));
                sketch.update(number);
                *state = Numbers::Sketch(Box::new(Sketch(sketch)));
            }
        }
    }
}

impl<T, V, F, const N: usize> Aggregate<T> for ApproxQuantiles<F, N>
where
    V: Number,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type State = QuantileSketch;
    type Output = [f64; N];

    fn create(&self, first: &T) -> QuantileSketch {
        let mut state = QuantileSketch(Numbers::Exact(Vec::new()));
        self.add(&mut state, first);
        state
    }

    #[inline]
    fn add(&self, state: &mut QuantileSketch, record: &T) {
        self.insert(&mut state.0, (self.value)(record).to_f64());
    }

    fn merge(&self, state: &mut QuantileSketch, mut other: QuantileSketch) {
        if matches!((&state.0, &other.0), (Numbers::Exact(_), Numbers::Sketch(_))) {
            mem::swap(state, &mut other);
        }
        match (&mut state.0, other.0) {
            (state, Numbers::Exact(numbers)) => {
                numbers.into_iter().for_each(|number| self.insert(state, number));
            }
            (Numbers::Sketch(sketch), Numbers::Sketch(other)) => {
                if sketch.0.merge(&other.0).is_err() {
                    fail("the relative error of quantiles differs from that in the checkpoint");
                }
            }
            (Numbers::Exact(_), Numbers::Sketch(_)) => unreachable!("the two were swapped"),
        }
    }

    fn finish(&self, state: QuantileSketch) -> [f64; N] {
        self.peek(&state)
    }

    fn peek(&self, state: &QuantileSketch) -> [f64; N] {
        match &state.0 {
            Numbers::Exact(numbers) if numbers.is_empty() => [f64::NAN; N],
            Numbers::Exact(numbers) => {
                let mut sorted = numbers.clone();
                sorted.sort_unstable_by(f64::total_cmp);
                let last = (sorted.len() - 1) as f64;
                self.quantiles.map(|quantile| sorted[(quantile * last) as usize])
            }
            Numbers::Sketch(sketch) => self.quantiles.map(|quantile| {
                let estimate = sketch.0.quantile(quantile).expect("the quantiles were checked");
                estimate.unwrap_or(f64::NAN)
            }),
        }
    }

    fn state_settings(&self) -> String {
        format!(", with quantiles of relative error {}", self.relative_error)
    }

    fn check(&self) -> Result<(), ConfigError> {
        let within = |setting: &str, value: f64, least: f64, most: f64| {
            if (least..=most).contains(&value) {
                return Ok(());
            }
            let problem = format!("{setting} must be from {least} to {most}, not {value}");
            Err(ConfigError::Invalid(problem))
        };
        self.quantiles.iter().try_for_each(|&quantile| within("a quantile", quantile, 0.0, 1.0))?;
        within("the relative error of quantiles", self.relative_error, 0.001, 0.5)
    }
}

/// The state of [`ApproxQuantiles`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuantileSketch(Numbers);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Numbers {
    Exact(Vec<f64>),
    Sketch(Box<Sketch>),
}

/// It is stored in Datadog's format, since the crate's own may still change.
#[derive(Clone, Debug)]
struct Sketch(DdSketch);

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize_datadog_binary().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        let sketch = DdSketch::deserialize_with(&bytes, DatadogDeserializer::binary(STORE));
        sketch.map(Self).map_err(de::Error::custom)
    }
}
