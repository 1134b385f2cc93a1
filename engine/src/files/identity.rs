//! What tells a file from another that has taken its name.

use std::{
    fs::File,
    hash::Hash,
    io,
    time::{Duration, UNIX_EPOCH},
};

use same_file::Handle;
use serde::{Deserialize, Serialize};

/// A file's identity, which outlasts its descriptor and a rename.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileId {
    /// A checksum of its device and its number there.
    number: u32,
    /// Since the epoch, where the system keeps it. A deleted file's number is soon used again.
    created: Option<Duration>,
}

impl FileId {
    pub fn of(file: &File) -> io::Result<Self> {
        let mut number = crc32fast::Hasher::new();
        Handle::from_file(file.try_clone()?)?.hash(&mut number);
        let created = file.metadata()?.created().ok();
        let created = created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self { number: number.finalize(), created })
    }

    /// Whether the two were made at the same moment. That outlasts a new mount, which may give
    /// the device another number.
    pub fn is_as_old_as(self, other: Self) -> bool {
        self.created.is_some() && self.created == other.created
    }
}
