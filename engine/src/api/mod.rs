//! The builders that describe a job. They add to its graph, and start nothing.

mod assign;
mod broadcast;
mod dedup;
mod description;
mod job;
mod joins;
mod keyed;
mod outputs;
mod rolling;
mod running;
mod stamped;
mod stream;
mod thread_state;
mod watermarks;
mod windowed;

pub use broadcast::Broadcast;
pub use job::Job;
pub use keyed::KeyedStream;
pub use running::RunningStream;
pub use stamped::Stamped;
pub use stream::Stream;
pub use watermarks::Watermarks;
pub use windowed::WindowedStream;
