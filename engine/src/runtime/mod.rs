//! The threads of a running job.
//!
//! Generic code here is compiled again for each stage of a user's job. So only what touches records is
//! generic, and the rest reaches it through traits that are called once for a chunk or a batch.

mod barrier;
mod broadcast;
mod build;
mod chunk;
mod consumer;
mod context;
mod control;
mod coordinator;
mod edge;
mod emitter;
mod handle;
mod key;
mod lineage;
mod settings;
mod sources;
mod stage;
pub(crate) mod steps;
mod thread;
mod typed_task;
mod wiring;
mod worker;

pub(crate) use barrier::{Arrivals, Barrier};
pub(crate) use broadcast::BroadcastNode;
pub(crate) use build::{Build, MakeThreads};
pub(crate) use chunk::Chunk;
use consumer::BoxConsumer;
pub(crate) use consumer::{BroadcastVisit, Consumer, Pace, Signal};
pub(crate) use context::ThreadContext;
pub(crate) use control::Control;
use control::Ending;
pub(crate) use edge::TypedEdge;
use emitter::Emitter;
pub use handle::{Handle, Running};
pub use key::{ByRef, KeyOf};
pub(crate) use settings::{Delivery, Settings};
use sources::{Pacer, SourceThreadParts};
pub(crate) use sources::{Stamper, Strategy, connect_assigner, source_threads};
pub(crate) use stage::Stage;
use worker::Worker;
