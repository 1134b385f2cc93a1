//! How many of a checkpoint's unread results the program has read since.
//!
//! A program may read on after its job's last checkpoint. The receipt keeps the next run from
//! giving those results again. Without one, results are repeated and never lost.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// A small file beside the checkpoints. It needs no lock, since it names the results that it counts.
#[derive(Clone)]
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

    /// How many of the results that were stored under `id` have been read.
    pub fn read(&self, id: u64) -> u64 {
        let bytes = fs::read(&self.0).unwrap_or_default();
        let read =
            bytes.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |n| u64::from_le_bytes(*n));
        if bytes == contents(id, read) { read } else { 0 }
    }

    pub fn write(&self, id: u64, read: u64) {
        let write = || -> io::Result<()> {
            let mut file = File::create(&self.0)?;
            file.write_all(&contents(id, read))?;
            file.sync_all()
        };
        // A folder that is gone has no checkpoint to repeat anything from.
        if let Some(error) = write().err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            tracing::warn!(path = ?self.0, %error, "a restart will repeat results that were read");
        }
    }
}
