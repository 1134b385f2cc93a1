//! Puts an assigner between two edges, on each thread that produces a stream.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::{
    assigner::{Assigner, SavedAssignment},
    assigners::{PartitionKind, SharedAssigner},
    erased::{AnyDownstream, Downstream},
    strategy::Strategy,
    timeline::PartitionTimeline,
};
use crate::{
    Error,
    runtime::{Build, Chunk, Consumer, Signal, ThreadContext, TypedEdge},
    status::Role,
};

/// Has the step `node` give the records of `input` the times and watermarks of `strategy`.
pub(crate) fn connect_assigner<T: Send + 'static>(
    node: usize,
    strategy: Strategy,
    input: &TypedEdge<T>,
    output: TypedEdge<T>,
) {
    let mut maker = AssignerMaker { node, strategy, saved: None };
    input.connect(move |build, context| {
        let mut context = context.clone();
        context.assigner = Some(node);
        let downstream = Box::new(Downstream::new(output.consumer(build, &context)?));
        Ok(Box::new(AssignerStep(maker.make(build, context, downstream)?)))
    });
}

struct AssignerMaker {
    node: usize,
    strategy: Strategy,
    /// The restored checkpoint's timelines that no thread has taken yet, by partition. `None` until
    /// the first thread is made.
    saved: Option<BTreeMap<usize, SavedAssignment>>,
}

impl AssignerMaker {
    fn make(
        &mut self,
        build: &mut Build,
        context: ThreadContext,
        downstream: Box<dyn AnyDownstream>,
    ) -> Result<SharedAssigner, Error> {
        let (node, plan) = (self.node, build.plan.assigners[&self.node].clone());
        let is_gathered = context.meter.role == Role::Worker;
        let (partitions, shape) = if is_gathered {
            // A worker cannot tell a quiet source from a slow one, so it waits for no next record
            // to judge a spike by.
            let whole = PartitionKind { index: 0, is_live: plan.is_live, is_stored: false };
            (vec![whole], "watermarks for a gathered stream")
        } else {
            (build.source_thread.partitions.clone(), "watermarks for each partition")
        };
        if let (None, Some(store)) = (&self.saved, &mut build.store) {
            let saved: Vec<SavedAssignment> = store.claim_entries(node, shape.into())?;
            self.saved = Some(saved.into_iter().map(|saved| (saved.index, saved)).collect());
        }

        let mut timelines = Vec::new();
        for PartitionKind { index, is_live, is_stored } in partitions {
            let number = (plan.first_partition + index) as u32;
            let stamper = self.strategy.stamper(number, is_live, is_stored);
            let mut timeline =
                PartitionTimeline::new(stamper, node, index, Arc::clone(&build.control));
            if let Some(saved) = self.saved.as_mut().and_then(|saved| saved.remove(&index)) {
                timeline.restore(&saved.timeline, saved.undecided.as_ref());
            }
            timelines.push(timeline);
        }
        let assigner =
            Assigner::new(node, context, timelines, downstream, self.strategy.timing, &plan);
        let assigner = Arc::new(Mutex::new(assigner));
        if !is_gathered {
            build.source_thread.assigners.push(Arc::clone(&assigner));
        }
        Ok(assigner)
    }
}

struct AssignerStep(SharedAssigner);

impl<T: 'static> Consumer<T> for AssignerStep {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        let mut assigner = self.0.lock();
        let records = assigner.output.downstream.chunk().records;
        let records = records.downcast_mut().expect("both ends of the step have one type");
        std::mem::swap(&mut chunk.records, records);
        chunk.clear();
        assigner.pass_on();
    }

    fn signal(&mut self, signal: Signal) {
        self.0.lock().signal(signal);
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.lock().deadline()
    }
}
