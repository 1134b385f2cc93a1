//! Streams that are grouped by key and window.

use std::{fmt, sync::Arc, time::Duration};

use weirline_operators::{
    BoxOperator, Change, ConfigError, Either, Key, Late,
    aggregate::{Aggregate, ChunkedVec, Contents, Reduce},
    key_rank,
    window::{Trigger, Triggered, WindowOptions, Windowed, WindowsOf},
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, Site, Volatile, checkpoint::Keeps, runtime::Stage};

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
    pub fn window<W: WindowsOf<T>>(self, windows: W) -> WindowedStream<T, F, W, M> {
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
    W: WindowsOf<T>,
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
    /// [`Early`](crate::Firing::Early). They are counted in the order of the canonical run, so the stage
    /// waits for its slowest input, unless it takes them [`on_arrival`](KeyedStream::on_arrival).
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

    /// Has `trigger` say when each window fires and when it drops its contents, in place of the firing
    /// for each late record and of early firing. Each window is then kept whole, so a record costs an
    /// update for each window that it is in.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// /// Hands over what a window holds when a record is a multiple of five, and at its end.
    /// struct AtFives;
    ///
    /// impl Trigger<i64> for AtFives {
    ///     type State = ();
    ///
    ///     fn on_record(&self, t: &i64, _: &mut Option<()>, _: &mut TriggerContext) -> Action {
    ///         if t % 5 == 0 { Action::FireAndPurge } else { Action::Continue }
    ///     }
    ///
    ///     fn merge(&self, _: &mut (), _: ()) {}
    /// }
    ///
    /// let times = job.read([source::collection([1, 2, 5, 7])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Global).trigger(AtFives);
    /// let lists = windows.apply(|times| times).map(|list| (list.value, list.firing)).collect();
    /// job.run()?;
    /// assert_eq!(lists.take(), [(vec![1, 2, 5], Firing::OnTime), (vec![7], Firing::Partial)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn trigger<G: Trigger<T>>(self, trigger: G) -> WindowedStream<T, F, Triggered<W, G>, M> {
        let Self { keyed, windows, options, by_clock } = self;
        WindowedStream { keyed, windows: Triggered::new(windows, trigger), options, by_clock }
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
    ///
    /// The cheapest and the dearest item, and about how many items cost more than 5:
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// type Sale = (&'static str, u32);
    /// let (item, price) = (|sale: &Sale| sale.0, |sale: &Sale| sale.1);
    /// let dear_items = Filtered::of(|sale: &Sale| sale.1 > 5, ApproxDistinct::of(item));
    /// let sales = source::collection([("tea", 3), ("pie", 8), ("pie", 9)]);
    /// let all = job.read([sales], Watermarks::at_end(|_| 0)).key_by(|_| ()).window(AllTime);
    /// let results = all.aggregate((MinBy::of(price, item), MaxBy::of(price, item), dear_items));
    /// let results = results.collect();
    /// job.run()?;
    /// assert_eq!(results.take()[0].value, ("tea", "pie", Some(1)));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<Windowed<K, A::Output>, M>
    where
        M: Keeps<K, W::Saved<A::State>, T>,
    {
        self.attach(aggregate, W::results, "", |result| key_rank(&result.key))
    }

    /// As [`aggregate`](Self::aggregate), but a window that fires again first retracts its earlier
    /// result, and a session retracts those of the sessions that it swallows. So a later stage can add
    /// the results up with [`Net`](crate::Net) aggregates.
    ///
    /// Each change has the time of its own row. Give a later window at least the same allowed
    /// lateness, and it finds none of them late.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = [1, 2, 12, 3, 4];
    /// let times = job.read([source::collection(times)], Watermarks::ascending(|&t: &i64| t));
    /// let tens = times.key_by(|t| t % 2).window(Tumbling::of(millis(10)));
    /// let counts = tens.allowed_lateness(millis(5)).aggregate_as_changes(Count);
    ///
    /// let hundreds = counts.key_by(|_| ()).window(Tumbling::of(millis(100)));
    /// let sum = Net::sum(|count: &Windowed<i64, u64>| count.value);
    /// let totals = hundreds.allowed_lateness(millis(5)).aggregate(sum).collect();
    /// job.run()?;
    /// assert_eq!(totals.take()[0].value, 5);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn aggregate_as_changes<A: Aggregate<T>>(
        self,
        aggregate: A,
    ) -> Stream<Change<Windowed<K, A::Output>>, M>
    where
        M: Keeps<K, W::Saved<A::State>, T>,
    {
        self.attach(aggregate, W::changes, ", as changes", |change| key_rank(&change.row().key))
    }

    /// Adds the stage. `form` ends its shape, and `rank` orders the results of one time.
    fn attach<A: Aggregate<T>, S: Send + 'static, O: Send + 'static>(
        self,
        aggregate: A,
        operator: impl Fn(&W, Arc<A>, &WindowOptions) -> Result<BoxOperator<K, T, S, O>, ConfigError>
        + Send
        + Sync
        + 'static,
        form: &str,
        rank: fn(&O) -> u64,
    ) -> Stream<O, M>
    where
        M: Keeps<K, S, T>,
    {
        let Self { mut keyed, windows, options, by_clock } = self;
        // Other windows leave the time to live where it is, and so refuse it.
        let (time_to_live, expiry) = if windows.can_expire() {
            keyed.take_time_to_live()
        } else {
            (Ok(None), String::new())
        };
        let time = if by_clock { "processing" } else { "event" };
        let shape = format!("{windows} in {time} time, {options}{expiry}{form}")
            + &aggregate.state_settings();
        let (aggregate, allows_lateness) = (Arc::new(aggregate), !windows.can_expire());
        let stage = Stage::new("window", M::codec(), move || {
            aggregate.check()?;
            if by_clock && options.in_time_order {
                return Err(ConfigError::Invalid(
                    "processing time has no order but that of arrival".into(),
                ));
            }
            let options = WindowOptions { time_to_live: time_to_live.clone()?, ..options.clone() };
            operator(&windows, Arc::clone(&aggregate), &options)
        });
        keyed.attach(Stage {
            shape,
            site: Site::Aggregate,
            by_clock,
            rank: Some(rank),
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
        M: Keeps<K, W::Saved<T>, T>,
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
        M: Keeps<K, W::Saved<ChunkedVec<T>>, T>,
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
    W: WindowsOf<Either<L, R>>,
    M: Keeps<K, W::Saved<ChunkedVec<Either<L, R>>>, Either<L, R>>,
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

impl<T, F, W: fmt::Display, M> fmt::Debug for WindowedStream<T, F, W, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WindowedStream")
            .field("keyed", &self.keyed)
            .field("windows", &self.windows.to_string())
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
