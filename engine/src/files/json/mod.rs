//! JSON Lines.

mod explain;
mod messages;
mod project;
mod scan;
mod spelling;
mod write;

pub(super) use explain::{check_start, describe, paths};
pub use messages::JsonMessages;
pub(super) use project::Projection;
pub use write::JsonLines;
