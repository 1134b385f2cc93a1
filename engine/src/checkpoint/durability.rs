//! Whether a job takes checkpoints, as a type, so that only one that does asks anything of its state.

use serde::{Serialize, de::DeserializeOwned};

use super::Codec;

/// Marks a job without checkpoints. It asks nothing of its types.
pub enum Volatile {}

/// Marks a job with checkpoints.
pub enum Durable {}

/// A kind of job that can hold a `T` in its state. A checkpoint copies it, so only a job with
/// checkpoints needs `T: Clone`.
pub trait Copies<T> {
    /// How a checkpoint copies a `T`, if the job takes any.
    #[doc(hidden)]
    fn copier() -> Option<fn(&T) -> T>;
}

impl<T> Copies<T> for Volatile {
    fn copier() -> Option<fn(&T) -> T> {
        None
    }
}

impl<T: Clone> Copies<T> for Durable {
    fn copier() -> Option<fn(&T) -> T> {
        Some(T::clone)
    }
}

/// A kind of job that can run a stage with keys `K`, states `S` and records `T`.
#[diagnostic::on_unimplemented(
    note = "in a job with checkpoints, keys, states and records must be Clone, Serialize and Deserialize"
)]
pub trait Keeps<K, S, T>: Copies<S> {
    /// How the stage's state is saved, if it is.
    fn codec() -> Option<Codec<K, S, T>>;
}

impl<K, S, T> Keeps<K, S, T> for Volatile {
    fn codec() -> Option<Codec<K, S, T>> {
        None
    }
}

impl<K, S, T> Keeps<K, S, T> for Durable
where
    K: Serialize + DeserializeOwned + Send + 'static,
    S: Serialize + DeserializeOwned + Clone + Send + 'static,
    T: Serialize + DeserializeOwned + Clone + Send + 'static,
{
    fn codec() -> Option<Codec<K, S, T>> {
        Some(Codec::new())
    }
}
