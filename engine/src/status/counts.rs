//! What became of each operator's records.

use serde::{Deserialize, Serialize};

/// An operator and its counts.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperatorCounts {
    /// The name that the job gave it, or else its kind and number, such as `window-0`.
    pub name: String,
    /// What became of its records.
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(skip)]
    pub(crate) kind: StageKind,
}

/// What a diagnosis or warning has to know of a stage, to use its words and offer its remedies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StageKind {
    pub has_windows: bool,
    pub allows_lateness: bool,
    /// Whether all of its records wait for the canonical order, and need not if it took them on arrival.
    pub waits_for_order: bool,
    /// Whether it passes every record on at once, and so has no need of a watermark.
    pub only_gathers: bool,
}

/// What became of an operator's records. Once none is in flight, `received` is the sum of the five
/// counts after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Records in.
    pub received: u64,
    /// Used, or kept to be.
    pub accepted: u64,
    /// Dropped by a filter.
    pub filtered: u64,
    /// Sent to the late output.
    pub late: u64,
    /// Sent to the rejects.
    pub rejected: u64,
    /// Between two windows.
    pub in_no_window: u64,
    /// Records or results out.
    pub emitted: u64,
}
