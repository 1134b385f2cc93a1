//! What goes into pre-aggregation, and what comes out.

use serde::{Deserialize, Serialize};

use crate::{Span, TimedState};

/// Records beside their keys and times.
pub struct Columns<'a, K, T> {
    /// The keys.
    pub keys: Keys<'a, K>,
    /// The times.
    pub times: &'a [i64],
    /// Where the times lie.
    pub span: Span,
    /// The records.
    pub records: &'a [T],
}

/// A key for each record.
pub enum Keys<'a, K> {
    /// Made from the records. They may be taken, unless the records are declined.
    Owned(&'a mut Vec<K>),
    /// Parts of the records.
    Borrowed(&'a [&'a K]),
}

/// Partial aggregates of one pane, for one worker. A key may have several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partials<K, S> {
    /// The worker that owns their keys.
    pub worker: usize,
    /// Which of that worker's shards the keys are in, unless they are too few to be worth dividing.
    pub(crate) shard: Option<usize>,
    /// The start of the pane.
    pub(crate) pane: i64,
    pub(crate) rows: Rows<K, S>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Rows<K, S> {
    /// For windows that are fixed in time.
    Plain(Vec<(K, S)>),
    /// For sessions, where each row is one record.
    Timed(Vec<(K, (i64, S))>),
    /// For sessions, where records are combined.
    Sessions(Vec<(K, TimedState<S>)>),
}

impl<K, S> Partials<K, S> {
    /// How many rows there are.
    pub fn count(&self) -> usize {
        match &self.rows {
            Rows::Plain(rows) => rows.len(),
            Rows::Timed(rows) => rows.len(),
            Rows::Sessions(rows) => rows.len(),
        }
    }

    /// The key of a row.
    pub fn key(&self, row: usize) -> Option<&K> {
        match &self.rows {
            Rows::Plain(rows) => rows.get(row).map(|(key, _)| key),
            Rows::Timed(rows) => rows.get(row).map(|(key, _)| key),
            Rows::Sessions(rows) => rows.get(row).map(|(key, _)| key),
        }
    }
}

/// [`Partials`] as they leave a combiner or partitioner, with values of any type.
pub(super) struct RowList<K, V> {
    pub worker: usize,
    pub shard: Option<usize>,
    pub pane: i64,
    pub rows: Vec<(K, V)>,
}

/// One of the variants of [`Rows`].
pub(super) type RowKind<K, V, S> = fn(Vec<(K, V)>) -> Rows<K, S>;

impl<K, V> RowList<K, V> {
    pub fn into_partials<S>(self, kind: RowKind<K, V, S>) -> Partials<K, S> {
        Partials { worker: self.worker, shard: self.shard, pane: self.pane, rows: kind(self.rows) }
    }
}
