//! Tells compressed input by its first bytes, and decompresses it.

use std::io::{self, BufRead, Cursor, Read};

use super::Cause;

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

/// `bytes`, decompressed if need be.
pub(super) fn unpack(mut bytes: Bytes) -> Result<Bytes, Cause> {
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
    unpack(Box::new(Cursor::new(head).chain(bytes)))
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

/// `bytes` without the zeros at their start. A writer that does not append keeps its offset when
/// its file is truncated, and leaves such a hole.
pub(super) fn without_hole(bytes: Bytes) -> io::Result<Bytes> {
    let mut bytes = io::BufReader::new(bytes);
    if bytes.fill_buf()?.starts_with(&[0, 0]) {
        skip_zeros(&mut bytes)?;
    }
    Ok(Box::new(bytes))
}

/// Passes over zero bytes. False if the input ends before any other.
fn skip_zeros(bytes: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = bytes.fill_buf()?;
        let length = buffer.len();
        let zeros = buffer.iter().take_while(|&&byte| byte == 0).count();
        bytes.consume(zeros);
        if zeros < length || length == 0 {
            return Ok(length > 0);
        }
    }
}

fn gzip(_bytes: Bytes) -> Result<Bytes, Cause> {
    #[cfg(feature = "gzip")]
    {
        let bytes = io::BufReader::with_capacity(32 << 10, _bytes);
        Ok(Box::new(Archive("gzip", GzipMembers(flate2::bufread::GzDecoder::new(bytes)))))
    }
    #[cfg(not(feature = "gzip"))]
    Err(Cause::Unsupported("reading gzip needs the feature `gzip`"))
}

fn zstd(_bytes: Bytes) -> Result<Bytes, Cause> {
    #[cfg(feature = "zstd")]
    {
        let mut decoder = zstd::Decoder::with_buffer(io::BufReader::new(_bytes))?;
        // The largest window that `zstd --long` writes. Memory is used only as the text fills it.
        decoder.window_log_max(if cfg!(target_pointer_width = "64") { 31 } else { 30 })?;
        Ok(Box::new(Archive("zstd", decoder)))
    }
    #[cfg(not(feature = "zstd"))]
    Err(Cause::Unsupported("reading zstd needs the feature `zstd`"))
}

/// Every member of a gzip archive. Unlike `MultiGzDecoder`, it allows the zeros with which tar and
/// block devices pad one.
#[cfg(feature = "gzip")]
struct GzipMembers(flate2::bufread::GzDecoder<io::BufReader<Bytes>>);

#[cfg(feature = "gzip")]
impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.0.read(buffer)?;
            if read > 0 || buffer.is_empty() || !skip_zeros(self.0.get_mut())? {
                return Ok(read);
            }
            let nothing = io::BufReader::with_capacity(0, Box::new(io::empty()) as Bytes);
            let rest = std::mem::replace(self.0.get_mut(), nothing);
            self.0.reset(rest);
        }
    }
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
