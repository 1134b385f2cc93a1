//! The slow reference model, and what the tests share.

mod alone;
pub mod arbitrary;
pub mod merging;
pub mod model;
pub mod restart;
mod setup;
mod wait;

pub use alone::alone;
pub use restart::across_restarts;
pub use setup::Setup;
pub use wait::{eventually, finish, join};

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/checkpoints.md")]
struct CheckpointsPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
struct FilesPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/operators.md")]
struct OperatorsPage;

#[cfg(all(doctest, feature = "kafka"))]
#[doc = include_str!("../../docs/kafka.md")]
mod kafka {}
