//! The one pass that checks a graph, numbers its partitions and threads, and tells each source what
//! the stages after it need.

use std::collections::{BTreeMap, BTreeSet};

use weirline_operators::{ConfigError, OrderRequirement, PlaceUse};

use super::{
    Graph, Needs, Node, NodeKind, SourcePlan,
    sources::{choose_main_watermarks, mark_background, plan_assigner, sources_among},
};
use crate::limits::{MAX_INPUT_THREADS, MAX_PARTITIONS, MAX_THREADS};

/// What follows from the shape of a graph that can be run.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Every node, each after its inputs.
    pub order: Vec<usize>,
    pub sources: BTreeMap<usize, SourcePlan>,
    /// To the stages after it an assigner is a source, though it has no threads of its own.
    pub assigners: BTreeMap<usize, SourcePlan>,
    pub stages: BTreeMap<usize, StagePlan>,
    /// The source threads in each group that keeps in step.
    pub group_threads: BTreeMap<usize, usize>,
}

#[derive(Debug)]
pub(crate) struct StagePlan {
    pub workers: usize,
    /// Whether each watermark is sent to it at once, as any of its sources may ask.
    pub is_immediate: bool,
    /// The nodes that its watermark stems from: sources, assigners, and stages that go by the clock.
    pub origins: BTreeSet<usize>,
    /// Which of its records wait for their turn in the canonical run.
    pub order: OrderRequirement,
    /// What later stages use the places of its results for.
    pub results: PlaceUse,
    /// Whether the records that a partition gives at one stamp may all travel with the place of the first.
    /// That needs them to come by one way, so that none can come between them.
    pub shares_places: bool,
}

impl Plan {
    /// For at most `source_threads` on each source, and `workers` on each keyed stage. Under the
    /// `arrival_rule` no stage waits for the canonical order.
    pub fn of(
        graph: &Graph,
        source_threads: usize,
        workers: usize,
        arrival_rule: bool,
    ) -> Result<Self, ConfigError> {
        graph.error.clone().map_or(Ok(()), Err)?;
        check_partitions(&graph.nodes)?;
        check_names(&graph.nodes)?;
        check_broadcasts(&graph.nodes)?;
        let mut plan = Self { order: order(&graph.nodes)?, ..Self::default() };
        let (mut origins, mut partitions) = (vec![BTreeSet::new(); graph.nodes.len()], 0);
        for node in plan.order.clone() {
            let Node { kind, inputs, .. } = &graph.nodes[node];
            let mut own: BTreeSet<_> =
                inputs.iter().flat_map(|edge| &origins[edge.from]).copied().collect();
            if let NodeKind::Source { partitions: count, is_live, watermarks, .. } = *kind {
                let threads = count.clamp(1, source_threads);
                let source =
                    SourcePlan { threads, ..SourcePlan::new(node, count, is_live, watermarks) };
                plan.sources.insert(node, SourcePlan { first_partition: partitions, ..source });
                partitions += count;
                own.insert(node);
            }
            if let NodeKind::Assigner { source, watermarks } = *kind {
                let assigner = plan_assigner(&plan.sources, node, source, watermarks, &own)?;
                plan.sources.insert(node, assigner);
                own = [node].into();
            }
            if let NodeKind::Broadcast { on_arrival: true } = kind {
                own.clear();
            }
            if let Some(needs) = inputs.iter().find_map(|edge| edge.exchange.as_ref()) {
                own.extend(needs.by_clock.then_some(node));
                plan.group_sources(node, needs, &own);
                let stage = StagePlan {
                    workers: if needs.is_gathered { 1 } else { workers },
                    is_immediate: sources_among(&plan.sources, &own)
                        .any(|it| it.watermarks.is_immediate),
                    origins: own.clone(),
                    order: OrderRequirement::Arrival,
                    results: PlaceUse::None,
                    shares_places: false,
                };
                plan.stages.insert(node, stage);
            }
            origins[node] = own;
        }
        if !arrival_rule {
            plan.choose_orders(&graph.nodes);
        }
        plan.assigners = choose_main_watermarks(&mut plan.sources, &graph.nodes, partitions)?;
        mark_background(&mut plan.sources, &graph.nodes, &plan.order);
        for source in plan.sources.values_mut() {
            let threads = plan.group_threads.entry(source.group).or_default();
            source.first_thread = *threads;
            *threads += source.threads;
        }
        let workers = plan.stages.values().map(|stage| stage.workers);
        check_total(
            "the number of threads",
            plan.group_threads.values().copied().chain(workers),
            MAX_THREADS,
        )?;
        Ok(plan)
    }

    /// Works out, from the last node to the first, what each stage needs of the places of its input.
    fn choose_orders(&mut self, nodes: &[Node]) {
        let mut uses = vec![PlaceUse::None; nodes.len()];
        for &node in self.order.iter().rev() {
            for edge in &nodes[node].inputs {
                let mut used = match nodes[node].kind {
                    // An assigner gives records new places.
                    NodeKind::Assigner { .. } | NodeKind::Broadcast { on_arrival: true } => {
                        PlaceUse::None
                    }
                    NodeKind::Broadcast { on_arrival: false } => PlaceUse::Order,
                    _ => uses[node],
                };
                if let Some((needs, stage)) = edge.exchange.as_ref().zip(self.stages.get_mut(&node))
                {
                    stage.results = uses[node];
                    stage.shares_places =
                        uses[node] == PlaceUse::None && has_one_way(edge.from, nodes);
                    stage.order = order_for(needs, stage, &self.sources);
                    used = match stage.order {
                        _ if needs.by_clock => PlaceUse::None,
                        OrderRequirement::Arrival => used,
                        OrderRequirement::Canonical => PlaceUse::Order,
                        _ => used.max(PlaceUse::Lateness),
                    };
                }
                uses[edge.from] = uses[edge.from].max(used);
            }
        }
        for (&node, source) in &mut self.sources {
            source.needs_every_place = uses[node] == PlaceUse::Order;
            source.holds_ties =
                source.stages.iter().any(|stage| self.stages[stage].order.holds(0, 0));
        }
    }

    /// Has the sources among the `origins` of `stage` keep in step, if that spares it memory.
    fn group_sources(&mut self, stage: usize, needs: &Needs, origins: &BTreeSet<usize>) {
        let mut groups = BTreeSet::new();
        for (_, source) in self.sources.iter_mut().filter(|(node, _)| origins.contains(node)) {
            source.stages.push(stage);
            groups.insert(source.group);
        }
        if let Some(&first) = groups.first().filter(|_| needs.holds_records && !needs.by_clock) {
            for source in self.sources.values_mut().filter(|it| groups.contains(&it.group)) {
                (source.group, source.pauses) = (first, true);
            }
        }
    }
}

/// Whether each record that `node` gives has come by one way, on the thread that read it.
fn has_one_way(node: usize, nodes: &[Node]) -> bool {
    let (mut seen, mut unseen) = (BTreeSet::new(), vec![node]);
    while let Some(node) = unseen.pop() {
        if !seen.insert(node) || nodes[node].inputs.iter().any(|edge| edge.exchange.is_some()) {
            return false;
        }
        unseen.extend(nodes[node].inputs.iter().map(|edge| edge.from));
    }
    true
}

fn order_for(
    needs: &Needs,
    stage: &StagePlan,
    sources: &BTreeMap<usize, SourcePlan>,
) -> OrderRequirement {
    let order = needs.orders[stage.results as usize].clone();
    let is_unordered =
        |origin| sources.get(origin).is_some_and(|it| it.is_live && it.watermarks.is_at_end);
    let would_wait_for_ever =
        order.needs_every_place() && !needs.always_waits && stage.origins.iter().any(is_unordered);
    if needs.on_arrival || needs.by_clock || would_wait_for_ever {
        OrderRequirement::Arrival
    } else {
        order
    }
}

fn check_total(
    what: &'static str,
    counts: impl Iterator<Item = usize>,
    limit: u64,
) -> Result<(), ConfigError> {
    ConfigError::check_count(what, counts.sum::<usize>().max(1) as u64, limit)
}

fn check_partitions(nodes: &[Node]) -> Result<(), ConfigError> {
    let sources = nodes.iter().filter_map(|node| match node.kind {
        NodeKind::Source { partitions, with_threads, .. } => Some((partitions, with_threads)),
        _ => None,
    });
    let (all, with_threads): (Vec<_>, Vec<_>) = sources.unzip();
    check_total("the number of partitions", all.into_iter(), MAX_PARTITIONS)?;
    let threaded = "the number of iterators, channels, pipes and followed files";
    check_total(threaded, with_threads.into_iter(), MAX_INPUT_THREADS)
}

fn check_names(nodes: &[Node]) -> Result<(), ConfigError> {
    let mut names = BTreeSet::new();
    match nodes.iter().find(|node| !names.insert(&node.name)) {
        Some(twin) => Err(ConfigError::Invalid(format!("two operators are named `{}`", twin.name))),
        None => Ok(()),
    }
}

/// A broadcast reaches its stage through a union with the records. Its late output has one input.
fn check_broadcasts(nodes: &[Node]) -> Result<(), ConfigError> {
    let unions = nodes.iter().filter(|node| node.inputs.len() > 1);
    let joined = BTreeSet::from_iter(unions.flat_map(|union| &union.inputs).map(|edge| edge.from));
    for (index, Node { kind, name, .. }) in nodes.iter().enumerate() {
        if matches!(kind, NodeKind::Broadcast { .. }) && !joined.contains(&index) {
            return Err(ConfigError::Invalid(format!(
                "`{name}` reaches no keyed function: give it to `enrich` or `process_broadcast`"
            )));
        }
    }
    Ok(())
}

/// The nodes as they were added, except that a late output and all that follows it wait for its stage.
fn order(nodes: &[Node]) -> Result<Vec<usize>, ConfigError> {
    if nodes.iter().any(|node| matches!(node.kind, NodeKind::Late) && node.inputs.is_empty()) {
        let problem = "a late output has no operator: take it once, and after `connect`";
        return Err(ConfigError::Invalid(problem.into()));
    }
    let mut consumers = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.inputs.iter().for_each(|edge| consumers[edge.from].push(index));
    }
    let mut missing_inputs = Vec::from_iter(nodes.iter().map(|node| node.inputs.len()));
    let mut ready = BTreeSet::from_iter((0..nodes.len()).filter(|&it| missing_inputs[it] == 0));
    let mut order = Vec::new();
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &consumer in &consumers[node] {
            missing_inputs[consumer] -= 1;
            if missing_inputs[consumer] == 0 {
                ready.insert(consumer);
            }
        }
    }
    if order.len() < nodes.len() {
        return Err(ConfigError::Invalid("a late output leads back to its own operator".into()));
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Edge, WatermarkKind};

    fn source(graph: &mut Graph, partitions: usize, is_immediate: bool) -> usize {
        let watermarks = WatermarkKind { is_immediate, ..WatermarkKind::default() };
        let kind = NodeKind::Source { partitions, with_threads: 0, is_live: false, watermarks };
        graph.add("source", kind, Vec::new())
    }

    fn stage(graph: &mut Graph, inputs: &[usize], order: OrderRequirement) -> usize {
        let from =
            graph.add("union", NodeKind::Step, inputs.iter().copied().map(Edge::local).collect());
        let needs = Needs {
            orders: [0; 3].map(|_| order.clone()),
            on_arrival: false,
            always_waits: false,
            is_gathered: false,
            by_clock: false,
            holds_records: true,
        };
        let edge = Edge { from, exchange: Some(needs) };
        graph.add("stage", NodeKind::Stage { shape: String::new() }, vec![edge])
    }

    #[test]
    fn a_stages_needs_reach_only_the_sources_before_it() {
        let mut graph = Graph::default();
        let (plain, ordered) = (source(&mut graph, 1, false), source(&mut graph, 1, true));
        let apart = stage(&mut graph, &[plain], OrderRequirement::Behind);
        let first = stage(&mut graph, &[ordered], OrderRequirement::Behind);
        let second = stage(&mut graph, &[first], OrderRequirement::Canonical);
        let Plan { sources, stages, .. } = Plan::of(&graph, 2, 2, false).unwrap();
        assert_eq!([plain, ordered].map(|it| sources[&it].needs_every_place), [false, true]);
        assert_eq!([apart, first, second].map(|it| stages[&it].is_immediate), [false, true, true]);
        assert_eq!(sources[&ordered].stages, [first, second]);
        let uses = [apart, first, second].map(|it| stages[&it].results);
        assert_eq!(uses, [PlaceUse::None, PlaceUse::Order, PlaceUse::None]);
    }

    #[test]
    fn sources_that_meet_share_a_group_and_all_partitions_are_numbered_in_order() {
        let mut graph = Graph::default();
        let [a, b, c, d] = [3, 1, 5, 2].map(|partitions| source(&mut graph, partitions, false));
        stage(&mut graph, &[c, d], OrderRequirement::Behind);
        stage(&mut graph, &[a, d], OrderRequirement::Behind);
        let plan = Plan::of(&graph, 2, 2, false).unwrap();
        let numbers = |it: &SourcePlan| (it.first_partition, it.group, it.first_thread, it.pauses);
        let expected = [(0, a, 0, true), (3, b, 0, false), (4, a, 2, true), (9, a, 4, true)];
        assert_eq!(Vec::from_iter(plan.sources.values().map(numbers)), expected);
        assert_eq!(plan.group_threads, [(a, 6), (b, 1)].into());
    }
}
