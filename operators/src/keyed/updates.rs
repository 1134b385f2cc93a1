//! The forms in which a running aggregate tells of a new value.

use serde::{Deserialize, Serialize};

use crate::{Change, Emit};

/// A key's running aggregate, brought up to date. Its own event time is `as_of - 1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update<K, V> {
    /// The key.
    pub key: K,
    /// The end of an interval. The value covers the records before this time.
    pub as_of: i64,
    /// What the aggregate gave.
    pub value: V,
}

/// How a key's value differs at the end of an interval.
pub struct Revision<'a, K, V> {
    pub(super) key: &'a K,
    pub(super) as_of: i64,
    /// `None` if the key is new.
    pub(super) old: Option<V>,
    pub(super) new: NewValue<V>,
}

pub(super) enum NewValue<V> {
    Value(V),
    /// Every row was retracted. This is the aggregate of none.
    Empty(V),
    /// The key has outlived its time to live.
    Expired,
}

/// Emits the results of type `O` that tell of a revision.
pub type Publish<K, V, O> = fn(Revision<K, V>, &mut dyn Emit<O>);

impl<K: Clone, V> Revision<'_, K, V> {
    /// Emits the new value.
    pub fn as_update(self, out: &mut dyn Emit<Update<K, V>>) {
        if let NewValue::Value(value) | NewValue::Empty(value) = self.new {
            out.emit(self.as_of - 1, Update { key: self.key.clone(), as_of: self.as_of, value });
        }
    }

    /// Retracts the old value, and inserts the new one.
    pub fn as_changes(self, out: &mut dyn Emit<Change<(K, V)>>) {
        if let Some(old) = self.old {
            out.emit(self.as_of - 1, Change::Retract((self.key.clone(), old)));
        }
        if let NewValue::Value(new) = self.new {
            out.emit(self.as_of - 1, Change::Insert((self.key.clone(), new)));
        }
    }
}

impl<K: Clone, V: PartialEq> Revision<'_, K, Vec<V>> {
    /// Retracts and inserts the values at each rank where the two lists differ.
    pub fn as_ranked_changes(self, out: &mut dyn Emit<Change<(K, usize, V)>>) {
        let new = match self.new {
            NewValue::Value(new) => new,
            NewValue::Empty(_) | NewValue::Expired => Vec::new(),
        };
        let old = self.old.unwrap_or_default();
        let ranks = 1..=old.len().max(new.len());
        let (mut old, mut new) = (old.into_iter(), new.into_iter());
        for rank in ranks {
            let (old, new) = (old.next(), new.next());
            if old != new {
                for change in old.map(Change::Retract).into_iter().chain(new.map(Change::Insert)) {
                    out.emit(self.as_of - 1, change.map(|value| (self.key.clone(), rank, value)));
                }
            }
        }
    }
}
