//! Shares a source's partitions among its threads.

use std::sync::Arc;

use weirline_operators::watermark::Guard;

use super::{
    Build, MakeThreads, Partition, Reader, Stamper, Timestamps, Timing, TypedEdge,
    positions::restore_partitions,
};
use crate::{Error, Source, status::Role};

type MakeTimeline<T> = dyn Fn(u32, Guard) -> Box<dyn Stamper<T>> + Send;
type Sources<T> = Vec<Box<dyn Source<Record = T>>>;

/// What [`Watermarks`](crate::Watermarks) describe.
pub(crate) struct Strategy<T> {
    pub timestamps: Timestamps<T>,
    pub timing: Timing,
    pub timeline: Box<MakeTimeline<T>>,
    pub guard: Guard,
}

impl<T> Strategy<T> {
    /// The timeline of `source`, which has this number among the job's partitions.
    pub fn timeline(&self, partition: u32, source: &impl Source) -> Box<dyn Stamper<T>> {
        (self.timeline)(partition, self.guard.for_input(source.is_live(), source.is_stored()))
    }
}

/// The threads that read `sources`, and give their records to `edge`.
pub(crate) fn source_threads<T: Send + 'static>(
    sources: Sources<T>,
    strategy: Strategy<T>,
    edge: TypedEdge<T>,
) -> MakeThreads {
    Box::new(move |build, node| make_threads(build, node, sources, &strategy, &edge))
}

fn make_threads<T: Send + 'static>(
    build: &mut Build,
    node: usize,
    sources: Sources<T>,
    strategy: &Strategy<T>,
    edge: &TypedEdge<T>,
) -> Result<(), Error> {
    let (control, plan) = (Arc::clone(&build.control), build.plan.sources[&node].clone());
    let contexts =
        Vec::from_iter((0..plan.threads).map(|index| build.context(node, Role::Source, index)));
    let mut partitions = Vec::new();
    for (index, source) in sources.into_iter().enumerate() {
        build.has_moving_start |= source.is_live() && source.can_rewind();
        let gauge = control.registry.partition(&contexts[index % plan.threads].meter, index);
        let timeline = strategy.timeline((plan.first_partition + index) as u32, &source);
        partitions.push(Partition::new(source, timeline, gauge, Arc::clone(&build.pool)));
    }
    if let Some(store) = &mut build.store {
        restore_partitions(&mut partitions, node, &plan.stages, store, &control)?;
    }
    let mut shares: Vec<_> = contexts.iter().map(|_| Vec::new()).collect();
    for (index, partition) in partitions.into_iter().enumerate() {
        shares[index % plan.threads].push(partition);
    }
    for (context, partitions) in contexts.into_iter().zip(shares) {
        let consumer = edge.consumer(build, &context)?;
        let time = (Arc::clone(&strategy.timestamps), strategy.timing);
        let (plan, pacer) = (plan.clone(), Arc::clone(&build.pacers[&plan.group]));
        build.thread(context.clone(), move || {
            Reader::new(context, partitions, time, plan, pacer, consumer).run();
        });
    }
    Ok(())
}
