//! Where results go.

mod consumer;
mod interface;
mod outbox;
mod results;

pub(crate) use consumer::SinkConsumer;
pub use interface::{Sink, SinkError};
pub(crate) use outbox::{OutboxReader, outbox};
pub use results::{Collected, Results};
