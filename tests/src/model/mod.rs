//! The canonical run, on one thread and in plain lists.
//!
//! It is slow on purpose, and shares no logic with the engine. [`read`] gives the [`Run`] of the
//! input, and each operator is a function from one run to the next.

mod assign;
mod join;
mod run;
mod window;

pub use assign::{assign_by_partition, assign_gathered};
pub use join::interval_join;
pub use run::{Element, Event, Feed, Promise, Run, Stage, read};
pub use window::{Shape, windows};
