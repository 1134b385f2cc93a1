//! How many of a checkpoint's unread results the program has read since.
//!
//! A program may read on after its job's last checkpoint. The receipt keeps the next run from
//! giving those results again. Without one, results are repeated and never lost.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Snapshot, codec::decode, file::Checkpoint};

/// The unread results of one operator that a checkpoint holds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredResults {
    /// A random number, so that no receipt can be taken for that of other results.
    id: u64,
    len: u64,
    /// How many of them have been read since, and how many of those the receipt counts.
    #[serde(skip)]
    read: u64,
    #[serde(skip)]
    in_receipt: u64,
}

impl StoredResults {
    /// The name of the supplement that holds it.
    pub const SUPPLEMENT: &str = "id";

    pub fn new(len: usize) -> Self {
        Self { id: RandomState::new().hash_one(()), len: len as u64, read: 0, in_receipt: 0 }
    }

    pub fn snapshot(&self, node: usize) -> Snapshot {
        Snapshot::supplement(node, Self::SUPPLEMENT, vec![self.clone()])
    }

    pub fn read(&self) -> usize {
        self.read as usize
    }

    pub fn count_as_read(&mut self, count: usize) {
        self.read = self.len.min(self.read + count as u64);
    }
}

/// A small file beside the checkpoints. It needs no lock, since it names the results that it counts.
pub(crate) struct Receipt(PathBuf);

fn contents(id: u64, read: u64) -> Vec<u8> {
    let numbers = [id.to_le_bytes(), read.to_le_bytes()].concat();
    [&numbers[..], &crc32fast::hash(&numbers).to_le_bytes()].concat()
}

impl Receipt {
    /// `operator` is a name of the engine's own, such as `results-0`.
    pub(super) fn new(dir: &Path, operator: &str) -> Self {
        Self(dir.join(format!("{operator}.receipt")))
    }

    /// `stored`, with as many read as the receipt says, if it is whole and is of those results.
    pub fn apply(&self, stored: StoredResults) -> StoredResults {
        let bytes = fs::read(&self.0).unwrap_or_default();
        let count = bytes.get(8..).and_then(<[u8]>::first_chunk);
        let read = count.map_or(0, |count| u64::from_le_bytes(*count));
        if bytes == contents(stored.id, read) {
            StoredResults { read, in_receipt: read, ..stored }
        } else {
            stored
        }
    }

    /// Brings the receipt up to date, if more have been read.
    pub fn write(&self, stored: &mut StoredResults) {
        if std::mem::replace(&mut stored.in_receipt, stored.read) == stored.read {
            return;
        }
        let write = || -> io::Result<()> {
            let mut file = File::create(&self.0)?;
            file.write_all(&contents(stored.id, stored.read))?;
            file.sync_all()
        };
        // A folder that is gone has no checkpoint to repeat anything from.
        if let Some(error) = write().err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            tracing::warn!(path = ?self.0, %error, "a restart will repeat results that were read");
        }
    }
}

/// Removes the results that have all been read, so that the job is free to change their type.
pub(super) fn remove_read_results(checkpoint: &mut Checkpoint, dir: &Path) {
    let suffix = format!("#{}", StoredResults::SUPPLEMENT);
    let mut read = Vec::new();
    for (name, section) in &checkpoint.sections {
        if let Some(operator) = name.strip_suffix(&suffix)
            && let Some(Ok(stored)) =
                section.blocks.first().map(|it| decode::<Vec<StoredResults>>(it))
            && let Some(stored) = stored.into_iter().next()
            && let StoredResults { read: count, len, .. } =
                Receipt::new(dir, operator).apply(stored)
            && count == len
        {
            read.extend([name.clone(), operator.to_owned()]);
        }
    }
    checkpoint.sections.retain(|name, _| !read.contains(name));
}
