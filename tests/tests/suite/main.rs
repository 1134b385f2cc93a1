//! Every integration test, in one binary because linking is slow. One module a topic.

mod canonical;
mod conformance;
mod diagnosis;
mod hazards;
mod notes;
mod snapshots;
mod watermarks;
