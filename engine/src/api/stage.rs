//! Puts an operator on workers of its own, behind a shuffle.

use std::sync::{Arc, OnceLock, atomic::Ordering::SeqCst};

use parking_lot::Mutex;
use weirline_operators::{
    BoxOperator, ConfigError, InputState, Key, Late, MOST_FRAGMENTS, Place, PreAggregator, Task,
    Upstream,
};

use super::{Stream, plan::Port};
use crate::{
    Error, Site,
    checkpoint::Codec,
    runtime::{Build, Emitter, Exchange, KeyOf, Route, Settings, Shuffle, Worker},
    status::{Meter, Role},
};

type MakeOperator<K, T, S, O> =
    dyn Fn() -> Result<BoxOperator<K, T, S, O>, ConfigError> + Send + Sync;

pub(super) struct Stage<K, T, S, O> {
    pub kind: &'static str,
    /// Everything that its state depends on, in words.
    pub shape: String,
    pub site: Site,
    pub operator: Box<MakeOperator<K, T, S, O>>,
    /// `None` if its state is not to be saved.
    pub codec: Option<Codec<K, S, T>>,
    pub late: Port<Late<T>>,
    /// Its place among the plan's threads, if its late output was taken.
    pub reserved: Option<usize>,
    pub single: bool,
    pub by_clock: bool,
    /// Whether a partition that runs ahead makes it hold more.
    pub holds: bool,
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
        kind: &'static str,
        codec: Option<Codec<K, S, T>>,
        operator: impl Fn() -> Result<BoxOperator<K, T, S, O>, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            kind,
            shape: kind.into(),
            site: Site::Function,
            operator: Box::new(operator),
            codec,
            late: Port::default(),
            reserved: None,
            single: false,
            by_clock: false,
            holds: true,
        }
    }

    /// Feeds the stage `input`, shuffled by `key`, and returns its results.
    pub fn attach<M>(self, input: Stream<T, M>, key: impl KeyOf<T, Key = K>) -> Stream<O, M> {
        let mut plan = input.plan.lock();
        let (node, results, single) = (plan.node(self.kind), Port::default(), self.single);
        if let Some(operator) = plan.check((self.operator)()) {
            plan.settings.every_place |= operator.intake().needs_every_place();
            plan.settings.holds_ties |= operator.intake().holds(0, 0);
        }
        for read in &input.reads {
            plan.reads.entry(*read).and_modify(|read| read.stages.push(node));
        }
        if self.holds && !self.by_clock {
            plan.meet(&input.reads);
        }
        let wiring = Arc::new(Wiring {
            stage: self,
            node,
            exchange: OnceLock::new(),
            inputs: Mutex::default(),
        });
        let key = Arc::new(key);
        let (senders, port) = (Arc::clone(&wiring), results.clone());
        input.port.connect(move |build, seat| {
            let mut inputs = senders.inputs.lock();
            inputs.push(Arc::clone(&seat.meter));
            let (route, exchange) =
                (senders.route(build.settings())?, senders.exchange(build.settings()));
            Ok(Box::new(Shuffle::new(
                Arc::clone(&key),
                route,
                exchange,
                inputs.len() - 1,
                seat.clone(),
            )))
        });
        plan.add(wiring.stage.reserved, Box::new(move |build, _| wiring.workers(build, &port)));
        drop(plan);
        Stream { single, ..Stream::new(input.plan, results, node, input.reads) }
    }
}

impl<K: Key, T: Send + 'static, S: Send + 'static, O: Send + 'static> Wiring<K, T, S, O> {
    fn exchange(&self, settings: &Settings) -> Arc<Exchange<K, T, S>> {
        let workers = if self.stage.single { 1 } else { settings.workers };
        Arc::clone(
            self.exchange.get_or_init(|| Arc::new(Exchange::new(self.node, workers, settings))),
        )
    }

    fn route(&self, settings: &Settings) -> Result<Route<K, T, S>, ConfigError> {
        let operator = (self.stage.operator)()?;
        let stamped = !settings.arrival_rule && !self.stage.by_clock;
        let pre_aggregator = operator.combiner().map(|combiner| {
            let sorter = operator.sorter(self.exchange(settings).router.clone());
            PreAggregator::new(combiner, MOST_FRAGMENTS).with_sorter(sorter)
        });
        Ok(Route { intake: operator.intake(), stamped, pre_aggregator })
    }

    fn workers(&self, build: &mut Build, results: &Port<O>) -> Result<(), Error> {
        let Self { stage, node, .. } = self;
        let (control, exchange) = (Arc::clone(&build.control), self.exchange(build.settings()));
        let senders = self.inputs.lock().clone();
        let inputs = Vec::from_iter(senders.iter().map(|sender| sender.thread));
        let upstream = Vec::from_iter(senders.iter().map(|sender| match sender.role {
            Role::Source => Upstream { streams: [sender.node].into(), hears_all: false },
            Role::Worker => {
                Upstream { streams: build.streams[&sender.node].clone(), hears_all: true }
            }
        }));
        // A stage in processing time has a watermark of its own.
        let own = stage.by_clock.then_some(node);
        let streams = upstream.iter().flat_map(|input| &input.streams).chain(own);
        build.streams.insert(*node, streams.copied().collect());
        let mut shares: Vec<_> = exchange.channels.iter().map(|_| Vec::new()).collect();
        let mut watermark = None;
        if let Some(codec) = &stage.codec
            && let Some(archive) = &mut build.archive
            && let Some((saved, pieces)) = archive.claim_state(*node, stage.shape.clone(), codec)?
        {
            watermark = Some(saved);
            exchange.high.store(saved, SeqCst);
            pieces
                .into_iter()
                .for_each(|piece| shares[exchange.router.owner(&piece.0)].push(piece));
        }
        for (index, share) in shares.into_iter().enumerate() {
            let seat = build.seat(*node, Role::Worker, index)?;
            let (results, late) = (results.outlet(build, &seat)?, stage.late.outlet(build, &seat)?);
            let task = Task::new((stage.operator)()?, inputs.len()).after(&upstream);
            let channel = Arc::downgrade(&exchange.channels[index]);
            let depth = move || channel.upgrade().map_or(0, |channel| channel.receiver.len());
            let capacity = control.settings.channel_capacity();
            let worker = Worker {
                gauge: control.board.worker(&seat.meter, inputs.clone(), capacity, depth),
                out: Emitter::new(results, late, seat.counters(*node)),
                task: if stage.by_clock { task.in_processing_time() } else { task },
                seat: seat.clone(),
                exchange: Arc::clone(&exchange),
                site: stage.site,
                codec: stage.codec,
                told: (Place::FIRST, InputState::Active),
                single: Vec::new(),
                barriers: 0,
                inputs_at_barrier: 0,
                is_finished: false,
            };
            build.thread(seat, move || worker.run(watermark.map(|watermark| (watermark, share))));
        }
        Ok(())
    }
}
