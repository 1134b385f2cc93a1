//! Streams that are grouped by key and window.

use std::{fmt, sync::Arc, time::Duration};

use weirline_operators::{
    ConfigError, Either, Key, Late,
    aggregate::{Aggregate, ChunkedVec, Contents, Reduce},
    window::{WindowOptions, Windowed, Windows},
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, Site, Volatile, checkpoint::Keeps, runtime::Stage};

/// A keyed stream cut into windows of kind `W`. Each key's window gives one [`Windowed`] result
/// when the watermark reaches its end.
#[must_use = "a stream that nothing consumes is discarded"]
pub struct WindowedStream<T, F, W, M = Volatile> {
    keyed: KeyedStream<T, F, M>,
    windows: W,
    options: WindowOptions,
    by_clock: bool,
}

impl<T, K, F, W, M> WindowedStream<T, F, W, M>
where
    T: Send + 'static,
    K: Key,
    F: KeyOf<T, Key = K>,
    W: Windows,
{
    pub(super) fn new(keyed: KeyedStream<T, F, M>, windows: W) -> Self {
        let options =
            WindowOptions { in_time_order: keyed.in_time_order, ..WindowOptions::default() };
        Self { keyed, windows, options, by_clock: false }
    }

    /// Keeps each window for `lateness` after its end. Each record that comes in that time makes it
    /// fire again with all that it holds, as a [`LateUpdate`](crate::Firing::LateUpdate).
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        self.options.allowed_lateness = lateness;
        self
    }

    /// Also fires an open window after every so many of its `records`, marked
    /// [`Early`](crate::Firing::Early).
    pub fn fire_early_after(mut self, records: u64) -> Self {
        self.options.early_records = Some(records);
        self
    }

    /// Also fires the open windows that have changed, every `interval` by the clock, marked
    /// [`Early`](crate::Firing::Early).
    pub fn fire_early_every(mut self, interval: Duration) -> Self {
        self.options.early_interval = Some(interval);
        self
    }

    /// Goes by the clock at the worker, not by event time. Nothing is late.
    pub fn in_processing_time(self) -> Self {
        Self { by_clock: true, ..self }
    }

    /// The records that come after their windows have closed. Without this they are only counted.
    /// Call it once.
    pub fn late(&mut self) -> Stream<Late<T>, M> {
        self.keyed.late()
    }

    /// Computes an aggregate, or a tuple of them, over each window.
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<Windowed<K, A::Output>, M>
    where
        M: Keeps<K, A::State, T>,
    {
        let Self { keyed, windows, options, by_clock } = self;
        let time = if by_clock { "processing" } else { "event" };
        let shape = format!("{windows} in {time} time, {options}");
        let aggregate = Arc::new(aggregate);
        let stage = Stage::new("window", M::codec(), move || {
            if by_clock && options.in_time_order {
                return Err(ConfigError::Invalid(
                    "processing time has no order but that of arrival".into(),
                ));
            }
            windows.operator(Arc::clone(&aggregate), &options)
        });
        keyed.attach(Stage { shape, site: Site::Aggregate, by_clock, ..stage })
    }

    /// Reduces each window to one record. `reduce` folds its second argument into its first.
    pub fn reduce(
        self,
        reduce: impl Fn(&mut T, T) + Send + Sync + 'static,
    ) -> Stream<Windowed<K, T>, M>
    where
        T: Clone,
        M: Keeps<K, T, T>,
    {
        self.aggregate(Reduce::of(T::clone, reduce))
    }

    /// Applies a function to each window's records. To keep only a part of each record until then,
    /// aggregate with [`Contents`].
    pub fn apply<V: Send + 'static>(
        self,
        function: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
    ) -> Stream<Windowed<K, V>, M>
    where
        T: Clone,
        M: Keeps<K, ChunkedVec<T>, T>,
    {
        self.aggregate(Contents::of(T::clone, function))
    }
}

impl<L, R, K, F, W, M> WindowedStream<Either<L, R>, F, W, M>
where
    L: Clone + Send + 'static,
    R: Clone + Send + 'static,
    K: Key,
    F: KeyOf<Either<L, R>, Key = K>,
    W: Windows,
    M: Keeps<K, ChunkedVec<Either<L, R>>, Either<L, R>>,
{
    /// Applies a function to the left and the right records of each window. Either may be empty.
    pub fn co_group<V: Send + 'static>(
        self,
        function: impl Fn(Vec<L>, Vec<R>) -> V + Send + Sync + 'static,
    ) -> Stream<Windowed<K, V>, M> {
        self.apply(move |records| {
            let (mut lefts, mut rights) = (Vec::new(), Vec::new());
            records
                .into_iter()
                .for_each(|record| record.either(|l| lefts.push(l), |r| rights.push(r)));
            function(lefts, rights)
        })
    }

    /// Calls `join` for each pair of a left and a right record that share a key and a window.
    ///
    /// Each window and firing gets its own copy of a record. For records that are not `Clone`, put
    /// `.map(Arc::new)` before `key_by`.
    pub fn join<V: Send + 'static>(
        self,
        join: impl Fn(&L, &R) -> V + Clone + Send + Sync + 'static,
    ) -> Stream<Windowed<K, V>, M> {
        self.co_group(|lefts, rights| (lefts, rights)).flat_map(move |both| {
            let (Windowed { key, window, value: (lefts, rights), firing }, join) =
                (both, join.clone());
            (0..lefts.len() * rights.len()).map(move |pair| {
                let value = join(&lefts[pair / rights.len()], &rights[pair % rights.len()]);
                Windowed { key: key.clone(), window, value, firing }
            })
        })
    }
}

impl<T, F, W: Windows, M> fmt::Debug for WindowedStream<T, F, W, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WindowedStream")
            .field("keyed", &self.keyed)
            .field("windows", &self.windows.to_string())
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
