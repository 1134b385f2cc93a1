//! Connects a stage's senders to its workers. Nothing here depends on the stage's types.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use weirline_operators::{OrderRequirement, PlaceUse, Upstream};

use super::{Build, ThreadContext, Worker, typed_task::AnyTask};
use crate::{
    Error, Site,
    exchange::{BatchSender, Exchange, MakeChannel, Placing},
    graph::StagePlan,
    status::Role,
};

/// Makes the task of the worker with this context, given what is behind each of its inputs.
type MakeTask<'a> =
    dyn FnMut(&mut Build, &ThreadContext, &[Upstream]) -> Result<Box<dyn AnyTask>, Error> + 'a;

/// The senders are made first, along with the threads upstream, and then the workers.
pub(super) struct Wiring {
    node: usize,
    site: Site,
    by_clock: bool,
    make_channel: MakeChannel,
    exchange: OnceLock<Arc<Exchange>>,
    /// The thread behind each input.
    senders: Mutex<Vec<ThreadContext>>,
}

impl Wiring {
    pub fn new(node: usize, site: Site, by_clock: bool, make_channel: MakeChannel) -> Arc<Self> {
        Arc::new(Self {
            node,
            site,
            by_clock,
            make_channel,
            exchange: OnceLock::new(),
            senders: Mutex::default(),
        })
    }

    pub fn exchange(&self, build: &Build) -> &Arc<Exchange> {
        self.exchange.get_or_init(|| {
            let plan = &build.plan.stages[&self.node];
            let delivery = build.settings().delivery(plan.workers, plan.is_immediate);
            Arc::new(Exchange::new(self.node, plan.workers, delivery, self.make_channel))
        })
    }

    /// How the stage wants its records.
    pub fn placing(&self, build: &Build) -> Placing {
        let StagePlan { order, results, shares_places, .. } = &build.plan.stages[&self.node];
        let passes_places_on = *results != PlaceUse::None && !self.by_clock;
        let uses_places = passes_places_on || !matches!(order, OrderRequirement::Arrival);
        Placing { order: order.clone(), uses_places, shares_places: *shares_places }
    }

    pub fn may_pre_aggregate(&self, build: &Build) -> bool {
        !matches!(build.plan.stages[&self.node].order, OrderRequirement::Arrival)
            && build.settings().pre_aggregate
            && !self.exchange(build).delivery.is_immediate
    }

    /// Adds the thread with this context to the stage's inputs.
    pub fn add_sender(&self, build: &Build, context: &ThreadContext) -> BatchSender {
        let mut senders = self.senders.lock();
        senders.push(context.clone());
        BatchSender::new(Arc::clone(self.exchange(build)), senders.len() - 1, context.clone())
    }

    /// Makes the workers' threads. `restored` is the watermark of the checkpoint that they go on from.
    pub fn add_workers(
        &self,
        build: &mut Build,
        restored: Option<i64>,
        make_task: &mut MakeTask,
    ) -> Result<(), Error> {
        let (exchange, senders) = (self.exchange(build), self.senders.lock().clone());
        if let Some(watermark) = restored {
            exchange.wakings.restore(watermark);
        }
        let thread_of = |it: &ThreadContext| (!it.holds_nothing_back).then_some(it.meter.thread);
        let threads = Vec::from_iter(senders.iter().map(thread_of));
        let upstream = Vec::from_iter(senders.iter().map(|sender| upstream_of(sender, build)));
        for index in 0..exchange.channels.len() {
            let context = build.context(self.node, Role::Worker, index);
            let task = make_task(build, &context, &upstream)?;
            let worker = Worker::new(context.clone(), Arc::clone(exchange), task, threads.clone());
            let site = self.site;
            build.thread(context, move || worker.run(site));
        }
        Ok(())
    }
}

/// What the watermark of a sender with this context stems from.
fn upstream_of(sender: &ThreadContext, build: &Build) -> Upstream {
    let node = sender.meter.node;
    match (sender.assigner, sender.meter.role) {
        (Some(assigner), _) => Upstream { streams: [assigner].into(), is_worker: false },
        (None, Role::Source) => Upstream { streams: [node].into(), is_worker: false },
        (None, Role::Worker) => {
            Upstream { streams: build.plan.stages[&node].origins.clone(), is_worker: true }
        }
    }
}
