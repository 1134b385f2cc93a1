//! Where records come from. Each [`Source`] is one partition, with its own watermark.

mod channel;
mod feeder;
mod input;
mod interface;
mod iter;

pub use channel::{Channel, Receiver, channel};
#[cfg(feature = "kafka")]
pub(crate) use feeder::SideThread;
pub use input::{Abandoned, Closed, Input, Pushed, SendError, TrySendError, input};
pub use interface::{Batch, Flow, Source};
pub use iter::{Collection, Iter, collection, iter};
