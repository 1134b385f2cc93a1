//! From the fields of a file to a [`Row`].

mod decode;
mod inferred;
mod reading;
pub(crate) mod row;
pub(crate) mod schema;
mod time;

pub use decode::Decoder;
pub use reading::{MaxJump, Reading, TimeFormat};
pub use row::Row;
pub use schema::Location;
pub use time::{Unit, is_time};
