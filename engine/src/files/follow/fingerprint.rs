//! Recognises a file after it has been renamed, copied or compressed.

use std::{
    fs::File,
    io::{self, Read, Seek},
};

use serde::{Deserialize, Serialize};

use crate::files::{
    Cause,
    compression::{unpack, without_hole},
    identity::FileId,
};

/// How much of a file's start tells it from others. It must reach well past any header.
pub(super) const HEAD: usize = 64 << 10;

/// A file's identity, and a checksum of its first [`HEAD`] bytes or of as many as it had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub id: FileId,
    pub length: usize,
    checksum: u32,
    /// Whether those bytes hold more than one line. A header alone is the start of many files.
    pub has_rows: bool,
}

impl Fingerprint {
    pub fn new(id: FileId, head: &[u8]) -> Self {
        let has_rows = memchr::memchr_iter(b'\n', head).nth(1).is_some();
        Self { id, length: head.len(), checksum: crc32fast::hash(head), has_rows }
    }

    pub fn has_same_head(&self, other: &Self) -> bool {
        (self.length, self.checksum) == (other.length, other.checksum)
    }

    /// Whether this is the other file, under any name, or starts exactly as it does.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.id == other.id || self.has_same_head(other)
    }

    pub fn is_start_of(&self, head: &[u8]) -> bool {
        head.get(..self.length).is_some_and(|start| crc32fast::hash(start) == self.checksum)
    }
}

/// The first [`HEAD`] bytes of `file`, decompressed. Of an archive that is damaged or still being
/// written, it is what can be had.
pub(super) fn read_head(mut file: &File) -> io::Result<Vec<u8>> {
    file.rewind()?;
    let mut head = Vec::new();
    let read = unpack(Box::new(file.try_clone()?))
        .and_then(|bytes| Ok(without_hole(bytes)?.take(HEAD as u64).read_to_end(&mut head)?));
    match read {
        Err(Cause::Io(error)) if error.raw_os_error().is_some() => Err(error),
        // A file that cannot be decoded shows its own bytes, and its reader will say what is wrong.
        Err(_) if head.is_empty() => {
            file.rewind()?;
            file.take(HEAD as u64).read_to_end(&mut head).map(|_| head)
        }
        _ => Ok(head),
    }
}
