//! From an input's bytes to its text: opening, decompressing and transcoding.

use std::{
    fs::{File, Metadata},
    io::{self, Cursor, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Cause, Input};

pub(super) type Bytes = Box<dyn Read + Send>;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// The skippable frame with which `pzstd` starts a file.
const PZSTD: &[u8] = b"\x50\x2a\x4d\x18";
const REFUSED: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "this is a zip archive or a workbook; unpack it, or save it as CSV"),
    (b"PAR1\x15", "this is Parquet, not CSV or JSON Lines"),
    (b"\xfd7zXZ", "xz is not read; decompress it into a pipe"),
    (b"BZh91AY", "bzip2 is not read; decompress it into a pipe"),
];

/// The text of `bytes`, as UTF-8 that has yet to be checked.
pub(super) fn decode(mut bytes: Bytes, input: &Input) -> Result<Bytes, Cause> {
    // A pipe is asked for more only while what it has sent could be the start of a signature.
    let mut head = Vec::new();
    while [GZIP, ZSTD, PZSTD]
        .iter()
        .any(|magic| magic.len() > head.len() && magic.starts_with(&head))
    {
        if read_once(&mut bytes, &mut head, 8)? == 0 {
            break;
        }
    }
    if let Some((_, why)) = REFUSED.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Cause::Unsupported(why));
    }
    let unpack = match () {
        () if head.starts_with(GZIP) => gzip,
        () if head.starts_with(ZSTD) || head.starts_with(PZSTD) => zstd,
        () => Ok,
    };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(input.encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .bom_override(true)
        .build(unpack(Box::new(Cursor::new(head).chain(bytes)))?);
    Ok(Box::new(text))
}

/// Appends what one read gives, and returns its length.
pub(super) fn read_once(from: &mut Bytes, to: &mut Vec<u8>, most: usize) -> io::Result<usize> {
    let before = to.len();
    to.resize(before + most, 0);
    let read = loop {
        match from.read(&mut to[before..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => break read,
        }
    };
    to.truncate(before + read.as_ref().unwrap_or(&0));
    read
}

fn gzip(_bytes: Bytes) -> Result<Bytes, Cause> {
    #[cfg(feature = "gzip")]
    return Ok(Box::new(Archive("gzip", flate2::read::MultiGzDecoder::new(_bytes))));
    #[cfg(not(feature = "gzip"))]
    Err(Cause::Unsupported("reading gzip needs the feature `gzip`"))
}

fn zstd(_bytes: Bytes) -> Result<Bytes, Cause> {
    #[cfg(feature = "zstd")]
    return Ok(Box::new(Archive("zstd", zstd::Decoder::with_buffer(io::BufReader::new(_bytes))?)));
    #[cfg(not(feature = "zstd"))]
    Err(Cause::Unsupported("reading zstd needs the feature `zstd`"))
}

/// Says in a decompressor's errors that the archive is at fault.
#[cfg(any(feature = "gzip", feature = "zstd"))]
struct Archive<R>(&'static str, R);

#[cfg(any(feature = "gzip", feature = "zstd"))]
impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => {
                let message = format!("the {} archive is truncated or damaged ({error})", self.0);
                io::Error::new(error.kind(), message)
            }
        })
    }
}

/// What tells a file from another that has taken its name.
pub(super) fn identity(file: &Metadata) -> u128 {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        u128::from(file.dev()) << 64 | u128::from(file.ino())
    }
    #[cfg(not(unix))]
    file.created()
        .ok()
        .and_then(|created| created.duration_since(std::time::UNIX_EPOCH).ok())
        .map_or(0, |age| age.as_nanos())
}

/// A file on disk, which as one of very many is open only during a read.
pub(super) struct Disk {
    path: PathBuf,
    stays_open: bool,
    identity: Arc<OnceLock<u128>>,
    progress: Arc<AtomicU64>,
    file: Option<File>,
    offset: u64,
}

impl Disk {
    pub fn new(path: &Path, stays_open: bool, progress: &Arc<AtomicU64>) -> Self {
        let (path, progress) = (path.to_owned(), progress.clone());
        Self { path, stays_open, identity: Arc::default(), progress, file: None, offset: 0 }
    }

    /// The same file from its start.
    pub fn again(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            ..Self::new(&self.path, self.stays_open, &self.progress)
        }
    }

    fn open(&self) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        let found = identity(&file.metadata()?);
        if *self.identity.get_or_init(|| found) != found {
            return Err(io::Error::other("the file was replaced while it was being read"));
        }
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file)
    }
}

impl Read for Disk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.take().map_or_else(|| self.open(), Ok)?;
        let read = file.read(buffer)?;
        self.offset += read as u64;
        self.progress.fetch_max(self.offset, Ordering::Relaxed);
        self.file = self.stays_open.then_some(file);
        Ok(read)
    }
}
