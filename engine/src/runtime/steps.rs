//! Steps: map, filter and the like. Each is a tight loop over a chunk, on the thread that produced
//! the chunk. None keeps a record from one chunk to the next, so a checkpoint has nothing to save.

use std::{sync::Arc, time::Instant};

use weirline_operators::Either;

use super::{
    BoxConsumer, Chunk, Consumer, Signal, ThreadContext, TypedEdge, consumer::earliest,
    lineage::Lineage,
};
use crate::{
    BoxError, Site,
    error::ErrorContext,
    status::{Activity, Counters},
};

/// What one thread's instance of a step works with.
pub(crate) struct Step {
    context: ThreadContext,
    counters: Arc<Counters>,
    error_context: ErrorContext,
    lineage: Lineage,
}

impl Step {
    fn new(context: &ThreadContext, node: usize) -> Self {
        Self {
            context: context.clone(),
            counters: context.counters(node),
            error_context: ErrorContext::new(Site::Function, node),
            lineage: Lineage::default(),
        }
    }

    fn fail(&self, error: impl Into<BoxError>) {
        self.context.control.fail(self.error_context, error);
    }
}

/// The loop of a step with one output. It empties the first chunk into the second, which it may pass
/// on to the consumer as it goes.
pub(crate) trait Transform<T, U>:
    Fn(&Step, &mut Chunk<T>, &mut Chunk<U>, &mut BoxConsumer<U>) + Send + Sync + 'static
{
}

impl<T, U, F> Transform<T, U> for F where
    F: Fn(&Step, &mut Chunk<T>, &mut Chunk<U>, &mut BoxConsumer<U>) + Send + Sync + 'static
{
}

/// One thread's instance of a step with one output.
pub(crate) trait ThreadTransform<T, U>: Send + 'static {
    /// The thread has started.
    fn open(&mut self, _step: &Step) {}

    /// As a [`Transform`].
    fn run(
        &mut self,
        step: &Step,
        from: &mut Chunk<T>,
        to: &mut Chunk<U>,
        next: &mut BoxConsumer<U>,
    );
}

impl<T, U, F: Transform<T, U>> ThreadTransform<T, U> for Arc<F> {
    #[inline]
    fn run(
        &mut self,
        step: &Step,
        from: &mut Chunk<T>,
        to: &mut Chunk<U>,
        next: &mut BoxConsumer<U>,
    ) {
        self(step, from, to, next);
    }
}

/// The loop of a step with two outputs. It empties the first chunk into the other two.
pub(crate) trait Divide<T, L, R>:
    Fn(&Step, &mut Chunk<T>, &mut Chunk<L>, &mut Chunk<R>) + Send + Sync + 'static
{
}

impl<T, L, R, F> Divide<T, L, R> for F where
    F: Fn(&Step, &mut Chunk<T>, &mut Chunk<L>, &mut Chunk<R>) + Send + Sync + 'static
{
}

pub(crate) fn map<T, U>(map: impl Fn(T) -> U + Send + Sync + 'static) -> impl Transform<T, U> {
    move |_, from, to, _| {
        to.records.extend(from.records.drain(..).map(&map));
        from.pass_times(to);
    }
}

pub(crate) fn try_map<T, U, E: Into<BoxError>>(
    map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
) -> impl Transform<T, U> {
    move |step, from, to, _| {
        let mapped =
            from.records.drain(..).try_for_each(|record| map(record).map(|u| to.records.push(u)));
        from.pass_times(to);
        if let Err(error) = mapped {
            step.fail(error);
            to.clear();
        }
    }
}

pub(crate) fn filter<T>(keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> impl Transform<T, T> {
    filter_map(move |record| keep(&record).then_some(record))
}

pub(crate) fn filter_map<T, U>(
    map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
) -> impl Transform<T, U> {
    move |step, from, to, _| {
        let before = from.len();
        from.drain(|record, time, place| {
            if let Some(record) = map(record) {
                to.push(record, time, place);
            }
        });
        step.counters.filtered.add(before - to.len());
    }
}

pub(crate) fn with_time<T>() -> impl Transform<T, (i64, T)> {
    |_, from, to, _| {
        to.records.extend(from.times.iter().copied().zip(from.records.drain(..)));
        from.pass_times(to);
    }
}

/// A step with state for each thread, which `open` makes there. `map` empties the first list into
/// the second, and must make one record of each.
pub(crate) fn with_state<S: Send + 'static, T, U, O, F>(
    open: O,
    map: F,
) -> impl Fn() -> WithState<S, O, F> + Send + 'static
where
    O: Fn() -> Result<S, BoxError> + Send + Sync + 'static,
    F: Fn(&mut S, &mut Vec<T>, &mut Vec<U>) -> Result<(), BoxError> + Send + Sync + 'static,
{
    let (open, map) = (Arc::new(open), Arc::new(map));
    move || WithState { open: Arc::clone(&open), map: Arc::clone(&map), state: None }
}

/// See [`with_state`].
pub(crate) struct WithState<S, O, F> {
    open: Arc<O>,
    map: Arc<F>,
    /// `None` until the thread starts, and if it could not be made.
    state: Option<S>,
}

impl<S: Send + 'static, T, U, O, F> ThreadTransform<T, U> for WithState<S, O, F>
where
    O: Fn() -> Result<S, BoxError> + Send + Sync + 'static,
    F: Fn(&mut S, &mut Vec<T>, &mut Vec<U>) -> Result<(), BoxError> + Send + Sync + 'static,
{
    fn open(&mut self, step: &Step) {
        match (self.open)() {
            Ok(state) => self.state = Some(state),
            Err(error) => step.fail(error),
        }
    }

    fn run(&mut self, step: &Step, from: &mut Chunk<T>, to: &mut Chunk<U>, _: &mut BoxConsumer<U>) {
        // After a failure the state may be broken, as a connection is.
        if step.context.control.is_halted() {
            return from.clear();
        }
        let state = self.state.as_mut().expect("a thread opens its steps before it feeds them");
        let mapped = (self.map)(state, &mut from.records, &mut to.records);
        from.pass_times(to);
        if let Err(error) = mapped.and_then(|()| check_lengths(to.len(), to.records.len())) {
            step.fail(error);
            to.clear();
        }
    }
}

/// Results take the times of the records by position, so there must be as many.
fn check_lengths(records: usize, results: usize) -> Result<(), BoxError> {
    if records == results {
        return Ok(());
    }
    let remedy = "give one for each, such as an `Option`, and drop the rest with `filter_map`";
    Err(format!("it gave {results} results for a batch of {records} records: {remedy}").into())
}

pub(crate) fn flat_map<T, I: IntoIterator>(
    map: impl Fn(T) -> I + Send + Sync + 'static,
) -> impl Transform<T, I::Item> {
    move |step, from, to, next| {
        from.drain(|record, time, place| {
            let mut made = 0;
            for record in map(record) {
                to.push(record, time, place.map(|place| step.lineage.child(place, made as u32)));
                made += 1_usize;
                if to.len() >= Chunk::<T>::FULL {
                    step.counters.emitted.add(to.len());
                    next.push(to);
                    if step.context.control.is_halted() {
                        break;
                    }
                }
            }
            step.counters.filtered.add(usize::from(made == 0));
        });
    }
}

pub(crate) fn callback<T>(
    consume: impl Fn(&mut Vec<T>) + Send + Sync + 'static,
) -> impl Transform<T, ()> {
    move |step, from, _, _| {
        if !step.context.control.is_halted() {
            let error_context = ErrorContext { site: Site::Sink, ..step.error_context };
            step.context
                .spend(Activity::InSink, || error_context.run(|| consume(&mut from.records)));
        }
        from.clear();
    }
}

pub(crate) fn split<T, L, R>(
    side: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
) -> impl Divide<T, L, R> {
    move |_, from, left, right| {
        from.drain(|record, time, place| match side(record) {
            Either::Left(record) => left.push(record, time, place),
            Either::Right(record) => right.push(record, time, place),
        });
    }
}

pub(crate) fn reject<T: 'static, U: 'static, E: 'static>(
    check: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
) -> impl Divide<T, U, E> {
    let split = split(move |record| check(record).map_or_else(Either::Right, Either::Left));
    move |step, from, good, bad| {
        split(step, from, good, bad);
        step.counters.rejected.add(bad.len());
    }
}

pub(crate) fn fork<T: Clone>() -> impl Divide<T, T, T> {
    |step, from, first, second| {
        from.drain(|record, time, place| {
            first.push(record.clone(), time, place.map(|place| step.lineage.child(place, 0)));
            second.push(record, time, place.map(|place| step.lineage.child(place, 1)));
        });
    }
}

/// Puts the step `node` between two edges. `instance` gives each thread's.
pub(crate) fn connect_one<T: 'static, U: Send + 'static, F: ThreadTransform<T, U>>(
    node: usize,
    instance: impl Fn() -> F + Send + 'static,
    input: &TypedEdge<T>,
    output: TypedEdge<U>,
) {
    input.connect(move |build, context| {
        let (step, transform) = (Step::new(context, node), instance());
        let output = (Chunk::default(), output.consumer(build, context)?);
        Ok(Box::new(OneOutput { step, transform, output }))
    });
}

/// As [`connect_one`], for a step with two outputs.
pub(crate) fn connect_two<T: 'static, L: Send + 'static, R: Send + 'static>(
    node: usize,
    divide: impl Divide<T, L, R>,
    input: &TypedEdge<T>,
    (left, right): (TypedEdge<L>, TypedEdge<R>),
) {
    let run = Arc::new(divide);
    input.connect(move |build, context| {
        let (step, run) = (Step::new(context, node), Arc::clone(&run));
        let left = (Chunk::default(), left.consumer(build, context)?);
        let right = (Chunk::default(), right.consumer(build, context)?);
        Ok(Box::new(TwoOutputs { step, run, left, right }))
    });
}

struct OneOutput<U, F> {
    step: Step,
    transform: F,
    output: (Chunk<U>, BoxConsumer<U>),
}

impl<T, U: Send + 'static, F: ThreadTransform<T, U>> Consumer<T> for OneOutput<U, F> {
    fn push(&mut self, from: &mut Chunk<T>) {
        let Self { step, transform, output: (to, next) } = self;
        step.counters.take(from.len());
        step.error_context.run(|| transform.run(step, from, to, next));
        step.counters.emitted.add(to.len());
        next.offer(to);
    }

    fn signal(&mut self, signal: Signal) {
        if let Signal::Open = signal {
            self.step.error_context.run(|| self.transform.open(&self.step));
        }
        self.output.1.signal(signal);
    }

    fn deadline(&self) -> Option<Instant> {
        self.output.1.deadline()
    }
}

struct TwoOutputs<L, R, F> {
    step: Step,
    run: Arc<F>,
    left: (Chunk<L>, BoxConsumer<L>),
    right: (Chunk<R>, BoxConsumer<R>),
}

impl<T, L: Send + 'static, R: Send + 'static, F: Divide<T, L, R>> Consumer<T>
    for TwoOutputs<L, R, F>
{
    fn push(&mut self, from: &mut Chunk<T>) {
        let Self { step, run, left: (left, next_left), right: (right, next_right) } = self;
        step.counters.take(from.len());
        step.error_context.run(|| run(step, from, left, right));
        step.counters.emitted.add(left.len() + right.len());
        next_left.offer(left);
        next_right.offer(right);
    }

    fn signal(&mut self, signal: Signal) {
        self.left.1.signal(signal);
        self.right.1.signal(signal);
    }

    fn deadline(&self) -> Option<Instant> {
        earliest(self.left.1.deadline(), self.right.1.deadline())
    }
}
