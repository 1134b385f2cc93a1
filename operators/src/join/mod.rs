//! Joins of two streams by key and time.

mod as_of;
mod index;
mod interval;
mod operator;
mod rows;

pub use as_of::AsOfJoin;
pub use interval::Interval;
pub use operator::{Copiers, IntervalJoin, JoinKind};
