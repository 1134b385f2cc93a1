//! The containers that operators keep their state in.

mod block_queue;
mod chunked_vec;
mod fold;
mod held;
mod keyed_store;
mod pane_tables;
mod panes;
mod peak;
mod reorder_buffer;
mod shard;
mod small_map;
mod table;
mod time_map;
mod time_queue;
mod timer_set;
mod timers;

pub(crate) use block_queue::BlockQueue;
pub use chunked_vec::ChunkedVec;
pub(crate) use fold::Fold;
pub(crate) use held::Held;
pub(crate) use keyed_store::{KeyState, KeyedStore, SlotGuess};
pub(crate) use pane_tables::PaneTables;
pub(crate) use panes::Panes;
pub(crate) use peak::Peak;
pub(crate) use reorder_buffer::ReorderBuffer;
pub(crate) use small_map::SmallMap;
pub(crate) use table::{Lookahead, Table};
pub(crate) use time_map::TimeMap;
pub(crate) use time_queue::{Blocks, TimeQueue};
pub(crate) use timer_set::TimerSet;
pub(crate) use timers::Timers;
