//! Carries typed state to and from the untyped sections of a checkpoint.

use std::collections::HashMap;

use rayon::ThreadPool;
use serde::{Serialize, de::DeserializeOwned};
use weirline_operators::{Key, NO_WATERMARK, Saved};

use super::{
    codec::{Blocks, decode_blocks, encode_blocks},
    layout::Layout,
};
use crate::BoxError;

type EncodeEntries = dyn FnOnce(&ThreadPool) -> Result<Blocks, BoxError> + Send;

/// One thread's copy of an operator's state, not yet encoded.
pub(crate) struct Snapshot {
    pub(super) node: usize,
    /// For a supplement, what follows the operator's name in the name of its section.
    pub(super) supplement: Option<&'static str>,
    pub(super) watermark: i64,
    pub(super) encode: Box<EncodeEntries>,
}

impl Snapshot {
    pub fn of<E: Serialize + DeserializeOwned + Send + 'static>(
        node: usize,
        entries: Vec<E>,
    ) -> Self {
        let encode = Box::new(|pool: &_| encode_blocks(entries, pool));
        Self { node, supplement: None, watermark: NO_WATERMARK, encode }
    }

    /// Entries that only some checkpoints have, in a section of their own beside the operator's.
    pub fn supplement<E: Serialize + DeserializeOwned + Send + 'static>(
        node: usize,
        name: &'static str,
        entries: Vec<E>,
    ) -> Self {
        Self { supplement: Some(name), ..Self::of(node, entries) }
    }
}

pub(crate) type StateEntries<K, S, T> = Vec<(K, Saved<S, T>)>;

/// How a stage with keys `K`, states `S` and records `T` is saved.
#[allow(clippy::type_complexity)]
pub struct Codec<K, S, T> {
    pub(crate) copy: fn(&T) -> T,
    snapshot: fn(usize, StateEntries<K, S, T>) -> Snapshot,
    pub(super) decode: fn(Blocks, &ThreadPool) -> Result<StateEntries<K, S, T>, BoxError>,
    pub(super) layout: fn() -> Result<Layout, String>,
}

impl<K, S, T> Clone for Codec<K, S, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, S, T> Copy for Codec<K, S, T> {}

impl<K, S, T> Codec<K, S, T> {
    pub(super) fn new() -> Self
    where
        K: Serialize + DeserializeOwned + Send + 'static,
        S: Serialize + DeserializeOwned + Send + 'static,
        T: Serialize + DeserializeOwned + Clone + Send + 'static,
    {
        let layout = Layout::of_stage::<K, S, T>;
        Self { copy: T::clone, snapshot: Snapshot::of, decode: decode_blocks, layout }
    }

    pub(crate) fn snapshot(
        &self,
        node: usize,
        watermark: i64,
        entries: StateEntries<K, S, T>,
    ) -> Snapshot {
        Snapshot { watermark, ..(self.snapshot)(node, entries) }
    }
}

/// Reads a stage's blocks, which have the layout given, and returns those of the new types with theirs.
pub(super) type Migration =
    dyn Fn(&Layout, Blocks, &ThreadPool) -> Result<(Layout, Blocks), BoxError> + Send + Sync;

pub(super) fn migration<K0: Key, S0, T0, K, S, T>(
    old: Codec<K0, S0, T0>,
    key: impl Fn(K0) -> K + Send + Sync + 'static,
    state: impl Fn(S0) -> S + Send + Sync + 'static,
    record: impl Fn(T0) -> T + Send + Sync + 'static,
) -> Box<Migration>
where
    Codec<K0, S0, T0>: 'static,
    K: Serialize + DeserializeOwned + Key,
    S: Serialize + DeserializeOwned + Send,
    T: Serialize + DeserializeOwned + Send,
{
    Box::new(move |stored, blocks, pool| {
        stored.check(&(old.layout)()?)?;
        let mut origins = HashMap::new();
        let mut entries: StateEntries<K, S, T> = Vec::new();
        for (old_key, entry) in (old.decode)(blocks, pool)? {
            let new_key = key(old_key.clone());
            // Operators can take back one key's entries, but cannot merge those of two.
            if *origins.entry(new_key.clone()).or_insert_with(|| old_key.clone()) != old_key {
                return Err("it makes one key of two".into());
            }
            entries.push((new_key, entry.map(&state, &record)));
        }
        Ok((Layout::of_stage::<K, S, T>()?, encode_blocks(entries, pool)?))
    })
}
