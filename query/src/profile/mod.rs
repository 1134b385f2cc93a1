//! How far out of order inputs are, and what each delay would lose.

mod disorder;
mod measure;
mod report;

pub use disorder::MOST_KEYS;
pub use measure::Profiler;
pub use report::{Bar, Loss, Outlier, Profile};
