//! The containers that operators keep their state in.

mod panes;
mod table;
mod timers;

pub(crate) use panes::Panes;
pub(crate) use table::Table;
pub(crate) use timers::Timers;
