//! Rules or reference data that every key sees.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use weirline_operators::{
    BroadcastState, ConfigError, Key, Late,
    process::{Context, KeyedFunction, OnRecord},
};

use super::{KeyedStream, Stream};
use crate::{
    KeyOf, Volatile,
    checkpoint::Keeps,
    graph::{Edge, Node, NodeKind},
    runtime::BroadcastNode,
};

/// A state `B` that every key of one stage sees, and the stream of updates `U` that builds it: see
/// [`Stream::broadcast`].
#[must_use = "a job with a broadcast that no keyed function takes is refused"]
pub struct Broadcast<B, U, M = Volatile> {
    /// Gathered on one thread.
    updates: Stream<U, M>,
    node: BroadcastNode<B, U>,
}

impl<U: Clone + Send + Sync + 'static, M> Stream<U, M> {
    /// Makes these records the updates of a state that every key sees, such as a set of rules. It
    /// starts as `initial`, and each worker has a copy, to which it `apply`s every update. Give it to
    /// [`enrich`](KeyedStream::enrich) or [`process_broadcast`](KeyedStream::process_broadcast).
    ///
    /// An update applies from its own time on: a record or timer at time t sees just the updates up
    /// to t. So the stage takes its records [in time order](KeyedStream::in_time_order), once the
    /// updates' watermark is past them, and a record or update behind its own watermark is late.
    /// For updates that are rare, see [`on_arrival`](Broadcast::on_arrival).
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// let by_time = || Watermarks::ascending(|&(time, _): &(i64, u32)| time);
    /// let limits = job.read([source::collection([(0, 100), (20, 50)])], by_time());
    /// let limit = limits.broadcast(u32::MAX, |limit, (_, new)| *limit = new);
    /// let payments = job.read([source::collection([(10, 70), (20, 70)])], by_time());
    /// let checked = payments.key_by(|it| it.0).enrich(limit, |(_, sum), &limit| sum <= limit);
    /// let checked = checked.collect();
    /// job.run()?;
    /// assert_eq!(checked.take(), [true, false]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn broadcast<B: Clone + Send + Sync + 'static>(
        self,
        initial: B,
        apply: impl Fn(&mut B, U) + Send + Sync + 'static,
    ) -> Broadcast<B, U, M>
    where
        M: Keeps<(), B, U>,
    {
        let updates = self.gather("updates");
        let (kind, inputs) =
            (NodeKind::Broadcast { on_arrival: false }, vec![Edge::local(updates.node)]);
        let node = BroadcastNode {
            node: updates.description.lock().graph.add("broadcast", kind, inputs),
            on_arrival: false,
            initial: Arc::new(Mutex::new(BroadcastState::new(initial, apply))),
            codec: M::codec(),
            late: None,
        };
        Broadcast { updates, node }
    }

    /// A [`broadcast`](Self::broadcast) of a table that holds the latest row for each `id`.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// // A table without watermarks is read to its end before any record goes on.
    /// let rates = [("EUR", 110), ("GBP", 130)];
    /// let rates = job.read([source::collection(rates)], Watermarks::at_end(|_| 0));
    /// let orders = [(1, "GBP"), (2, "XXX")];
    /// let cents = job
    ///     .read([source::collection(orders)], Watermarks::ascending(|order: &(i64, _)| order.0))
    ///     .key_by(|order| order.0)
    ///     .enrich(rates.broadcast_table(|rate| rate.0), |order, rates| Some(rates.get(order.1)?.1))
    ///     .collect();
    /// job.run()?;
    /// assert_eq!(cents.take(), [Some(130), None]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn broadcast_table<I: Ord + Clone + Send + Sync + 'static>(
        self,
        id: impl Fn(&U) -> I + Send + Sync + 'static,
    ) -> Broadcast<BTreeMap<I, U>, U, M>
    where
        M: Keeps<(), BTreeMap<I, U>, U>,
    {
        self.broadcast(BTreeMap::new(), move |table, row| _ = table.insert(id(&row), row))
    }
}

impl<B, U: Send + 'static, M> Broadcast<B, U, M> {
    /// Applies each update as it arrives, whatever its time. The updates then hold nothing back and
    /// are never late, but which records see one depends on the timing of threads, and the first
    /// records may see none.
    ///
    /// The stage ends when its records do. A source that feeds nothing but such broadcasts is stopped
    /// once all others have ended.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// let (_bans, banned) = job.input(Watermarks::at_end(|_: &i64| 0));
    /// let banned = banned.broadcast_table(|&user| user).on_arrival();
    /// let users = job.read([source::collection([1, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let allowed = users.key_by(|&user| user).enrich(banned, |user, all| !all.contains_key(&user));
    /// let allowed = allowed.collect();
    /// // No ban ever comes, and that input never ends.
    /// job.run()?;
    /// assert_eq!(allowed.take(), [true, true]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn on_arrival(mut self) -> Self {
        self.node.on_arrival = true;
        self.change(|node| node.kind = NodeKind::Broadcast { on_arrival: true })
    }

    /// The updates that were behind their watermark, and so were not applied. Without this they are
    /// only counted. Call it once.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// let updates = job.read([source::collection([20, 2])], Watermarks::ascending(|&t: &i64| t));
    /// let mut table = updates.broadcast_table(|&t| t);
    /// let late = table.late().collect();
    /// # let times = job.read([source::collection([1])], Watermarks::ascending(|&t: &i64| t));
    /// times.key_by(|&t| t).enrich(table, |t, _| t).for_each(drop);
    /// job.run()?;
    /// assert_eq!(late.take(), [Late { record: 2, time: 2, watermark: 20 }]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn late(&mut self) -> Stream<Late<U>, M> {
        let description = &self.updates.description;
        if self.node.late.is_some() {
            let problem = "the late output of a broadcast can be taken only once";
            description.lock().graph.refuse(ConfigError::Invalid(problem.into()));
        }
        let inputs = vec![Edge::local(self.node.node)];
        let node = description.lock().graph.add("late-updates", NodeKind::Step, inputs);
        let late = self.updates.output(node);
        self.node.late = Some(late.edge.clone());
        late
    }

    /// As [`Stream::named`].
    pub fn named(self, name: impl Into<String>) -> Self {
        self.change(|node| node.name = name.into())
    }

    /// As [`Stream::version`]. In a migration the key is `()`, and the records are the updates.
    pub fn version(self, version: u32) -> Self {
        self.change(|node| node.version = version)
    }

    fn change(self, change: impl FnOnce(&mut Node)) -> Self {
        self.updates.description.lock().graph.change(self.node.node, change);
        self
    }
}

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    /// Makes one result of each record and the state of `broadcast`. The key only shares the records
    /// among the workers, so choose one with many values.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// let updates = job.read([source::collection([2, 5])], Watermarks::ascending(|&t: &i64| t));
    /// let times = job.read([source::collection([1, 5])], Watermarks::ascending(|&t: &i64| t));
    /// let all = updates.broadcast(Vec::new(), Vec::push);
    /// let seen = times.key_by(|&t| t).enrich(all, |t, all| (t, all.clone())).collect();
    /// job.run()?;
    /// assert_eq!(seen.take(), [(1, vec![]), (5, vec![2, 5])]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn enrich<B, U, O: Send + 'static>(
        mut self,
        broadcast: Broadcast<B, U, M>,
        enrich: impl Fn(T, &B) -> O + Send + Sync + 'static,
    ) -> Stream<O, M>
    where
        B: Clone + Send + Sync + 'static,
        U: Clone + Send + Sync + 'static,
        M: Keeps<K, (), T>,
    {
        if self.take_time_to_live().0 != Ok(None) {
            let problem =
                "a time to live does not apply to `enrich`, which keeps nothing for a key";
            self.stream.description.lock().graph.refuse(ConfigError::Invalid(problem.into()));
        }
        let on_record = move |record, _: &mut Option<()>, cx: &mut Context<K, O, B>| {
            cx.emit(enrich(record, cx.broadcast()));
        };
        self.broadcast_stage("enrich", broadcast, OnRecord::new(on_record))
    }

    /// As [`process`](Self::process), for a function that also sees the state of `broadcast`, through
    /// [`Context::broadcast`].
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new().workers(1);
    /// /// Reports a key's running total whenever that is over a limit.
    /// struct OverLimits;
    ///
    /// impl KeyedFunction<(), i64, Vec<i64>> for OverLimits {
    ///     type State = i64;
    ///     type Output = (i64, i64);
    ///
    ///     fn on_record(&self, t: i64, total: &mut Option<i64>, cx: &mut Context<(), (i64, i64), Vec<i64>>) {
    ///         let total = *total.insert(total.unwrap_or(0) + t);
    ///         for &limit in cx.broadcast().iter().filter(|&&limit| total > limit) {
    ///             cx.emit((total, limit));
    ///         }
    ///     }
    /// }
    ///
    /// let limits = job.read([source::collection([4, 8])], Watermarks::at_end(|_| 0));
    /// let limits = limits.broadcast(Vec::new(), Vec::push);
    /// let times = job.read([source::collection([2, 3, 4])], Watermarks::ascending(|&t: &i64| t));
    /// let alerts = times.key_by(|_| ()).process_broadcast(limits, OverLimits).collect();
    /// job.run()?;
    /// assert_eq!(alerts.take(), [(5, 4), (9, 4), (9, 8)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn process_broadcast<B, U, P: KeyedFunction<K, T, B>>(
        self,
        broadcast: Broadcast<B, U, M>,
        function: P,
    ) -> Stream<P::Output, M>
    where
        B: Clone + Send + Sync + 'static,
        U: Clone + Send + Sync + 'static,
        M: Keeps<K, P::State, T>,
    {
        self.broadcast_stage("process", broadcast, function)
    }

    fn broadcast_stage<B, U, P: KeyedFunction<K, T, B>>(
        mut self,
        label: &'static str,
        Broadcast { updates, node }: Broadcast<B, U, M>,
        function: P,
    ) -> Stream<P::Output, M>
    where
        B: Clone + Send + Sync + 'static,
        U: Clone + Send + Sync + 'static,
        M: Keeps<K, P::State, T>,
    {
        // The updates join the records as a stream that has none.
        let (input, initial) = (updates.output(node.node), Arc::clone(&node.initial));
        self.in_time_order |= !node.on_arrival;
        node.connect(&updates.edge, input.edge.clone());
        self.stream = self.stream.union(input);
        self.function_stage_seeing(label, label.into(), Ok(function), move || {
            initial.lock().clone()
        })
    }
}

impl<B, U, M> fmt::Debug for Broadcast<B, U, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broadcast")
            .field("updates", &self.updates)
            .field("on_arrival", &self.node.on_arrival)
            .finish_non_exhaustive()
    }
}
