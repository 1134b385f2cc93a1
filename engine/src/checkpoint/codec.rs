//! The only module that knows bincode.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::BoxError;

/// A small value that a source or sink keeps in a checkpoint, such as an offset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark(Vec<u8>);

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
