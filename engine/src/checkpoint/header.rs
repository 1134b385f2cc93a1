//! The first bytes of a checkpoint, which name its format.

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
const MAGIC: &[u8; 8] = b"WEIRLINE";

/// The header has a checksum of its own, which tells a newer format from a damaged number.
pub(super) fn header(format: u32) -> Vec<u8> {
    let start = [&MAGIC[..], &format.to_le_bytes()].concat();
    [&start[..], &crc32fast::hash(&start).to_le_bytes()].concat()
}
