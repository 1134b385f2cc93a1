//! Streams that are grouped by key and window.

use std::{fmt, sync::Arc, time::Duration};

use weirline_operators::{
    ConfigError, Either, Key, Late,
    aggregate::{Aggregate, ChunkedVec, Contents, Reduce},
    key_rank,
    window::{WindowOptions, Windowed, Windows},
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, Site, Volatile, checkpoint::Keeps, millis, runtime::Stage};

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    /// Groups each key's records into windows.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 3, 20])], Watermarks::ascending(|&t: &i64| t));
    /// let sessions = times.key_by(|_| ()).window(Sessions::with_gap(millis(5)));
    /// let spans = sessions.aggregate(Count).map(|s| (s.window.start, s.window.end)).collect();
    /// job.run()?;
    /// assert_eq!(spans.take(), [(1, 8), (20, 25)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn window<W: Windows>(self, windows: W) -> WindowedStream<T, F, W, M> {
        WindowedStream::new(self, windows)
    }
}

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
    fn new(keyed: KeyedStream<T, F, M>, windows: W) -> Self {
        let options =
            WindowOptions { in_time_order: keyed.in_time_order, ..WindowOptions::default() };
        Self { keyed, windows, options, by_clock: false }
    }

    /// Keeps each window for `lateness` after its end. Each record that comes in that time makes it
    /// fire again with all that it holds, as a [`LateUpdate`](crate::Firing::LateUpdate).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 12, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let counts = windows.allowed_lateness(millis(5)).aggregate(Count);
    /// let firings = counts.map(|count| (count.value, count.firing)).collect();
    /// job.run()?;
    /// assert_eq!(firings.take()[..2], [(1, Firing::OnTime), (2, Firing::LateUpdate)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        self.options.allowed_lateness = lateness;
        self
    }

    /// Also fires an open window after every so many of its `records`, marked
    /// [`Early`](crate::Firing::Early).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let counts = windows.fire_early_after(2).aggregate(Count);
    /// let firings = counts.map(|count| (count.value, count.firing)).collect();
    /// job.run()?;
    /// assert_eq!(firings.take(), [(2, Firing::Early), (3, Firing::OnTime)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn fire_early_after(mut self, records: u64) -> Self {
        self.options.early_records = Some(records);
        self
    }

    /// Also fires the open windows that have changed, every `interval` by the clock, marked
    /// [`Early`](crate::Firing::Early).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let (input, times) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let mut counts = windows.fire_early_every(millis(5)).aggregate(Count).results();
    /// let running = job.spawn()?;
    /// input.send(1)?;
    /// assert_eq!(counts.next().unwrap().firing, Firing::Early);
    /// # input.end();
    /// # running.join()?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn fire_early_every(mut self, interval: Duration) -> Self {
        self.options.early_interval = Some(interval);
        self
    }

    /// Goes by the clock at the worker, not by event time. Nothing is late.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().clock(ManualClock::at(105));
    /// let times = job.read([source::collection([1, 50])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let counts = windows.in_processing_time().aggregate(Count);
    /// let counts = counts.map(|count| (count.window.start, count.value)).collect();
    /// job.run()?;
    /// assert_eq!(counts.take(), [(100, 2)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn in_processing_time(self) -> Self {
        Self { by_clock: true, ..self }
    }

    /// The records that come after their windows have closed. Without this they are only counted.
    /// Call it once.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 20, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let mut windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let late = windows.late().map(|late| late.record).collect();
    /// windows.aggregate(Count).for_each(drop);
    /// job.run()?;
    /// assert_eq!(late.take(), [2]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn late(&mut self) -> Stream<Late<T>, M> {
        self.keyed.late()
    }

    /// Computes an aggregate, or a tuple of them, over each window.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let results = windows.aggregate((Count, Max::of(|&t: &i64| t))).collect();
    /// job.run()?;
    /// assert_eq!(results.take()[0].value, (3, 3));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<Windowed<K, A::Output>, M>
    where
        M: Keeps<K, A::State, T>,
    {
        let Self { keyed, windows, options, by_clock } = self;
        let time = if by_clock { "processing" } else { "event" };
        let shape = format!("{windows} in {time} time, {options}");
        let aggregate = Arc::new(aggregate);
        let late_options = WindowOptions { allowed_lateness: millis(1), ..options.clone() };
        let allows_lateness =
            windows.operator::<K, T, A>(Arc::clone(&aggregate), &late_options).is_ok();
        let stage = Stage::new("window", M::codec(), move || {
            aggregate.check()?;
            if by_clock && options.in_time_order {
                return Err(ConfigError::Invalid(
                    "processing time has no order but that of arrival".into(),
                ));
            }
            windows.operator(Arc::clone(&aggregate), &options)
        });
        let rank: Option<fn(&Windowed<K, A::Output>) -> u64> = Some(|result| key_rank(&result.key));
        keyed.attach(Stage {
            shape,
            site: Site::Aggregate,
            by_clock,
            rank,
            allows_lateness,
            ..stage
        })
    }

    /// Reduces each window to one record. `reduce` folds its second argument into its first.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([2, 3, 4])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let products = windows.reduce(|product, t| *product *= t).collect();
    /// job.run()?;
    /// assert_eq!(products.take()[0].value, 24);
    /// # Ok::<(), BoxError>(())
    /// ```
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
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 9])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let median = |mut times: Vec<i64>| {
    ///     times.sort();
    ///     times[times.len() / 2]
    /// };
    /// let medians = windows.apply(median).collect();
    /// job.run()?;
    /// assert_eq!(medians.take()[0].value, 2);
    /// # Ok::<(), BoxError>(())
    /// ```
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
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([3, 15])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let sizes = both.window(Tumbling::of(millis(10))).co_group(|l, r| (l.len(), r.len()));
    /// let sizes = sizes.map(|size| size.value).collect();
    /// job.run()?;
    /// assert_eq!(sizes.take(), [(2, 1), (0, 1)]);
    /// # Ok::<(), BoxError>(())
    /// ```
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
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([1])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([3, 15])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let pairs = both.window(Tumbling::of(millis(10))).join(|&l, &r| (l, r));
    /// let pairs = pairs.map(|pair| pair.value).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(1, 3)]);
    /// # Ok::<(), BoxError>(())
    /// ```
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
