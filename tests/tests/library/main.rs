//! The ready-made aggregates and keyed operators.

mod aggregates;
mod changes;
