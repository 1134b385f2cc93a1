//! Aggregates with no window.

use std::{fmt, sync::Arc, time::Duration};

use weirline_operators::{
    Change, Key,
    aggregate::Aggregate,
    keyed::{Publish, Revision, RunningOptions, Update, running},
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, Site, Volatile, checkpoint::Keeps, runtime::Stage};

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    /// Aggregates all of each key's records so far, and brings that up to date at each multiple of
    /// `interval` in event time. The update at time B comes when the watermark reaches B, and covers
    /// the records before B. Only keys whose value has changed are updated.
    ///
    /// No record is late: one whose update has passed is in the next. Keys are kept for ever,
    /// unless they have a [`time_to_live`](Self::time_to_live).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = source::collection([1, 2, 45, 3]);
    /// let keyed = job.read([times], Watermarks::ascending(|&t: &i64| t)).key_by(|_| ());
    /// let counts = keyed.running(millis(10)).aggregate(Count);
    /// let counts = counts.map(|update| (update.as_of, update.value)).collect();
    /// job.run()?;
    /// assert_eq!(counts.take(), [(10, 2), (50, 4)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn running(self, interval: Duration) -> RunningStream<T, F, M> {
        RunningStream { keyed: self, interval }
    }
}

/// A keyed stream whose aggregate is brought up to date at an interval. See
/// [`KeyedStream::running`].
#[must_use = "a stream that nothing consumes is discarded"]
pub struct RunningStream<T, F, M = Volatile> {
    keyed: KeyedStream<T, F, M>,
    interval: Duration,
}

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> RunningStream<T, F, M> {
    /// Gives each new value of an aggregate, or of a tuple of them. It replaces the key's last one.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([3, 14])], Watermarks::ascending(|&t: &i64| t));
    /// let running = times.key_by(|_| 'k').running(millis(10));
    /// let least = running.aggregate(Min::of(|&t: &i64| t)).collect();
    /// job.run()?;
    /// assert_eq!(least.take(), [Update { key: 'k', as_of: 10, value: 3 }]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn aggregate<A>(self, aggregate: A) -> Stream<Update<K, A::Output>, M>
    where
        A: Aggregate<T, Output: PartialEq>,
        M: Keeps<K, A::State, T>,
    {
        self.attach(aggregate, |revision, out| Revision::as_update(revision, out))
    }

    /// Keeps a table of keys and values: each update retracts the old row and inserts the new one,
    /// so that a later stage can add them up with [`Net`](crate::Net). A key that expires, or whose
    /// own rows are all retracted, is only retracted.
    ///
    /// ```
    /// # use weirline::{*, Change::*};
    /// # let job = Job::new();
    /// let times = job.read([source::collection([3, 14])], Watermarks::ascending(|&t: &i64| t));
    /// let counts = times.key_by(|_| 'k').running(millis(10)).changes(Count).collect();
    /// job.run()?;
    /// assert_eq!(counts.take(), [Insert(('k', 1)), Retract(('k', 1)), Insert(('k', 2))]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn changes<A>(self, aggregate: A) -> Stream<Change<(K, A::Output)>, M>
    where
        A: Aggregate<T, Output: PartialEq>,
        M: Keeps<K, A::State, T>,
    {
        self.attach(aggregate, |revision, out| Revision::as_changes(revision, out))
    }

    /// As [`changes`](Self::changes), for an aggregate that gives a list, such as
    /// [`TopN`](crate::TopN). A row is a key, a rank from 1 and the value there, and only the ranks
    /// that differ are changed.
    ///
    /// ```
    /// # use weirline::{*, Change::*};
    /// # let job = Job::new();
    /// let bids = source::collection([(1, 90), (2, 50), (11, 70)]);
    /// let keyed = job.read([bids], Watermarks::ascending(|bid: &(i64, u32)| bid.0)).key_by(|_| ());
    /// let price = |bid: &(i64, u32)| bid.1;
    /// let best = keyed.running(millis(10)).ranked_changes(TopN::of(2, price, price)).collect();
    /// job.run()?;
    /// assert_eq!(best.take()[2..], [Retract(((), 2, 50)), Insert(((), 2, 70))]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn ranked_changes<A, V>(self, aggregate: A) -> Stream<Change<(K, usize, V)>, M>
    where
        A: Aggregate<T, Output = Vec<V>>,
        V: PartialEq + Send + 'static,
        M: Keeps<K, A::State, T>,
    {
        self.attach(aggregate, |revision, out| Revision::as_ranked_changes(revision, out))
    }

    fn attach<A, O: Send + 'static>(
        self,
        aggregate: A,
        publish: Publish<K, A::Output, O>,
    ) -> Stream<O, M>
    where
        A: Aggregate<T, Output: PartialEq>,
        M: Keeps<K, A::State, T>,
    {
        let Self { mut keyed, interval } = self;
        let ((time_to_live, words), in_time_order) =
            (keyed.take_time_to_live(), keyed.in_time_order);
        let (millis, settings) = (interval.as_millis(), aggregate.state_settings());
        let shape = format!("a running aggregate, updated every {millis} ms{words}{settings}");
        let aggregate = Arc::new(aggregate);
        let stage = Stage::new("running", M::codec(), move || {
            let options =
                RunningOptions { interval, time_to_live: time_to_live.clone()?, in_time_order };
            running(Arc::clone(&aggregate), options, publish)
        });
        keyed.attach(Stage { shape, site: Site::Aggregate, ..stage })
    }
}

impl<T, F, M> fmt::Debug for RunningStream<T, F, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningStream")
            .field("keyed", &self.keyed)
            .field("interval", &self.interval)
            .finish()
    }
}
