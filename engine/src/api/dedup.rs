//! Keeps one record of each key.

use std::time::Duration;

use weirline_operators::{
    Change, ConfigError, Key,
    keyed::{KeepFirst, KeepFirstIn, KeepLast, KeepLastIn, Scope, Stretches},
    process::KeyedFunction,
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, checkpoint::Keeps};

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    /// Passes on each key's first record, and counts the others as filtered. Keys are kept for
    /// ever, unless they have a [`time_to_live`](Self::time_to_live).
    ///
    /// In every dedup, first and last are by the order of the canonical run, or by time under
    /// [`in_time_order`](Self::in_time_order).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// let orders = [('a', 1), ('b', 2), ('a', 3)];
    /// let watermarks = Watermarks::ascending(|order: &(char, i64)| order.1);
    /// let by_id = job.read([source::collection(orders)], watermarks).key_by(|order| order.0);
    /// let unique = by_id.dedup_first().named("unique").collect();
    /// assert_eq!(job.run()?.counts("unique").unwrap().filtered, 1);
    /// assert_eq!(unique.take(), [('a', 1), ('b', 2)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn dedup_first(self) -> Stream<T, M>
    where
        M: Keeps<K, (), T>,
    {
        self.function_stage("dedup", "a dedup that keeps the first".into(), Ok(KeepFirst))
    }

    /// Drops a record if one of its key was passed on whose time is less than `limit` away. Unlike
    /// a time to live, that is not prolonged by duplicates. A record behind the watermark is late.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let alerts = source::collection([0, 40_000, 80_000, 7_200_000]);
    /// let keyed = job.read([alerts], Watermarks::ascending(|&t: &i64| t)).key_by(|_| ());
    /// let sent = keyed.dedup_first_within(secs(60)).collect();
    /// job.run()?;
    /// assert_eq!(sent.take(), [0, 80_000, 7_200_000]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn dedup_first_within(self, limit: Duration) -> Stream<T, M>
    where
        M: Keeps<K, Stretches<()>, T>,
    {
        let shape = format!("a dedup that keeps the first within {} ms", limit.as_millis());
        self.dedup_in_scope(shape, Scope::within(limit).map(KeepFirstIn))
    }

    /// Passes on each key's first record in each `period`, at once. Periods follow each other from
    /// the epoch. A record is late if the watermark has reached the end of its period.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([7, 9, 10])], Watermarks::ascending(|&t: &i64| t));
    /// let first = times.key_by(|_| ()).dedup_first_per(millis(10)).collect();
    /// job.run()?;
    /// assert_eq!(first.take(), [7, 10]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn dedup_first_per(self, period: Duration) -> Stream<T, M>
    where
        M: Keeps<K, Stretches<()>, T>,
    {
        let shape = format!("a dedup that keeps the first per {} ms", period.as_millis());
        self.dedup_in_scope(shape, Scope::per(period).map(KeepFirstIn))
    }

    /// Keeps a table of each key's last record: each record retracts the one before it, and is
    /// inserted. A key that outlives its [`time_to_live`](Self::time_to_live) is retracted too.
    ///
    /// For one change in each interval, use [`running`](Self::running) with [`Last`](crate::Last).
    ///
    /// ```
    /// # use weirline::{*, Change::*};
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let changes = times.key_by(|_| ()).dedup_last().collect();
    /// job.run()?;
    /// assert_eq!(changes.take(), [Insert(1), Retract(1), Insert(2)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn dedup_last(self) -> Stream<Change<T>, M>
    where
        T: Clone,
        M: Keeps<K, (i64, T), T>,
    {
        self.function_stage("dedup", "a dedup that keeps the last".into(), Ok(KeepLast))
    }

    /// Emits each key's last record in each `period` when the watermark reaches its end, timed as
    /// a window's result is. Periods and late records are as in
    /// [`dedup_first_per`](Self::dedup_first_per).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([7, 9, 10])], Watermarks::ascending(|&t: &i64| t));
    /// let last = times.key_by(|_| ()).dedup_last_per(millis(10)).collect();
    /// job.run()?;
    /// assert_eq!(last.take(), [9, 10]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn dedup_last_per(self, period: Duration) -> Stream<T, M>
    where
        M: Keeps<K, Stretches<T>, T>,
    {
        let shape = format!("a dedup that keeps the last per {} ms", period.as_millis());
        self.dedup_in_scope(shape, Scope::per(period).map(KeepLastIn))
    }

    /// A time to live is refused, since it could drop a key in the middle of its limit or period.
    fn dedup_in_scope<P: KeyedFunction<K, T>>(
        mut self,
        shape: String,
        function: Result<P, ConfigError>,
    ) -> Stream<P::Output, M>
    where
        M: Keeps<K, P::State, T>,
    {
        let function = match self.take_time_to_live().0 {
            Ok(None) => function,
            _ => Err(ConfigError::Invalid(format!("a time to live does not apply to {shape}"))),
        };
        self.function_stage("dedup", shape, function)
    }
}
