//! Streams, and what can be done to one record at a time.

use std::{fmt, marker::PhantomData, sync::Arc};

use weirline_operators::{ConfigError, Either, Key};

use super::description::SharedDescription;
use crate::{
    BoxError, KeyOf, Volatile,
    graph::{Edge, NodeKind},
    runtime::{
        Stage, TypedEdge,
        steps::{self, Divide, ThreadTransform, Transform},
    },
};

/// Records of type `T`, each with an event time. Functions given to a stream run on the threads
/// that produce it. A stream that nothing consumes is discarded.
#[must_use = "a stream that nothing consumes is discarded"]
pub struct Stream<T, M = Volatile> {
    pub(super) description: SharedDescription,
    pub(super) edge: TypedEdge<T>,
    /// The operator that produces it.
    pub(super) node: usize,
    /// Whether one thread produces all of it.
    pub(super) is_gathered: bool,
    mode: PhantomData<fn() -> M>,
}

impl<T: Send + 'static, M> Stream<T, M> {
    pub(super) fn new(description: &SharedDescription, node: usize) -> Self {
        let (description, edge) = (Arc::clone(description), TypedEdge::default());
        Self { description, edge, node, is_gathered: false, mode: PhantomData }
    }

    /// Adds a step that takes this stream, and returns its node.
    pub(super) fn add_step(&self, label: &'static str) -> usize {
        self.description.lock().graph.add(label, NodeKind::Step, vec![Edge::local(self.node)])
    }

    /// An output of the step `node`, which runs on the same threads as this stream.
    pub(super) fn output<U: Send + 'static>(&self, node: usize) -> Stream<U, M> {
        Stream { is_gathered: self.is_gathered, ..Stream::new(&self.description, node) }
    }

    pub(super) fn transform<U: Send + 'static>(
        self,
        label: &'static str,
        transform: impl Transform<T, U>,
    ) -> Stream<U, M> {
        let transform = Arc::new(transform);
        self.transform_by_thread(label, move || Arc::clone(&transform))
    }

    /// As `transform`, where each thread has an `instance` of its own.
    pub(super) fn transform_by_thread<U: Send + 'static, F: ThreadTransform<T, U>>(
        self,
        label: &'static str,
        instance: impl Fn() -> F + Send + 'static,
    ) -> Stream<U, M> {
        let output = self.output(self.add_step(label));
        steps::connect_one(output.node, instance, &self.edge, output.edge.clone());
        output
    }

    fn divide<L: Send + 'static, R: Send + 'static>(
        self,
        label: &'static str,
        divide: impl Divide<T, L, R>,
    ) -> (Stream<L, M>, Stream<R, M>) {
        let node = self.add_step(label);
        let (left, right) = (self.output(node), self.output(node));
        steps::connect_two(node, divide, &self.edge, (left.edge.clone(), right.edge.clone()));
        (left, right)
    }

    /// Feeds `stage` this stream, shuffled by `key`, and returns its results.
    pub(super) fn stage<K: Key, S: Send + 'static, O: Send + 'static>(
        self,
        stage: Stage<K, T, S, O>,
        key: impl KeyOf<T, Key = K>,
    ) -> Stream<O, M> {
        let node = self.description.lock().graph.add_stage(
            stage.label,
            &stage.shape,
            self.node,
            stage.needs(),
        );
        let results = Stream { is_gathered: stage.is_gathered, ..self.output(node) };
        let threads = stage.connect(node, key, &self.edge, results.edge.clone());
        self.description.lock().threads.push((node, threads));
        results
    }

    /// Names the operator that produces this stream, in errors, the status and checkpoints.
    /// A named operator's state is still found after operators are added before it.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// times.filter(|t| t % 2 == 1).named("odd").for_each(drop);
    /// assert_eq!(job.run()?.counts("odd").unwrap().filtered, 1);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn named(self, name: impl Into<String>) -> Self {
        self.description.lock().graph.change(self.node, |node| node.name = name.into());
        self
    }

    /// Gives the state of the operator that produces this stream a version, by default 0.
    /// A checkpoint of another version is restored only through a migration.
    ///
    /// ```
    /// # use weirline::*;
    /// # let dir = tempfile::tempdir()?;
    /// let job = Job::new().checkpoints(Checkpoints::in_dir(dir.path()));
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    /// counts.named("counts").version(2).for_each(drop);
    /// job.run()?;
    /// assert_eq!(Checkpoints::in_dir(dir.path()).stored_version("counts")?, Some(2));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn version(self, version: u32) -> Self {
        self.description.lock().graph.change(self.node, |node| node.version = version);
        self
    }

    /// Makes one record of each. It keeps its time.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let doubled = times.map(|t| 2 * t).collect();
    /// job.run()?;
    /// assert_eq!(doubled.take(), [2, 4, 6]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", steps::map(map))
    }

    /// As [`map`](Self::map), but an error fails the job.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 300])], Watermarks::ascending(|&t: &i64| t));
    /// times.try_map(u8::try_from).for_each(drop);
    /// assert!(matches!(job.run(), Err(Error::Failed { .. })));
    /// ```
    pub fn try_map<U: Send + 'static, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", steps::try_map(map))
    }

    /// Keeps the records for which `keep` is true. The others have still moved the watermark.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let odd = times.filter(|t| t % 2 == 1).collect();
    /// job.run()?;
    /// assert_eq!(odd.take(), [1, 3]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.transform("filter", steps::filter(keep))
    }

    /// Makes one record or none of each. It keeps its time.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 300])], Watermarks::ascending(|&t: &i64| t));
    /// let bytes = times.filter_map(|t| u8::try_from(t).ok()).collect();
    /// job.run()?;
    /// assert_eq!(bytes.take(), [1]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn filter_map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("filter-map", steps::filter_map(map))
    }

    /// Puts each record's event time before it, for the next step to see.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().clock(ManualClock::at(25));
    /// let words = job.read([source::collection(["now"])], Watermarks::ingestion_time());
    /// let lines = words.with_time().map(|(time, word)| format!("{time}: {word}")).collect();
    /// job.run()?;
    /// assert_eq!(lines.take(), ["25: now"]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn with_time(self) -> Stream<(i64, T), M> {
        self.transform("with-time", steps::with_time())
    }

    /// Makes any number of records of each. They keep its time.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let both = times.flat_map(|t| [t, -t]).collect();
    /// job.run()?;
    /// assert_eq!(both.take(), [1, -1, 2, -2]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn flat_map<I: IntoIterator<Item: Send + 'static>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item, M> {
        self.transform("flat-map", steps::flat_map(map))
    }

    /// Sends each record to one of two streams. This gives any operator side outputs.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let side = |t| if t < 3 { Either::Left(t) } else { Either::Right(format!("{t}!")) };
    /// let (small, large) = times.split(side);
    /// let (small, large) = (small.collect(), large.collect());
    /// job.run()?;
    /// assert_eq!(small.take(), [1, 2]);
    /// assert_eq!(large.take(), ["3!"]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn split<L: Send + 'static, R: Send + 'static>(
        self,
        side: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
    ) -> (Stream<L, M>, Stream<R, M>) {
        self.divide("split", steps::split(side))
    }

    /// As [`split`](Self::split), but the errors are counted as rejected.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 300])], Watermarks::ascending(|&t: &i64| t));
    /// let (bytes, errors) = times.reject(u8::try_from);
    /// let (bytes, errors) = (bytes.collect(), errors.collect());
    /// job.run()?;
    /// assert_eq!((bytes.take(), errors.take().len()), (vec![1], 1));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn reject<U: Send + 'static, E: Send + 'static>(
        self,
        check: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> (Stream<U, M>, Stream<E, M>) {
        self.divide("reject", steps::reject(check))
    }

    /// Gives two consumers every record.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let (one, other) = times.fork();
    /// let (same, negated) = (one.collect(), other.map(|t| -t).collect());
    /// job.run()?;
    /// assert_eq!((same.take(), negated.take()), (vec![1, 2], vec![-1, -2]));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.divide("fork", steps::fork())
    }

    /// Merges two streams of one job. The next stage takes the minimum watermark over both.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let odd = job.read([source::collection([1, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let even = job.read([source::collection([2])], Watermarks::ascending(|&t: &i64| t));
    /// let all = odd.union(even).collect();
    /// job.run()?;
    /// assert_eq!(all.take().iter().sum::<i64>(), 6);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn union(self, other: Self) -> Self {
        let graph = &mut self.description.lock().graph;
        let mut inputs = vec![Edge::local(self.node)];
        if Arc::ptr_eq(&self.description, &other.description) {
            inputs.push(Edge::local(other.node));
        } else {
            graph.refuse(ConfigError::Invalid("streams of two jobs cannot meet".into()));
        }
        let union = Self::new(&self.description, graph.add("union", NodeKind::Step, inputs));
        for input in [&self, &other] {
            let edge = union.edge.clone();
            input.edge.connect(move |build, context| edge.consumer(build, context));
        }
        union
    }
}

impl<T, M> fmt::Debug for Stream<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let description = self.description.lock();
        let operator = description.graph.nodes.get(self.node).map_or("", |node| &node.name);
        f.debug_struct("Stream").field("operator", &operator).finish_non_exhaustive()
    }
}
