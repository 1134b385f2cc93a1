//! What a job's builders gather until it is started.

use std::{collections::BTreeMap, sync::Arc};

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
    pub threads: BTreeMap<usize, MakeThreads>,
}

pub(super) type SharedDescription = Arc<Mutex<Description>>;

impl Description {
    pub fn start(self) -> Result<Running, Error> {
        let Self { settings, graph, threads } = self;
        settings.check()?;
        let plan = Plan::of(&graph, settings.source_threads, settings.workers)?;
        Build::new(settings, graph, plan)?.start(threads)
    }
}
