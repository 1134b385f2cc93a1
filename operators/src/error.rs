//! Settings that make no sense, and failures in the middle of a job.

use std::{any::Any, error::Error, time::Duration};

/// A job that cannot be run as described. It is reported before any thread starts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The named setting is zero.
    #[error("{0} must be greater than zero")]
    Zero(&'static str),
    /// The named duration has a fraction of a millisecond, or does not fit in 63 bits of them.
    #[error("{0} must be a whole number of milliseconds below 2^63, not {1:?}")]
    NotMilliseconds(&'static str, Duration),
    /// A setting is past a stated limit.
    #[error("{setting} is {value}, and the limit is {limit}")]
    PastLimit {
        /// What was set.
        setting: &'static str,
        /// What it was set to.
        value: u64,
        /// The most that is allowed.
        limit: u64,
    },
    /// A join's interval, in milliseconds, ends before it starts.
    #[error("the join's interval {0}..={1} is empty")]
    EmptyInterval(i64, i64),
    /// Anything else, in words.
    #[error("{0}")]
    Invalid(String),
}

impl ConfigError {
    /// Checks that `value` is at least 1 and at most `limit`.
    #[doc(hidden)]
    pub fn check_count(setting: &'static str, value: u64, limit: u64) -> Result<(), Self> {
        match value {
            0 => Err(Self::Zero(setting)),
            _ if value > limit => Err(Self::PastLimit { setting, value, limit }),
            _ => Ok(()),
        }
    }
}

/// The named duration in whole milliseconds.
pub fn millis_of(setting: &'static str, duration: Duration) -> Result<i64, ConfigError> {
    let whole = duration.subsec_nanos().is_multiple_of(1_000_000);
    let millis = i64::try_from(duration.as_millis()).ok().filter(|_| whole);
    millis.ok_or(ConfigError::NotMilliseconds(setting, duration))
}

/// As [`millis_of`], for a setting that cannot be zero.
pub fn positive_millis_of(setting: &'static str, duration: Duration) -> Result<i64, ConfigError> {
    match millis_of(setting, duration)? {
        0 => Err(ConfigError::Zero(setting)),
        millis => Ok(millis),
    }
}

/// What [`fail`] unwinds with.
#[derive(Debug)]
pub struct Failure(pub Box<dyn Error + Send + Sync>);

impl Failure {
    /// The failure that was caught unwinding, or else the message of the panic that was.
    pub fn caught(payload: Box<dyn Any + Send>) -> Result<Self, String> {
        payload.downcast().map(|failure| *failure).map_err(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            text.or(payload.downcast_ref().copied()).unwrap_or("(no message)").into()
        })
    }
}

/// Fails the job with `error`, from an aggregate or any other function that cannot return one.
///
/// This unwinds as a panic does, but prints nothing.
#[cold]
pub fn fail(error: impl Into<Box<dyn Error + Send + Sync>>) -> ! {
    std::panic::resume_unwind(Box::new(Failure(error.into())))
}
