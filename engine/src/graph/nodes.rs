//! The graph itself: nodes, and the edges into them.

use std::collections::BTreeMap;

use weirline_operators::{ConfigError, OrderRequirement};

/// A job's operators, and how records pass between them: see [`Job::graph`](crate::Job::graph).
///
/// It displays as one line for each operator, and [`to_dot`](Self::to_dot) draws it.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// A node is known everywhere by its position here.
    pub(crate) nodes: Vec<Node>,
    /// How many nodes have been given each default name.
    numbers: BTreeMap<&'static str, usize>,
    /// The first thing that a builder found wrong.
    pub(super) error: Option<ConfigError>,
}

/// One operator.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: String,
    pub version: u32,
    pub kind: NodeKind,
    pub inputs: Vec<Edge>,
}

#[derive(Clone, Debug)]
pub(crate) enum NodeKind {
    /// Partitions, read by source threads.
    Source {
        partitions: usize,
        /// How many of them start a thread of their own.
        with_threads: usize,
        /// Whether any of them is live.
        is_live: bool,
        watermarks: WatermarkKind,
    },
    /// A step that assigns new times and watermarks.
    Assigner {
        /// The source on whose threads it runs. `None` if its input is gathered on a worker.
        source: Option<usize>,
        watermarks: WatermarkKind,
    },
    /// A step that sends updates to every worker of the stage after it.
    Broadcast { on_arrival: bool },
    /// A map, filter, union or sink. It runs on the threads that produce its input.
    Step,
    /// An operator on workers of its own. `shape` is all that its state depends on, in words.
    Stage { shape: String },
    /// A stage's late records. It is added before the stage, and gets its input then.
    Late,
}

/// What planning has to know of the watermarks of a source or an assigner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WatermarkKind {
    /// Whether each is to be sent at once.
    pub is_immediate: bool,
    /// Whether there is none until the input ends.
    pub is_at_end: bool,
    /// Whether they have a setting that needs the slowest partition of all threads, which is known
    /// only for a source's main watermarks.
    pub must_be_main: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub from: usize,
    /// `None` if records stay on their thread.
    pub exchange: Option<Needs>,
}

/// What a stage needs of its input.
#[derive(Clone, Debug)]
pub(crate) struct Needs {
    /// Which records must come in canonical order, for each `PlaceUse` of the stage's results.
    pub orders: [OrderRequirement; 3],
    /// Whether the user has chosen that it takes records as they arrive.
    pub on_arrival: bool,
    /// Whether it keeps to the canonical order even of inputs that have none until they end.
    pub always_waits: bool,
    /// Whether all records go to one worker. Otherwise they are shared out by key.
    pub is_gathered: bool,
    /// Whether the stage goes by the clock, and ignores its input's watermark.
    pub by_clock: bool,
    /// Whether a partition that runs ahead makes the stage hold more.
    pub holds_records: bool,
}

impl Edge {
    pub fn local(from: usize) -> Self {
        Self { from, exchange: None }
    }
}

impl Graph {
    /// Adds a node, named by `label` and its number among those with that label.
    pub(crate) fn add(&mut self, label: &'static str, kind: NodeKind, inputs: Vec<Edge>) -> usize {
        let number = self.numbers.entry(label).or_default();
        self.nodes.push(Node { name: format!("{label}-{number}"), version: 0, kind, inputs });
        *number += 1;
        self.nodes.len() - 1
    }

    /// Adds a stage that takes the output of the node `from`, or notes why its settings are wrong.
    pub(crate) fn add_stage(
        &mut self,
        label: &'static str,
        shape: &str,
        from: usize,
        needs: Result<Needs, ConfigError>,
    ) -> usize {
        let exchange = needs.map_err(|error| self.refuse(error)).ok();
        self.add(label, NodeKind::Stage { shape: shape.into() }, vec![Edge { from, exchange }])
    }

    /// The source that the output of `node` comes from, if no stage or union lies between them.
    pub(crate) fn source_before(&self, mut node: usize) -> Option<usize> {
        loop {
            let Node { kind, inputs, .. } = self.nodes.get(node)?;
            match (kind, &inputs[..]) {
                (NodeKind::Source { .. }, _) => return Some(node),
                (NodeKind::Step | NodeKind::Assigner { .. }, [input]) => node = input.from,
                _ => return None,
            }
        }
    }

    /// Changes a node. A stream that outlives its job's start has none, and changes nothing.
    pub(crate) fn change(&mut self, node: usize, change: impl FnOnce(&mut Node)) {
        self.nodes.get_mut(node).map(change);
    }

    /// Notes a mistake in the job's description, to be reported when it is started.
    pub(crate) fn refuse(&mut self, error: ConfigError) {
        self.error.get_or_insert(error);
    }
}
