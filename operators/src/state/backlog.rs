//! Records that wait to be folded until the watermark reaches their pane.
//!
//! Disorder spreads a batch over several panes. Where their tables are large, it is quicker to
//! append the records to a list for each pane, and to build one table at a time.

use std::collections::VecDeque;

use super::{Fold, Panes};
use crate::{Item, Key, Span, prefetch::prefetch, push_prefetching, window::Window};

/// The most that waits, in bytes.
const LIMIT: usize = 64 << 20;
/// How many panes can have a list.
const REACH: usize = 16;

/// For panes of one width.
pub(crate) struct Backlog<K, T> {
    /// Of consecutive panes, from `first`.
    lists: VecDeque<Vec<Item<K, T>>>,
    first: Window,
    spare: Vec<Vec<Item<K, T>>>,
    left: Vec<Item<K, T>>,
}

impl<K: Key, T> Backlog<K, T> {
    pub fn new() -> Self {
        Self {
            lists: VecDeque::new(),
            first: Window { start: 0, end: 0 },
            spare: Vec::new(),
            left: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.lists.iter().map(Vec::len).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Item<K, T>> {
        self.lists.iter().flatten()
    }

    /// The first pane that has a list.
    pub fn first(&self) -> Option<Window> {
        (!self.lists.is_empty()).then_some(self.first)
    }

    /// Takes the items of the panes just after the watermark's, and leaves the others.
    #[inline(never)]
    pub fn take<V>(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        watermark: i64,
        panes: &mut Panes<K, V>,
        by: &impl Fold<T, Value = V>,
    ) {
        if self.len() * size_of::<Item<K, T>>() > LIMIT {
            while self.fold_first(i64::MAX, panes, by) {}
            self.spare.clear();
        }
        self.first =
            self.first().unwrap_or_else(|| panes.grid().pane(panes.grid().pane(watermark).end));
        let Window { start, end } = self.first;
        // Within these bounds, multiplying by the reciprocal divides exactly.
        let width = end.abs_diff(start);
        if width >= 1 << 26 || start.unsigned_abs() >= 1 << 62 {
            return;
        }
        let (reciprocal, reach) = ((1 << 57) / width + 1, REACH as u64 * width);
        self.lists.resize_with(REACH, Vec::new);
        // The items that are left get a list too, which spares each item a branch.
        self.lists.push_back(std::mem::take(&mut self.left));
        let lists = self.lists.make_contiguous();
        let mut unread = items.drain(..);
        while let Some(item) = unread.next() {
            prefetch(unread.as_slice().as_ptr().wrapping_byte_add(1024));
            let offset = (item.time.wrapping_sub(start) as u64).min(reach);
            let list = &mut lists[((offset * reciprocal) >> 57) as usize];
            if list.capacity() == 0 {
                *list = self.spare.pop().unwrap_or_default();
            }
            push_prefetching(list, item);
        }
        drop(unread);
        self.left = self.lists.pop_back().unwrap_or_default();
        items.append(&mut self.left);
    }

    /// Folds in the first list, if its pane starts by `through`. Returns whether it did.
    pub fn fold_first<V>(
        &mut self,
        through: i64,
        panes: &mut Panes<K, V>,
        by: &impl Fold<T, Value = V>,
    ) -> bool {
        let due = self.first.start <= through;
        let Some(mut list) = due.then(|| self.lists.pop_front()).flatten() else { return false };
        let span = Span { least: self.first.start, largest: self.first.end - 1, ..Span::ANY };
        list.chunks(4096).for_each(|items| panes.fold_items(items, span, by));
        self.first = panes.grid().pane(self.first.end);
        if list.capacity() > 0 {
            list.clear();
            self.spare.push(list);
        }
        true
    }
}
