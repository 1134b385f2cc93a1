//! The containers that operators keep their state in.

mod backlog;
mod held;
mod panes;
mod pile;
mod table;
mod timers;

pub(crate) use backlog::Backlog;
pub(crate) use held::Held;
pub(crate) use panes::Panes;
pub use pile::Pile;
pub(crate) use table::{Fold, Lookahead, Row, Table};
pub(crate) use timers::{Schedule, Timers};
