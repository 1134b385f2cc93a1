//! Checkpoints: consistent copies of a job's state, from which a later run goes on.

mod bookmark;
mod codec;
mod durability;
mod error;
mod file;
mod folder;
mod header;
mod layout;
mod probe;
mod receipt;
mod restored;
mod settings;
mod skipped;
mod state;
mod store;

pub use bookmark::Bookmark;
pub use durability::{Copies, Durable, Keeps, Volatile};
pub use error::{CheckpointError, Damage};
pub use header::FORMAT;
pub(crate) use receipt::{Receipt, StoredResults};
pub use restored::Restored;
pub use settings::Checkpoints;
pub use state::Codec;
pub(crate) use state::{Snapshot, StateEntries};
pub(crate) use store::CheckpointStore;
