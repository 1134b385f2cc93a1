//! Rows of a followed file that are gone.

use std::fmt;

/// A place where rows of a followed file were lost, or may have been.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// The file was truncated before all of it was read, and no copy beside it has the rest.
    Truncated {
        /// The first line that had not been read by then.
        line: u64,
    },
    /// A rotated file was deleted or moved away before it was known to be read to its end.
    Deleted,
    /// The numbers of the rotated files show that one is missing.
    Missing {
        /// The number in its name.
        number: u64,
    },
    /// A rotated or truncated file ends in the middle of a line.
    HalfLine {
        /// That line.
        line: u64,
    },
    /// The gaps that earlier runs met, which the restored checkpoint covers.
    Earlier {
        /// How many.
        count: u64,
    },
}

impl Gap {
    /// How many gaps this stands for.
    pub fn count(self) -> u64 {
        if let Self::Earlier { count } = self { count } else { 1 }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated { line } => {
                write!(f, "rows are lost: it was truncated before it was read from line {line} on")
            }
            Self::Deleted => f.write_str(
                "rows may be lost: it was rotated before it was read to its end, and the rotated \
                 file is no longer in its folder, plain or as gzip or zstd",
            ),
            Self::Missing { number } => {
                write!(f, "rows are lost: its rotated file number {number} is missing")
            }
            Self::HalfLine { line } => {
                write!(f, "a row is lost: it was rotated or truncated in the middle of line {line}")
            }
            Self::Earlier { count: 1 } => f.write_str("rows were lost once before this restart"),
            Self::Earlier { count } => {
                write!(f, "rows were lost {count} times before this restart")
            }
        }
    }
}
