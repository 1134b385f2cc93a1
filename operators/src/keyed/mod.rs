//! Ready-made keyed operators that are neither windows nor joins.

mod dedup;
mod running;
mod updates;

pub use dedup::{KeepFirst, KeepFirstIn, KeepLast, KeepLastIn, Scope, Stretches};
pub use running::{RunningOptions, running};
pub use updates::{Publish, Revision, Update};
