//! Values that several subcommands take.

use std::fmt;

use clap::{builder::TypedValueParser, value_parser};
use serde::{Serialize, Serializer};
pub use weirline_query::{
    Mode, WindowSpec,
    duration::{
        parse as duration, parse_positive as positive_duration, parse_signed as signed_millis, show,
    },
};

/// Reads a count from 1 to `most`.
pub fn count_up_to(most: u64) -> impl TypedValueParser<Value = usize> {
    value_parser!(u64).range(1..=most).map(|count| count as usize)
}

/// For `#[serde(serialize_with)]`: writes a value as its flag takes it.
pub fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_string().serialize(serializer)
}
