//! The aggregates of a query.

mod measure;
pub(crate) mod sum;
pub(crate) mod totals;

pub use measure::Measure;
