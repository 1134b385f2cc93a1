//! Finds a key's long sessions without a look in every sealed pane.
//!
//! A session lives in the pane of its last record. A short one that a record touches is therefore
//! within a few panes of the record, but a long one can be in any later pane.

use std::collections::BTreeSet;

use super::rules::Sealed;
use crate::{Key, TimedState, hash::KeyHasher, state::TimeMap};

/// A list of where long sessions are. It is filled only once a record needs it, and an entry whose
/// session has gone is removed when it is next met.
pub(super) struct LongSessions {
    gap: i64,
    hasher: KeyHasher,
    /// The hash of the key, the start of the pane, and the position in that pane's table.
    entries: BTreeSet<(u32, i64, usize)>,
    /// The sealed panes that start before this have been listed.
    listed_before: i64,
    /// What `listed_before` was when the entries of dropped panes were last removed.
    swept_at: i64,
}

impl LongSessions {
    pub fn new(gap: i64) -> Self {
        let (hasher, entries) = (KeyHasher::default(), BTreeSet::new());
        Self { gap, hasher, entries, listed_before: i64::MIN, swept_at: i64::MIN }
    }

    /// The earliest time at which a short session in the pane that starts at `pane` can start.
    /// One that starts before that is long.
    pub fn short_from(&self, pane: i64) -> i64 {
        pane.saturating_sub(self.gap)
    }

    /// Takes note of a session that is put into a sealed pane.
    pub fn add<K: Key>(&mut self, key: &K, first: i64, pane: i64, position: usize) {
        if pane < self.listed_before && first < self.short_from(pane) {
            self.entries.insert((self.hasher.hash(key), pane, position));
        }
    }

    /// The start of the first pane from `from` on that holds a long session of `key`.
    pub fn next_pane<K: Key, S>(
        &mut self,
        sealed: &TimeMap<Sealed<K, S>>,
        key: &K,
        from: i64,
    ) -> Option<i64> {
        self.list_new_panes(sealed);
        let hash = self.hasher.hash(key);
        let mut next = (hash, from, 0);
        loop {
            let entry = *self.entries.range(next..).next().filter(|entry| entry.0 == hash)?;
            let (_, pane, position) = entry;
            match sealed.get(pane).and_then(|table| table.entries().get(position)) {
                Some((owner, Some(_))) if owner == key => return Some(pane),
                Some((_, Some(_))) => {}
                _ => _ = self.entries.remove(&entry),
            }
            next = (hash, pane, position + 1);
        }
    }

    fn list_new_panes<K: Key, S>(&mut self, sealed: &TimeMap<Sealed<K, S>>) {
        for (pane, table) in sealed.iter_from(self.listed_before) {
            self.listed_before = pane.saturating_add(1);
            for (position, (key, slot)) in table.entries().iter().enumerate() {
                if let Some(TimedState { first, .. }) = *slot {
                    self.add(key, first, pane, position);
                }
            }
        }
    }

    /// Learns that the panes before `pane` have been dropped. It goes through all entries, so it
    /// waits until all those that it kept the last time can go.
    pub fn forget_before(&mut self, pane: i64) {
        if pane >= self.swept_at && !self.entries.is_empty() {
            self.entries.retain(|entry| entry.1 >= pane);
            self.swept_at = self.listed_before;
        }
    }
}
