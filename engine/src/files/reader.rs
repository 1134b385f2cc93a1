//! Reading a file without a job.

use std::sync::Arc;

use super::{
    Decode, FileError, Input,
    chunk::Parsed,
    splitter::{LARGE_CHUNK, Splitter},
};

/// An input's records as an iterator, read on the calling thread. It ends after an error, and at
/// the end of a file even if that is to be followed.
pub struct Reader<D: Decode> {
    splitter: Option<Splitter<D>>,
    parsed: Parsed<D::Record>,
}

impl<D: Decode> Reader<D> {
    /// Reads `input` with `decode`.
    pub fn new(input: Input, decode: D) -> Self {
        let splitter = Splitter::new(Input { follow: false, ..input }, Arc::new(decode), true);
        Self { splitter: Some(splitter), parsed: Parsed::default() }
    }
}

impl<D: Decode> Iterator for Reader<D> {
    type Item = Result<D::Record, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.parsed.records.next() {
                return Some(Ok(record));
            }
            let splitter = self.splitter.as_mut()?;
            match self.parsed.failure.take().map_or_else(|| splitter.next(LARGE_CHUNK), Err) {
                Ok(chunk) => self.parsed = chunk?.parse(&*splitter.decode, 0),
                Err(error) => {
                    self.splitter = None;
                    return Some(Err(error));
                }
            }
        }
    }
}
