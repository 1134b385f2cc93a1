//! What one value may leave open and another in the same file shows: the unit of an epoch time,
//! the order of day and month, the decimal mark.

use std::sync::{Once, OnceLock};

use super::time::{Order, Unit};
use crate::value::decimal::{Decimal, Mark};

/// One such thing, learnt from the first value that shows it.
pub struct Inferred<T> {
    known: OnceLock<T>,
    searched: Once,
}

impl<T> Default for Inferred<T> {
    fn default() -> Self {
        Self { known: OnceLock::new(), searched: Once::new() }
    }
}

impl<T: Copy + PartialEq> Inferred<T> {
    #[inline(always)]
    pub fn known(&self) -> Option<T> {
        self.known.get().copied()
    }

    /// Takes note of what a value shows, and says whether the others agree.
    #[inline(always)]
    pub fn learn(&self, shown: T) -> bool {
        *self.known.get_or_init(|| shown) == shown
    }

    /// What is known, if need be after `search`, which runs at most once.
    #[inline]
    pub fn known_after(&self, search: impl FnOnce()) -> Option<T> {
        self.known().or_else(|| {
            self.searched.call_once(search);
            self.known()
        })
    }
}

#[derive(Default)]
pub struct InferredFormat {
    pub unit: Inferred<Unit>,
    pub order: Inferred<Order>,
    pub mark: Inferred<Mark>,
}

/// A number as far as its own text tells.
pub enum Spelling {
    Plain(Decimal),
    Shows(Mark, Decimal),
    /// Such as `1,234`: with a decimal point, and with a decimal comma.
    Either(Decimal, Decimal),
}

impl Spelling {
    #[inline]
    pub fn of(text: &str) -> Result<Self, &'static str> {
        match (Decimal::parse(text, Mark::Point), Decimal::parse(text, Mark::Comma)) {
            (Ok(point), Ok(comma)) if point == comma => Ok(Self::Plain(point)),
            (Ok(point), Ok(comma)) => Ok(Self::Either(point, comma)),
            (Ok(point), Err(_)) => Ok(Self::Shows(Mark::Point, point)),
            (Err(_), Ok(comma)) => Ok(Self::Shows(Mark::Comma, comma)),
            (Err(why), Err(_)) => Err(why),
        }
    }
}
