//! Where text comes from, and what is known of it beforehand.

use std::{
    io::{self, Read},
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
};

use encoding_rs::Encoding;
use parking_lot::Mutex;

use super::{Cause, FileError, Gap, rotation::RotatedName};

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Fields between commas, semicolons, tabs or bars.
    Csv,
    /// One JSON object a line.
    JsonLines,
}

/// What a quote at the start of a CSV field means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quotes {
    /// It opens a quoted field, which may hold line breaks but is an error if it takes in rows.
    #[default]
    Checked,
    /// It opens a quoted field, even one whose lines look like rows.
    Trusted,
    /// It is text, as in many tab-separated files.
    Text,
}

/// A file or pipe to read. Compression, format, delimiter and header are told from its first bytes.
#[derive(Clone)]
#[cfg_attr(not(feature = "csv"), allow(dead_code))]
pub struct Input {
    pub(super) name: Arc<str>,
    pub(super) kind: InputKind,
    pub(super) format: Option<Format>,
    pub(super) delimiter: Option<u8>,
    pub(super) quotes: Quotes,
    pub(super) columns: Option<Vec<String>>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) follow: bool,
    pub(super) on_gap: Option<Arc<dyn Fn(Gap) + Send + Sync>>,
    pub(super) progress: Arc<AtomicU64>,
}

#[derive(Clone)]
pub(super) enum InputKind {
    File(PathBuf),
    /// A named pipe or a device, which may block as it is opened.
    Pipe(PathBuf),
    /// Taken by whoever reads first.
    Reader(Arc<Mutex<Option<Box<dyn Read + Send>>>>),
}

impl Input {
    /// The file or named pipe at `path`. Unless it is followed, it is opened when it is first read.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.display().to_string();
        let is_pipe = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        Self::new(&name, if is_pipe { InputKind::Pipe(path) } else { InputKind::File(path) })
    }

    /// Standard input.
    pub fn stdin() -> Self {
        Self::reader("standard input", io::stdin())
    }

    /// Any reader, called `name` in errors. A job reads it on a thread of its own, so it may
    /// block; that thread outlives the job only until the read in progress returns.
    pub fn reader(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self::new(name, InputKind::Reader(Arc::new(Mutex::new(Some(Box::new(reader))))))
    }

    fn new(name: &str, kind: InputKind) -> Self {
        Self {
            name: name.into(),
            kind,
            format: None,
            delimiter: None,
            quotes: Quotes::default(),
            columns: None,
            encoding: None,
            follow: false,
            on_gap: None,
            progress: Arc::default(),
        }
    }

    /// States the format.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// States the ASCII character between CSV fields.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// States what quotes mean in CSV.
    pub fn quotes(self, quotes: Quotes) -> Self {
        Self { quotes, ..self }
    }

    /// Names the columns of a CSV that has no header.
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// States the encoding by a WHATWG label, such as `windows-1252`. Without one, text is UTF-8
    /// or what its byte-order mark says.
    pub fn encoding(self, label: &str) -> Result<Self, FileError> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            // UTF-8 is checked row by row; a decoder would replace what is wrong with it.
            Some(found) => {
                Ok(Self { encoding: (found != encoding_rs::UTF_8).then_some(found), ..self })
            }
            None => Err(self.error(None, Cause::Unsupported("no encoding has that name"))),
        }
    }

    /// Has a [`FileSource`](super::FileSource) wait at the end of the file for more, through
    /// rotation and truncation. A line counts once its line end is written. Where rows are gone
    /// before they could be read, the job fails with [`Cause::Gap`].
    pub fn follow(self) -> Self {
        Self { follow: self.is_file(), ..self }
    }

    /// Has the job go on where rows of a followed file are gone, and calls `report` as soon as that
    /// is seen, on any thread. After a restart it is also given [`Gap::Earlier`], if there were any.
    pub fn on_gap(self, report: impl Fn(Gap) + Send + Sync + 'static) -> Self {
        Self { on_gap: Some(Arc::new(report)), ..self }
    }

    /// Keeps `bytes` at how much of a file on disk has been read.
    pub fn report_progress(self, bytes: Arc<AtomicU64>) -> Self {
        Self { progress: bytes, ..self }
    }

    /// The name that errors use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is a file on disk, which can be read more than once.
    pub fn is_file(&self) -> bool {
        matches!(self.kind, InputKind::File(_))
    }

    /// Whether this file lies beside `log` and is named as one of its rotated files, with a number
    /// or a date: `app.log.1` and `app-2025-03-03.log.gz` are rotations of `app.log`.
    pub fn is_rotation_of(&self, log: &Self) -> bool {
        let (InputKind::File(path), InputKind::File(log)) = (&self.kind, &log.kind) else {
            return false;
        };
        let [name, log_name] =
            [path, log].map(|it| it.file_name().unwrap_or_default().to_string_lossy());
        RotatedName::parse(&log_name, &name).is_some_and(|name| name.is_certain)
            && path.parent() == log.parent()
    }

    /// Whether a read may have to wait for a writer.
    pub fn is_live(&self) -> bool {
        self.follow || !self.is_file()
    }

    pub(super) fn error(&self, line: Option<u64>, cause: impl Into<Cause>) -> FileError {
        FileError::new(&self.name, line, cause)
    }
}
