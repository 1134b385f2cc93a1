//! CSV, as people save it.

mod header;
mod split;
mod write;

pub(super) use header::Header;
pub use write::Csv;
