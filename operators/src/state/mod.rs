//! The containers that operators keep their state in.

mod chunked_vec;
mod fold;
mod held;
mod pane_tables;
mod panes;
mod peak;
mod shard;
mod table;
mod time_map;
mod timers;

pub use chunked_vec::ChunkedVec;
pub(crate) use fold::Fold;
pub(crate) use held::Held;
pub(crate) use pane_tables::PaneTables;
pub(crate) use panes::Panes;
pub(crate) use peak::Peak;
pub(crate) use table::Table;
pub(crate) use time_map::TimeMap;
pub(crate) use timers::{TimerQueue, Timers};
