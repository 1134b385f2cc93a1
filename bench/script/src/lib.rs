//! Steps scripts of records and watermarks through the [`Task`](weirline_operators::Task) that a
//! worker runs, under the arrival rule. `weirline trace` and the conformance tests share it.

mod case;
mod player;

use serde::{Deserialize, Serialize};
use weirline::{BoxError, ConfigError};

pub use case::{Case, Join, Outcome, Reached, WindowKind};
pub use player::{Effects, Player};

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

/// Why a script cannot be played.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its operator makes no sense.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A step names an input that the case does not have.
    #[error("there is no input {0}")]
    NoSuchInput(usize),
    /// A step follows its input's end.
    #[error("input {0} has ended")]
    Ended(usize),
    /// The state did not survive a snapshot.
    #[error("cannot restore a snapshot: {0}")]
    Snapshot(BoxError),
    /// Any of those, at a step counted from 1.
    #[error("step {0}: {1}")]
    At(usize, Box<Error>),
}
