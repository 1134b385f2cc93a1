//! What a job tells of its restart.

use serde::Serialize;

use super::Damage;

/// The checkpoint that a job went on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// Its number.
    pub checkpoint: u64,
    /// The later ones, newest first, which were damaged.
    pub skipped: Vec<Damage>,
}
