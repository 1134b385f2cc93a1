//! Every integration test, in one binary because linking is slow. One module a topic.

mod canonical;
mod configuration;
mod conformance;
mod diagnosis;
mod endpoints;
mod functions;
mod hazards;
mod notes;
mod snapshots;
mod time_order;
mod watermarks;
mod windows;
