//! Keys, exact numbers, and the values of results.

pub(crate) mod decimal;
pub(crate) mod key;
pub(crate) mod number;
mod result;
pub(crate) mod spelling;

pub use decimal::Mark;
pub use number::Number;
pub use result::Value;
pub(crate) use result::{Values, WindowResult};
