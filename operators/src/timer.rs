//! The timers that a keyed function can set.

use serde::{Deserialize, Serialize};

/// A moment at which to call a [`KeyedFunction`](crate::process::KeyedFunction) back.
/// A key has each timer at most once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Timer {
    /// Once the watermark is past this time. The end of input fires all that are set. Any that those
    /// set in turn fire up to the largest event time seen, so that a repeating timer ends too.
    Event(i64),
    /// Once the clock has reached this time, unless the input ends first.
    Processing(i64),
}
