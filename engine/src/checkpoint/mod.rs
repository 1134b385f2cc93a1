//! Checkpoints: consistent copies of a job's state, from which a later run goes on.

mod archive;
mod codec;

use std::{path::PathBuf, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use archive::Archive;
pub use codec::{Bookmark, Codec};
pub(crate) use codec::{Deposit, Pieces};

/// Marks a job without checkpoints. It asks nothing of its types.
pub enum Volatile {}

/// Marks a job with checkpoints.
pub enum Durable {}

/// A kind of job that can run a stage with keys `K`, states `S` and records `T`.
#[diagnostic::on_unimplemented(
    note = "in a job with checkpoints, keys, states and records must be Clone, Serialize and Deserialize"
)]
pub trait Keeps<K, S, T> {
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
    S: Serialize + DeserializeOwned + Send + 'static,
    T: Serialize + DeserializeOwned + Clone + Send + 'static,
{
    fn codec() -> Option<Codec<K, S, T>> {
        Some(Codec::new())
    }
}

/// Where and how often a job takes checkpoints.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    dir: PathBuf,
    interval: Duration,
}

impl Checkpoints {
    /// Keeps them in `dir`, and takes one every 10 seconds.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), interval: Duration::from_secs(10) }
    }

    /// Takes one `interval` after the last was stored.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }
}

/// Why a checkpoint could not be stored or restored.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// Reading or writing failed.
    #[error("checkpoint: {0}")]
    Storage(String),
    /// The checkpoint is of another job.
    #[error("the checkpoint does not fit `{operator}`: {difference}")]
    Mismatch {
        /// The operator.
        operator: String,
        /// What differs.
        difference: String,
    },
}
