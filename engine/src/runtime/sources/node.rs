//! Shares a source's partitions among its threads.

use std::sync::Arc;

use super::{
    assigners::{Assigners, PartitionKind},
    erased::{AnyDownstream, AnySource, Downstream, TypedSource},
    partition::PartitionReader,
    poller::Poller,
    positions::restore_partitions,
    source_thread::SourceThread,
    strategy::Strategy,
    timeline::PartitionTimeline,
};
use crate::{
    Error, Source,
    runtime::{Build, MakeThreads, ThreadContext, TypedEdge},
    status::Role,
};

type MakeDownstream =
    dyn Fn(&mut Build, &ThreadContext) -> Result<Box<dyn AnyDownstream>, Error> + Send;

/// The threads that read `sources`, and give their records to `edge`.
pub(crate) fn source_threads<T: Send + 'static>(
    sources: Vec<Box<dyn Source<Record = T>>>,
    strategy: Strategy,
    edge: TypedEdge<T>,
) -> MakeThreads {
    let mut erased: Vec<Box<dyn AnySource>> = Vec::new();
    for source in sources {
        erased.push(Box::new(TypedSource(source)));
    }
    let downstream: Box<MakeDownstream> = Box::new(move |build, context| {
        Ok(Box::new(Downstream::new(edge.consumer(build, context)?)))
    });
    SourceNode { sources: erased, strategy, downstream }.into_maker()
}

struct SourceNode {
    sources: Vec<Box<dyn AnySource>>,
    strategy: Strategy,
    downstream: Box<MakeDownstream>,
}

impl SourceNode {
    /// Not inlined, so that it is not compiled again for each type of record.
    #[inline(never)]
    fn into_maker(self) -> MakeThreads {
        Box::new(move |build, node| self.make_threads(build, node))
    }

    fn make_threads(self, build: &mut Build, node: usize) -> Result<(), Error> {
        let Self { sources, strategy, downstream } = self;
        let (control, plan) = (Arc::clone(&build.control), build.plan.sources[&node].clone());
        let contexts =
            Vec::from_iter((0..plan.threads).map(|index| build.context(node, Role::Source, index)));
        let mut partitions = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            build.needs_checkpoint_at_start |= source.is_live() && source.can_rewind();
            let gauge = control.registry.partition(&contexts[index % plan.threads].meter, index);
            let number = (plan.first_partition + index) as u32;
            let stamper = strategy.stamper(number, source.is_live(), source.is_stored());
            let (control, pool) = (Arc::clone(&control), Arc::clone(&build.pool));
            let timeline = PartitionTimeline::new(stamper, node, index, Arc::clone(&control));
            partitions.push(PartitionReader::new(source, timeline, gauge, control, pool));
        }
        if let Some(store) = &mut build.store {
            restore_partitions(&mut partitions, node, &plan, store, &control)?;
        }
        if !plan.is_background {
            control.lock().foreground_source_threads += plan.threads;
        }
        let mut shares: Vec<_> = contexts.iter().map(|_| Vec::new()).collect();
        for (index, partition) in partitions.into_iter().enumerate() {
            shares[index % plan.threads].push(partition);
        }
        for (context, partitions) in contexts.into_iter().zip(shares) {
            build.source_thread.partitions = partitions.iter().map(kind_of).collect();
            let downstream = downstream(build, &context)?;
            let assigners = std::mem::take(&mut build.source_thread.assigners);
            let assigners = Assigners::new(assigners, plan.main_assigner);
            let (plan, pacer) = (plan.clone(), Arc::clone(&build.pacers[&plan.group]));
            let (timing, commands) = (strategy.timing, control.commands());
            build.thread(context.clone(), move || {
                let poller = Poller::new(
                    context.clone(),
                    partitions,
                    downstream,
                    assigners,
                    timing,
                    &plan,
                    pacer,
                );
                SourceThread::new(context, commands, poller, plan.is_background).run();
            });
        }
        Ok(())
    }
}

fn kind_of(partition: &PartitionReader) -> PartitionKind {
    let (index, source) = (partition.index(), &partition.source);
    PartitionKind { index, is_live: source.is_live(), is_stored: source.is_stored() }
}
