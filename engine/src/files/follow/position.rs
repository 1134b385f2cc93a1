//! What a checkpoint keeps of a log.

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::files::chunk::Extent;

/// How far a log has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::files) struct Position {
    /// The files that may have more rows, from the oldest to the one that has the name.
    pub(super) files: Vec<Progress>,
    /// Which of them is read first.
    pub(super) current: usize,
    /// The rotated files that are older than the job, or have been read.
    pub(super) done: Vec<Fingerprint>,
    /// The first lines of the newest file that showed a layout, for later ones that show none.
    pub(super) first_lines: Vec<u8>,
    /// The half line in which the last file ended. The next may start with the other half.
    pub(super) half_line: Vec<u8>,
    /// How many gaps have been reported.
    pub(super) gaps: u64,
}

/// How far one file of a log has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub fingerprint: Fingerprint,
    /// The last chunk that was cut from it.
    pub chunk: Extent,
    /// How many lines it has up to there.
    pub lines: u64,
    /// [`Position::first_lines`] as it was when this file was begun.
    pub earlier_lines: Option<Vec<u8>>,
    /// Whether it is a copy or an archive, to which nobody writes.
    pub is_final: bool,
    /// Whether there is no gap to report if it vanishes: it was read to its end after the writer
    /// had moved on, or its gap has been reported.
    pub may_vanish: bool,
}

impl Progress {
    pub fn is_begun(&self) -> bool {
        self.chunk.end > 0
    }
}
