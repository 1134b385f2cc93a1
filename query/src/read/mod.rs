//! From the fields of a file to a [`Row`].
//!
//! A [`Decoder`] works on any number of chunks at once. What needs the rows in order is left to
//! [`source`].

mod decode;
mod fields;
mod filter;
mod inferred;
mod preview;
mod reading;
pub(crate) mod row;
pub(crate) mod schema;
pub(crate) mod source;
mod times;
mod values;

pub use decode::Decoder;
pub use filter::Filter;
pub use reading::{MaxJump, Reading, TimeFormat};
pub use row::Row;
