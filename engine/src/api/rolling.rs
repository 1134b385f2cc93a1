//! Rolling aggregates.

use std::{sync::Arc, time::Duration};

use weirline_operators::{
    ConfigError, Key,
    aggregate::Aggregate,
    positive_millis_of,
    window::{LatestRows, Rolling, RollingRows},
};

use super::{KeyedStream, Stream};
use crate::{KeyOf, checkpoint::Keeps, runtime::Stage};

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    /// Gives each record with the aggregate of its key's records in the `size` up to it:
    /// `(time - size, time]`, including all those of the same time.
    ///
    /// A result comes once the watermark is past its record's time. A record behind the watermark is late.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let watermarks = Watermarks::bounded(|&t: &i64| t, millis(5));
    /// let times = job.read([source::collection([4, 1, 4, 11])], watermarks);
    /// let recent = times.key_by(|_| ()).rolling(millis(10), Count).collect();
    /// job.run()?;
    /// assert_eq!(recent.take(), [(1, 1), (4, 3), (4, 3), (11, 3)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn rolling<A: Aggregate<T>>(self, size: Duration, aggregate: A) -> Stream<(T, A::Output), M>
    where
        M: Keeps<K, A::State, T>,
    {
        let shape = format!(
            "a rolling aggregate over {} ms{}",
            size.as_millis(),
            aggregate.state_settings()
        );
        let size = aggregate.check().and(positive_millis_of("the size of a rolling window", size));
        let (aggregate, in_time_order) = (Arc::new(aggregate), self.in_time_order);
        let stage = Stage::new("rolling", M::codec(), move || {
            Ok(Box::new(Rolling::new(size.clone()?, Arc::clone(&aggregate), in_time_order)))
        });
        self.attach(Stage { shape, always_waits: true, ..stage })
    }

    /// Gives each record with the aggregate of its key's last `rows` records, itself included. They are
    /// taken in the order of the canonical run, or [`in_time_order`](Self::in_time_order). A key's rows
    /// are kept until its [`time_to_live`](Self::time_to_live) is over, if it has one.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 4])], Watermarks::ascending(|&t: &i64| t));
    /// let sums = times.key_by(|_| ()).rolling_rows(2, Sum::of(|&t: &i64| t)).collect();
    /// job.run()?;
    /// assert_eq!(sums.take(), [(1, 1), (2, 3), (4, 6)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn rolling_rows<A: Aggregate<T>>(self, rows: u64, aggregate: A) -> Stream<(T, A::Output), M>
    where
        M: Keeps<K, LatestRows<A::State>, T>,
    {
        let shape = format!("a rolling aggregate over {rows} rows{}", aggregate.state_settings());
        let checked =
            ConfigError::check_count("the rows of a rolling window", rows, i64::MAX as u64);
        let function =
            aggregate.check().and(checked).map(|()| RollingRows { size: rows as i64, aggregate });
        self.function_stage("rolling", shape, function)
    }
}
