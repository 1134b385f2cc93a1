//! The slow reference model, and what the tests share.

pub mod arbitrary;
pub mod model;
mod setup;
mod wait;

pub use setup::Setup;
pub use wait::{eventually, finish, join};
