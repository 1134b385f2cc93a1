//! The steps without state: map, filter and the like. Each is a tight loop over a chunk, on the
//! thread that produced the chunk.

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
            step.context.control.fail(step.error_context, error);
            to.clear();
        }
    }
}

pub(crate) fn filter<T>(keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> impl Transform<T, T> {
    move |step, from, to, _| {
        let before = from.len();
        from.drain(|record, time, place| {
            if keep(&record) {
                to.push(record, time, place);
            }
        });
        step.counters.filtered.add(before - to.len());
    }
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

/// Puts the step `node` between two edges.
pub(crate) fn connect_one<T: 'static, U: Send + 'static>(
    node: usize,
    transform: impl Transform<T, U>,
    input: &TypedEdge<T>,
    output: TypedEdge<U>,
) {
    let run = Arc::new(transform);
    input.connect(move |build, context| {
        let (step, run) = (Step::new(context, node), Arc::clone(&run));
        let output = (Chunk::default(), output.consumer(build, context)?);
        Ok(Box::new(OneOutput { step, run, output }))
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
    run: Arc<F>,
    output: (Chunk<U>, BoxConsumer<U>),
}

impl<T, U: Send + 'static, F: Transform<T, U>> Consumer<T> for OneOutput<U, F> {
    fn push(&mut self, from: &mut Chunk<T>) {
        let Self { step, run, output: (to, next) } = self;
        step.counters.take(from.len());
        step.error_context.run(|| run(step, from, to, next));
        step.counters.emitted.add(to.len());
        next.offer(to);
    }

    fn signal(&mut self, signal: Signal) {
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
