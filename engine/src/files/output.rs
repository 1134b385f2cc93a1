//! Where text is written, and what becomes of a file that was there before.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    mem,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Cause, FileError,
    replace::{Staged, put_back, set_aside},
};

/// Where a [`FileSink`](super::FileSink) writes.
pub struct Output {
    /// `None` for standard output.
    path: Option<PathBuf>,
    is_live: bool,
    target: Target,
    written: OutputPosition,
    /// Where the file that a live output replaces is kept until the job has succeeded.
    earlier: Option<PathBuf>,
}

enum Target {
    Closed,
    /// Standard output, a pipe or a device.
    Stream {
        writer: Box<dyn Write + Send>,
        is_terminal: bool,
    },
    /// A file that does not have its name yet.
    Staged(Staged),
    InPlace(File),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OutputPosition {
    length: u64,
    checksum: u32,
}

impl OutputPosition {
    fn add(&mut self, bytes: &[u8]) {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(bytes);
        *self = Self { length: self.length + bytes.len() as u64, checksum: checksum.finalize() };
    }
}

impl Output {
    /// Standard output. On a terminal, control characters are written as escapes.
    pub fn stdout() -> Self {
        Self::new(None)
    }

    /// The file at `path`. It appears whole when the job ends, or at the first checkpoint that
    /// covers a record of it, so a job that fails before then leaves an earlier file as it was.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Some(path.into()))
    }

    fn new(path: Option<PathBuf>) -> Self {
        Self {
            path,
            is_live: false,
            target: Target::Closed,
            written: OutputPosition::default(),
            earlier: None,
        }
    }

    /// Writes under the file's own name from the start, for others to watch. An earlier file waits
    /// as `NAME.previous`. If the job fails before a checkpoint covers a record of the new one, it
    /// is put back, and what was written is `NAME.partial`.
    pub fn live(mut self) -> Self {
        self.is_live = true;
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.written.length == 0
    }

    /// Starts afresh, or goes back to what a checkpoint saw.
    pub(super) fn open(&mut self, restored: Option<OutputPosition>) -> Result<(), FileError> {
        self.written = restored.unwrap_or_default();
        self.target = self.target(restored).map_err(|cause| self.error(cause))?;
        Ok(())
    }

    fn target(&mut self, restored: Option<OutputPosition>) -> Result<Target, Cause> {
        let Some(path) = &mut self.path else {
            let is_terminal = io::stdout().is_terminal();
            return Ok(Target::Stream { writer: Box::new(io::stdout()), is_terminal });
        };
        // Such as /dev/stdout: it may lead to a file, but one that is open and not ours to replace.
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
            .iter()
            .any(|name| path.starts_with(name));
        if is_descriptor || path.metadata().is_ok_and(|found| !found.is_file()) {
            let file = File::options().append(true).open(path)?;
            return Ok(Target::Stream { is_terminal: file.is_terminal(), writer: Box::new(file) });
        }
        if path.is_symlink() {
            // A rename would replace the link, not the file.
            *path = path.canonicalize()?;
        }
        // A checkpoint of an empty output has left any earlier file alone, so this run does too.
        if let Some(written) = restored.filter(|written| written.length > 0) {
            return Ok(Target::InPlace(rewind(path, written)?));
        }
        if !self.is_live {
            return Ok(Target::Staged(Staged::open(path)?));
        }
        let earlier = path.metadata().ok();
        if earlier.as_ref().is_some_and(|earlier| earlier.len() > 0) {
            self.earlier = Some(set_aside(path, "previous")?);
        }
        let file = File::create(path)?;
        if let Some(earlier) = earlier
            && earlier.permissions() != file.metadata()?.permissions()
        {
            file.set_permissions(earlier.permissions())?;
        }
        Ok(Target::InPlace(file))
    }

    pub(super) fn write(&mut self, text: &[u8]) -> Result<(), FileError> {
        self.written.add(text);
        match &mut self.target {
            Target::Closed => Err(io::Error::other("the sink is not open")),
            Target::Stream { writer, is_terminal } => match is_terminal {
                true => writer.write_all(printable(&String::from_utf8_lossy(text)).as_bytes()),
                false => writer.write_all(text),
            }
            .and_then(|()| writer.flush()),
            Target::Staged(file) => file.write_all(text),
            Target::InPlace(file) => file.write_all(text),
        }
        .map_err(|error| self.error(error))
    }

    /// Puts what has been written on disk, under its name. While that is nothing, as at a
    /// checkpoint before the first record, an earlier file is kept.
    pub(super) fn make_durable(&mut self) -> Result<OutputPosition, FileError> {
        if !self.is_empty() {
            self.publish().map_err(|error| self.error(error))?;
        }
        Ok(self.written)
    }

    pub(super) fn close(&mut self) -> Result<(), FileError> {
        self.publish().map_err(|error| self.error(error))?;
        self.target = Target::Closed;
        Ok(())
    }

    fn publish(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        self.target = match mem::replace(&mut self.target, Target::Closed) {
            Target::Staged(staged) => Target::InPlace(staged.publish(path)?),
            Target::InPlace(file) => file.sync_data().map(|()| Target::InPlace(file))?,
            other => other,
        };
        self.earlier.take().map_or(Ok(()), fs::remove_file)
    }

    fn error(&self, cause: impl Into<Cause>) -> FileError {
        let name = self.path.as_deref().map_or("standard output".into(), Path::to_string_lossy);
        FileError::new(&name, None, cause)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let (Some(path), Some(earlier)) = (&self.path, &self.earlier)
            && (self.is_empty() || set_aside(path, "partial").is_ok())
            && let Err(error) = put_back(earlier, path)
        {
            tracing::warn!(%error, "the earlier output is left as {}", earlier.display());
        }
    }
}

/// Opens a file that begins with `written`, and cuts off the rest.
fn rewind(path: &Path, written: OutputPosition) -> Result<File, Cause> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Cause::Changed),
        file => file?,
    };
    let (mut found, mut start) = (
        OutputPosition::default(),
        BufReader::with_capacity(1 << 16, (&file).take(written.length)),
    );
    while let bytes @ [_, ..] = start.fill_buf()? {
        let length = bytes.len();
        found.add(bytes);
        start.consume(length);
    }
    if found != written {
        return Err(Cause::Changed);
    }
    file.set_len(written.length)?;
    Ok(file)
}

/// `text` with every control character but the line feed as a JSON escape, safe for a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_raw = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_raw) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        match is_raw(character) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
    }
    safe.into()
}
