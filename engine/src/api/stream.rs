//! Streams, and what can be done to one record at a time.

use std::{fmt, marker::PhantomData, sync::Arc};

use weirline_operators::{
    ConfigError, Either, InResultOrder, Key, OrderRequirement, PassThrough, window::Windowed,
};

use super::{KeyedStream, description::SharedDescription};
use crate::{
    BoxError, KeyOf, Sink, Volatile,
    checkpoint::Keeps,
    gates::Gate,
    graph::{Edge, Kind},
    runtime::{
        ByRef, Stage, TypedEdge,
        steps::{self, Divide, Transform},
    },
    sink::{Collected, OutboxReader, Results, SinkConsumer, outbox},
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
    is_gathered: bool,
    mode: PhantomData<fn() -> M>,
}

impl<T: Send + 'static, M> Stream<T, M> {
    pub(super) fn new(description: &SharedDescription, node: usize) -> Self {
        let (description, edge) = (Arc::clone(description), TypedEdge::default());
        Self { description, edge, node, is_gathered: false, mode: PhantomData }
    }

    /// Adds a step that takes this stream, and returns its node.
    fn add_step(&self, label: &'static str) -> usize {
        self.description.lock().graph.add(label, Kind::Step, vec![Edge::local(self.node)])
    }

    /// An output of the step `node`, which runs on the same threads as this stream.
    fn output<U: Send + 'static>(&self, node: usize) -> Stream<U, M> {
        Stream { is_gathered: self.is_gathered, ..Stream::new(&self.description, node) }
    }

    fn transform<U: Send + 'static>(
        self,
        label: &'static str,
        transform: impl Transform<T, U>,
    ) -> Stream<U, M> {
        let output = self.output(self.add_step(label));
        steps::connect_one(output.node, transform, &self.edge, output.edge.clone());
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
        let mut description = self.description.lock();
        let exchange = stage.needs().map_err(|error| description.graph.refuse(error)).ok();
        let (kind, edge) =
            (Kind::Stage { shape: stage.shape.clone() }, Edge { from: self.node, exchange });
        let node = description.graph.add(stage.label, kind, vec![edge]);
        let results = Stream { is_gathered: stage.is_gathered, ..self.output(node) };
        description
            .threads
            .insert(node, stage.connect(node, key, &self.edge, results.edge.clone()));
        results
    }

    /// Names the operator that produces this stream, in errors, the status and checkpoints.
    /// A named operator's state is still found after operators are added before it.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.description.lock().graph.change(self.node, |node| node.name = name.into());
        self
    }

    /// Gives the state of the operator that produces this stream a version, by default 0.
    /// A checkpoint of another version is restored only through a migration.
    pub fn version(self, version: u32) -> Self {
        self.description.lock().graph.change(self.node, |node| node.version = version);
        self
    }

    /// Makes one record of each. It keeps its time.
    pub fn map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", steps::map(map))
    }

    /// As [`map`](Self::map), but an error fails the job.
    pub fn try_map<U: Send + 'static, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", steps::try_map(map))
    }

    /// Keeps the records for which `keep` is true. The others have still moved the watermark.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.transform("filter", steps::filter(keep))
    }

    /// Makes any number of records of each. They keep its time.
    pub fn flat_map<I: IntoIterator<Item: Send + 'static>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item, M> {
        self.transform("flat-map", steps::flat_map(map))
    }

    /// Sends each record to one of two streams. This gives any operator side outputs.
    pub fn split<L: Send + 'static, R: Send + 'static>(
        self,
        side: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
    ) -> (Stream<L, M>, Stream<R, M>) {
        self.divide("split", steps::split(side))
    }

    /// As [`split`](Self::split), but the errors are counted as rejected.
    pub fn reject<U: Send + 'static, E: Send + 'static>(
        self,
        check: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> (Stream<U, M>, Stream<E, M>) {
        self.divide("reject", steps::reject(check))
    }

    /// Gives two consumers every record.
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.divide("fork", steps::fork())
    }

    /// Merges two streams of one job. The next stage takes the minimum watermark over both.
    pub fn union(self, other: Self) -> Self {
        let graph = &mut self.description.lock().graph;
        let mut inputs = vec![Edge::local(self.node)];
        if Arc::ptr_eq(&self.description, &other.description) {
            inputs.push(Edge::local(other.node));
        } else {
            graph.refuse(ConfigError::Invalid("streams of two jobs cannot meet".into()));
        }
        let union = Self::new(&self.description, graph.add("union", Kind::Step, inputs));
        for input in [&self, &other] {
            let edge = union.edge.clone();
            input.edge.connect(move |build, context| edge.consumer(build, context));
        }
        union
    }

    /// Groups records by a key. All those of one key go to the same worker.
    pub fn key_by<K: Key, F: Fn(&T) -> K + Send + Sync + 'static>(
        self,
        key: F,
    ) -> KeyedStream<T, F, M> {
        KeyedStream::new(self, key)
    }

    /// As [`key_by`](Self::key_by), for a key such as a `String` that is a part of the record.
    /// It spares pre-aggregation a copy of the key for each record.
    pub fn key_by_ref<K: Key, F: Fn(&T) -> &K + Send + Sync + 'static>(
        self,
        key: F,
    ) -> KeyedStream<T, ByRef<F, K>, M> {
        KeyedStream::new(self, ByRef(key, PhantomData))
    }

    /// Gathers the stream on one thread, in the order of the canonical run. That makes the order of
    /// late or rejected records the same every time.
    pub fn in_read_order(self) -> Self
    where
        M: Keeps<(), (), T>,
    {
        let stage = Stage::new("read-order", M::codec(), || {
            Ok(Box::new(PassThrough(OrderRequirement::Canonical)))
        });
        self.stage(Stage { is_gathered: true, ..stage }, |_: &_| ())
    }

    /// Calls `consume` with each batch of records, on the threads that produce them.
    pub fn for_each_batch(self, consume: impl Fn(&mut Vec<T>) + Send + Sync + 'static) {
        _ = self.transform("callback", steps::callback(consume));
    }

    /// Calls `consume` with each record, on the threads that produce them.
    pub fn for_each(self, consume: impl Fn(T) + Send + Sync + 'static) {
        self.for_each_batch(move |batch| batch.drain(..).for_each(&consume));
    }

    /// Keeps every record in memory, to be taken when the job has run. A checkpoint holds those
    /// that have not been taken, and a restored job gives them first.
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
    pub fn sink(self, sink: impl Sink<T>) {
        if !self.is_gathered {
            let stage =
                Stage::new("gather", None, || Ok(Box::new(PassThrough(OrderRequirement::Arrival))));
            let stage = Stage { is_gathered: true, holds_records: false, ..stage };
            return self.stage(stage, |_: &_| ()).sink(sink);
        }
        let (node, mut sink) = (self.add_step("sink"), Some(sink));
        self.edge.connect(move |build, context| {
            let sink = sink.take().expect("one thread produces the stream");
            Ok(Box::new(SinkConsumer::new(sink, node, context.clone(), build.store.as_mut())?))
        });
    }
}

impl<K: Ord + Send + 'static, V: Send + 'static, M> Stream<Windowed<K, V>, M> {
    /// Gathers window results on one thread, in order of end, start and key. Early results and
    /// late updates come where they happen.
    pub fn ordered(self) -> Self
    where
        M: Keeps<(), (), Windowed<K, V>>,
    {
        let stage =
            Stage::new("result-order", M::codec(), || Ok(Box::new(InResultOrder::default())));
        self.stage(Stage { is_gathered: true, ..stage }, |_: &_| ())
    }
}

impl<T, M> fmt::Debug for Stream<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let description = self.description.lock();
        let operator = description.graph.nodes.get(self.node).map_or("", |node| &node.name);
        f.debug_struct("Stream").field("operator", &operator).finish_non_exhaustive()
    }
}
