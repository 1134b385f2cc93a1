//! The flags that say which files to read and how, for `run` and `profile` alike.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use jiff::{fmt::temporal::DateTimeParser, tz::TimeZone};
use weirline::files::{Format, Input};

use super::{
    decimal::Mark,
    schema::Stated,
    time::{Order, Unit},
};

const READING: &str = "How the files are written (only where they cannot tell)";

#[derive(Clone, Debug, clap::Args)]
pub struct InputArgs {
    /// CSV or JSON Lines, plain, gzip or zstd; - is standard input. Each is one partition
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// The field that holds event time; in JSON, a.b is a path
    #[arg(long, value_name = "FIELD")]
    pub time: String,
    /// A field to group by; repeat it for several
    #[arg(long = "key", value_name = "FIELD")]
    pub keys: Vec<String>,
    /// The zone of times without an offset, of calendar days and of the output: Europe/Paris, +05:30
    #[arg(long, default_value = "UTC", value_parser = zone, allow_hyphen_values = true)]
    pub zone: TimeZone,
    /// A row this far ahead of its partition does not move the watermark, unless 16 come in a row
    #[arg(long, value_name = "D|off", default_value = "365d", value_parser = max_jump)]
    pub max_jump: std::option::Option<Duration>,
    /// The unit of epoch times
    #[arg(long, value_name = "UNIT", help_heading = READING)]
    time_unit: Option<Unit>,
    /// dmy, mdy, or a strftime format such as '%d/%m/%y %H:%M'
    #[arg(long, value_name = "F", value_parser = time_format, help_heading = READING)]
    time_format: Option<String>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", help_heading = READING)]
    decimal: Option<Mark>,
    /// The format of the input
    #[arg(long, value_name = "F", help_heading = READING)]
    input_format: Option<FileFormat>,
    /// The character between CSV fields, or tab
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = READING)]
    delimiter: Option<u8>,
    /// Names the columns of a CSV that has no header
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', help_heading = READING)]
    columns: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = READING)]
    encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
}

fn zone(text: &str) -> Result<TimeZone, jiff::Error> {
    DateTimeParser::new().parse_time_zone(text)
}

fn max_jump(text: &str) -> Result<Option<Duration>, String> {
    (text != "off").then(|| crate::args::positive_duration(text)).transpose()
}

fn time_format(text: &str) -> Result<String, &'static str> {
    let is_format = text.contains('%') || matches!(text, "dmy" | "mdy");
    is_format
        .then(|| text.into())
        .ok_or("expected dmy, mdy, or a strftime format such as '%d/%m/%y %H:%M'")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err("expected one ASCII character other than a quote, or tab"),
    }
}

fn encoding(label: &str) -> Result<String, String> {
    Input::reader("", io::empty())
        .encoding(label)
        .map(|_| label.into())
        .map_err(|error| error.cause.to_string())
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

impl InputArgs {
    /// The inputs, once each is known to exist.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        if self.files.iter().filter(|path| is_stdin(path)).count() > 1 {
            super::messages::bad_usage("standard input can be read only once");
        }
        self.files.iter().map(|path| self.input(path)).collect()
    }

    fn input(&self, path: &Path) -> Result<Input> {
        let mut input = if is_stdin(path) {
            Input::stdin()
        } else if path.metadata().with_context(|| path.display().to_string())?.is_dir() {
            bail!("{0} is a folder; name the files in it, as in {0}/*", path.display());
        } else {
            Input::file(path)
        };
        if let Some(format) = self.input_format {
            input = input.format(if format == FileFormat::Csv {
                Format::Csv
            } else {
                Format::JsonLines
            });
        }
        if let Some(delimiter) = self.delimiter {
            input = input.delimiter(delimiter);
        }
        if !self.columns.is_empty() {
            input = input.columns(&self.columns);
        }
        Ok(match &self.encoding {
            Some(label) => input.encoding(label)?,
            None => input,
        })
    }

    pub fn stated(&self) -> Stated {
        let order = match self.time_format.as_deref() {
            Some("dmy") => Some(Order::DayFirst),
            Some("mdy") => Some(Order::MonthFirst),
            _ => None,
        };
        Stated {
            unit: self.time_unit,
            order,
            time_format: self.time_format.clone().filter(|_| order.is_none()),
            zone: self.zone.clone(),
            mark: self.decimal,
        }
    }
}
