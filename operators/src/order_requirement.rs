//! What an operator needs of the order of its input.

use crate::window::Grid;

/// Which records an operator needs to get in canonical order.
#[derive(Clone, Debug)]
pub enum OrderRequirement {
    /// None: it takes records as they arrive.
    Arrival,
    /// Those behind their stamp.
    Behind,
    /// Those behind their stamp whose pane had ended by then.
    Overdue(Grid),
    /// Those that are out of order: at or behind their stamp.
    OutOfOrder,
    /// All.
    Canonical,
}

/// What later stages use the places of an operator's results for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlaceUse {
    /// Nothing, so results need none.
    None,
    /// To judge those that are out of order.
    Lateness,
    /// To put all of them in order, so each needs a place of its own that is the same in every run.
    Order,
}

impl OrderRequirement {
    /// Whether a record has to wait until no earlier one can come.
    #[inline]
    pub fn holds(&self, time: i64, stamp: i64) -> bool {
        match self {
            Self::Arrival => false,
            Self::Behind => time < stamp,
            Self::Overdue(grid) => time < stamp && grid.pane(time).end <= stamp,
            Self::OutOfOrder => time <= stamp,
            Self::Canonical => true,
        }
    }

    /// The first watermark after this one at which a window ends, where windows are fixed.
    pub fn next_end(&self, watermark: i64) -> Option<i64> {
        match self {
            Self::Overdue(grid) => Some(grid.next_end(watermark)),
            _ => None,
        }
    }

    /// Whether records that are not held keep their place too.
    pub fn keeps_places(&self) -> bool {
        matches!(self, Self::Arrival | Self::Canonical)
    }

    /// Whether even a record that is ahead of its stamp must be given its true place.
    pub fn needs_every_place(&self) -> bool {
        matches!(self, Self::Canonical)
    }
}
