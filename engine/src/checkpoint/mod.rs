//! Checkpoints: consistent copies of a job's state, from which a later run goes on.

mod bookmark;
mod codec;
mod error;
mod file;
mod folder;
mod layout;
mod probe;
mod receipt;
mod settings;
mod skipped;
mod state;
mod store;

use serde::{Serialize, de::DeserializeOwned};

pub use bookmark::Bookmark;
pub use error::{CheckpointError, Damage};
pub use file::FORMAT;
pub(crate) use receipt::{Receipt, Stored};
pub use settings::Checkpoints;
pub use state::Codec;
pub(crate) use state::{Snapshot, StateEntries};
pub(crate) use store::CheckpointStore;

/// Marks a job without checkpoints. It asks nothing of its types.
pub enum Volatile {}

/// Marks a job with checkpoints.
pub enum Durable {}

/// A kind of job that can hold a `T` in its state. A checkpoint copies it, so only a job with
/// checkpoints needs `T: Clone`.
pub trait Copies<T> {
    /// How a checkpoint copies a `T`, if the job takes any.
    #[doc(hidden)]
    fn copier() -> Option<fn(&T) -> T>;
}

impl<T> Copies<T> for Volatile {
    fn copier() -> Option<fn(&T) -> T> {
        None
    }
}

impl<T: Clone> Copies<T> for Durable {
    fn copier() -> Option<fn(&T) -> T> {
        Some(T::clone)
    }
}

/// A kind of job that can run a stage with keys `K`, states `S` and records `T`.
#[diagnostic::on_unimplemented(
    note = "in a job with checkpoints, keys, states and records must be Clone, Serialize and Deserialize"
)]
pub trait Keeps<K, S, T>: Copies<S> {
    /// How the stage's state is saved, if it is.
    fn codec() -> Option<Codec<K, S, T>>;
}

impl<K, S, T> Keeps<K, S, T> for Volatile {
    fn codec() -> Option<Codec<K, S, T>> {
        None
    }
}

impl<K, S, T> Keeps<K, S, T> for Durable
where
    K: Serialize + DeserializeOwned + Send + 'static,
    S: Serialize + DeserializeOwned + Clone + Send + 'static,
    T: Serialize + DeserializeOwned + Clone + Send + 'static,
{
    fn codec() -> Option<Codec<K, S, T>> {
        Some(Codec::new())
    }
}

/// The checkpoint that a job went on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// Its number.
    pub checkpoint: u64,
    /// The later ones, newest first, which were damaged.
    pub skipped: Vec<Damage>,
}
