//! The canonical run, on one thread and in plain lists.
//!
//! It is slow on purpose, and shares no logic with the engine. [`read`] gives the [`Run`] of the
//! input, and each operator is a function from one run to the next.

mod assign;
mod broadcast;
mod count;
mod dedup;
mod function;
mod join;
mod rolling;
mod run;
mod running;
mod trigger;
mod window;

pub use assign::{assign_by_partition, assign_gathered};
pub use broadcast::{Sorted, broadcast};
pub use count::count_windows;
pub use dedup::{Duplicates, dedup, expiring_dedup, last_records};
pub use function::{Action, Call, function, in_time_order};
pub use join::interval_join;
pub use join::{Pair, as_of_join, join_within, outer_interval_join};
pub use rolling::{rolling, rolling_rows};
pub use run::{Element, Event, Feed, Promise, Run, Stage, read};
pub use running::{Snapshot, running};
pub use trigger::{Assignment, Rules, triggered_windows};
pub use window::{Shape, windows};
