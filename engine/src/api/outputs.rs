//! The ends of a stream: putting its records in order, and handing them to the program or a sink.

use std::sync::Arc;

use weirline_operators::{InResultOrder, OrderRequirement, PassThrough, window::Windowed};

use super::Stream;
use crate::{
    Sink,
    checkpoint::Keeps,
    gates::Gate,
    runtime::{Stage, steps},
    sink::{Collected, OutboxReader, Results, SinkConsumer, outbox},
};

impl<T: Send + 'static, M> Stream<T, M> {
    /// Gathers the stream on one thread, in the order of the canonical run. That makes the order of
    /// late or rejected records the same every time.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let partitions = [[1, 5, 6], [2, 3, 4]].map(source::collection);
    /// let times = job.read(partitions, Watermarks::ascending(|&t: &i64| t));
    /// let merged = times.in_read_order().collect();
    /// job.run()?;
    /// // Each next record is from the partition whose watermark is lowest.
    /// assert_eq!(merged.take(), [1, 2, 5, 3, 4, 6]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn in_read_order(self) -> Self
    where
        M: Keeps<(), (), T>,
    {
        let stage = Stage::new("read-order", M::codec(), || {
            Ok(Box::new(PassThrough(OrderRequirement::Canonical)))
        });
        self.stage(Stage { is_gathered: true, always_waits: true, ..stage }, |_: &_| ())
    }

    /// Has one thread produce the stream, in no particular order, unless one already does.
    pub(super) fn gather(self, label: &'static str) -> Self {
        if self.is_gathered {
            return self;
        }
        let stage =
            Stage::new(label, None, || Ok(Box::new(PassThrough(OrderRequirement::Arrival))));
        self.stage(Stage { is_gathered: true, holds_records: false, ..stage }, |_: &_| ())
    }

    /// Calls `consume` with each batch of records, on the threads that produce them.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let (sender, sums) = std::sync::mpsc::channel();
    /// times.for_each_batch(move |batch| sender.send(batch.iter().sum::<i64>()).unwrap());
    /// job.run()?;
    /// assert_eq!(sums.try_iter().sum::<i64>(), 6);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn for_each_batch(self, consume: impl Fn(&mut Vec<T>) + Send + Sync + 'static) {
        _ = self.transform("callback", steps::callback(consume));
    }

    /// Calls `consume` with each record, on the threads that produce them.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let (sender, seen) = std::sync::mpsc::channel();
    /// times.for_each(move |t| sender.send(t).unwrap());
    /// job.run()?;
    /// assert_eq!(Vec::from_iter(seen.try_iter()), [1, 2, 3]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn for_each(self, consume: impl Fn(T) + Send + Sync + 'static) {
        self.for_each_batch(move |batch| batch.drain(..).for_each(&consume));
    }

    /// Keeps every record in memory, to be taken when the job has run. A checkpoint holds those
    /// that have not been taken, and a restored job gives them first.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let all = times.collect();
    /// job.run()?;
    /// assert_eq!(all.take(), [1, 2, 3]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn collect(self) -> Collected<T>
    where
        M: Keeps<(), (), T>,
    {
        Collected(self.outbox("callback", None))
    }

    /// An iterator over the records. A checkpoint holds those that have not been read, and a
    /// restored job gives them first.
    ///
    /// The job waits while the iterator is some thousands of records behind, unless the reader is
    /// itself waiting for the job, as in [`run`](crate::Job::run). Then records gather in memory.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let results = times.results();
    /// let running = job.spawn()?;
    /// assert_eq!(Vec::from_iter(results), [1, 2, 3]);
    /// running.join()?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn results(self) -> Results<T>
    where
        M: Keeps<(), (), T>,
    {
        Results::new(self.outbox("results", Some(Gate::new())))
    }

    fn outbox(self, label: &'static str, gate: Option<Arc<Gate>>) -> OutboxReader<T>
    where
        M: Keeps<(), (), T>,
    {
        let node = self.add_step(label);
        let (reader, writer) = outbox(node, gate, M::codec());
        self.edge.connect(move |build, context| Ok(Box::new(writer.consumer(build, context)?)));
        reader
    }

    /// Writes the whole stream to `sink`, on one thread.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// use std::sync::mpsc::{Sender, channel};
    ///
    /// struct Forward(Sender<i64>);
    ///
    /// impl Sink<i64> for Forward {
    ///     fn write(&mut self, batch: &mut Vec<i64>) -> Result<(), SinkError> {
    ///         Ok(batch.drain(..).try_for_each(|t| self.0.send(t))?)
    ///     }
    /// }
    ///
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let (sender, written) = channel();
    /// times.sink(Forward(sender));
    /// job.run()?;
    /// assert_eq!(Vec::from_iter(written.try_iter()), [1, 2, 3]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn sink(self, sink: impl Sink<T>) {
        let gathered = self.gather("gather");
        let (node, mut sink) = (gathered.add_step("sink"), Some(sink));
        gathered.edge.connect(move |build, context| {
            let sink = sink.take().expect("one thread produces the stream");
            Ok(Box::new(SinkConsumer::new(sink, node, context.clone(), build.store.as_mut())?))
        });
    }
}

impl<K: Ord + Send + 'static, V: Send + 'static, M> Stream<Windowed<K, V>, M> {
    /// Gathers window results on one thread, in order of end, start and key. Early results and
    /// late updates come where they happen.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 11])], Watermarks::ascending(|&t: &i64| t));
    /// let counts = times.key_by(|t| t % 2).window(Tumbling::of(millis(10))).aggregate(Count);
    /// let order = counts.ordered().map(|count| (count.window.start, count.key)).collect();
    /// job.run()?;
    /// assert_eq!(order.take(), [(0, 0), (0, 1), (10, 1)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn ordered(self) -> Self
    where
        M: Keeps<(), (), Windowed<K, V>>,
    {
        let stage =
            Stage::new("result-order", M::codec(), || Ok(Box::new(InResultOrder::default())));
        self.stage(Stage { is_gathered: true, ..stage }, |_: &_| ())
    }
}
