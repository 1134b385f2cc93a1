//! Why a job failed, and where.

use std::{any::Any, cell::Cell, fmt, io, sync::Arc};

use weirline_operators::{ConfigError, Failure};

use crate::checkpoint::CheckpointError;

/// Any error of a user's source, function or sink.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a job did not start or did not finish. Of several causes, it is the first.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job cannot be run as described.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A source, function or sink returned an error.
    #[error("{origin} failed: {cause}")]
    Failed {
        /// Where.
        origin: Origin,
        /// The error.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// A source, function or sink panicked.
    #[error("{origin} panicked: {message}")]
    Panicked {
        /// Where.
        origin: Origin,
        /// The panic's message.
        message: String,
    },
    /// A checkpoint could not be stored or restored.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<io::Error>),
    /// The job was cancelled, or its handle dropped.
    #[error("the job was cancelled")]
    Cancelled,
    /// The deadline of a stop passed.
    #[error(
        "the job did not stop in time; all that it read after its last checkpoint is discarded"
    )]
    StopTimedOut,
}

impl Error {
    pub(crate) fn failed(origin: Origin, cause: impl Into<BoxError>) -> Self {
        Self::Failed { origin, cause: cause.into().into() }
    }

    pub(crate) fn unwound(origin: Origin, payload: Box<dyn Any + Send>) -> Self {
        match Failure::caught(payload) {
            Ok(Failure(cause)) => Self::failed(origin, cause),
            Err(message) => Self::Panicked { origin, message },
        }
    }
}

/// Where in a job something went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The kind of code.
    pub site: Site,
    /// The operator's name.
    pub operator: String,
    /// The partition, counted within its stream, if the fault is one partition's.
    pub partition: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = match self.site {
            Site::Source => "the source",
            Site::Timestamp => "the timestamp function",
            Site::Generator => "the watermark generator",
            Site::Function => "the function",
            Site::Key => "the key function",
            Site::Aggregate => "the aggregate",
            Site::Sink => "the sink",
            Site::State => "saving or restoring the state",
            Site::Engine => "a thread",
        };
        write!(f, "{site} of `{}`", self.operator)?;
        self.partition.map_or(Ok(()), |partition| write!(f, " (partition {partition})"))
    }
}

/// A kind of code that a job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Site {
    /// A source or iterator.
    Source,
    /// The function that gives a record's time.
    Timestamp,
    /// A watermark generator or marker function.
    Generator,
    /// A map, filter, join or keyed function.
    Function,
    /// The function that gives a record's key.
    Key,
    /// An aggregate.
    Aggregate,
    /// A sink or callback.
    Sink,
    /// A `Serialize`, a `Deserialize` or a migration.
    State,
    /// Anything else, such as a record's `Drop`.
    Engine,
}

/// An [`Origin`] that is cheap to carry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ErrorContext {
    pub site: Site,
    pub node: usize,
    pub partition: Option<usize>,
}

thread_local! {
    static UNWOUND_IN: Cell<Option<ErrorContext>> = const { Cell::new(None) };
}

impl ErrorContext {
    pub fn new(site: Site, node: usize) -> Self {
        Self { site, node, partition: None }
    }

    /// Runs a user's code. If it unwinds, the innermost call is the origin; otherwise this is free.
    #[inline(always)]
    pub fn run<R>(self, code: impl FnOnce() -> R) -> R {
        struct Unwinding(ErrorContext);
        impl Drop for Unwinding {
            #[cold]
            fn drop(&mut self) {
                UNWOUND_IN.set(UNWOUND_IN.get().or(Some(self.0)));
            }
        }
        let unwinding = Unwinding(self);
        let result = code();
        std::mem::forget(unwinding);
        result
    }

    /// Where the code that unwound on this thread was running.
    pub fn taken() -> Option<Self> {
        UNWOUND_IN.take()
    }
}
