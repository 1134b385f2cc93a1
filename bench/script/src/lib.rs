//! Steps scripts of records and watermarks through the [`Task`](weirline_operators::Task) that a
//! worker runs, under the arrival rule. `weirline trace` and the conformance tests share it.

mod case;
mod error;
mod player;
mod step;

pub use case::{Case, Join, Outcome, Reached, WindowKind};
pub use error::Error;
pub use player::{Effects, Player};
pub use step::{Action, Record, Step};
