//! The flags that say which files to read and how, for `run` and `profile` alike.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use jiff::civil::Date;
use weirline::files::{Format, Input, Quotes};
use weirline_query::{Filter, Mark, MaxJump, ParseError, Reading, TimeFormat, Unit, Zone};

const READING: &str = "How the files are written (only where they cannot tell)";

#[derive(Clone, Debug, clap::Args)]
pub struct InputArgs {
    /// CSV or JSON Lines, plain, gzip or zstd; - is standard input. Each is one partition
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// The field that holds event time; in JSON, a.b is a path. Repeat it for a date and a time
    #[arg(long, value_name = "FIELD", required = true)]
    time: Vec<String>,
    /// A field to group by; repeat it for several
    #[arg(long = "key", value_name = "FIELD")]
    pub keys: Vec<String>,
    /// Keep the rows that pass this test, as in level=ERROR or 'cents>=500'; repeat it for several
    #[arg(long = "where", value_name = "TEST")]
    filters: Vec<Filter>,
    /// The zone of times without an offset, of windows and of the output: Europe/Paris, +05:30, UTC+8
    #[arg(long, default_value = "UTC", allow_hyphen_values = true)]
    pub zone: Zone,
    /// A row this far ahead of its partition does not move the watermark, unless 16 come in a row
    /// [default: 365d, or 1d for a row that is also that far ahead of the next]
    #[arg(long, value_name = "D|off", value_parser = max_jump)]
    max_jump: Option<MaxJump>,
    /// The unit of epoch times: s, ms, us or ns
    #[arg(long, value_name = "UNIT", help_heading = READING)]
    time_unit: Option<Unit>,
    /// dmy, mdy, or a strftime format such as '%d/%m/%y %H:%M'
    #[arg(long, value_name = "F", help_heading = READING)]
    time_format: Option<TimeFormat>,
    /// The date of the first row, for times that lack a year or a date: 2024-12-31
    #[arg(long, help_heading = READING)]
    date: Option<Date>,
    /// A text that stands for a missing value; repeat it for several
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    nulls: Vec<String>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK", help_heading = READING)]
    decimal: Option<Mark>,
    /// The format of the input
    #[arg(long, value_name = "F", help_heading = READING)]
    input_format: Option<FileFormat>,
    /// The character between CSV fields, or tab
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = READING)]
    delimiter: Option<u8>,
    /// What a quote at the start of a CSV field means: text, or trusted even round lines like rows
    #[arg(long, value_name = "HOW", value_parser = quotes, help_heading = READING)]
    quotes: Option<Quotes>,
    /// Match JSON field names exactly, never in another letter case
    #[arg(long, help_heading = READING)]
    exact_names: bool,
    /// Names the columns of a CSV that has no header
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', help_heading = READING)]
    columns: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = READING)]
    encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    Csv,
    Tsv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
}

fn max_jump(text: &str) -> Result<MaxJump, ParseError> {
    (text != "off").then(|| crate::args::positive_duration(text)).transpose().map(MaxJump::Set)
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err("expected one ASCII character other than a quote, or tab"),
    }
}

fn quotes(text: &str) -> Result<Quotes, &'static str> {
    match text {
        "text" => Ok(Quotes::Text),
        "trusted" => Ok(Quotes::Trusted),
        _ => Err("expected text or trusted"),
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
        input = match self.input_format {
            None => input,
            Some(FileFormat::Csv) => input.format(Format::Csv),
            Some(FileFormat::Tsv) => input.format(Format::Csv).delimiter(b'\t'),
            Some(FileFormat::Jsonl) => input.format(Format::JsonLines),
        };
        if let Some(delimiter) = self.delimiter {
            input = input.delimiter(delimiter);
        }
        input = input.quotes(self.quotes.unwrap_or_default());
        if !self.columns.is_empty() {
            input = input.columns(&self.columns);
        }
        Ok(match &self.encoding {
            Some(label) => input.encoding(label)?,
            None => input,
        })
    }

    pub fn reading(&self) -> Reading {
        let mut reading = Reading::new(&self.time[0]);
        reading.time.clone_from(&self.time);
        reading.filters.clone_from(&self.filters);
        reading.nulls.clone_from(&self.nulls);
        reading.date = self.date;
        reading.keys.clone_from(&self.keys);
        reading.zone = self.zone.clone();
        reading.max_jump = self.max_jump.unwrap_or(MaxJump::Default);
        reading.unit = self.time_unit;
        reading.time_format.clone_from(&self.time_format);
        reading.mark = self.decimal;
        reading.exact_names = self.exact_names;
        reading
    }
}
