//! What `run` and `profile` say on standard error.

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
};

use anyhow::anyhow;
use weirline::{
    SinkError,
    files::{Cause, FileError, RowError},
    internal::printable,
};
use weirline_query::is_time;

/// The flag with which `run` goes on past bad rows.
pub const REJECTS: &str = "--rejects FILE";

/// Writes a line to standard error, which may be closed.
pub fn notice(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Ends the command as for a flag that clap itself refuses.
pub fn bad_usage(problem: impl Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{problem}\n")).exit()
}

/// An error in the words of its cause: operators' names mean nothing to the command's user.
/// `tolerance` is the flag that goes on past bad rows.
pub fn query_error(error: weirline_query::Error, tolerance: &str) -> anyhow::Error {
    match error {
        weirline_query::Error::Invalid(problem) => bad_usage(problem),
        weirline_query::Error::Job(weirline::Error::Failed { cause, .. }) => explain(&*cause),
        weirline_query::Error::File(error) => file_error(&error, tolerance),
        _ => error.into(),
    }
}

pub fn sink_error(error: SinkError) -> anyhow::Error {
    match error {
        SinkError::Fail(cause) => explain(&*cause),
        _ => unreachable!("a file asks for no retry"),
    }
}

fn explain(cause: &(dyn Error + 'static)) -> anyhow::Error {
    #[cfg(feature = "kafka")]
    if let Some(weirline::kafka::KafkaError {
        cause: weirline::kafka::Cause::Message { cause, .. },
        ..
    }) = cause.downcast_ref()
    {
        return explain(&**cause);
    }
    cause.downcast_ref().map_or_else(|| anyhow!("{cause}"), |error| file_error(error, REJECTS))
}

/// Adds the flag that helps, if there is one.
fn file_error(error: &FileError, tolerance: &str) -> anyhow::Error {
    let remedy = match &error.cause {
        Cause::Io(io) => return io::Error::new(io.kind(), error.to_string()).into(),
        Cause::Row(RowError::Bad(_)) => &format!("\nWith {tolerance}, such rows are passed over."),
        Cause::Encoding => "; name its encoding, as in --encoding windows-1252",
        Cause::MissingField { present, .. } if present.iter().any(|name| is_time(name)) => {
            "; if the file has no header, name its columns with --columns"
        }
        Cause::NoHeader => "; name them with --columns",
        Cause::QuotedRows => "; give --quotes text if they are rows, or --quotes trusted if not",
        Cause::UnclosedQuote => "; if quotes are plain text in this file, give --quotes text",
        Cause::TwoSpellings(_) => "; if those are two fields, give --exact-names",
        Cause::Changed => "; to start afresh, use an empty --checkpoint folder",
        _ => "",
    };
    anyhow!("{error}{remedy}")
}
