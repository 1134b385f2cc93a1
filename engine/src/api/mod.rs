//! Describing a job.

mod job;
mod keyed;
mod plan;
mod read;
mod stage;
mod stream;
mod watermarks;
mod windowed;

pub use job::Job;
pub use keyed::KeyedStream;
pub use stream::Stream;
pub use watermarks::Watermarks;
pub use windowed::WindowedStream;
