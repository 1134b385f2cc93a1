//! What can be wrong with a file or with one of its rows.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::Gap;

/// The longest row that is read, in bytes.
pub const MAX_ROW: usize = 16 << 20;

/// Why a file could not be read or written, and where.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct FileError {
    /// The file's name.
    pub file: String,
    /// The line on which the row starts, counted from 1.
    pub line: Option<u64>,
    /// What went wrong.
    pub cause: Cause,
}

impl FileError {
    /// An error in `file`, and at `line` if it concerns one row.
    pub fn new(file: &str, line: Option<u64>, cause: impl Into<Cause>) -> Self {
        Self { file: file.to_owned(), line, cause: cause.into() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

/// The kinds of [`FileError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Reading, decompressing or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The bytes are not UTF-8, and no other encoding was named.
    #[error("the text is not UTF-8")]
    Encoding,
    /// The file is of a kind that is not read, or that needs a feature which is off.
    #[error("{0}")]
    Unsupported(&'static str),
    /// The header lacks a field.
    #[error("there is no field {wanted:?}; the fields are {present:?}")]
    MissingField {
        /// The field that was asked for.
        wanted: String,
        /// The fields of the header.
        present: Vec<String>,
    },
    /// The header names a field twice.
    #[error("more than one field is named {0:?}")]
    RepeatedField(String),
    /// A quoted field runs to the end of the file.
    #[error("a quote is never closed")]
    UnclosedQuote,
    /// The lines in a quoted field look like rows. [`Quotes`](super::Quotes) says how to read them.
    #[error("a quote opens a field here, and the lines that it takes in look like rows")]
    QuotedRows,
    /// The first row of a CSV file is data. [`Input::columns`](super::Input::columns) names them.
    #[error("the first row is data, not a header that names the columns")]
    NoHeader,
    /// A JSON field was read under another spelling, and then came under its own. See
    /// [`Decode::exact_json_names`](super::Decode::exact_json_names).
    #[error("this row has {0:?}, for which earlier rows gave a field that is spelt otherwise")]
    TwoSpellings(String),
    /// A row is longer than [`MAX_ROW`].
    #[error("the row is longer than {} MiB, or a quote in it is never closed", MAX_ROW >> 20)]
    RowTooLong,
    /// The file is not the one that a checkpoint saw.
    #[error("the file has changed since the checkpoint")]
    Changed,
    /// Rows of a followed file are gone, and [`Input::on_gap`](super::Input::on_gap) is not set.
    #[error("{0}")]
    Gap(Gap),
    /// One row is malformed, or its decoder refused it.
    #[error("{}", .0.reason())]
    Row(RowError),
}

/// Why a [`Decode`](super::Decode) made no record of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowError {
    /// This row is bad, which [`Decode::recover`](super::Decode::recover) may forgive.
    Bad(String),
    /// The row shows that the file cannot be read as asked.
    Fatal(String),
}

impl RowError {
    /// The reason, in words.
    pub fn reason(&self) -> &str {
        let (Self::Bad(reason) | Self::Fatal(reason)) = self;
        reason
    }
}

/// A row that could not be read, whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRow {
    /// The file's name.
    pub file: String,
    /// The line on which the row starts, counted from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
    /// Its text, without the line end.
    pub row: String,
}
