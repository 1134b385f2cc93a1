//! A job as nodes and edges, with no types and no threads.
//!
//! The builders in `api` add to a [`Graph`], [`Plan::of`] checks it and works out what follows from
//! its shape, and the runtime makes threads by that plan.

mod display;
mod nodes;
mod plan;
mod sources;

pub use nodes::Graph;
pub(crate) use nodes::{Edge, Needs, Node, NodeKind, WatermarkKind};
pub(crate) use plan::{Plan, StagePlan};
pub(crate) use sources::SourcePlan;
