//! A query as a job: its sources, its outputs, and its account at the end.

mod job;
mod jumps;
mod outputs;
mod sinks;
mod summary;
mod upgrade;
mod writer;

pub use job::Run;
pub(crate) use job::count_late_rows;
pub use outputs::{Outputs, ResultRow, Results};
pub use summary::{Jump, Summary};
pub use writer::{Format, Style};
