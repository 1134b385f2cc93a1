//! Keyed functions, joins and rolling aggregates give the canonical run's results, by default.

mod functions;
mod joins;
mod outputs;
mod rolling;
mod waiting;
