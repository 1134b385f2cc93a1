//! The threads of a running job, and what passes between them.

mod build;
mod chunk;
mod control;
mod coordinator;
mod emitter;
mod exchange;
mod handle;
mod key;
mod lanes;
mod outlet;
mod pacer;
mod partition;
mod positions;
mod reader;
mod schedule;
mod shuffle;
mod worker;

pub(crate) use build::{Build, Node, Settings};
pub(crate) use chunk::Chunk;
pub(crate) use control::Seat;
use control::{Control, Ending};
pub(crate) use emitter::Emitter;
pub(crate) use exchange::Exchange;
pub use handle::{Handle, Running};
pub use key::{ByRef, KeyOf};
pub(crate) use outlet::{BoxOutlet, Discard, Outlet, Pace, Signal, Split, Transform};
pub(crate) use pacer::Pacer;
pub(crate) use partition::{Partition, Stamper, Timestamps};
pub(crate) use positions::restore_partitions;
pub(crate) use reader::{Reader, Timing};
pub(crate) use shuffle::{Route, Shuffle};
pub(crate) use worker::Worker;
