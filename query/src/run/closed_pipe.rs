//! Lets a run go on when the reader of one of its outputs has gone.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde::{Serialize, de::DeserializeOwned};
use weirline::{
    Bookmark, Sink, SinkError,
    files::{Cause, FileError},
};

/// Writes to a sink until its pipe is closed, and then takes records without failing.
pub struct UntilClosed<T, S> {
    sink: S,
    is_closed: bool,
    /// Tells the run's owner.
    notice: Arc<AtomicBool>,
    /// In a job with checkpoints, the records that the pipe has not taken. A restart writes them.
    unwritten: Option<Vec<T>>,
    /// The last position of `sink`.
    position: Option<Bookmark>,
}

impl<T, S> UntilClosed<T, S> {
    pub fn new(sink: S, notice: &Arc<AtomicBool>, has_checkpoints: bool) -> Self {
        let unwritten = has_checkpoints.then(Vec::new);
        Self { sink, is_closed: false, notice: notice.clone(), unwritten, position: None }
    }

    /// `None` once the pipe is closed.
    fn call<R>(
        &mut self,
        call: impl FnOnce(&mut S) -> Result<R, SinkError>,
    ) -> Result<Option<R>, SinkError> {
        match (!self.is_closed).then(|| call(&mut self.sink)).transpose() {
            Err(error) if is_closed_pipe(&error) => {
                self.is_closed = true;
                self.notice.store(true, Relaxed);
                Ok(None)
            }
            outcome => outcome,
        }
    }
}

fn is_closed_pipe(error: &SinkError) -> bool {
    let SinkError::Fail(error) = error else { return false };
    let cause = error.downcast_ref::<FileError>().map(|error| &error.cause);
    matches!(cause, Some(Cause::Io(io)) if io.kind() == io::ErrorKind::BrokenPipe)
}

impl<T, S> Sink<T> for UntilClosed<T, S>
where
    T: Clone + Serialize + DeserializeOwned + Send + 'static,
    S: Sink<T>,
{
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        let mut unwritten;
        (unwritten, self.position) = match restored.map(Bookmark::read) {
            Some(Ok(after_closing)) => after_closing,
            _ => (Vec::new(), restored.cloned()),
        };
        self.sink.open(self.position.as_ref())?;
        self.write(&mut unwritten)
    }

    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError> {
        if self.unwritten.is_none() {
            return self.call(|sink| sink.write(batch)).map(drop);
        }
        let mut copy = batch.clone();
        if self.call(|sink| sink.write(&mut copy).and_then(|()| sink.flush()))?.is_none() {
            self.unwritten.get_or_insert_default().extend(mem::take(batch));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.call(|sink| sink.flush()).map(drop)
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        let Some(position) = self.call(|sink| sink.prepare())? else {
            let unwritten = self.unwritten.clone().unwrap_or_default();
            return Ok(Some(Bookmark::of(&(unwritten, self.position.clone()))?));
        };
        self.position.clone_from(&position);
        Ok(position)
    }

    fn close(&mut self) -> Result<(), SinkError> {
        self.call(|sink| sink.close()).map(drop)
    }
}
