//! Puts an operator on workers of its own, behind a shuffle.

use std::sync::Arc;

use weirline_operators::{BoxOperator, ConfigError, Key, Late, OrderRequirement, PlaceUse, Task};

use super::{
    Build, Emitter, KeyOf, MakeThreads, TypedEdge, emitter::ResultPlaces, typed_task::TypedTask,
    wiring::Wiring,
};
use crate::{
    Error, Site,
    checkpoint::Codec,
    exchange::{CatchUpPolicy, Shuffle, TypedChannel},
    graph::Needs,
    status::StageKind,
};

type OperatorFactory<K, T, S, O> =
    dyn Fn() -> Result<BoxOperator<K, T, S, O>, ConfigError> + Send + Sync;

pub(crate) struct Stage<K, T, S, O> {
    /// The start of its default name.
    pub label: &'static str,
    /// Everything that its state depends on, in words.
    pub shape: String,
    pub site: Site,
    pub operator: Box<OperatorFactory<K, T, S, O>>,
    /// `None` if its state is not to be saved.
    pub codec: Option<Codec<K, S, T>>,
    pub late: TypedEdge<Late<T>>,
    /// Orders the results that the watermark fires at one time. Without it they keep the order in
    /// which their worker gave them.
    pub rank: Option<fn(&O) -> u64>,
    /// Whether it could be given an allowed lateness.
    pub allows_lateness: bool,
    /// This and the rest are as in [`Needs`].
    pub on_arrival: bool,
    pub always_waits: bool,
    pub is_gathered: bool,
    pub by_clock: bool,
    pub holds_records: bool,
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
            rank: None,
            allows_lateness: false,
            on_arrival: false,
            always_waits: false,
            is_gathered: false,
            by_clock: false,
            holds_records: true,
        }
    }

    /// What it needs of its input. Fails if the operator's settings are wrong.
    pub fn needs(&self) -> Result<Needs, ConfigError> {
        let Self { on_arrival, always_waits, is_gathered, by_clock, holds_records, .. } = *self;
        let order = |places| self.operator_for(places).map(|operator| operator.order_requirement());
        let orders = [order(PlaceUse::None)?, order(PlaceUse::Lateness)?, order(PlaceUse::Order)?];
        Ok(Needs { orders, on_arrival, always_waits, is_gathered, by_clock, holds_records })
    }

    fn operator_for(&self, places: PlaceUse) -> Result<BoxOperator<K, T, S, O>, ConfigError> {
        let mut operator = (self.operator)()?;
        operator.prepare(places);
        Ok(operator)
    }

    /// Puts the stage `node` between two edges, with its input shuffled by `key`.
    #[cold]
    pub fn connect(
        self,
        node: usize,
        key: impl KeyOf<T, Key = K>,
        input: &TypedEdge<T>,
        results: TypedEdge<O>,
    ) -> MakeThreads {
        let wiring = Wiring::new(node, self.site, self.by_clock, TypedChannel::<K, T, S>::MAKE);
        let (stage, key) = (Arc::new(self), Arc::new(key));
        input.connect({
            let (stage, wiring) = (Arc::clone(&stage), Arc::clone(&wiring));
            move |build, context| {
                let operator = (stage.operator)()?;
                let placing = wiring.placing(build);
                let pre_aggregator = match wiring.may_pre_aggregate(build) {
                    true => operator.pre_aggregator(wiring.exchange(build).router),
                    false => None,
                };
                let sender = wiring.add_sender(build, context);
                let order = operator.order_requirement();
                Ok(Box::new(Shuffle::new(Arc::clone(&key), order, placing, pre_aggregator, sender)))
            }
        });
        Box::new(move |build, node| stage.add_workers(build, node, &wiring, &results))
    }

    /// Makes the workers, each with its keys' share of the restored checkpoint.
    #[cold]
    fn add_workers(
        &self,
        build: &mut Build,
        node: usize,
        wiring: &Wiring,
        results: &TypedEdge<O>,
    ) -> Result<(), Error> {
        let exchange = wiring.exchange(build);
        let kind = StageKind {
            has_windows: self.site == Site::Aggregate,
            allows_lateness: self.allows_lateness,
            waits_for_order: build.plan.stages[&node].order.needs_every_place()
                && !self.always_waits,
            only_gathers: !self.holds_records,
        };
        build.control.registry.describe_stage(node, kind);
        let mut shares = Vec::new();
        let mut watermark = None;
        if let Some(codec) = &self.codec
            && let Some(store) = &mut build.store
            && let Some((saved, entries)) = store.claim_state(node, &self.shape, codec)?
        {
            watermark = Some(saved);
            for _ in 0..exchange.channels.len() {
                shares.push(Vec::new());
            }
            for entry in entries {
                shares[exchange.router.worker(&entry.0)].push(entry);
            }
        }
        wiring.add_workers(build, watermark, &mut |build, context, upstream| {
            let results = results.consumer(build, context)?;
            let late = self.late.consumer(build, context)?;
            let plan = &build.plan.stages[&node];
            let mut task =
                Task::new(self.operator_for(plan.results)?, upstream.len()).after(upstream);
            if let OrderRequirement::Arrival = plan.order {
                task = task.on_arrival();
            }
            let places = ResultPlaces::new(node, plan.results, self.rank);
            let share = shares.get_mut(context.meter.index).map(std::mem::take);
            Ok(Box::new(TypedTask {
                task: if self.by_clock { task.in_processing_time() } else { task },
                out: Emitter::new(results, late, places, context.counters(node)),
                channel: exchange.channels[context.meter.index].typed().receiver.clone(),
                exchange: Arc::clone(exchange),
                codec: self.codec,
                restored: watermark.zip(share),
                catch_up: CatchUpPolicy::new(build.settings().flush_interval),
                burst: Vec::new(),
                single: Vec::new(),
            }))
        })
    }
}
