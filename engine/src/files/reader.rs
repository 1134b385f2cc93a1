//! Reading a file without a job.

use std::sync::Arc;

use super::{
    Decode, FileError, Input,
    chunk::Parsed,
    cutter::{Cutter, LARGE_CHUNK},
};

/// An input's records as an iterator, read on the calling thread. It ends after an error, and at
/// the end of a file even if that is to be followed.
pub struct Reader<D: Decode> {
    cutter: Option<Cutter<D>>,
    parsed: Parsed<D::Record>,
}

impl<D: Decode> Reader<D> {
    /// Reads `input` with `decode`.
    pub fn new(input: Input, decode: D) -> Self {
        let cutter = Cutter::new(Input { follow: false, ..input }, Arc::new(decode), true);
        Self { cutter: Some(cutter), parsed: Parsed::default() }
    }
}

impl<D: Decode> Iterator for Reader<D> {
    type Item = Result<D::Record, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.parsed.records.next() {
                return Some(Ok(record));
            }
            let cutter = self.cutter.as_mut()?;
            match self.parsed.failure.take().map_or_else(|| cutter.next(LARGE_CHUNK), Err) {
                Ok(chunk) => self.parsed = chunk?.parse(&*cutter.decode, 0),
                Err(error) => {
                    self.cutter = None;
                    return Some(Err(error));
                }
            }
        }
    }
}
