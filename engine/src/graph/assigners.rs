//! The part of planning that concerns assigners: the steps that give a stream new watermarks.

use std::collections::{BTreeMap, BTreeSet};

use weirline_operators::ConfigError;

use super::{Node, NodeKind, Plan, SourcePlan, WatermarkKind};

impl Plan {
    /// The plan of the assigner `node`, whose input has its watermark from `origins`.
    pub(super) fn assigner(
        &self,
        node: usize,
        source: Option<usize>,
        watermarks: WatermarkKind,
        origins: &BTreeSet<usize>,
    ) -> Result<SourcePlan, ConfigError> {
        let partitions = self.sources_among(origins).map(|it| it.partitions).sum();
        let is_live = self.sources_among(origins).any(|it| it.is_live);
        if source.is_some() {
            return Ok(SourcePlan::new(node, partitions, is_live, watermarks));
        }
        let is_unmerged =
            partitions > 1 && self.sources_among(origins).any(|it| it.watermarks.is_at_end);
        if is_unmerged && !watermarks.is_at_end {
            let problem = "partitions without watermarks are gathered one after another, so new \
                watermarks would find the later ones late: assign them earlier, or use `at_end` again";
            return Err(ConfigError::Invalid(problem.into()));
        }
        Ok(SourcePlan::new(node, 1, is_live, watermarks))
    }

    /// Moves the assigners out of `sources`, and gives each source its main watermarks: the first on
    /// its threads that would pause a partition. Only those do, since with two, each of two
    /// partitions could be waiting for the other. The sources have so many `partitions` in all.
    pub(super) fn choose_main_watermarks(
        &mut self,
        nodes: &[Node],
        mut partitions: usize,
    ) -> Result<(), ConfigError> {
        // For each source: itself, and then the assigners on its threads.
        let mut candidates = BTreeMap::<usize, Vec<usize>>::new();
        for &node in self.sources.keys() {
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
                candidates.iter().copied().find(|node| wanted(&self.sources[node]))
            };
            let main = first(|it| it.pauses).or(first(|it| it.watermarks.must_be_main));
            source_of_main.insert(main.unwrap_or(source), source);
        }

        for (node, mut plan) in self.sources.clone() {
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
            self.sources.remove(&node);
            if let Some(source) = main_of.and_then(|source| self.sources.get_mut(source)) {
                // It takes the source's place, among the partitions and in a group.
                plan.first_partition = source.first_partition;
                (source.main_assigner, source.group, source.pauses) =
                    (Some(node), plan.group, plan.pauses);
            } else {
                plan.first_partition = partitions;
                partitions += plan.partitions;
            }
            self.assigners.insert(node, plan);
        }
        for (node, source) in &mut self.sources {
            source.has_assigner = candidates[node].len() > 1;
        }
        Ok(())
    }
}
