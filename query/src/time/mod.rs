//! Times as people write them.

mod carry;
mod civil;
mod epoch;
mod numeric;
mod rfc_3339;
mod written;

pub(crate) use carry::TimeContext;
pub(crate) use civil::{Civil, Instant, MissingPart};
pub use epoch::Unit;
pub(crate) use epoch::{compact_date, hour_format};
pub(crate) use numeric::{Numeric, Order};
pub(crate) use rfc_3339::rfc_3339;
pub use written::is_time;
pub(crate) use written::{Written, by_format};
