//! A user's own keyed logic, with state and timers.

mod context;
mod function;
mod operator;

pub use context::Context;
pub use function::{KeyedFunction, OnRecord};
pub use operator::Process;

pub use crate::timer::Timer;
