//! How a record's key is found.

use std::marker::PhantomData;

use weirline_operators::Key;

/// Gives the key of a record. Any `Fn(&T) -> K` does.
pub trait KeyOf<T>: Send + Sync + 'static {
    /// The key.
    type Key: Key;

    /// The record's key.
    fn key(&self, record: &T) -> Self::Key;

    /// The same, if every record holds its key.
    fn borrow<'a>(&self, _record: &'a T) -> Option<&'a Self::Key> {
        None
    }
}

impl<T, K: Key, F: Fn(&T) -> K + Send + Sync + 'static> KeyOf<T> for F {
    type Key = K;

    #[inline(always)]
    fn key(&self, record: &T) -> K {
        self(record)
    }
}

/// A key that is part of its record: see [`Stream::key_by_ref`](crate::Stream::key_by_ref).
pub struct ByRef<F, K>(pub(crate) F, pub(crate) PhantomData<fn() -> K>);

impl<T, K: Key, F: Fn(&T) -> &K + Send + Sync + 'static> KeyOf<T> for ByRef<F, K> {
    type Key = K;

    #[inline(always)]
    fn key(&self, record: &T) -> K {
        (self.0)(record).clone()
    }

    #[inline(always)]
    fn borrow<'a>(&self, record: &'a T) -> Option<&'a K> {
        Some((self.0)(record))
    }
}
