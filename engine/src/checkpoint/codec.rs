//! The only module that knows bincode.

use rayon::{ThreadPool, prelude::*};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weirline_operators::{NO_WATERMARK, Saved};

use crate::BoxError;

/// A small value that a source or sink keeps in a checkpoint, such as an offset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark(pub(super) Vec<u8>);

impl Bookmark {
    /// Encodes `value`.
    pub fn of(value: &impl Serialize) -> Result<Self, BoxError> {
        Ok(Self(bincode::serde::encode_to_vec(value, bincode::config::standard())?))
    }

    /// Decodes the value that [`of`](Self::of) was given.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        Ok(bincode::serde::decode_from_slice(&self.0, bincode::config::standard())?.0)
    }
}

const BLOCK: usize = 16_384;

pub(super) type Blocks = Vec<Vec<u8>>;

fn encode<E: Serialize + Send>(mut entries: Vec<E>, pool: &ThreadPool) -> Result<Blocks, BoxError> {
    pool.install(|| {
        entries.par_chunks_mut(BLOCK).map(|block| Ok(Bookmark::of(&block)?.0)).collect()
    })
}

pub(super) fn decode<E: DeserializeOwned + Send>(
    blocks: Blocks,
    pool: &ThreadPool,
) -> Result<Vec<E>, BoxError> {
    let decode = |block| Bookmark(block).read::<Vec<E>>();
    let blocks: Result<Vec<_>, _> = pool.install(|| blocks.into_par_iter().map(decode).collect());
    Ok(blocks?.into_iter().flatten().collect())
}

type Encode = dyn FnOnce(&ThreadPool) -> Result<Blocks, BoxError> + Send;

/// One thread's copy of an operator's state, not yet encoded.
pub(crate) struct Deposit {
    pub(super) node: usize,
    pub(super) watermark: i64,
    pub(super) encode: Box<Encode>,
}

impl Deposit {
    pub fn of<E: Serialize + Send + 'static>(node: usize, entries: Vec<E>) -> Self {
        Self { node, watermark: NO_WATERMARK, encode: Box::new(|pool| encode(entries, pool)) }
    }
}

pub(crate) type Pieces<K, S, T> = Vec<(K, Saved<S, T>)>;

/// How a stage with keys `K`, states `S` and records `T` is saved.
#[allow(clippy::type_complexity)]
pub struct Codec<K, S, T> {
    pub(crate) copy: fn(&T) -> T,
    deposit: fn(usize, Pieces<K, S, T>) -> Deposit,
    pub(super) decode: fn(Blocks, &ThreadPool) -> Result<Pieces<K, S, T>, BoxError>,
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
        (K, Saved<S, T>): Serialize + DeserializeOwned + Send + 'static,
        T: Clone,
    {
        Self { copy: T::clone, deposit: Deposit::of, decode }
    }

    pub(crate) fn deposit(&self, node: usize, watermark: i64, pieces: Pieces<K, S, T>) -> Deposit {
        Deposit { watermark, ..(self.deposit)(node, pieces) }
    }
}
