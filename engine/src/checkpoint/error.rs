//! What can go wrong with checkpoints.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::FORMAT;

/// Why a checkpoint could not be stored or restored. The stored ones are as they were.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The file system refused, as when the disk is full.
    #[error("checkpoints: cannot {action} {path:?}: {cause}")]
    Io {
        /// What was being done.
        action: &'static str,
        /// To which file or folder.
        path: PathBuf,
        /// The system's error.
        cause: Arc<io::Error>,
    },
    /// Another job has the folder.
    #[error("another job is using the checkpoints in {dir:?}")]
    Locked {
        /// The folder.
        dir: PathBuf,
    },
    /// Every checkpoint in the folder is damaged. This is the newest.
    #[error("{0}, and no earlier checkpoint is whole")]
    Damaged(Damage),
    /// The newest checkpoint is damaged, and a source or sink may have acted on it for good.
    #[error(
        "{damage}, and `{operator}` cannot undo what it has committed since an earlier one; \
         remove the file to go back all the same"
    )]
    CannotRewind {
        /// The checkpoint.
        damage: Damage,
        /// The source or sink.
        operator: String,
    },
    /// A later version of Weirline wrote the newest checkpoint.
    #[error("the checkpoint {path:?} has format {format}, and this version reads format {FORMAT}")]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format.
        format: u32,
    },
    /// The checkpoint is of another job.
    #[error("the checkpoint does not fit `{operator}`: {difference}")]
    Mismatch {
        /// The operator.
        operator: String,
        /// What differs.
        difference: String,
    },
    /// An operator's keys, states or records cannot be written, or could not be read back.
    #[error("the state of `{operator}` cannot be kept in a checkpoint: {problem}")]
    Unsupported {
        /// The operator.
        operator: String,
        /// Which part, and why.
        problem: String,
    },
    /// The checkpoint is that of a drain, which fired every window with what it had so far.
    #[error(
        "the checkpoint is of a job that was drained, which closed its windows and fired its \
         timers, so partition {partition} of `{operator}` cannot go on; start in an empty folder, \
         and end a job with `stop` if it is to be resumed"
    )]
    Drained {
        /// The stream.
        operator: String,
        /// The partition, counted within it.
        partition: usize,
    },
    /// A source has more records than when it ended, and the job's watermark has gone on without it.
    #[error(
        "partition {partition} of `{operator}` has grown since it ended, and the checkpoint's \
         watermark has passed it, so its new records would be late; start in an empty folder"
    )]
    Grown {
        /// The stream.
        operator: String,
        /// The partition, counted within it.
        partition: usize,
    },
    /// A source has no position to go back to.
    #[error(
        "partition {partition} of `{operator}` cannot seek, so a restart would lose or repeat \
         records; read one that can, or see `Checkpoints::allow_unseekable`"
    )]
    CannotSeek {
        /// The stream.
        operator: String,
        /// The partition, counted within it.
        partition: usize,
    },
}

impl CheckpointError {
    pub(super) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause: Arc::new(cause) }
    }
}

/// A checkpoint that is not as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("the checkpoint {path:?} is damaged: {problem}")]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: &'static str,
}
