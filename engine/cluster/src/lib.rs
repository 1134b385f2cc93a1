//! Runs a Weirline job of one window stage across processes, on timely dataflow.
//!
//! timely carries the exchange and the progress. The sources, watermark generators,
//! pre-aggregation and windows are those of the `weirline` crate, and give the same answer.
//! Every process runs the same program, with a number of its own:
//!
//! ```
//! use weirline::{Count, Tumbling, Watermarks, secs, source};
//! use weirline_cluster::Cluster;
//!
//! # let (hosts, process) = (["127.0.0.1:0".parse()?], 0);
//! let partitions = [vec![("home", 1_000), ("", 2_000)], vec![("home", 3_000)]];
//! let report = Cluster::new(hosts, process)
//!     .read(partitions.map(source::collection), Watermarks::bounded(|click: &(&str, i64)| click.1, secs(5)))
//!     .filter(|click| !click.0.is_empty())
//!     .map(|click| click.0.to_owned())
//!     .key_by(String::clone)
//!     .window(Tumbling::of(secs(10)))
//!     .aggregate(Count)
//!     .run(|counts| Ok(counts.iter().for_each(|count| println!("{count:?}"))))?;
//! # assert_eq!((report.records, report.results), (3, 1));
//! # Ok::<(), weirline::BoxError>(())
//! ```
//!
//! The link between processes is neither authenticated nor encrypted.

mod cluster;
mod error;
mod job;
mod launch;
mod meet;
mod report;
mod worker;

pub use cluster::Cluster;
pub use error::Error;
pub use job::{Job, KeyedStream, Stream, WindowedStream};
pub use report::Report;
pub use worker::Data;
