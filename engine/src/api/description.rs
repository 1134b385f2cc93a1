//! What a job's builders gather until it is started.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Error, Running,
    graph::{Graph, Plan},
    runtime::{Build, MakeThreads, Settings},
};

#[derive(Default)]
pub(super) struct Description {
    pub settings: Settings,
    pub graph: Graph,
    /// The typed half of each source and stage, by node.
    pub threads: Vec<(usize, MakeThreads)>,
}

pub(super) type SharedDescription = Arc<Mutex<Description>>;

impl Description {
    /// Starts the job, and leaves its description empty.
    pub fn start(shared: &SharedDescription) -> Result<Running, Error> {
        let Self { settings, graph, threads } = std::mem::take(&mut *shared.lock());
        settings.check()?;
        let plan =
            Plan::of(&graph, settings.source_threads, settings.workers, settings.arrival_rule)?;
        Build::new(settings, graph, plan)?.start(threads.into_iter().collect())
    }
}
