//! An embeddable, multi-threaded event-time stream engine with Flink-style watermarks.
//!
//! Describe a [`Job`]: [`read`](Job::read) some [`source`]s under a [`Watermarks`] strategy, shape
//! the [`Stream`], group it with [`key_by`](Stream::key_by), and [`aggregate`] over [`window`]s.
//! Then [`run`](Job::run) it, or [`spawn`](Job::spawn) it and keep the handle.
//!
//! ```
//! use weirline::{Count, Job, Tumbling, Watermarks, secs, source};
//!
//! let clicks = [("home", 1_000), ("cart", 2_000), ("home", 14_000), ("home", 9_500)];
//! let job = Job::new();
//! let counts = job
//!     .read([source::iter(clicks)], Watermarks::bounded(|click: &(_, i64)| click.1, secs(5)))
//!     .key_by(|click| click.0)
//!     .window(Tumbling::of(secs(10)))
//!     .aggregate(Count)
//!     .ordered()
//!     .map(|result| (result.key, result.window.start, result.value))
//!     .collect();
//! job.run()?;
//! assert_eq!(counts.take(), [("cart", 0, 1), ("home", 0, 2), ("home", 10_000, 1)]);
//! # Ok::<(), weirline::Error>(())
//! ```

mod api;
pub mod checkpoint;
mod clock;
mod error;
mod exchange;
#[cfg(any(feature = "csv", feature = "jsonl"))]
pub mod files;
mod gates;
mod graph;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod limits;
mod pool;
mod queue;
mod runtime;
pub mod sink;
pub mod source;
pub mod status;

use std::time::Duration;

pub use api::{Broadcast, Job, KeyedStream, RunningStream, Stream, Watermarks, WindowedStream};
pub use checkpoint::{Bookmark, Checkpoints, Durable, Volatile};
pub use clock::{Clock, ManualClock, SystemClock};
pub use error::{BoxError, Error, Origin, Site};
pub use graph::Graph;
pub use runtime::{ByRef, Handle, KeyOf, Running};
pub use sink::{Sink, SinkError};
pub use source::{Input, Source};
pub use status::{Outcome, Report, Status};
pub use weirline_operators::{
    Change, ConfigError, END_OF_TIME, Either, Key, Late, NO_WATERMARK,
    aggregate::{
        self, Aggregate, ApproxDistinct, ApproxQuantiles, Contents, Count, Distinct, Filtered,
        First, Last, Max, MaxBy, Mean, Min, MinBy, Net, Reduce, Sum, TopN, Variance,
    },
    fail,
    join::Interval,
    keyed::Update,
    process::{Context, KeyedFunction, Timer},
    watermark::Generator,
};
pub use window::{
    Action, AllTime, AnyWindows, Calendar, Counted, Days, Firing, Global, Sessions, Sliding,
    Trigger, TriggerContext, Tumbling, Window, Windowed,
};

/// Windows: the kinds there are, and what they give.
pub mod window {
    pub use weirline_operators::window::{
        Action, AllTime, AnyWindows, Calendar, Counted, Days, DynamicSessions, Firing, Global,
        Grid, KeyWindows, LatestRows, Sessions, Sliding, TimeZone, Trigger, TriggerContext,
        Triggered, Tumbling, Window, Windowed, Windows, WindowsOf,
    };
}

/// What `weirline-cluster` and the `weirline` command need of this crate beyond its public API.
/// Any release may change it.
#[doc(hidden)]
pub mod internal {
    #[cfg(any(feature = "csv", feature = "jsonl"))]
    pub use crate::files::output::printable;
    pub use crate::{api::Stamped, queue::thread_waker};
}

/// So many milliseconds.
pub const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// So many seconds.
pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// So many minutes.
pub const fn minutes(minutes: u64) -> Duration {
    Duration::from_secs(minutes.saturating_mul(60))
}
