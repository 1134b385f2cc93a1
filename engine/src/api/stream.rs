//! Streams, and what can be done to one record at a time.

use std::{collections::BTreeSet, marker::PhantomData, sync::Arc};

use weirline_operators::{
    ConfigError, Either, InResultOrder, Intake, Key, Relay, window::Windowed,
};

use super::{
    KeyedStream,
    lineage::Lineage,
    plan::{Port, SharedPlan},
    stage::Stage,
};
use crate::{
    BoxError, Sink, Site, Volatile,
    checkpoint::Keeps,
    error::Blame,
    gates::Gate,
    runtime::{BoxOutlet, ByRef, Chunk, Node, Seat, Split, Transform},
    sink::{Collected, OutboxReader, Results, SinkOutlet, outbox},
    status::{Activity, Counters},
};

/// Records of type `T`, each with an event time. Functions given to a stream run on the threads
/// that produce it. A stream that nothing consumes is discarded.
#[must_use = "a stream that nothing consumes is discarded"]
pub struct Stream<T, M = Volatile> {
    pub(super) plan: SharedPlan,
    pub(super) port: Port<T>,
    /// The operator that produces it.
    pub(super) node: usize,
    /// The sources that it stems from.
    pub(super) reads: BTreeSet<usize>,
    /// Whether one thread produces all of it.
    pub(super) single: bool,
    pub(super) mode: PhantomData<fn() -> M>,
}

/// What one thread's instance of a step works with.
struct Step {
    seat: Seat,
    counters: Arc<Counters>,
    blame: Blame,
    lineage: Lineage,
}

impl Step {
    fn new(seat: &Seat, node: usize) -> Self {
        Self {
            seat: seat.clone(),
            counters: seat.counters(node),
            blame: Blame::new(Site::Function, node),
            lineage: Lineage::default(),
        }
    }
}

impl<T: Send + 'static, M> Stream<T, M> {
    pub(super) fn new(
        plan: SharedPlan,
        port: Port<T>,
        node: usize,
        reads: BTreeSet<usize>,
    ) -> Self {
        Self { plan, port, node, reads, single: false, mode: PhantomData }
    }

    /// Another stream from the same threads.
    pub(super) fn sibling<U: Send + 'static>(&self, node: usize) -> Stream<U, M> {
        let stream = Stream::new(Arc::clone(&self.plan), Port::default(), node, self.reads.clone());
        Stream { single: self.single, ..stream }
    }

    /// Names the operator that produces this stream, in errors, the status and checkpoints.
    /// A named operator's state is still found after operators are added before it.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.describe(|node| node.name = name.into())
    }

    /// Gives the state of the operator that produces this stream a version, by default 0.
    /// A checkpoint of another version is restored only through a migration.
    pub fn version(self, version: u32) -> Self {
        self.describe(|node| node.version = version)
    }

    fn describe(self, change: impl FnOnce(&mut Node)) -> Self {
        // There are no nodes once the job has started.
        self.plan.lock().nodes.get_mut(self.node).map(change);
        self
    }

    fn transform<U: Send + 'static>(
        self,
        kind: &str,
        step: impl Fn(&Step, &mut Chunk<T>, &mut Chunk<U>, &mut BoxOutlet<U>) + Send + Sync + 'static,
    ) -> Stream<U, M> {
        let node = self.plan.lock().node(kind);
        let (output, step) = (self.sibling(node), Arc::new(step));
        let port = output.port.clone();
        self.port.connect(move |build, seat| {
            let (step, this) = (Arc::clone(&step), Step::new(seat, node));
            let step = move |from: &mut Chunk<T>, to: &mut Chunk<U>, next: &mut BoxOutlet<U>| {
                this.counters.take(from.len());
                this.blame.run(|| step(&this, from, to, next));
                this.counters.emitted.add(to.len());
            };
            Ok(Box::new(Transform {
                step,
                chunk: Chunk::default(),
                next: port.outlet(build, seat)?,
            }))
        });
        output
    }

    fn divide<L: Send + 'static, R: Send + 'static>(
        self,
        kind: &str,
        step: impl Fn(&Step, &mut Chunk<T>, &mut Chunk<L>, &mut Chunk<R>) + Send + Sync + 'static,
    ) -> (Stream<L, M>, Stream<R, M>) {
        let node = self.plan.lock().node(kind);
        let (left, right, step) = (self.sibling(node), self.sibling(node), Arc::new(step));
        let ports = (left.port.clone(), right.port.clone());
        self.port.connect(move |build, seat| {
            let (step, this) = (Arc::clone(&step), Step::new(seat, node));
            let step = move |from: &mut Chunk<T>, left: &mut Chunk<L>, right: &mut Chunk<R>| {
                this.counters.take(from.len());
                this.blame.run(|| step(&this, from, left, right));
                this.counters.emitted.add(left.len() + right.len());
            };
            let left = (Chunk::default(), ports.0.outlet(build, seat)?);
            Ok(Box::new(Split {
                step,
                left,
                right: (Chunk::default(), ports.1.outlet(build, seat)?),
            }))
        });
        (left, right)
    }

    /// Makes one record of each. It keeps its time.
    pub fn map<U: Send + 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", move |_, from, to, _| {
            to.records.extend(from.records.drain(..).map(&map));
            from.pass_times(to);
        })
    }

    /// As [`map`](Self::map), but an error fails the job.
    pub fn try_map<U: Send + 'static, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U, M> {
        self.transform("map", move |step, from, to, _| {
            let mapped = from
                .records
                .drain(..)
                .try_for_each(|record| map(record).map(|u| to.records.push(u)));
            from.pass_times(to);
            if let Err(error) = mapped {
                step.seat.control.fail(step.blame, error);
                to.clear();
            }
        })
    }

    /// Keeps the records for which `keep` is true. The others have still moved the watermark.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.transform("filter", move |step, from, to, _| {
            let before = from.len();
            from.drain(|record, time, place| {
                if keep(&record) {
                    to.push(record, time, place);
                }
            });
            step.counters.filtered.add(before - to.len());
        })
    }

    /// Makes any number of records of each. They keep its time.
    pub fn flat_map<I: IntoIterator<Item: Send + 'static>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item, M> {
        self.transform("flat-map", move |step, from, to, next| {
            from.drain(|record, time, place| {
                let mut made = 0;
                for record in map(record) {
                    to.push(
                        record,
                        time,
                        place.map(|place| step.lineage.child(place, made as u32)),
                    );
                    made += 1_usize;
                    if to.len() >= Chunk::<T>::FULL {
                        step.counters.emitted.add(to.len());
                        next.push(to);
                        if step.seat.control.is_halted() {
                            break;
                        }
                    }
                }
                step.counters.filtered.add(usize::from(made == 0));
            });
        })
    }

    /// Sends each record to one of two streams. This gives any operator side outputs.
    pub fn split<L: Send + 'static, R: Send + 'static>(
        self,
        side: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
    ) -> (Stream<L, M>, Stream<R, M>) {
        self.divide("split", move |_, from, left, right| sort(from, left, right, &side))
    }

    /// As [`split`](Self::split), but the errors are counted as rejected.
    pub fn reject<U: Send + 'static, E: Send + 'static>(
        self,
        check: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> (Stream<U, M>, Stream<E, M>) {
        self.divide("reject", move |step, from, good, bad| {
            sort(from, bad, good, |record| check(record).into());
            step.counters.rejected.add(bad.len());
        })
    }

    /// Gives two consumers every record.
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.divide("fork", |step, from, first, second| {
            from.drain(|record, time, place| {
                first.push(record.clone(), time, place.map(|place| step.lineage.child(place, 0)));
                second.push(record, time, place.map(|place| step.lineage.child(place, 1)));
            });
        })
    }

    /// Merges two streams of one job. The next stage takes the minimum watermark over both.
    pub fn union(self, other: Self) -> Self {
        let mut plan = self.plan.lock();
        if !Arc::ptr_eq(&self.plan, &other.plan) {
            plan.check::<()>(Err(ConfigError::Invalid("streams of two jobs cannot meet".into())));
        }
        let (node, reads) = (plan.node("union"), &self.reads | &other.reads);
        let union = Self::new(Arc::clone(&self.plan), Port::default(), node, reads);
        for input in [&self, &other] {
            let port = union.port.clone();
            input.port.connect(move |build, seat| port.outlet(build, seat));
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
        let stage = Stage::new("read-order", M::codec(), || Ok(Box::new(Relay(Intake::Canonical))));
        Stage { single: true, ..stage }.attach(self, |_: &_| ())
    }

    /// Calls `consume` with each batch of records, on the threads that produce them.
    pub fn for_each_batch(self, consume: impl Fn(&mut Vec<T>) + Send + Sync + 'static) {
        _ = self.transform::<()>("callback", move |step, from, _, _| {
            if !step.seat.control.is_halted() {
                let blame = Blame { site: Site::Sink, ..step.blame };
                step.seat.spend(Activity::InSink, || blame.run(|| consume(&mut from.records)));
            }
            from.clear();
        });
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

    fn outbox(self, kind: &str, gate: Option<Arc<Gate>>) -> OutboxReader<T>
    where
        M: Keeps<(), (), T>,
    {
        let node = self.plan.lock().node(kind);
        let (reader, writer) = outbox(node, gate, M::codec());
        self.port.connect(move |build, seat| Ok(Box::new(writer.outlet(build, seat)?)));
        reader
    }

    /// Writes the whole stream to `sink`, on one thread.
    pub fn sink(self, sink: impl Sink<T>) {
        if !self.single {
            let stage = Stage::new("gather", None, || Ok(Box::new(Relay(Intake::Arrival))));
            return Stage { single: true, holds: false, ..stage }
                .attach(self, |_: &_| ())
                .sink(sink);
        }
        let (node, mut sink) = (self.plan.lock().node("sink"), Some(sink));
        self.port.connect(move |build, seat| {
            let sink = sink.take().expect("one thread produces the stream");
            Ok(Box::new(SinkOutlet::new(sink, node, seat.clone(), build.archive.as_mut())?))
        });
    }
}

fn sort<T, L, R>(
    from: &mut Chunk<T>,
    left: &mut Chunk<L>,
    right: &mut Chunk<R>,
    side: impl Fn(T) -> Either<L, R>,
) {
    from.drain(|record, time, place| match side(record) {
        Either::Left(record) => left.push(record, time, place),
        Either::Right(record) => right.push(record, time, place),
    });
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
        Stage { single: true, ..stage }.attach(self, |_: &_| ())
    }
}
