//! Turns a job's plan into threads.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Control, Pacer, Running, Settings, SourceThreadParts, ThreadContext,
    coordinator::Coordinator,
    thread::{Unstarted, spawn},
};
use crate::{
    Error,
    checkpoint::CheckpointStore,
    graph::{Graph, Plan},
    pool::Pool,
    status::{Registry, Role},
};

/// Makes the threads of the source or stage with the given node. Those upstream have been made.
pub(crate) type MakeThreads = Box<dyn FnOnce(&mut Build, usize) -> Result<(), Error> + Send>;

/// Gathers a job's threads. None starts until all have been checked and restored.
pub(crate) struct Build {
    pub control: Arc<Control>,
    pub pool: Arc<Pool>,
    pub store: Option<CheckpointStore>,
    pub plan: Plan,
    /// One for each of the plan's groups of sources.
    pub(super) pacers: BTreeMap<usize, Arc<Pacer>>,
    /// Whether some source could not find its starting point again after a crash, as when a
    /// followed file is rotated meanwhile.
    pub needs_checkpoint_at_start: bool,
    pub(super) source_thread: SourceThreadParts,
    threads: Vec<Unstarted>,
}

impl Build {
    pub fn new(settings: Settings, Graph { nodes, .. }: Graph, plan: Plan) -> Result<Self, Error> {
        let registry = Registry::new(nodes.iter().map(|node| node.name.clone()).collect());
        let pool = Arc::<Pool>::default();
        let open = |checkpoints| CheckpointStore::open(checkpoints, nodes, Arc::clone(&pool));
        let store = settings.checkpoints.clone().map(open).transpose()?;
        let pacer = |(&group, &threads)| (group, Arc::new(Pacer::new(threads)));
        Ok(Self {
            control: Arc::new(Control::new(settings, registry)),
            pool,
            store,
            pacers: plan.group_threads.iter().map(pacer).collect(),
            plan,
            needs_checkpoint_at_start: false,
            source_thread: SourceThreadParts::default(),
            threads: Vec::new(),
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.control.settings
    }

    pub fn context(&self, node: usize, role: Role, index: usize) -> ThreadContext {
        let meter = self.control.registry.meter(node, role, index);
        ThreadContext::new(Arc::clone(&self.control), meter)
    }

    pub fn thread(&mut self, context: ThreadContext, work: impl FnOnce() + Send + 'static) {
        self.threads.push(Unstarted { context, work: Box::new(work) });
    }

    /// Makes the threads of every node, which runs the user's code to restore them, and starts them.
    pub fn start(mut self, mut makers: BTreeMap<usize, MakeThreads>) -> Result<Running, Error> {
        let (control, order) = (Arc::clone(&self.control), self.plan.order.clone());
        let make = |node| makers.remove(&node).map_or(Ok(()), |make| make(&mut self, node));
        control.catch(0, || order.into_iter().try_for_each(make))??;
        let Self { mut store, threads, pool, needs_checkpoint_at_start, .. } = self;
        // The pool's threads are to end with those of the job.
        drop(pool);
        let mut is_first_run = false;
        if let Some(store) = &mut store {
            let (restored, mut state) =
                (store.finish_restoring(&control.registry)?, control.lock());
            is_first_run = restored.is_none();
            state.checkpoint = restored.as_ref().map(|restored| restored.checkpoint);
            state.restored = restored;
        }
        let mut coordinator = Coordinator::new(Arc::clone(&control), store, threads);
        if is_first_run && needs_checkpoint_at_start {
            coordinator.checkpoint_at_start();
        }
        let thread = spawn("weirline-coordinator".into(), move || coordinator.run())?;
        Ok(Running::new(control, thread))
    }
}
