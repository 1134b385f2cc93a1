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
/// Records in a block.
const BLOCK: usize = 4096;

type Block<K, T> = Vec<Item<K, T>>;

/// One pane's records. Blocks of one size pass from pane to pane while they are still in cache.
struct List<K, T> {
    filling: Block<K, T>,
    full: Vec<Block<K, T>>,
}

impl<K, T> List<K, T> {
    fn new() -> Self {
        Self { filling: Vec::new(), full: Vec::new() }
    }

    fn blocks(&self) -> impl Iterator<Item = &Block<K, T>> {
        self.full.iter().chain([&self.filling])
    }

    #[cold]
    fn make_room(&mut self, spare: &mut Vec<Block<K, T>>) {
        let empty = spare.pop().unwrap_or_else(|| Vec::with_capacity(BLOCK));
        let full = std::mem::replace(&mut self.filling, empty);
        self.full.extend((!full.is_empty()).then_some(full));
    }

    /// Gives each block to `take`, and then to `spare`.
    fn empty(self, spare: &mut Vec<Block<K, T>>, mut take: impl FnMut(&mut Block<K, T>)) {
        for mut block in self.full.into_iter().chain([self.filling]).filter(|b| b.capacity() > 0) {
            take(&mut block);
            block.clear();
            spare.push(block);
        }
    }
}

/// For panes of one width.
pub(crate) struct Backlog<K, T> {
    /// Of consecutive panes, from `first`.
    lists: VecDeque<List<K, T>>,
    first: Window,
    spare: Vec<Block<K, T>>,
}

impl<K: Key, T> Backlog<K, T> {
    pub fn new() -> Self {
        Self { lists: VecDeque::new(), first: Window { start: 0, end: 0 }, spare: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.lists.iter().flat_map(List::blocks).map(Vec::len).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Item<K, T>> {
        self.lists.iter().flat_map(List::blocks).flatten()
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
        // The items that are left get a list too, which spares each item a branch.
        self.lists.resize_with(REACH + 1, List::new);
        let lists = self.lists.make_contiguous();
        let mut unread = items.drain(..);
        while let Some(item) = unread.next() {
            prefetch(unread.as_slice().as_ptr().wrapping_byte_add(1024));
            let offset = (item.time.wrapping_sub(start) as u64).min(reach);
            let list = &mut lists[((offset * reciprocal) >> 57) as usize];
            if list.filling.len() == list.filling.capacity() {
                list.make_room(&mut self.spare);
            }
            push_prefetching(&mut list.filling, item);
        }
        drop(unread);
        if let Some(left) = self.lists.pop_back() {
            left.empty(&mut self.spare, |block| items.append(block));
        }
    }

    /// Folds in the first list, if its pane starts by `through`. Returns whether it did.
    pub fn fold_first<V>(
        &mut self,
        through: i64,
        panes: &mut Panes<K, V>,
        by: &impl Fold<T, Value = V>,
    ) -> bool {
        let due = self.first.start <= through;
        let Some(list) = due.then(|| self.lists.pop_front()).flatten() else { return false };
        let span = Span { least: self.first.start, largest: self.first.end - 1, ..Span::ANY };
        list.empty(&mut self.spare, |block| panes.fold_items(block, span, by));
        self.first = panes.grid().pane(self.first.end);
        true
    }
}
