//! What can go wrong with a query.

use weirline::{BoxError, files::FileError};

use crate::summary::Summary;

/// Why a query or a profile did not start or did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings do not go together.
    #[error("{0}")]
    Invalid(String),
    /// The job failed. The cause of a fault in an input or output is a [`FileError`].
    #[error(transparent)]
    Job(#[from] weirline::Error),
    /// An input could not be read outside a job.
    #[error(transparent)]
    File(#[from] FileError),
    /// A source of the caller's could not be made.
    #[error(transparent)]
    Source(BoxError),
    /// The inputs were read to their ends, and do not hold what was asked for.
    #[error("{0}")]
    Unreadable(String),
    /// Every row was rejected. The rejects are written, and an earlier file of results is kept.
    #[error("{message}")]
    AllRejected {
        /// Names one of the rows, and what is wrong with it.
        message: String,
        /// The counts.
        summary: Box<Summary>,
    },
}

/// Why some text is not the setting that it stands for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    pub(crate) fn new(problem: impl ToString) -> Self {
        Self(problem.to_string())
    }
}
