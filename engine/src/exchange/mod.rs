//! How records and watermarks get from the threads that produce them to a stage's workers.
//!
//! A [`Shuffle`] keys its thread's records and decides when to flush. Its output buffers put them on
//! the channels of the stage's [`Exchange`], as [`Message`]s.

mod batch;
mod buffers;
mod channels;
mod shuffle;

pub(crate) use batch::{Buffer, Mark, Message, Payload};
pub(crate) use channels::Exchange;
pub(crate) use shuffle::{Route, Shuffle};
