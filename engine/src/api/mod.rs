//! Describing a job.

mod job;
mod keyed;
mod lineage;
mod plan;
mod read;
mod stage;
mod stamped;
mod stream;
mod watermarks;
mod windowed;

pub use job::Job;
pub use keyed::KeyedStream;
pub use stamped::Stamped;
pub use stream::Stream;
pub use watermarks::Watermarks;
pub use windowed::WindowedStream;
