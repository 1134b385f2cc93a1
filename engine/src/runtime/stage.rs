//! Puts an operator on workers of its own, behind a shuffle.

use std::sync::{Arc, OnceLock, atomic::Ordering::SeqCst};

use parking_lot::Mutex;
use weirline_operators::{BoxOperator, ConfigError, InputState, Key, Late, Place, Task, Upstream};

use super::{Build, Emitter, KeyOf, MakeThreads, TypedEdge, Worker};
use crate::{
    Error, Site,
    checkpoint::Codec,
    exchange::{Exchange, Route, Shuffle},
    graph::Needs,
    status::{Meter, Role},
};

type MakeOperator<K, T, S, O> =
    dyn Fn() -> Result<BoxOperator<K, T, S, O>, ConfigError> + Send + Sync;

pub(crate) struct Stage<K, T, S, O> {
    /// The start of its default name.
    pub label: &'static str,
    /// Everything that its state depends on, in words.
    pub shape: String,
    pub site: Site,
    pub operator: Box<MakeOperator<K, T, S, O>>,
    /// `None` if its state is not to be saved.
    pub codec: Option<Codec<K, S, T>>,
    pub late: TypedEdge<Late<T>>,
    /// These three are as in [`Needs`].
    pub is_gathered: bool,
    pub by_clock: bool,
    pub holds_records: bool,
}

/// A stage, and what its senders and workers come to share.
struct Wiring<K, T, S, O> {
    stage: Stage<K, T, S, O>,
    node: usize,
    exchange: OnceLock<Arc<Exchange<K, T, S>>>,
    /// The thread behind each input.
    inputs: Mutex<Vec<Arc<Meter>>>,
}

impl<K: Key, T: Send + 'static, S: Send + 'static, O: Send + 'static> Stage<K, T, S, O> {
    pub fn new(
        label: &'static str,
        codec: Option<Codec<K, S, T>>,
        operator: impl Fn() -> Result<BoxOperator<K, T, S, O>, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            label,
            shape: label.into(),
            site: Site::Function,
            operator: Box::new(operator),
            codec,
            late: TypedEdge::default(),
            is_gathered: false,
            by_clock: false,
            holds_records: true,
        }
    }

    /// What it needs of its input. Fails if the operator's settings are wrong.
    pub fn needs(&self) -> Result<Needs, ConfigError> {
        let Self { is_gathered, by_clock, holds_records, .. } = *self;
        Ok(Needs {
            order: (self.operator)()?.order_requirement(),
            is_gathered,
            by_clock,
            holds_records,
        })
    }

    /// Puts the stage `node` between two edges, with its input shuffled by `key`.
    pub fn connect(
        self,
        node: usize,
        key: impl KeyOf<T, Key = K>,
        input: &TypedEdge<T>,
        results: TypedEdge<O>,
    ) -> MakeThreads {
        let (exchange, inputs) = (OnceLock::new(), Mutex::default());
        let wiring = Arc::new(Wiring { stage: self, node, exchange, inputs });
        let (senders, key) = (Arc::clone(&wiring), Arc::new(key));
        input.connect(move |build, context| {
            let mut inputs = senders.inputs.lock();
            let (input, route, exchange) =
                (inputs.len(), senders.route(build)?, senders.exchange(build));
            inputs.push(Arc::clone(&context.meter));
            Ok(Box::new(Shuffle::new(Arc::clone(&key), route, exchange, input, context.clone())))
        });
        Box::new(move |build, _| wiring.workers(build, &results))
    }
}

impl<K: Key, T: Send + 'static, S: Send + 'static, O: Send + 'static> Wiring<K, T, S, O> {
    fn exchange(&self, build: &Build) -> Arc<Exchange<K, T, S>> {
        Arc::clone(self.exchange.get_or_init(|| {
            let plan = &build.plan.stages[&self.node];
            let delivery = build.settings().delivery(plan.workers, plan.is_immediate);
            Arc::new(Exchange::new(self.node, plan.workers, delivery))
        }))
    }

    fn route(&self, build: &Build) -> Result<Route<K, T, S>, ConfigError> {
        let operator = (self.stage.operator)()?;
        let stamped = !build.settings().arrival_rule && !self.stage.by_clock;
        let pre_aggregator = operator.pre_aggregator(self.exchange(build).router);
        Ok(Route { order: operator.order_requirement(), stamped, pre_aggregator })
    }

    fn workers(&self, build: &mut Build, results: &TypedEdge<O>) -> Result<(), Error> {
        let Self { stage, node, .. } = self;
        let (control, exchange) = (Arc::clone(&build.control), self.exchange(build));
        let senders = self.inputs.lock().clone();
        let inputs = Vec::from_iter(senders.iter().map(|sender| sender.thread));
        let upstream = Vec::from_iter(senders.iter().map(|sender| match sender.role {
            Role::Source => Upstream { streams: [sender.node].into(), hears_all: false },
            Role::Worker => Upstream {
                streams: build.plan.stages[&sender.node].origins.clone(),
                hears_all: true,
            },
        }));
        let mut shares: Vec<_> = exchange.channels.iter().map(|_| Vec::new()).collect();
        let mut watermark = None;
        if let Some(codec) = &stage.codec
            && let Some(store) = &mut build.store
            && let Some((saved, entries)) = store.claim_state(*node, stage.shape.clone(), codec)?
        {
            watermark = Some(saved);
            exchange.high.store(saved, SeqCst);
            entries
                .into_iter()
                .for_each(|entry| shares[exchange.router.worker(&entry.0)].push(entry));
        }
        for (index, share) in shares.into_iter().enumerate() {
            let context = build.context(*node, Role::Worker, index);
            let (results, late) =
                (results.consumer(build, &context)?, stage.late.consumer(build, &context)?);
            let task = Task::new((stage.operator)()?, inputs.len()).after(&upstream);
            let channel = Arc::downgrade(&exchange.channels[index]);
            let depth = move || channel.upgrade().map_or(0, |channel| channel.receiver.len());
            let capacity = exchange.delivery.capacity;
            let worker = Worker {
                gauge: control.registry.worker(&context.meter, inputs.clone(), capacity, depth),
                out: Emitter::new(results, late, context.counters(*node)),
                task: if stage.by_clock { task.in_processing_time() } else { task },
                context: context.clone(),
                exchange: Arc::clone(&exchange),
                site: stage.site,
                codec: stage.codec,
                told: (Place::FIRST, InputState::Active),
                single: Vec::new(),
                commands: control.commands(),
                at_barrier: Default::default(),
                is_finished: false,
            };
            build
                .thread(context, move || worker.run(watermark.map(|watermark| (watermark, share))));
        }
        Ok(())
    }
}
