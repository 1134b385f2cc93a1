//! Steps with state for each thread, and steps over a whole batch.

use super::Stream;
use crate::{BoxError, runtime::steps};

impl<T: Send + 'static, M> Stream<T, M> {
    /// As [`try_map`](Self::try_map), with state for each thread, such as a buffer or a connection.
    ///
    /// `open` makes the state as the thread starts, and the thread drops it before the job is over.
    /// An error from either function fails the job. No checkpoint holds the state, and which records
    /// a thread gets differs from run to run, so results must not depend on those that it has seen.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// use std::fmt::Write;
    ///
    /// let times = job.read([source::collection([7, 1234])], Watermarks::ascending(|&t: &i64| t));
    /// let digits = times.map_with(
    ///     || Ok(String::new()),
    ///     |buffer, t| {
    ///         buffer.clear();
    ///         write!(buffer, "{t}")?;
    ///         Ok(buffer.len())
    ///     },
    /// );
    /// let digits = digits.collect();
    /// job.run()?;
    /// assert_eq!(digits.take(), [1, 4]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn map_with<S: Send + 'static, U: Send + 'static>(
        self,
        open: impl Fn() -> Result<S, BoxError> + Send + Sync + 'static,
        map: impl Fn(&mut S, T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        let step = steps::with_state(open, move |state, records, results| {
            for record in records.drain(..) {
                results.push(map(state, record)?);
            }
            Ok(())
        });
        self.transform_by_thread("map-with", step)
    }

    /// Maps a whole batch in one call, as for a bulk lookup. `map` gives one result for each record,
    /// in the same order, and each keeps its record's time. An error, or any other number of
    /// results, fails the job.
    ///
    /// A batch is what the thread has at hand, and is never empty. No record waits for one to fill.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// # fn fetch_names(ids: &[i64]) -> std::io::Result<Vec<String>> {
    /// #     Ok(ids.iter().map(|id| format!("user {id}")).collect())
    /// # }
    /// let ids = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let names = ids.map_batch(|ids| Ok(fetch_names(&ids)?)).collect();
    /// job.run()?;
    /// assert_eq!(names.take(), ["user 1", "user 2"]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn map_batch<U: Send + 'static>(
        self,
        map: impl Fn(Vec<T>) -> Result<Vec<U>, BoxError> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.map_batch_with(|| Ok(()), move |(), records| map(records))
    }

    /// As [`map_batch`](Self::map_batch), with state for each thread as in
    /// [`map_with`](Self::map_with).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// # struct Database;
    /// # impl Database {
    /// #     fn connect() -> std::io::Result<Self> { Ok(Self) }
    /// #     fn prices(&mut self, items: &[i64]) -> std::io::Result<Vec<i64>> {
    /// #         Ok(items.iter().map(|item| 100 * item).collect())
    /// #     }
    /// # }
    /// let items = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let priced = items.map_batch_with(
    ///     || Ok(Database::connect()?),
    ///     |database, items| {
    ///         let prices = database.prices(&items)?;
    ///         Ok(items.into_iter().zip(prices).collect())
    ///     },
    /// );
    /// let priced = priced.collect();
    /// job.run()?;
    /// assert_eq!(priced.take(), [(1, 100), (2, 200)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn map_batch_with<S: Send + 'static, U: Send + 'static>(
        self,
        open: impl Fn() -> Result<S, BoxError> + Send + Sync + 'static,
        map: impl Fn(&mut S, Vec<T>) -> Result<Vec<U>, BoxError> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        let step = steps::with_state(open, move |state, records, results| {
            // The step before this one fills the list again, and should not have to grow it.
            let batch = std::mem::replace(records, Vec::with_capacity(records.len()));
            *results = map(state, batch)?;
            Ok(())
        });
        self.transform_by_thread("map-batch", step)
    }
}
