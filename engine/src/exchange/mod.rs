//! How records and watermarks get from the threads that produce them to a stage's workers.
//!
//! | file | its one job |
//! | --- | --- |
//! | `shuffle.rs` | keys a thread's records, and pre-aggregates those that it may |
//! | `placing.rs` | which records keep their places, and which cannot turn out late |
//! | `flush.rs` | when a watermark is worth a flush |
//! | `waking.rs` | what a sender has to wait for when it wakes from idleness |
//! | `buffers.rs` | gathers records into a batch for each worker, and sends it |
//! | `sender.rs` | what each worker has been told, and the wait while its channel is full |
//! | `channels.rs`, `message.rs` | the channels, and what crosses them |

mod buffers;
mod channels;
mod flush;
mod message;
mod placing;
mod sender;
mod shuffle;
mod waking;

pub(crate) use channels::{Exchange, MakeChannel, TypedChannel, WorkerChannel};
pub(crate) use flush::CatchUpPolicy;
pub(crate) use message::{Buffer, Payload, SenderProgress, WorkerMessage};
pub(crate) use placing::Placing;
pub(crate) use sender::BatchSender;
pub(crate) use shuffle::Shuffle;
