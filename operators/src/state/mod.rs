//! The containers that operators keep their state in.

mod cells;
mod chunked_vec;
mod held;
mod index;
mod panes;
mod shard;
mod sheet;
mod table;
mod tables;
mod timers;

pub use chunked_vec::ChunkedVec;
pub(crate) use held::Held;
pub(crate) use panes::Panes;
pub(crate) use sheet::Sheet;
pub(crate) use table::Table;
pub(crate) use tables::Tables;
pub(crate) use timers::{TimerQueue, Timers};

/// How records become the value that is kept for their key and pane.
pub(crate) trait Fold<T> {
    type Value: Clone + 'static;
    /// The least of a record that its value can be made from.
    type Seed: Clone + 'static;

    fn seed(&self, time: i64, record: &T) -> Self::Seed;
    fn grow(&self, seed: Self::Seed) -> Self::Value;
    fn add(&self, value: &mut Self::Value, time: i64, record: &T);
    fn merge(&self, value: &mut Self::Value, other: Self::Value);

    #[inline(always)]
    fn create(&self, time: i64, record: &T) -> Self::Value {
        self.grow(self.seed(time, record))
    }
}
