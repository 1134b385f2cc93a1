//! Why a process did not start or did not finish.

use std::{any::Any, io, net::SocketAddr, time::Duration};

use weirline::{BoxError, ConfigError};
use weirline_operators::Failure;

/// Why a process did not start or did not finish. Of several causes, it is the first.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job cannot be run as described.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// This process's own address is taken, or is not of this machine.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// A process did not show up in time.
    #[error("process {process} at {address} did not join within {waited:?}")]
    Absent {
        /// Its number.
        process: usize,
        /// Its address.
        address: SocketAddr,
        /// How long it was given.
        waited: Duration,
    },
    /// A process that joined does not run the same job.
    #[error("a peer that says it is process {0} runs another job or build")]
    Mismatch(u64),
    /// Another process failed or died, or the link to it broke.
    #[error("another process failed, or the link to it broke")]
    PeerLost,
    /// A source, function or sink of this process returned an error.
    #[error("{0}")]
    Failed(BoxError),
    /// A source, function or sink of this process panicked.
    #[error("a worker panicked: {0}")]
    Panicked(String),
    /// The system refused a thread or a socket.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn unwound(payload: Box<dyn Any + Send>) -> Self {
        match Failure::caught(payload) {
            Ok(Failure(cause)) => Self::Failed(cause),
            // This is how timely tells a worker that one of its network threads has given up.
            Err(message) if message.starts_with("MergeQueue") => Self::PeerLost,
            Err(message) => Self::Panicked(message),
        }
    }
}
