//! What a partition's watermark is, and when it is emitted.
//!
//! Watermark W promises no later record with a time below W.

mod emission;
mod generator;
mod guard;
mod timeline;

pub use emission::{Emission, EmissionSchedule};
pub use generator::{Adaptive, AtEnd, Bounded, ClockLag, Generator, Marker};
pub use guard::{Guard, Suspect};
pub use timeline::{SavedTimeline, SavedUndecided, Timeline, Undecided};
