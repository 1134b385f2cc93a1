//! What sources and sinks keep in a checkpoint.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{codec, layout::Layout};
use crate::BoxError;

/// A small value that a source or sink keeps in a checkpoint, such as an offset.
///
/// It holds the value's layout too, so it is never read as anything else.
///
/// ```
/// # use weirline::Bookmark;
/// let bookmark = Bookmark::of(&7_u64)?;
/// assert_eq!(bookmark.read::<u64>()?, 7);
/// let error = bookmark.read::<i64>().unwrap_err();
/// assert_eq!(error.to_string(), "`bookmark` was u64, and is now i64");
/// # Ok::<(), weirline::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    layout: Layout,
    bytes: Vec<u8>,
}

impl Bookmark {
    /// Encodes `value`. Fails if it could not be read back.
    pub fn of<T: Serialize + DeserializeOwned>(value: &T) -> Result<Self, BoxError> {
        Ok(Self { layout: layout::<T>()?, bytes: codec::encode_checked::<T>(value)? })
    }

    /// Decodes the value that [`of`](Self::of) was given. Fails if `T` has another layout, so a
    /// newer program can try each type that it has ever used.
    pub fn read<T: Serialize + DeserializeOwned>(&self) -> Result<T, BoxError> {
        self.layout.check(&layout::<T>()?)?;
        codec::decode(&self.bytes)
    }
}

fn layout<T: Serialize + DeserializeOwned>() -> Result<Layout, String> {
    Layout::default().with::<T>("bookmark")
}
