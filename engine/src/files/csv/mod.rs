//! CSV, as people save it.

mod find;
mod header;
mod likeness;
mod split;
mod write;

pub(super) use header::Header;
pub use write::Csv;
