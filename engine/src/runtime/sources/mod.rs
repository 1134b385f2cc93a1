//! Source threads, which read a stream's partitions.
//!
//! | file | its one job |
//! | --- | --- |
//! | `node.rs` | shares the partitions among threads |
//! | `source_thread.rs` | a thread's loop: obeys commands, and sleeps when there is nothing to read |
//! | `poller.rs` | one turn of that loop: reads the next partition, and decides when to come back to it |
//! | `partition.rs`, `timeline.rs` | poll one partition, and stamp its records |
//! | `output.rs` | passes on records, and the lowest watermark of the thread's partitions |
//! | `schedule.rs` | which partitions are ready, waiting or paused |
//! | `idleness.rs` | how long each has been quiet |
//! | `pacing.rs`, `pacer.rs` | pause partitions that are far ahead: one thread's part, and the shared part |
//! | `clock.rs` | moves the watermarks that go with the clock |
//! | `positions.rs` | saves partitions in a checkpoint, and restores them |
//! | `assigner.rs` | stamps the records again, for a step that assigns new watermarks |
//! | `assigner_step.rs`, `assigners.rs` | join that to the steps round it, and to the poller |
//! | `strategy.rs`, `erased.rs` | hide the type of the records, so that all of the above is compiled once |

mod assigner;
mod assigner_step;
mod assigners;
mod clock;
mod erased;
mod idleness;
mod node;
mod output;
mod pacer;
mod pacing;
mod partition;
mod poller;
mod positions;
mod schedule;
mod source_thread;
mod strategy;
mod timeline;

pub(crate) use assigner_step::connect_assigner;
pub(super) use assigners::SourceThreadParts;
pub(crate) use node::source_threads;
pub(super) use pacer::Pacer;
pub(crate) use strategy::{Stamper, Strategy};
