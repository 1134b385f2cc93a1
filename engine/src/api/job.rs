//! A job's settings and inputs.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use super::{
    Stream, Watermarks,
    description::{Description, SharedDescription},
};
use crate::{
    Checkpoints, Clock, ConfigError, Durable, Error, Graph, Input, Report, Running, Source,
    Volatile,
    graph::NodeKind,
    limits::MAX_PARTITIONS,
    runtime::{Settings, Strategy, source_threads},
    source,
};

/// A job being described. Any mistake in it is reported by [`spawn`](Self::spawn) or
/// [`run`](Self::run), before a thread starts.
///
/// `M` is [`Volatile`], or [`Durable`] once the job has [`checkpoints`](Job::checkpoints).
#[must_use = "a job does nothing until it is run or spawned"]
pub struct Job<M = Volatile> {
    description: SharedDescription,
    mode: PhantomData<fn() -> M>,
}

impl Default for Job {
    fn default() -> Self {
        Self { description: SharedDescription::default(), mode: PhantomData }
    }
}

impl Job {
    /// An empty job with the default settings.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new();
    /// assert_eq!(job.graph().to_string(), "");
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes checkpoints, and goes on from the latest one if there is any. The keys, states and
    /// records of every stage must then be `Clone`, `Serialize` and `Deserialize`.
    /// Call this before reading anything.
    ///
    /// ```
    /// # use weirline::*;
    /// # let dir = tempfile::tempdir()?;
    /// let job = Job::new().checkpoints(Checkpoints::in_dir(dir.path()));
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// times.for_each(drop);
    /// assert!(job.run()?.checkpoint.is_some());
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Job<Durable> {
        let mut description = self.description.lock();
        if !description.graph.nodes.is_empty() {
            let problem = "checkpoints must be set before the job reads anything";
            description.graph.refuse(ConfigError::Invalid(problem.into()));
        }
        description.settings.checkpoints = Some(checkpoints);
        Job { description: Arc::clone(&self.description), mode: PhantomData }
    }
}

impl<M> Job<M> {
    fn set(self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.description.lock().settings);
        self
    }

    /// The threads of each keyed stage. By default, one for each core.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().workers(3);
    /// # let times = job.read([source::collection(1..4)], Watermarks::ascending(|&t: &i64| t));
    /// # times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    /// assert_eq!(job.run()?.status.workers.len(), 3);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn workers(self, workers: usize) -> Self {
        self.set(|settings| settings.workers = workers)
    }

    /// The most threads that share the partitions of one stream. By default, one for each core.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().source_threads(1);
    /// let partitions = [[1, 2], [3, 4]].map(source::collection);
    /// job.read(partitions, Watermarks::ascending(|&t: &i64| t)).for_each(drop);
    /// let status = job.run()?.status;
    /// assert_eq!((status.partitions.len(), status.threads.len()), (2, 1));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn source_threads(self, threads: usize) -> Self {
        self.set(|settings| settings.source_threads = threads)
    }

    /// How many records fill a batch. By default 8,192, and fewer with more than 4 workers. What a
    /// source thread has pre-aggregated or partitioned for a window may go in larger batches.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().batch_size(1).pre_aggregate(false).workers(1);
    /// # let times = job.read([source::collection(1..4)], Watermarks::ascending(|&t: &i64| t));
    /// # times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    /// let channel = job.run()?.status.workers[0].channel;
    /// assert!(channel.batches >= channel.records);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn batch_size(self, records: usize) -> Self {
        self.set(|settings| settings.batch_size = Some(records))
    }

    /// The batches that a worker's channel holds before its senders wait. By default 16, or under
    /// immediate delivery, whose batches are mostly tiny, up to 8,192.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().channel_capacity(4);
    /// # let times = job.read([source::collection(1..4)], Watermarks::ascending(|&t: &i64| t));
    /// # times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    /// assert_eq!(job.run()?.status.workers[0].channel.capacity, 4);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn channel_capacity(self, batches: usize) -> Self {
        self.set(|settings| settings.channel_capacity = Some(batches))
    }

    /// How long a batch or watermark that is needed may wait for company. By default 2 ms.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().flush_interval(millis(20));
    /// let (input, times) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let mut counts = windows.aggregate(Count).results();
    /// let running = job.spawn()?;
    /// input.send(1)?;
    /// input.send(10)?;
    /// // The result comes without a full batch or the end of input.
    /// assert_eq!(counts.next().unwrap().value, 1);
    /// # input.end();
    /// # running.join()?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn flush_interval(self, interval: Duration) -> Self {
        self.set(|settings| settings.flush_interval = interval)
    }

    /// Whether records may become partial aggregates before the shuffle, while that pays. On by default.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().pre_aggregate(false).workers(1);
    /// # let times = job.read([source::collection(1..4)], Watermarks::ascending(|&t: &i64| t));
    /// # times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    /// // All three records reach the worker whole.
    /// assert_eq!(job.run()?.status.workers[0].channel.records, 3);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn pre_aggregate(self, allowed: bool) -> Self {
        self.set(|settings| settings.pre_aggregate = allowed)
    }

    /// Has every stage take records [on arrival](crate::KeyedStream::on_arrival), as Flink does. Fewer
    /// records may be late, but which ones, and their order, depend on the timing of threads.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().arrival_rule();
    /// let times = job.read([source::collection([1, 20, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let windows = times.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let counts = windows.aggregate(Count).collect();
    /// let late = job.run()?.late();
    /// // The 2 is either counted or late.
    /// assert_eq!(counts.take().iter().map(|count| count.value).sum::<u64>() + late, 3);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn arrival_rule(self) -> Self {
        self.set(|settings| settings.arrival_rule = true)
    }

    /// Replaces the clock.
    ///
    /// ```
    /// # use weirline::*;
    /// let job = Job::new().clock(ManualClock::at(25));
    /// let words = job.read([source::collection(["now"])], Watermarks::ingestion_time());
    /// let windows = words.key_by(|_| ()).window(Tumbling::of(millis(10)));
    /// let counts = windows.aggregate(Count).collect();
    /// job.run()?;
    /// assert_eq!(counts.take()[0].window, Window { start: 20, end: 30 });
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn clock(self, clock: impl Clock) -> Self {
        self.set(|settings| settings.clock = Arc::new(clock))
    }

    /// Reads a stream. Each source is one partition, with its own watermark generator.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let partitions = [vec![1, 5], vec![2, 3, 4]].map(source::collection);
    /// job.read(partitions, Watermarks::ascending(|&t: &i64| t)).for_each(drop);
    /// assert_eq!(job.run()?.records(), 5);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn read<S: Source>(
        &self,
        partitions: impl IntoIterator<Item = S>,
        watermarks: Watermarks<S::Record>,
    ) -> Stream<S::Record, M> {
        let partitions = partitions.into_iter().take(MAX_PARTITIONS as usize + 1);
        let sources: Vec<Box<dyn Source<Record = S::Record>>> =
            partitions.map(|source| Box::new(source) as _).collect();
        let (strategy, mut description) = (watermarks.check(), self.description.lock());
        let kind = NodeKind::Source {
            partitions: sources.len(),
            with_threads: sources.iter().filter(|source| source.has_thread()).count(),
            is_live: sources.iter().any(|source| source.is_live()),
            watermarks: strategy.as_ref().map(Strategy::kind).unwrap_or_default(),
        };
        let node = description.graph.add("source", kind, Vec::new());
        let stream = Stream::new(&self.description, node);
        match strategy {
            Ok(strategy) => {
                let threads = source_threads(sources, strategy, stream.edge.clone());
                description.threads.push((node, threads));
            }
            Err(error) => description.graph.refuse(error),
        }
        stream
    }

    /// Reads a stream of one partition that the program pushes records into.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let (input, times) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// let seen = times.collect();
    /// let running = job.spawn()?;
    /// input.send(7)?;
    /// input.end();
    /// running.join()?;
    /// assert_eq!(seen.take(), [7]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn input<T: Send + 'static>(&self, watermarks: Watermarks<T>) -> (Input<T>, Stream<T, M>) {
        let (input, source) = source::input();
        (input, self.read([source], watermarks))
    }

    /// The operators that have been added so far, and the edges between them.
    ///
    /// ```
    /// # use weirline::{Count, Job, Sessions, Watermarks, secs, source};
    /// let job = Job::new();
    /// job.read([source::collection([1, 2])], Watermarks::ascending(|&time: &i64| time))
    ///     .key_by(|time| time % 2)
    ///     .window(Sessions::with_gap(secs(1)))
    ///     .aggregate(Count)
    ///     .named("visits")
    ///     .for_each(drop);
    /// assert_eq!(job.graph().to_string(), "\
    /// source-0: 1 partition
    /// visits <- source-0 (by key): sessions with a gap of 1000 ms in event time, allowed lateness 0 ms
    /// callback-0 <- visits
    /// ");
    /// assert!(job.graph().to_dot().contains("0 -> 1 [label=\"by key\", style=bold]"));
    /// ```
    pub fn graph(&self) -> Graph {
        self.description.lock().graph.clone()
    }

    /// Starts the job.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let (_input, times) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// times.for_each(drop);
    /// let running = job.spawn()?;
    /// running.stop();
    /// assert_eq!(running.join()?.outcome, Outcome::Stopped);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn spawn(self) -> Result<Running, Error> {
        Description::start(&self.description)
    }

    /// Runs the job until its input ends.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// times.for_each(drop);
    /// let report = job.run()?;
    /// assert_eq!((report.outcome, report.records()), (Outcome::Ended, 3));
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn run(self) -> Result<Report, Error> {
        self.spawn()?.join()
    }
}

impl<M> fmt::Debug for Job<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.graph();
        let operators = Vec::from_iter(graph.nodes.iter().map(|node| &node.name));
        f.debug_struct("Job").field("operators", &operators).finish_non_exhaustive()
    }
}
