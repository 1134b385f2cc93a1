//! A query as a job: its sources, its outputs, and its account at the end.

mod closed_pipe;
mod fill;
mod job;
mod jumps;
mod outputs;
mod plan;
mod sinks;
mod tallies;
mod upgrade;
mod writer;

pub use job::Run;
pub use outputs::{Outputs, ResultRow, Results};
pub(crate) use plan::count_late_rows;
pub use writer::{Format, Style};
