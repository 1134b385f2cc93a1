//! Every integration test, in one binary because linking is slow. One module a topic.

mod canonical;
mod conformance;
mod diagnosis;
mod functions;
mod hazards;
mod notes;
mod snapshots;
mod time_order;
mod watermarks;
