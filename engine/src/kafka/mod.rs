//! Kafka topics as sources and sinks. The feature `kafka` turns this on.
//!
//! Each partition of a [`Topic`] is a partition of the job, with a watermark of its own and its
//! offset in the job's checkpoints.
//!
//! ```no_run
//! use weirline::{Checkpoints, Count, Job, Tumbling, Watermarks, minutes, secs};
//! use weirline::kafka::{Outgoing, Topic};
//!
//! let clicks = Topic::new("127.0.0.1:9092", "clicks").read(|message| {
//!     let page = str::from_utf8(message.key().unwrap_or_default())?.to_owned();
//!     Ok(Some((page, message.timestamp().ok_or("a click has no time")?)))
//! })?;
//! let job = Job::new().checkpoints(Checkpoints::in_dir("state"));
//! job.read(clicks, Watermarks::bounded(|click: &(String, i64)| click.1, secs(5)))
//!     .key_by(|click| click.0.clone())
//!     .window(Tumbling::of(minutes(1)))
//!     .aggregate(Count)
//!     .map(|count| Outgoing::new(count.value.to_string()).key(count.key).at(count.window.start))
//!     .sink(Topic::new("127.0.0.1:9092", "counts").sink()?);
//! job.run()?;
//! # Ok::<(), weirline::BoxError>(())
//! ```

mod client;
mod end_offsets;
mod error;
mod sink;
mod source;
mod topic;

pub use error::{Cause, KafkaError};
pub use sink::{KafkaSink, Outgoing};
pub use source::{KafkaSource, Message, Partition};
pub use topic::Topic;
