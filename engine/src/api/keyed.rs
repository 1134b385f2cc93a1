//! Streams that are grouped by key.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use weirline_operators::{
    BoxOperator, BroadcastView, ConfigError, Either, InTimeOrder, Key, Late, positive_millis_of,
    process::{Context, KeyedFunction, OnRecord, Process},
};

use super::Stream;
use crate::{
    KeyOf, Volatile,
    checkpoint::Keeps,
    graph::{Edge, NodeKind},
    runtime::{ByRef, Stage, TypedEdge},
};

impl<T: Send + 'static, M> Stream<T, M> {
    /// Groups records by a key. All those of one key go to the same worker.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let counts = times.key_by(|t| t % 2).window(AllTime).aggregate(Count);
    /// let counts = counts.ordered().map(|count| (count.key, count.value)).collect();
    /// job.run()?;
    /// assert_eq!(counts.take(), [(0, 1), (1, 2)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn key_by<K: Key, F: Fn(&T) -> K + Send + Sync + 'static>(
        self,
        key: F,
    ) -> KeyedStream<T, F, M> {
        KeyedStream::new(self, key)
    }

    /// As [`key_by`](Self::key_by), for a key such as a `String` that is a part of the record.
    /// It spares pre-aggregation a copy of the key for each record.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let visits = [("home".to_owned(), 1), ("home".to_owned(), 2)];
    /// let watermarks = Watermarks::ascending(|visit: &(String, i64)| visit.1);
    /// let by_page = job.read([source::collection(visits)], watermarks).key_by_ref(|v| &v.0);
    /// let counts = by_page.window(AllTime).aggregate(Count).collect();
    /// job.run()?;
    /// assert_eq!(counts.take()[0].value, 2);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn key_by_ref<K: Key, F: Fn(&T) -> &K + Send + Sync + 'static>(
        self,
        key: F,
    ) -> KeyedStream<T, ByRef<F, K>, M> {
        KeyedStream::new(self, ByRef(key, PhantomData))
    }
}

/// A stream grouped by the key that `F` gives. What is done to it next runs on workers of its own.
#[must_use = "a stream that nothing consumes is discarded"]
pub struct KeyedStream<T, F, M = Volatile> {
    pub(super) stream: Stream<T, M>,
    pub(super) key: F,
    /// The node and the edge of the late output, once it has been taken.
    late: Option<(usize, TypedEdge<Late<T>>)>,
    pub(super) in_time_order: bool,
    on_arrival: bool,
    /// Until an operator that can honour it takes it.
    time_to_live: Option<Duration>,
}

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    fn new(stream: Stream<T, M>, key: F) -> Self {
        Self {
            stream,
            key,
            late: None,
            in_time_order: false,
            on_arrival: false,
            time_to_live: None,
        }
    }

    /// Has the next operator take each key's records in order of time, and those of one time in the
    /// order of the canonical run. Each waits until the watermark reaches its time.
    ///
    /// A record behind the watermark has missed its turn. A keyed function or count window finds it
    /// late, and a window in time that is not closed adds it when it comes.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let watermarks = Watermarks::bounded(|&t: &i64| t, millis(5));
    /// let keyed = job.read([source::collection([3, 1, 2])], watermarks).key_by(|_| ());
    /// let lists = keyed.in_time_order().window(AllTime).apply(|times| times).collect();
    /// job.run()?;
    /// assert_eq!(lists.take()[0].value, [1, 2, 3]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn in_time_order(self) -> Self {
        Self { in_time_order: true, ..self }
    }

    /// Has the next operator take records as they arrive, and judge them by the watermark that it has
    /// then, as Flink does. So it does not wait for the slowest input, but its results may differ from
    /// run to run. [`Job::arrival_rule`](crate::Job::arrival_rule) does that for every stage.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let (busy, one) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// let (silent, other) = job.input(Watermarks::ascending(|&t: &i64| t));
    /// let keyed = one.union(other).key_by(|_| ()).on_arrival();
    /// let mut echoes = keyed.process_with(|t, _: &mut Option<()>, cx| cx.emit(t)).results();
    /// let running = job.spawn()?;
    /// busy.send(1)?;
    /// busy.send(2)?;
    /// assert_eq!((echoes.next(), echoes.next()), (Some(1), Some(2)));
    /// # busy.end();
    /// # silent.end();
    /// # running.join()?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn on_arrival(self) -> Self {
        Self { on_arrival: true, ..self }
    }

    /// Has the next operator drop a key's state once `time_to_live` of event time has passed since the
    /// key's latest record. A record that is later than that finds no state, even if the watermark has
    /// not got so far. Timers stay set. An operator whose state ends by itself refuses this.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 9, 50])], Watermarks::ascending(|&t: &i64| t));
    /// let keyed = times.key_by(|_| ()).time_to_live(millis(10));
    /// let previous = keyed.process_with(|t, last, cx| cx.emit(last.replace(t))).collect();
    /// job.run()?;
    /// assert_eq!(previous.take(), [None, Some(1), None]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self { time_to_live: Some(time_to_live), ..self }
    }

    /// The time to live in milliseconds, and what it adds to a stage's shape.
    pub(super) fn take_time_to_live(&mut self) -> (Result<Option<i64>, ConfigError>, String) {
        let Some(duration) = self.time_to_live.take() else { return (Ok(None), String::new()) };
        let words = format!(", with a time to live of {} ms", duration.as_millis());
        (positive_millis_of("the time to live", duration).map(Some), words)
    }

    /// The records that the next operator finds late. Without this they are only counted.
    /// Call it once, and for a join after [`connect`](Self::connect).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 20, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let mut keyed = times.key_by(|_| ());
    /// let late = keyed.late().collect();
    /// keyed.window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    /// job.run()?;
    /// assert_eq!(late.take(), [Late { record: 2, time: 2, watermark: 20 }]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn late(&mut self) -> Stream<Late<T>, M> {
        let node = self.stream.description.lock().graph.add("late", NodeKind::Late, Vec::new());
        let late = Stream::new(&self.stream.description, node);
        self.late = Some((node, late.edge.clone()));
        late
    }

    /// Runs a function with state and timers for each key. For side outputs, emit an enum and
    /// [`split`](Stream::split) the result.
    ///
    /// The function sees each key's records in the order of the canonical run, so it waits for the
    /// slowest input, unless it takes them [`on_arrival`](Self::on_arrival).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// struct RunningTotal;
    ///
    /// impl KeyedFunction<(), i64> for RunningTotal {
    ///     type State = i64;
    ///     type Output = i64;
    ///
    ///     fn on_record(&self, value: i64, total: &mut Option<i64>, cx: &mut Context<(), i64>) {
    ///         let total = total.get_or_insert(0);
    ///         *total += value;
    ///         cx.emit(*total);
    ///     }
    /// }
    ///
    /// let times = job.read([source::collection([1, 2, 3])], Watermarks::ascending(|&t: &i64| t));
    /// let totals = times.key_by(|_| ()).process(RunningTotal).collect();
    /// job.run()?;
    /// assert_eq!(totals.take(), [1, 3, 6]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn process<P: KeyedFunction<K, T>>(self, function: P) -> Stream<P::Output, M>
    where
        M: Keeps<K, P::State, T>,
    {
        self.function_stage("process", "process".into(), Ok(function))
    }

    /// As [`process`](Self::process), for a closure that takes each record with its key's state.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let times = job.read([source::collection([1, 3, 7])], Watermarks::ascending(|&t: &i64| t));
    /// let gaps = times.key_by(|_| ()).process_with(|time, previous, cx| {
    ///     if let Some(previous) = previous.replace(time) {
    ///         cx.emit(time - previous);
    ///     }
    /// });
    /// let gaps = gaps.collect();
    /// job.run()?;
    /// assert_eq!(gaps.take(), [2, 4]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn process_with<S: Send + 'static, O: Send + 'static>(
        self,
        on_record: impl Fn(T, &mut Option<S>, &mut Context<K, O>) + Send + Sync + 'static,
    ) -> Stream<O, M>
    where
        M: Keeps<K, S, T>,
    {
        self.process(OnRecord::new(on_record))
    }

    /// Runs `function`, or reports why it could not be made. `label` starts the stage's default name,
    /// and `shape` is all that its state depends on, in words.
    pub(super) fn function_stage<P: KeyedFunction<K, T>>(
        self,
        label: &'static str,
        shape: String,
        function: Result<P, ConfigError>,
    ) -> Stream<P::Output, M>
    where
        M: Keeps<K, P::State, T>,
    {
        self.function_stage_seeing(label, shape, function, || ())
    }

    /// As `function_stage`, where `broadcast` gives each worker's copy of what every key sees.
    pub(super) fn function_stage_seeing<V: BroadcastView, P: KeyedFunction<K, T, V::State>>(
        mut self,
        label: &'static str,
        shape: String,
        function: Result<P, ConfigError>,
        broadcast: impl Fn() -> V + Send + Sync + 'static,
    ) -> Stream<P::Output, M>
    where
        M: Keeps<K, P::State, T>,
    {
        let (function, in_time_order) = (function.map(Arc::new), self.in_time_order);
        let ((time_to_live, words), copy_state) = (self.take_time_to_live(), M::copier());
        let stage = Stage::new(label, M::codec(), move || {
            let process = Process::with_broadcast(function.clone()?, copy_state, broadcast());
            let process: BoxOperator<K, T, _, _> =
                Box::new(process.with_time_to_live(time_to_live.clone()?));
            Ok(if in_time_order { Box::new(InTimeOrder::new(process)) } else { process })
        });
        self.attach(Stage { shape: shape + &words, ..stage })
    }

    /// Merges two streams with keys of one type, keeping track of which side each record is from.
    /// Follow it with [`interval_join`](Self::interval_join) or another join, with a window and
    /// [`join`](crate::WindowedStream::join), or with any other keyed operator.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let left = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let right = job.read([source::collection([3])], Watermarks::ascending(|&t: &i64| t));
    /// let both = left.key_by(|_| ()).connect(right.key_by(|_| ()));
    /// let lefts = Sum::of(|side: &Either<i64, i64>| u64::from(side.is_left()));
    /// let counts = both.window(AllTime).aggregate((lefts, Count)).collect();
    /// job.run()?;
    /// assert_eq!(counts.take()[0].value, (2, 3));
    /// # Ok::<(), BoxError>(())
    /// ```
    #[allow(clippy::type_complexity)]
    pub fn connect<R: Send + 'static, G: KeyOf<R, Key = K>>(
        self,
        other: KeyedStream<R, G, M>,
    ) -> KeyedStream<Either<T, R>, impl KeyOf<Either<T, R>, Key = K> + use<T, K, F, M, R, G>, M>
    {
        if self.time_to_live.is_some()
            && other.time_to_live.is_some()
            && self.time_to_live != other.time_to_live
        {
            let problem = "connected streams share their state, and so one time to live";
            self.stream.description.lock().graph.refuse(ConfigError::Invalid(problem.into()));
        }
        let (left, right) = (self.key, other.key);
        let both = self.stream.map(Either::Left).union(other.stream.map(Either::Right));
        let keyed = both.key_by(move |record: &Either<T, R>| {
            record.as_ref().either(|l| left.key(l), |r| right.key(r))
        });
        KeyedStream {
            in_time_order: self.in_time_order || other.in_time_order,
            on_arrival: self.on_arrival || other.on_arrival,
            time_to_live: self.time_to_live.max(other.time_to_live),
            ..keyed
        }
    }

    pub(super) fn attach<S: Send + 'static, O: Send + 'static>(
        self,
        mut stage: Stage<K, T, S, O>,
    ) -> Stream<O, M> {
        if self.in_time_order {
            stage.shape += ", in time order";
        }
        if self.time_to_live.is_some() {
            let problem = format!("a time to live does not apply to {}", stage.shape);
            self.stream.description.lock().graph.refuse(ConfigError::Invalid(problem));
        }
        stage.always_waits |= self.in_time_order;
        stage.on_arrival = self.on_arrival;
        let (late_node, late) = self.late.unzip();
        let stage = Stage { late: late.unwrap_or_default(), ..stage };
        let results = self.stream.stage(stage, self.key);
        if let Some(node) = late_node {
            let edge = Edge::local(results.node);
            results.description.lock().graph.change(node, |late| late.inputs.push(edge));
        }
        results
    }
}

impl<T, F, M> fmt::Debug for KeyedStream<T, F, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedStream")
            .field("stream", &self.stream)
            .field("in_time_order", &self.in_time_order)
            .field("on_arrival", &self.on_arrival)
            .finish_non_exhaustive()
    }
}
