//! Every integration test, in one binary because linking is slow. One module a topic.

mod aggregates;
mod calendar;
mod canonical;
mod configuration;
mod conformance;
mod diagnosis;
mod ending;
mod endpoints;
mod faults;
mod finishing;
mod functions;
mod hazards;
mod layouts;
mod metrics;
mod notes;
mod restore;
mod results;
mod resuming;
mod shortcuts;
mod snapshots;
mod spikes;
mod storage;
mod time_order;
mod watermarks;
mod windows;
mod without_clone;
