//! Reads an input in order and cuts its text into chunks of whole rows.

use std::{
    fs::File,
    io::{self, Read},
    mem,
    sync::Arc,
};

use super::{
    Cause, Decode, FileError, Input, MAX_ROW,
    chunk::{Extent, TextChunk},
    compression::{Bytes, read_once},
    disk::Disk,
    input::InputKind,
    layout::FileLayout,
    row::{Preview, wanted_by},
    rows::{Head, RowEndSearch},
    text,
};

/// The least that is read from a file at a time, and so what a header is looked for in.
pub(super) const SMALL_CHUNK: usize = 16 << 10;
/// Large enough to be worth a task, and small enough to stay in a core's cache.
pub(super) const LARGE_CHUNK: usize = 256 << 10;
/// How much of a pipe [`Decode::preview`] sees.
const PREVIEW: u64 = 1 << 20;

pub(super) struct Splitter<D> {
    pub input: Input,
    pub decode: Arc<D>,
    disk: Option<Disk>,
    /// Bytes to read in place of the input's own.
    bytes: Option<Bytes>,
    text: Option<Bytes>,
    layout: Option<Arc<FileLayout>>,
    earlier: Option<Arc<FileLayout>>,
    /// Of a file of a log, the text from which its own layout can be told again.
    pub first_lines: Option<Vec<u8>>,
    /// Text that is read but not cut. `offset`, `line` and `checksum` stand at its start.
    pending: Vec<u8>,
    offset: u64,
    line: u64,
    checksum: crc32fast::Hasher,
    ended: bool,
    /// Whether a file of a log has no more text for now.
    is_caught_up: bool,
    /// A failed read, reported after the rows that came before it.
    failure: Option<io::Error>,
}

impl<D: Decode> Splitter<D> {
    pub fn new(input: Input, decode: Arc<D>, stays_open: bool) -> Self {
        let disk = match &input.kind {
            InputKind::File(path) => Some(Disk::new(path, stays_open, &input.progress)),
            _ => None,
        };
        Self {
            input,
            decode,
            disk,
            bytes: None,
            text: None,
            layout: None,
            earlier: None,
            first_lines: None,
            pending: Vec::new(),
            offset: 0,
            line: 1,
            checksum: crc32fast::Hasher::new(),
            ended: false,
            is_caught_up: false,
            failure: None,
        }
    }

    /// A splitter for one file of a log. It gives `None` wherever `bytes` run out, and holds back an
    /// unfinished row until [`end`](Self::end). `earlier` are an earlier file's `first_lines`.
    pub fn growing(input: &Input, decode: &Arc<D>, bytes: Bytes, earlier: &[u8]) -> Self {
        let input = Input { follow: true, ..input.clone() };
        let earlier = FileLayout::detect(
            Head { text: earlier, ended: true },
            &input,
            wanted_by(&**decode),
            None,
        );
        Self {
            bytes: Some(bytes),
            earlier: earlier.ok().flatten().map(|(layout, _)| layout),
            ..Self::new(input, decode.clone(), true)
        }
    }

    /// Takes it that a file of a log has no more text.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// How many lines have been cut.
    pub fn lines(&self) -> u64 {
        self.line - 1
    }

    /// Whether it holds text that it has read but not cut.
    pub fn holds_text(&self) -> bool {
        !self.pending.trim_ascii().is_empty()
    }

    /// How much text has been cut.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Frees the decompressor of a file. The next read decompresses it again up to this point.
    pub fn release(&mut self) {
        self.text = None;
        self.pending.shrink_to_fit();
    }

    /// The next chunk: about `size` bytes of a file, or the whole rows that a pipe has sent.
    pub fn next(&mut self, size: usize) -> Result<Option<TextChunk>, FileError> {
        self.is_caught_up = false;
        let Some(layout) = self.layout()? else { return Ok(None) };
        let mut search = RowEndSearch::default();
        let length = loop {
            if let Some(length) = layout.last_row_end(&self.pending, &mut search) {
                break length;
            }
            if self.ended {
                break self.pending.len();
            }
            if self.is_caught_up {
                return Ok(None);
            }
            self.read(size)?;
        };
        if length == 0 {
            (self.text, self.pending) = (None, Vec::new());
            return Ok(None);
        }
        let chunk = self.cut(length, &layout);
        if !self.input.is_file() && chunk.extent.start < PREVIEW {
            // What is wrong with a row is reported when it is decoded.
            chunk.parse(&Preview(self.decode.clone()), 0);
        }
        Ok(Some(chunk))
    }

    /// Reads on to the chunk that an earlier run cut, checking that the text is still the same.
    pub fn resume(&mut self, extent: Extent) -> Result<TextChunk, FileError> {
        let changed = self.input.error(None, Cause::Changed);
        let Some(layout) = self.layout()? else { return Err(changed) };
        while self.offset + (self.pending.len() as u64) < extent.end && self.may_read() {
            let before_start = extent.start.saturating_sub(self.offset);
            self.cut(before_start.min(self.pending.len() as u64) as usize, &layout);
            self.read(LARGE_CHUNK)?;
        }
        if self.offset > extent.start || self.offset + (self.pending.len() as u64) < extent.end {
            return Err(changed);
        }
        self.cut((extent.start - self.offset) as usize, &layout);
        let chunk = self.cut((extent.end - extent.start) as usize, &layout);
        if chunk.extent == extent { Ok(chunk) } else { Err(changed) }
    }

    /// Reads until the layout is known. A file with nothing but white space has none.
    fn layout(&mut self) -> Result<Option<Arc<FileLayout>>, FileError> {
        let mut has_new_line_end = false;
        while self.layout.is_none() {
            if has_new_line_end || self.ended {
                let head = Head { text: &self.pending, ended: self.ended };
                let found = FileLayout::detect(
                    head,
                    &self.input,
                    wanted_by(&*self.decode),
                    self.earlier.as_ref(),
                );
                if let Some((layout, header)) =
                    found.map_err(|cause| self.input.error(None, cause))?
                {
                    self.keep_first_lines(header, &layout);
                    self.cut(header, &layout);
                    self.layout = Some(layout);
                }
            }
            if !self.may_read() || self.layout.is_some() {
                break;
            }
            let before = self.pending.len();
            self.read(SMALL_CHUNK)?;
            has_new_line_end = memchr::memchr2(b'\n', b'\r', &self.pending[before..]).is_some();
        }
        Ok(self.layout.clone())
    }

    /// Keeps the header, or the first row if there is none, unless `layout` is an earlier file's.
    fn keep_first_lines(&mut self, header: usize, layout: &Arc<FileLayout>) {
        if !self.input.follow || self.earlier.as_ref().is_some_and(|it| Arc::ptr_eq(it, layout)) {
            return;
        }
        let mut lines = self.pending.split_inclusive(|&byte| byte == layout.newline());
        let text = match header {
            0 => lines.find(|line| !line.trim_ascii().is_empty()).unwrap_or_default(),
            _ => &self.pending[..header],
        };
        self.first_lines = Some(text.into());
    }

    fn may_read(&self) -> bool {
        !(self.ended || self.is_caught_up)
    }

    fn cut(&mut self, length: usize, layout: &Arc<FileLayout>) -> TextChunk {
        let rest = self.pending.split_off(length);
        let text = mem::replace(&mut self.pending, rest);
        let (start, first_line) = (self.offset, self.line);
        self.offset += length as u64;
        self.line += memchr::memchr_iter(layout.newline(), &text).count() as u64;
        self.checksum.update(&text);
        layout.observe(&text, &self.input);
        let extent = Extent { start, end: self.offset, checksum: self.checksum.clone().finalize() };
        TextChunk {
            file: self.input.name.clone(),
            layout: layout.clone(),
            text,
            first_line,
            extent,
        }
    }

    /// Adds to `pending`, which holds no whole row.
    fn read(&mut self, size: usize) -> Result<(), FileError> {
        if self.pending.len() > MAX_ROW {
            return Err(self.input.error(Some(self.line), Cause::RowTooLong));
        }
        if let Some(error) = self.failure.take() {
            return Err(self.input.error(Some(self.line), error));
        }
        let follows = self.input.follow;
        let would_wait = |error: &io::Error| follows && error.kind() == io::ErrorKind::WouldBlock;
        let mut text = match self.text.take().map_or_else(|| self.open(), Ok) {
            // The file has just been truncated, so this splitter has no more use.
            Err(Cause::Io(error)) if would_wait(&error) => {
                (self.is_caught_up, self.failure) = (true, Some(error));
                return Ok(());
            }
            text => text.map_err(|cause| self.input.error(None, cause))?,
        };
        let goal = (self.pending.len() + size.max(self.pending.len())).min(MAX_ROW + 1);
        while self.pending.len() < goal && self.may_read() && self.failure.is_none() {
            let most = (goal - self.pending.len()).min(LARGE_CHUNK);
            match read_once(&mut text, &mut self.pending, most) {
                Ok(0) if follows => self.is_caught_up = true,
                Err(error) if would_wait(&error) => self.is_caught_up = true,
                Ok(read) => self.ended = read == 0,
                Err(error) => self.failure = Some(error),
            }
            if !self.input.is_file() {
                break;
            }
        }
        self.text = Some(text);
        Ok(())
    }

    fn open(&mut self) -> Result<Bytes, Cause> {
        let bytes: Bytes = match (self.bytes.take(), &self.disk, &self.input.kind) {
            (Some(bytes), ..) => bytes,
            (_, Some(disk), _) => Box::new(disk.again()),
            (.., InputKind::File(path) | InputKind::Pipe(path)) => Box::new(File::open(path)?),
            (.., InputKind::Reader(reader)) => {
                reader.lock().take().ok_or(Cause::Unsupported("a pipe can be read only once"))?
            }
        };
        let mut text = text::decode(bytes, &self.input)?;
        io::copy(
            &mut text.by_ref().take(self.offset + self.pending.len() as u64),
            &mut io::sink(),
        )?;
        Ok(text)
    }
}
