//! Count windows, triggers, changes, and records that are far behind.

mod changes;
mod counted;
mod far_behind;
mod jobs;
mod settings;
mod triggers;
