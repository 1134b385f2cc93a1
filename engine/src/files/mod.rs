//! CSV and JSON Lines, from files and pipes and into them.
//!
//! The features `csv` and `jsonl` turn on the formats, and `gzip` and `zstd` compressed input.
//! An [`Input`] says where text comes from, a [`Decode`] makes a record of each row, and a
//! [`FileSource`] yields them to a job. [`Reader`] does the same without one.
//!
//! ```
//! use weirline::files::{Input, Reader, Typed};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     shop: String,
//!     cents: i64,
//! }
//!
//! # #[cfg(feature = "csv")] {
//! let text = "Orders of Monday\n\nShop;Cents\nnorth;1250\n";
//! let mut orders = Reader::new(Input::reader("orders", text.as_bytes()), Typed::<Order>::new());
//! let first = orders.next().unwrap()?;
//! assert_eq!((first.shop.as_str(), first.cents), ("north", 1250));
//! # }
//! # Ok::<(), weirline::files::FileError>(())
//! ```

mod bookmark;
mod chunk;
mod compression;
#[cfg(feature = "csv")]
mod csv;
mod disk;
mod error;
mod field;
mod follow;
mod gap;
mod identity;
mod input;
mod interleaved;
#[cfg(feature = "jsonl")]
mod json;
mod layout;
mod live;
pub(crate) mod output;
mod reader;
mod replace;
mod rotation;
mod row;
mod rows;
mod share;
mod simd;
mod sink;
mod source;
mod splitter;
mod text;
mod typed;

#[cfg(feature = "csv")]
pub use self::csv::Csv;
pub use error::{BadRow, Cause, FileError, MAX_ROW, RowError};
pub use field::Field;
pub use gap::Gap;
pub use input::{Format, Input, Quotes};
pub use interleaved::Interleaved;
#[cfg(feature = "jsonl")]
pub use json::{JsonLines, JsonMessages};
pub use output::Output;
pub use reader::Reader;
pub use row::{Decode, RawRow};
pub use sink::{Encode, FileSink};
pub use source::FileSource;
pub use typed::{Tolerant, Typed};
