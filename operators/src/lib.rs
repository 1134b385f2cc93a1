//! The event-time logic of Weirline, as state machines that are fed inputs and told the time.
//!
//! Nothing here owns a thread, channel, clock or file. Programs normally use the `weirline` crate,
//! which runs these on threads. To step one worker by hand, build a [`Task`].

pub mod aggregate;
mod aligner;
mod broadcast;
mod cache;
mod change;
mod error;
mod hash;
mod idle_inputs;
mod in_time_order;
pub mod join;
mod key_groups;
pub mod keyed;
mod operator;
mod order;
mod order_requirement;
mod partial;
mod placed;
mod prefetch;
pub mod process;
mod record;
mod saved;
mod state;
mod task;
mod time;
mod timer;
mod vector;
pub mod watermark;
pub mod window;

pub use aligner::{Aligner, InputState};
pub use broadcast::{BroadcastState, BroadcastView};
pub use change::Change;
pub use either::Either;
pub use error::{ConfigError, Failure, fail, millis_of, positive_millis_of};
pub use idle_inputs::Upstream;
pub use in_time_order::InTimeOrder;
pub use key_groups::{KEY_GROUPS, Router, key_group, key_rank};
pub use operator::{BoxOperator, Emit, Operator, Output, ResultCause, StateSize};
pub use order::{InResultOrder, PassThrough};
pub use order_requirement::{OrderRequirement, PlaceUse};
pub use partial::{Columns, Keys, Partials, PreAggregator, SenderMode};
pub use placed::Placed;
pub use prefetch::push_prefetching;
pub use record::{Item, Key, Late, TimedState};
pub use saved::Saved;
pub use task::Task;
pub use time::{END_OF_TIME, NO_WATERMARK, Place, Span};
use vector::vectorised;
pub use vector::{append_vectorised, extend_vectorised};
