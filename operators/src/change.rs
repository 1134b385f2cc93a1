//! Results that can be taken back.

use serde::{Deserialize, Serialize};

/// A change to a table of rows. An update is the retraction of the old row, followed by the
/// insertion of the new one. [`Net`](crate::aggregate::Net) aggregates add changes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change<T> {
    /// Adds a row.
    Insert(T),
    /// Takes back a row that was inserted.
    Retract(T),
}

impl<T> Change<T> {
    /// The row that is inserted or retracted.
    pub fn row(&self) -> &T {
        let (Self::Insert(row) | Self::Retract(row)) = self;
        row
    }

    /// As [`row`](Self::row), by value.
    pub fn into_row(self) -> T {
        let (Self::Insert(row) | Self::Retract(row)) = self;
        row
    }

    /// What it adds to the number of rows: 1 or -1.
    pub fn weight(&self) -> i64 {
        match self {
            Self::Insert(_) => 1,
            Self::Retract(_) => -1,
        }
    }

    /// The same kind of change, of another row.
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Insert(row) => Change::Insert(map(row)),
            Self::Retract(row) => Change::Retract(map(row)),
        }
    }
}
