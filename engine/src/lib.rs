//! An embeddable event-time stream engine.

mod checkpoint;
mod pool;
pub mod sink;
pub mod source;

pub use checkpoint::Bookmark;

/// Any error of a user's source, function or sink.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
