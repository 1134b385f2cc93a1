//! What a sink has to do.

use std::time::Duration;

use crate::{Bookmark, BoxError};

/// Takes a whole stream in batches, on one thread. A slow sink slows the sources.
///
/// For exactly-once output, make writes durable in [`prepare`](Self::prepare), and in
/// [`open`](Self::open) undo whatever was written after the bookmark.
pub trait Sink<T>: Send + 'static {
    /// Called first, with what `prepare` returned for the checkpoint that the job restores, if any.
    /// That checkpoint's `commit` may not have happened.
    fn open(&mut self, _restored: Option<&Bookmark>) -> Result<(), SinkError> {
        Ok(())
    }

    /// Writes a batch. A retry gets whatever this call left in `batch`.
    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError>;

    /// Every on-time result of a window that ends at or before `watermark` has been written.
    fn watermark(&mut self, _watermark: i64) -> Result<(), SinkError> {
        Ok(())
    }

    /// Nothing more is ready to be written: the moment to empty a buffer.
    fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// A checkpoint is being taken that covers everything written so far.
    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.flush().map(|()| None)
    }

    /// The checkpoint of the last `prepare` is safely stored. Writes may have come since, which it
    /// does not cover, but never another `prepare`.
    fn commit(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// Whether `open` can undo even what was committed after its bookmark, as by cutting a file
    /// short. Only then does a job fall back from a damaged checkpoint to an earlier bookmark.
    fn can_rewind(&self) -> bool {
        false
    }

    /// Called last, when the job has ended, drained or stopped. A job that fails or is cancelled
    /// only drops the sink.
    fn close(&mut self) -> Result<(), SinkError> {
        self.flush()
    }
}

/// Why a call to a [`Sink`] did not succeed. `?` turns any error into `Fail`.
#[derive(Debug)]
#[non_exhaustive]
pub enum SinkError {
    /// Make the same call again after this long. The wait acts as backpressure.
    Retry(Duration),
    /// Fail the job.
    Fail(BoxError),
}

impl<E: Into<BoxError>> From<E> for SinkError {
    fn from(error: E) -> Self {
        Self::Fail(error.into())
    }
}
