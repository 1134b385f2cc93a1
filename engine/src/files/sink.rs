//! A file or standard output as a job's sink.

use super::Output;
use crate::{
    Bookmark, BoxError,
    sink::{Sink, SinkError},
};

/// How much is gathered for one write.
const BUFFER: usize = 64 << 10;

/// Turns records into text.
pub trait Encode<T>: Send + 'static {
    /// Appends `records` to `out`. `is_first` says that nothing has been written yet, so that a
    /// header is due; an output that would stay empty gets one such call with no records.
    fn encode(&mut self, records: &[T], is_first: bool, out: &mut Vec<u8>) -> Result<(), BoxError>;
}

/// Writes records to an [`Output`]. With checkpoints, a file gets each of them exactly once.
pub struct FileSink<E> {
    output: Output,
    encode: E,
    buffer: Vec<u8>,
}

impl<E> FileSink<E> {
    /// Writes to `output` what `encode` makes of the records.
    pub fn new(output: Output, encode: E) -> Self {
        Self { output, encode, buffer: Vec::new() }
    }

    fn add<T>(&mut self, records: &[T]) -> Result<(), BoxError>
    where
        E: Encode<T>,
    {
        let is_first = self.output.is_empty() && self.buffer.is_empty();
        self.encode.encode(records, is_first, &mut self.buffer)
    }

    fn empty_buffer(&mut self) -> Result<(), SinkError> {
        self.output.write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl<T, E: Encode<T>> Sink<T> for FileSink<E> {
    fn open(&mut self, restored: Option<&Bookmark>) -> Result<(), SinkError> {
        Ok(self.output.open(restored.map(Bookmark::read).transpose()?)?)
    }

    fn write(&mut self, batch: &mut Vec<T>) -> Result<(), SinkError> {
        for records in batch.chunks(1024) {
            self.add(records)?;
            if self.buffer.len() >= BUFFER {
                self.empty_buffer()?;
            }
        }
        batch.clear();
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.empty_buffer()
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        self.empty_buffer()?;
        Ok(Some(Bookmark::of(&self.output.make_durable()?)?))
    }

    fn can_rewind(&self) -> bool {
        true
    }

    fn close(&mut self) -> Result<(), SinkError> {
        self.add(&[])?;
        self.empty_buffer()?;
        Ok(self.output.close()?)
    }
}
