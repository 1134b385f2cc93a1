//! The steps of a script.

use serde::{Deserialize, Serialize};

/// A key, a time and a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Record(pub String, pub i64, pub i64);

/// One thing that reaches a worker.
#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    /// The input that it comes from.
    pub input: usize,
    /// What it is.
    #[serde(flatten)]
    pub action: Action,
}

/// What an input can do. Anything but going idle wakes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Send a record.
    Record(Record),
    /// Promise no later record with a time below this.
    Watermark(i64),
    /// Go idle, or wake.
    Idle(bool),
    /// End, if true.
    End(bool),
}
