//! The aggregates of a query.

mod end;
mod measure;
pub(crate) mod part;
pub(crate) mod sum;
pub(crate) mod totals;

pub use measure::Measure;
