//! Keys, and records as operators see them.

use std::hash::Hash;

use serde::{Deserialize, Serialize};

/// What records can be grouped by.
pub trait Key: Hash + Eq + Clone + Send + 'static {}

impl<K: Hash + Eq + Clone + Send + 'static> Key for K {}

/// A whole record on its way to an operator.
#[derive(Clone, Debug)]
pub struct Item<K, T> {
    /// Its key.
    pub key: K,
    /// Its event time.
    pub time: i64,
    /// The record.
    pub record: T,
}

/// The aggregate of a session or count window, or of a part of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedState<S> {
    /// The earliest time of its records.
    pub first: i64,
    /// The latest.
    pub last: i64,
    /// The aggregate's state.
    pub state: S,
}

/// A record that came too late to be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Late<T> {
    /// The record, whole.
    pub record: T,
    /// Its event time.
    pub time: i64,
    /// The watermark that it met.
    pub watermark: i64,
}
