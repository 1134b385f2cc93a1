//! Joins of two connected streams.

use std::{sync::Arc, time::Duration};

use weirline_operators::{
    ConfigError, Either, Key,
    join::{AsOfJoin, Copiers, Interval, IntervalJoin, JoinKind},
    millis_of,
};

use super::{KeyedStream, Stream};
use crate::{
    KeyOf,
    checkpoint::{Copies, Keeps},
    runtime::Stage,
};

impl<L, R, K: Key, F, M> KeyedStream<Either<L, R>, F, M>
where
    L: Send + 'static,
    R: Send + 'static,
    F: KeyOf<Either<L, R>, Key = K>,
    M: Keeps<K, (), Either<L, R>> + Copies<L> + Copies<R>,
{
    /// Calls `join` for each left and right record of one key whose times differ, right minus left, by
    /// an amount in `interval`: an [`Interval`], or a range of milliseconds or durations.
    ///
    /// A pair comes out as its second record arrives, with the later of the two times. A record behind
    /// the watermark is late.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([10])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([12, 16])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let pairs = both.interval_join(0..=5, |&l, &r| (l, r)).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(10, 12)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn interval_join<O: Send + 'static>(
        self,
        interval: impl Into<Interval>,
        join: impl Fn(&L, &R) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.join_over(interval.into(), [false, false], move |l, r| join(present(l), present(r)))
    }

    /// As [`interval_join`](Self::interval_join), but a left record without a partner gives a result too.
    /// That comes once the watermark has passed the last time at which a partner could be, and has that
    /// time, or the record's own if that is later.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let orders = job.read([source::collection([10, 20])], Watermarks::ascending(|&t: &i64| t));
    /// let paid = job.read([source::collection([12])], Watermarks::ascending(|&t: &i64| t));
    /// let both = orders.key_by(|_| ()).connect(paid.key_by(|_| ()));
    /// let pairs = both.left_interval_join(millis(0)..=millis(5), |&l, r| (l, r.copied())).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(10, Some(12)), (20, None)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn left_interval_join<O: Send + 'static>(
        self,
        interval: impl Into<Interval>,
        join: impl Fn(&L, Option<&R>) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.join_over(interval.into(), [true, false], move |l, r| join(present(l), r))
    }

    /// As [`left_interval_join`](Self::left_interval_join), for right records without a partner.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([10])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([8, 30])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let near = Interval::within(millis(5));
    /// let pairs = both.right_interval_join(near, |l, &r| (l.copied(), r)).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(Some(10), 8), (None, 30)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn right_interval_join<O: Send + 'static>(
        self,
        interval: impl Into<Interval>,
        join: impl Fn(Option<&L>, &R) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.join_over(interval.into(), [false, true], move |l, r| join(l, present(r)))
    }

    /// As [`left_interval_join`](Self::left_interval_join), for records of either side without a
    /// partner. `join` always gets at least one record.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([10])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([30])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let pairs = both.full_interval_join(-5..=5, |l, r| (l.copied(), r.copied())).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(Some(10), None), (None, Some(30))]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn full_interval_join<O: Send + 'static>(
        self,
        interval: impl Into<Interval>,
        join: impl Fn(Option<&L>, Option<&R>) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.join_over(interval.into(), [true, true], join)
    }

    /// Calls `join` for each left and right record of one key, however far apart. All records are kept,
    /// and none is late.
    ///
    /// With a [`time_to_live`](Self::time_to_live), each is kept for that long after its own time. Then
    /// partners are at most that far apart, and a record that the watermark has passed by more is late.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([10, 900])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([70])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let pairs = both.time_to_live(millis(100)).join(|&l, &r| (l, r)).collect();
    /// job.run()?;
    /// assert_eq!(pairs.take(), [(10, 70)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn join<O: Send + 'static>(
        mut self,
        join: impl Fn(&L, &R) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        let (time_to_live, words) = self.take_time_to_live();
        let (shape, kind) = (format!("a join{words}"), time_to_live.map(JoinKind::TimeToLive));
        self.join_stage(shape, kind, move |l, r| join(present(l), present(r)))
    }

    fn join_over<O: Send + 'static>(
        self,
        interval: Interval,
        [keeps_left, keeps_right]: [bool; 2],
        join: impl Fn(Option<&L>, Option<&R>) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        let name = match (keeps_left, keeps_right) {
            (false, false) => "a join",
            (true, false) => "a left join",
            (false, true) => "a right join",
            (true, true) => "a full join",
        };
        let interval = interval.millis();
        let shape = interval.iter().map(|range| format!("{name} over {range:?} ms")).collect();
        let kind =
            interval.map(|interval| JoinKind::Interval { interval, keeps_left, keeps_right });
        self.join_stage(shape, kind, join)
    }

    fn join_stage<O: Send + 'static>(
        self,
        shape: String,
        kind: Result<JoinKind, ConfigError>,
        join: impl Fn(Option<&L>, Option<&R>) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        let (join, copiers) = (Arc::new(join), Self::copiers());
        let stage = Stage::new("join", M::codec(), move || {
            Ok(Box::new(IntervalJoin::new(kind.clone()?, Arc::clone(&join), copiers)))
        });
        self.attach(Stage { shape, ..stage })
    }

    /// Calls `join` for each left record with the latest right record of its key that is not after it,
    /// and at most `tolerance` before it. Of several with one time, that is the last in the canonical run.
    ///
    /// The result has the left record's time, and comes once the watermark is past that. A left record
    /// without a partner is counted as filtered, and any record behind the watermark is late. With no
    /// tolerance, each key's latest right record is kept for ever.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let trades = job.read([source::collection([1, 5, 9])], Watermarks::ascending(|&t: &i64| t));
    /// let quotes = job.read([source::collection([2, 5, 7])], Watermarks::ascending(|&t: &i64| t));
    /// let both = trades.key_by(|_| ()).connect(quotes.key_by(|_| ()));
    /// let priced = both.as_of_join(None, |trade, &quote| (trade, quote)).collect();
    /// job.run()?;
    /// assert_eq!(priced.take(), [(5, 5), (9, 7)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn as_of_join<O: Send + 'static>(
        self,
        tolerance: impl Into<Option<Duration>>,
        join: impl Fn(L, &R) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.latest_right_stage(tolerance.into(), move |left, right| Some(join(left, right?)))
    }

    /// As [`as_of_join`](Self::as_of_join), but a left record without a partner gives a result too.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let trades = job.read([source::collection([3, 9])], Watermarks::ascending(|&t: &i64| t));
    /// let quotes = job.read([source::collection([2])], Watermarks::ascending(|&t: &i64| t));
    /// let both = trades.key_by(|_| ()).connect(quotes.key_by(|_| ()));
    /// let priced = both.left_as_of_join(millis(5), |trade, quote| (trade, quote.copied())).collect();
    /// job.run()?;
    /// assert_eq!(priced.take(), [(3, Some(2)), (9, None)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn left_as_of_join<O: Send + 'static>(
        self,
        tolerance: impl Into<Option<Duration>>,
        join: impl Fn(L, Option<&R>) -> O + Send + Sync + 'static,
    ) -> Stream<O, M> {
        self.latest_right_stage(tolerance.into(), move |left, right| Some(join(left, right)))
    }

    fn latest_right_stage<O: Send + 'static>(
        self,
        tolerance: Option<Duration>,
        join: impl Fn(L, Option<&R>) -> Option<O> + Send + Sync + 'static,
    ) -> Stream<O, M> {
        let words = tolerance.map(|tolerance| format!(" within {} ms", tolerance.as_millis()));
        let shape = format!("an as-of join{}", words.unwrap_or_default());
        let tolerance =
            tolerance.map(|tolerance| millis_of("the tolerance", tolerance)).transpose();
        let (join, copiers) = (Arc::new(join), Self::copiers());
        let stage = Stage::new("as-of", M::codec(), move || {
            Ok(Box::new(AsOfJoin::new(tolerance.clone()?, Arc::clone(&join), copiers)))
        });
        self.attach(Stage { shape, always_waits: true, ..stage })
    }

    fn copiers() -> Option<Copiers<L, R>> {
        <M as Copies<L>>::copier().zip(<M as Copies<R>>::copier())
    }
}

#[inline(always)]
fn present<X>(record: Option<X>) -> X {
    record.expect("only an outer join gives a record without its partner")
}
