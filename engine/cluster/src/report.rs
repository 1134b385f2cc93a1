//! What a process has done.

/// One process's share of a job's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The records that it read.
    pub records: u64,
    /// The results of its keys.
    pub results: u64,
    /// The late records of its keys.
    pub late: u64,
}
