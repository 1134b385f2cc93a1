//! What aggregates give.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weirline::Windowed;

use super::{key::Key, number::Number};

/// The value of one aggregate over one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// The window has too few values to give one.
    Missing,
    /// A count of rows or of distinct values.
    Count(u64),
    /// An exact number.
    Number(Number),
    /// A mean or a standard deviation, rounded once.
    Float(f64),
    /// Milliseconds since 1970.
    Time(i64),
    /// The first or last value of a field, where that is no number.
    Text(Box<str>),
}

impl Value {
    /// The nearest double, if this is a number of any kind.
    pub fn to_f64(&self) -> Option<f64> {
        match self {
            Self::Count(count) => Some(*count as f64),
            Self::Number(number) => Some(number.to_f64()),
            Self::Float(float) => Some(*float),
            Self::Missing | Self::Time(_) | Self::Text(_) => None,
        }
    }
}

/// One value for each of a query's measures.
pub type Values = SmallVec<[Value; 2]>;

/// A result as it passes through the job.
pub type WindowResult = Windowed<Key, Values>;
