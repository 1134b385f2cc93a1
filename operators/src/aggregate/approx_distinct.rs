//! The number of different values, estimated.

use std::hash::Hash;

use datasketches::hll::{HllSketch, HllType, HllUnion};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Aggregate;
use crate::ConfigError;

const DEFAULT_PRECISION: u8 = 12;

/// An estimate of the number of different values, by the HyperLogLog of Apache DataSketches.
///
/// By default its standard error is 1.6%, and a state grows to at most 4 KB. Up to some 300 values
/// it is nearly exact. The same values give the same estimate, in any order and in every run.
#[derive(Clone, Copy, Debug)]
pub struct ApproxDistinct<F> {
    value: F,
    precision: u8,
}

impl<F> ApproxDistinct<F> {
    /// Over the value that `value` takes from each record.
    pub fn of<T, V: Hash>(value: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self { value, precision: DEFAULT_PRECISION }
    }

    /// Lets a state grow to 2^`precision` bytes, for a standard error of 1.04 over the square root
    /// of that. It is from 4 to 21, and 12 by default.
    pub fn precision(self, precision: u8) -> Self {
        Self { precision, ..self }
    }
}

impl<T, V: Hash, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for ApproxDistinct<F> {
    type State = DistinctSketch;
    type Output = u64;

    fn create(&self, first: &T) -> DistinctSketch {
        let mut sketch = DistinctSketch::empty(self.precision);
        self.add(&mut sketch, first);
        sketch
    }

    #[inline]
    fn add(&self, sketch: &mut DistinctSketch, record: &T) {
        sketch.0.update_value((self.value)(record));
    }

    fn merge(&self, sketch: &mut DistinctSketch, other: DistinctSketch) {
        sketch.0.update(&other.0.to_sketch(HllType::Hll8));
    }

    fn finish(&self, sketch: DistinctSketch) -> u64 {
        self.peek(&sketch)
    }

    fn peek(&self, sketch: &DistinctSketch) -> u64 {
        // Unlike `estimate`, this does not depend on the order of the values.
        sketch.0.composite_estimate().round() as u64
    }

    fn state_settings(&self) -> String {
        format!(", with a distinct count of precision {}", self.precision)
    }

    fn check(&self) -> Result<(), ConfigError> {
        match self.precision {
            4..=21 => Ok(()),
            other => Err(ConfigError::Invalid(format!(
                "the precision of a distinct count must be from 4 to 21, not {other}"
            ))),
        }
    }
}

/// The state of [`ApproxDistinct`]. It is stored in the format that all of DataSketches shares.
#[derive(Clone, Debug)]
pub struct DistinctSketch(HllUnion);

impl DistinctSketch {
    fn empty(precision: u8) -> Self {
        Self(HllUnion::new(precision).expect("the precision was checked"))
    }
}

impl Serialize for DistinctSketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(HllType::Hll8).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for DistinctSketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        // A checkpoint learns a state's layout from made-up values, so one must be accepted.
        if bytes.is_empty() {
            return Ok(Self::empty(DEFAULT_PRECISION));
        }
        let stored = HllSketch::deserialize(&bytes).map_err(de::Error::custom)?;
        let mut sketch = Self::empty(stored.lg_config_k());
        sketch.0.update(&stored);
        Ok(sketch)
    }
}
