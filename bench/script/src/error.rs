//! What can be wrong with a script.

use weirline::{BoxError, ConfigError};

/// Why a script cannot be played.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its operator makes no sense.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A step names an input that the case does not have.
    #[error("there is no input {0}")]
    NoSuchInput(usize),
    /// A step follows its input's end.
    #[error("input {0} has ended")]
    Ended(usize),
    /// The state did not survive a snapshot.
    #[error("cannot restore a snapshot: {0}")]
    Snapshot(BoxError),
    /// Any of those, at a step counted from 1.
    #[error("step {0}: {1}")]
    At(usize, Box<Error>),
}
