//! The part of planning that concerns sources, and the assigners that give them new watermarks.

use std::collections::{BTreeMap, BTreeSet};

use weirline_operators::ConfigError;

use super::{Node, NodeKind, WatermarkKind};

/// By node.
pub(super) type SourcePlans = BTreeMap<usize, SourcePlan>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SourcePlan {
    /// Partitions are numbered across the job, which breaks ties in the canonical order.
    pub first_partition: usize,
    pub partitions: usize,
    /// Whether any of them is live.
    pub is_live: bool,
    pub watermarks: WatermarkKind,
    pub threads: usize,
    /// Whether an assigner runs on those threads.
    pub has_assigner: bool,
    /// The assigner whose watermarks are the main ones, unless the source's own are.
    pub main_assigner: Option<usize>,
    /// Whether it feeds only broadcasts on arrival, so that the job does not wait for its end.
    pub is_background: bool,
    /// Sources that meet in a stage share a group. This is the first of them.
    pub group: usize,
    /// The number of its first thread within the group.
    pub first_thread: usize,
    /// Whether some stage would hold more if a partition ran ahead.
    pub pauses: bool,
    /// Whether some stage needs the place of every record.
    pub needs_every_place: bool,
    /// Whether some stage holds a record whose time equals its stamp.
    pub holds_ties: bool,
    /// The stages that its records reach.
    pub stages: Vec<usize>,
}

impl SourcePlan {
    pub(super) fn new(
        node: usize,
        partitions: usize,
        is_live: bool,
        watermarks: WatermarkKind,
    ) -> Self {
        Self { partitions, is_live, watermarks, group: node, ..Self::default() }
    }
}

pub(super) fn sources_among<'a>(
    sources: &'a SourcePlans,
    nodes: &BTreeSet<usize>,
) -> impl Iterator<Item = &'a SourcePlan> {
    nodes.iter().filter_map(|node| sources.get(node))
}

/// The plan of the assigner `node`, whose input has its watermark from `origins`.
pub(super) fn plan_assigner(
    sources: &SourcePlans,
    node: usize,
    source: Option<usize>,
    watermarks: WatermarkKind,
    origins: &BTreeSet<usize>,
) -> Result<SourcePlan, ConfigError> {
    let partitions = sources_among(sources, origins).map(|it| it.partitions).sum();
    let is_live = sources_among(sources, origins).any(|it| it.is_live);
    if source.is_some() {
        return Ok(SourcePlan::new(node, partitions, is_live, watermarks));
    }
    let is_unmerged =
        partitions > 1 && sources_among(sources, origins).any(|it| it.watermarks.is_at_end);
    if is_unmerged && !watermarks.is_at_end {
        let problem = "partitions without watermarks are gathered one after another, so new \
                watermarks would find the later ones late: assign them earlier, or use `at_end` again";
        return Err(ConfigError::Invalid(problem.into()));
    }
    Ok(SourcePlan::new(node, 1, is_live, watermarks))
}

/// Takes the assigners out of `sources`, and gives each source its main watermarks: the first on
/// its threads that would pause a partition. Only those do, since with two, each of two
/// partitions could be waiting for the other. The sources have so many `partitions` in all.
pub(super) fn choose_main_watermarks(
    sources: &mut SourcePlans,
    nodes: &[Node],
    mut partitions: usize,
) -> Result<SourcePlans, ConfigError> {
    // For each source: itself, and then the assigners on its threads.
    let mut candidates = BTreeMap::<usize, Vec<usize>>::new();
    for &node in sources.keys() {
        let source = match nodes[node].kind {
            NodeKind::Assigner { source, .. } => source,
            _ => Some(node),
        };
        if let Some(source) = source {
            candidates.entry(source).or_default().push(node);
        }
    }
    let mut source_of_main = BTreeMap::new();
    for (&source, candidates) in &candidates {
        let first = |wanted: fn(&SourcePlan) -> bool| {
            candidates.iter().copied().find(|node| wanted(&sources[node]))
        };
        let main = first(|it| it.pauses).or(first(|it| it.watermarks.must_be_main));
        source_of_main.insert(main.unwrap_or(source), source);
    }

    let mut assigners = SourcePlans::new();
    for (node, mut plan) in sources.clone() {
        let main_of = source_of_main.get(&node);
        if plan.watermarks.must_be_main && main_of.is_none() {
            return Err(ConfigError::Invalid(format!(
                "`max_drift` and `follow_clock_after` would do nothing on `{}`: set them on the \
                    first watermarks of its source that reach a keyed stage",
                nodes[node].name
            )));
        }
        if candidates.contains_key(&node) {
            continue;
        }
        sources.remove(&node);
        if let Some(source) = main_of.and_then(|source| sources.get_mut(source)) {
            // It takes the source's place, among the partitions and in a group.
            plan.first_partition = source.first_partition;
            (source.main_assigner, source.group, source.pauses) =
                (Some(node), plan.group, plan.pauses);
        } else {
            plan.first_partition = partitions;
            partitions += plan.partitions;
        }
        assigners.insert(node, plan);
    }
    for (node, source) in sources {
        source.has_assigner = candidates[node].len() > 1;
    }
    Ok(assigners)
}

/// Marks the sources whose every way leads to a broadcast on arrival. In `order`, each node comes after
/// its inputs.
pub(super) fn mark_background(sources: &mut SourcePlans, nodes: &[Node], order: &[usize]) {
    // For each node, whether that is so of all its consumers. `None` while it is known to have none.
    let mut is_background = vec![None; nodes.len()];
    for &node in order.iter().rev() {
        let own = matches!(nodes[node].kind, NodeKind::Broadcast { on_arrival: true })
            || is_background[node] == Some(true);
        for edge in &nodes[node].inputs {
            *is_background[edge.from].get_or_insert(true) &= own;
        }
        if let Some(source) = sources.get_mut(&node) {
            source.is_background = own;
        }
    }
}
