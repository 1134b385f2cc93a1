//! What a sender does before the shuffle.
//!
//! It turns records that cannot be late into [`Partials`]: rows of a key and an aggregate's state,
//! all of one pane and for one worker. Where keys repeat, a row stands for many records. Where they
//! do not, it stands for one, and the gain is that the worker gets its rows by shard.

mod batch;
mod combiner;
mod partitioner;
mod policy;
mod pre_aggregator;
mod sample;
mod tuning;

pub(crate) use batch::Rows;
pub use batch::{Columns, Keys, Partials};
pub use policy::SenderMode;
pub use pre_aggregator::PreAggregator;
