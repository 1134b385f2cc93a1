//! What a checkpoint keeps of a file source.

use serde::{Deserialize, Serialize};

use super::{chunk::Extent, follow};
use crate::{Bookmark, BoxError};

/// Each variant is stored as a type of its own, so that one can change without the others.
pub(super) enum SavedPosition {
    File(InFile),
    Log(InLog),
    /// A rotated file that has been read, whatever has its name by the next run.
    FinishedRotation,
}

/// A place in an ordinary file.
#[derive(Serialize, Deserialize)]
pub(super) struct InFile {
    pub chunk: Extent,
    pub yielded: usize,
    /// `None` for a file that version 0.1.0 followed.
    pub length: Option<u64>,
}

/// A place in a file that is followed, or was in an earlier run.
#[derive(Serialize, Deserialize)]
pub(super) struct InLog {
    pub log: Box<follow::Position>,
    /// How many records of the current file's last chunk have been yielded, unless all have.
    pub yielded: Option<usize>,
    /// `None` while the file is followed, and so may grow.
    pub length: Option<u64>,
}

impl SavedPosition {
    pub fn to_bookmark(&self) -> Result<Bookmark, BoxError> {
        match self {
            Self::File(position) => Bookmark::of(position),
            Self::Log(position) => Bookmark::of(position),
            Self::FinishedRotation => Bookmark::of(&()),
        }
    }

    pub fn read(bookmark: &Bookmark) -> Result<Self, BoxError> {
        (bookmark.read().map(Self::File))
            .or_else(|_| bookmark.read().map(|()| Self::FinishedRotation))
            .or_else(|_| bookmark.read().map(Self::Log))
    }
}
