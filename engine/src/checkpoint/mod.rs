//! Checkpoints.

mod codec;

pub use codec::Bookmark;
