//! What one value may leave open and another in the same input shows: the unit of an epoch time,
//! the order of day and month, the decimal mark.

use std::sync::{Once, OnceLock};

use serde::{Deserialize, Serialize};

use crate::{
    time::{Order, Unit},
    value::Mark,
};

/// One inferred setting: a unit, an order or a mark. Chunks are decoded in any order,
/// so an ambiguous value never goes by what happens to be decoded first, but by what is found when
/// the input is read from its start.
pub struct Inferred<T> {
    /// What the input's first unambiguous value shows.
    shown: OnceLock<T>,
    /// How values have been read.
    used: OnceLock<T>,
    searched: Once,
}

impl<T> Default for Inferred<T> {
    fn default() -> Self {
        Self { shown: OnceLock::new(), used: OnceLock::new(), searched: Once::new() }
    }
}

/// What was shown, and what was used.
type SavedInference<T> = (Option<T>, Option<T>);

impl<T: Copy + PartialEq> Inferred<T> {
    #[inline(always)]
    pub fn shown(&self) -> Option<T> {
        self.shown.get().copied()
    }

    #[inline(always)]
    pub fn used(&self) -> Option<T> {
        self.used.get().copied()
    }

    /// Takes note of an unambiguous value. Values must come in the order of the input.
    #[inline(always)]
    pub fn show(&self, shown: T) {
        self.shown.get_or_init(|| shown);
    }

    /// Takes note of how a value is read, and says whether the others are read alike.
    #[inline(always)]
    pub fn agrees(&self, used: T) -> bool {
        *self.used.get_or_init(|| used) == used
    }

    /// What is shown, if need be after `search`, which runs at most once.
    #[inline]
    pub fn shown_after(&self, search: impl FnOnce()) -> Option<T> {
        self.shown().or_else(|| {
            self.searched.call_once(search);
            self.shown()
        })
    }

    /// Whether values have been read in another way than the one that is `stated`.
    pub fn contradicts(&self, stated: Option<T>) -> bool {
        stated.zip(self.used()).is_some_and(|(stated, used)| stated != used)
    }

    fn save(&self) -> SavedInference<T> {
        (self.shown(), self.used())
    }

    fn restore(&self, (shown, used): SavedInference<T>) {
        shown.into_iter().for_each(|shown| self.show(shown));
        used.into_iter().for_each(|used| _ = self.agrees(used));
    }
}

#[derive(Default)]
pub struct InferredFormat {
    pub unit: Inferred<Unit>,
    pub order: Inferred<Order>,
    pub mark: Inferred<Mark>,
}

/// An [`InferredFormat`] in a checkpoint.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SavedFormat {
    unit: SavedInference<Unit>,
    order: SavedInference<Order>,
    mark: SavedInference<Mark>,
}

impl InferredFormat {
    pub fn save(&self) -> SavedFormat {
        SavedFormat { unit: self.unit.save(), order: self.order.save(), mark: self.mark.save() }
    }

    pub fn restore(&self, saved: SavedFormat) {
        self.unit.restore(saved.unit);
        self.order.restore(saved.order);
        self.mark.restore(saved.mark);
    }
}
