//! Windowed queries over CSV and JSON Lines whose fields are chosen at run time: `weirline run` and
//! `weirline profile` as a library.
//!
//! A [`Reading`] says which fields to read and how they are written, and a [`Query`] adds the
//! window and the aggregates. Messages name each setting as the command's flags do.
//!
//! ```
//! use weirline::files::Input;
//! use weirline_query::{Query, Reading};
//!
//! let text = "time;shop;amount\n25.03.2024 09:00;north;1.200,50\n25.03.2024 09:30;north;3\n";
//! let mut query = Query::new(Reading::new("time"), "tumbling:1h".parse()?);
//! query.reading.keys = vec!["shop".into()];
//! query.measures = vec!["sum:amount".parse()?];
//!
//! let (results, summary) = query.collect(vec![Input::reader("orders", text.as_bytes())])?;
//! assert_eq!((summary.rows, results[0].keys[0].as_str()), (2, "north"));
//! assert_eq!(results[0].values[0].to_f64(), Some(1203.5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aggregate;
pub mod duration;
mod error;
mod mode;
pub mod profile;
mod query;
mod read;
mod run;
mod summary;
mod time;
mod value;
mod window;
mod zone;

pub use aggregate::Measure;
pub use error::{Error, ParseError};
pub use mode::Mode;
pub use query::{PartitionBy, Query};
pub use read::{Decoder, Filter, MaxJump, Reading, Row, TimeFormat};
pub use run::{Format, Outputs, ResultRow, Results, Run, Style};
pub use summary::{Jump, Location, Summary};
pub use time::{Unit, is_time};
pub use value::{Mark, Number, Value};
pub use window::WindowSpec;
pub use zone::Zone;
