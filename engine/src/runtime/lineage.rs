//! The places of the records that a step makes of one.

use std::cell::Cell;

use weirline_operators::Place;

/// Keeps the places that one thread's step gives out in the order of their parents, even where
/// there are more children than [`Place::child`] leaves room for.
#[derive(Default)]
pub(super) struct Lineage {
    /// The latest parent, and its latest child's branch.
    last: Cell<Option<(Place, u32)>>,
}

impl Lineage {
    /// The place of the `n`th record that stems from the one at `parent`.
    pub fn child(&self, parent: Place, n: u32) -> Place {
        let mut child = parent.child(n);
        if let Some((last_parent, branch)) = self.last.get()
            && (last_parent..=Place { branch: u32::MAX, ..last_parent }).contains(&parent)
        {
            // Records of one place keep the order of their arrival, so saturating loses nothing.
            child.branch = child.branch.max(branch.saturating_add(1));
        }
        self.last.set(Some((parent, child.branch)));
        child
    }
}
