//! Streams that are grouped by key.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use weirline_operators::{
    BoxOperator, Either, InTimeOrder, IntervalJoin, Key, Late,
    process::{KeyedFunction, Process},
    window::Windows,
};

use super::{Stream, WindowedStream};
use crate::{
    KeyOf, Volatile,
    checkpoint::{Copies, Keeps},
    graph::{Edge, Kind},
    runtime::{Stage, TypedEdge},
};

/// A stream grouped by the key that `F` gives. What is done to it next runs on workers of its own.
#[must_use = "a stream that nothing consumes is discarded"]
pub struct KeyedStream<T, F, M = Volatile> {
    pub(super) stream: Stream<T, M>,
    pub(super) key: F,
    /// The node and the edge of the late output, once it has been taken.
    late: Option<(usize, TypedEdge<Late<T>>)>,
    pub(super) in_time_order: bool,
}

impl<T: Send + 'static, K: Key, F: KeyOf<T, Key = K>, M> KeyedStream<T, F, M> {
    pub(super) fn new(stream: Stream<T, M>, key: F) -> Self {
        Self { stream, key, late: None, in_time_order: false }
    }

    /// Has the next operator take each key's records in order of time, and those of one time in the
    /// order of the canonical run. Each waits until the watermark reaches its time.
    ///
    /// A record behind the watermark has missed its turn. A keyed function or count window finds it
    /// late, and a window in time that is not closed adds it when it comes.
    pub fn in_time_order(self) -> Self {
        Self { in_time_order: true, ..self }
    }

    /// The records that the next operator finds late. Without this they are only counted.
    /// Call it once, and for a join after [`connect`](Self::connect).
    pub fn late(&mut self) -> Stream<Late<T>, M> {
        let node = self.stream.description.lock().graph.add("late", Kind::Late, Vec::new());
        let late = Stream::new(&self.stream.description, node);
        self.late = Some((node, late.edge.clone()));
        late
    }

    /// Groups each key's records into windows.
    pub fn window<W: Windows>(self, windows: W) -> WindowedStream<T, F, W, M> {
        WindowedStream::new(self, windows)
    }

    /// Runs a function with state and timers for each key. For side outputs, emit an enum and
    /// [`split`](Stream::split) the result.
    pub fn process<P: KeyedFunction<K, T>>(self, function: P) -> Stream<P::Output, M>
    where
        M: Keeps<K, P::State, T>,
    {
        let (function, in_time_order) = (Arc::new(function), self.in_time_order);
        let copy_state = M::copier();
        let stage = Stage::new("process", M::codec(), move || {
            let process: BoxOperator<K, T, _, _> =
                Box::new(Process::new(Arc::clone(&function), copy_state));
            Ok(if in_time_order { Box::new(InTimeOrder::new(process)) } else { process })
        });
        self.attach(stage)
    }

    /// Merges two streams with keys of one type, keeping track of which side each record is from.
    /// Follow it with [`interval_join`](Self::interval_join), with a window and
    /// [`join`](WindowedStream::join), or with any other keyed operator.
    #[allow(clippy::type_complexity)]
    pub fn connect<R: Send + 'static, G: KeyOf<R, Key = K>>(
        self,
        other: KeyedStream<R, G, M>,
    ) -> KeyedStream<Either<T, R>, impl KeyOf<Either<T, R>, Key = K> + use<T, K, F, M, R, G>, M>
    {
        let (left, right) = (self.key, other.key);
        let both = self.stream.map(Either::Left).union(other.stream.map(Either::Right));
        let keyed = both.key_by(move |record: &Either<T, R>| {
            record.as_ref().either(|l| left.key(l), |r| right.key(r))
        });
        KeyedStream { in_time_order: self.in_time_order || other.in_time_order, ..keyed }
    }

    pub(super) fn attach<S: Send + 'static, O: Send + 'static>(
        self,
        mut stage: Stage<K, T, S, O>,
    ) -> Stream<O, M> {
        if self.in_time_order {
            stage.shape += ", in time order";
        }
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

impl<L, R, K: Key, F, M> KeyedStream<Either<L, R>, F, M>
where
    L: Send + 'static,
    R: Send + 'static,
    F: KeyOf<Either<L, R>, Key = K>,
{
    /// Calls `join` for each left and right record of one key whose times differ, right minus
    /// left, by a number of milliseconds in `interval`. The result has the later of the two times.
    pub fn interval_join<O: Send + 'static>(
        self,
        interval: RangeInclusive<i64>,
        join: impl Fn(&L, &R) -> O + Send + Sync + 'static,
    ) -> Stream<O, M>
    where
        M: Keeps<K, (), Either<L, R>> + Copies<L> + Copies<R>,
    {
        let (shape, join) = (format!("a join over {interval:?} ms"), Arc::new(join));
        let copiers = <M as Copies<L>>::copier().zip(<M as Copies<R>>::copier());
        let stage = Stage::new("join", M::codec(), move || {
            Ok(Box::new(IntervalJoin::new(interval.clone(), Arc::clone(&join), copiers)?))
        });
        self.attach(Stage { shape, ..stage })
    }
}

impl<T, F, M> fmt::Debug for KeyedStream<T, F, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedStream")
            .field("stream", &self.stream)
            .field("in_time_order", &self.in_time_order)
            .finish_non_exhaustive()
    }
}
