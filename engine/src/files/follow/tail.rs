//! One open file of a log, which may grow or be truncated.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use super::fingerprint::{Fingerprint, HEAD, read_head};
use crate::files::{compression::Bytes, identity::FileId};

/// How many of its last bytes must still be there for a file not to count as truncated.
const LAST_BYTES: u64 = 4 << 10;

pub(super) struct Tail {
    pub fingerprint: Fingerprint,
    /// The bytes of the fingerprint.
    pub head: Vec<u8>,
    /// When it was last seen to have grown.
    pub grew: Instant,
    file: Arc<Mutex<GrowingFile>>,
}

/// What a tail shares with its reader.
struct GrowingFile {
    file: File,
    /// The length when it was last looked at. Nothing past that is read.
    length: u64,
    last_bytes: Vec<u8>,
    /// How much has been read.
    offset: u64,
    is_truncated: bool,
    /// Whether to end at `length`, and not to wait there.
    has_ended: bool,
}

impl Tail {
    pub fn new(file: File) -> io::Result<Self> {
        let fingerprint = Fingerprint::new(FileId::of(&file)?, &[]);
        let file = Arc::new(Mutex::new(GrowingFile {
            file,
            length: 0,
            last_bytes: Vec::new(),
            offset: 0,
            is_truncated: false,
            has_ended: false,
        }));
        let mut tail = Self { fingerprint, head: Vec::new(), grew: Instant::now(), file };
        tail.look()?;
        Ok(tail)
    }

    /// Finds out whether the file has grown or has been truncated.
    pub fn look(&mut self) -> io::Result<()> {
        let file = &mut *self.file.lock();
        let length = file.file.metadata()?.len();
        if length <= file.length {
            return file.check();
        }
        let last_bytes = file.bytes_before(length)?;
        file.check()?;
        if file.is_truncated {
            return Ok(());
        }
        (file.length, file.last_bytes, self.grew) = (length, last_bytes, Instant::now());
        let head = (self.head.len() < HEAD).then(|| read_head(&file.file)).transpose()?;
        file.check()?;
        if let Some(head) = head.filter(|_| !file.is_truncated) {
            (self.fingerprint, self.head) = (Fingerprint::new(self.fingerprint.id, &head), head);
        }
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.file.lock().length
    }

    pub fn offset(&self) -> u64 {
        self.file.lock().offset
    }

    pub fn is_truncated(&self) -> bool {
        self.file.lock().is_truncated
    }

    /// What stood after the last line end.
    pub fn half_line(&self) -> Vec<u8> {
        let file = self.file.lock();
        let start = memchr::memrchr2(b'\n', b'\r', &file.last_bytes).map_or(0, |at| at + 1);
        // In UTF-16, a zero byte belongs to each line end.
        file.last_bytes[start..].iter().copied().filter(|&byte| byte != 0).collect()
    }

    /// Whether reading may start. The decoder cannot wait while it looks for a byte-order mark.
    pub fn is_readable(&self) -> bool {
        self.head.len() >= "\u{feff}".len() || self.file.lock().has_ended
    }

    /// Has the reader end where it would wait.
    pub fn end(&self) {
        self.file.lock().has_ended = true;
    }

    /// The file's bytes from its start, for one reader at a time. Where there are no more for now,
    /// a read fails with `WouldBlock`.
    pub fn reader(&self) -> Bytes {
        self.file.lock().offset = 0;
        Box::new(TailReader(self.file.clone()))
    }
}

impl GrowingFile {
    fn bytes_before(&mut self, end: u64) -> io::Result<Vec<u8>> {
        let (count, mut bytes) = (end.min(LAST_BYTES), Vec::with_capacity(LAST_BYTES as usize));
        self.file.seek(SeekFrom::Start(end - count))?;
        (&self.file).take(count).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Notes if the last bytes are gone. The length cannot tell: the file may have grown again.
    fn check(&mut self) -> io::Result<()> {
        let found = self.bytes_before(self.length)?;
        self.is_truncated |=
            found != self.last_bytes || (found.len() as u64) < self.length.min(LAST_BYTES);
        Ok(())
    }
}

struct TailReader(Arc<Mutex<GrowingFile>>);

impl Read for TailReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = &mut *self.0.lock();
        if file.offset == file.length {
            return if file.has_ended { Ok(0) } else { Err(io::ErrorKind::WouldBlock.into()) };
        }
        file.file.seek(SeekFrom::Start(file.offset))?;
        let read = (&file.file).take(file.length - file.offset).read(buffer)?;
        // Checked after the read, so that a truncation cannot slip in between the two.
        file.check()?;
        if file.is_truncated {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        file.offset += read as u64;
        Ok(read)
    }
}
