//! The bytes of one checkpoint. `docs/checkpoints.md` describes them.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    CheckpointError, Damage,
    codec::{Blocks, decode, encode},
    header::{FORMAT, header},
    layout::Layout,
};
use crate::{NO_WATERMARK, status::Counts};

/// Everything but the blocks is the manifest. The order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub id: u64,
    pub sections: BTreeMap<String, Section>,
    /// Received, accepted, filtered, late, rejected, in no window and emitted, by operator.
    pub counts: BTreeMap<String, [u64; 7]>,
}

/// One operator's state.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Section {
    pub version: u32,
    /// The settings that the state depends on, in words.
    pub shape: String,
    pub layout: Layout,
    pub watermark: i64,
    #[serde(skip)]
    pub blocks: Blocks,
}

impl Section {
    pub fn empty(version: u32, shape: String, layout: Layout) -> Self {
        Self { version, shape, layout, watermark: NO_WATERMARK, blocks: Vec::new() }
    }
}

pub(super) fn pack(counts: Counts) -> [u64; 7] {
    let Counts { received, accepted, filtered, late, rejected, in_no_window, emitted } = counts;
    [received, accepted, filtered, late, rejected, in_no_window, emitted]
}

pub(super) fn unpack(counts: [u64; 7]) -> Counts {
    let [received, accepted, filtered, late, rejected, in_no_window, emitted] = counts;
    Counts { received, accepted, filtered, late, rejected, in_no_window, emitted }
}

impl Checkpoint {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let blocks = || self.sections.values().map(|section| &section.blocks);
        let lengths: Vec<Vec<usize>> =
            blocks().map(|blocks| blocks.iter().map(Vec::len).collect()).collect();
        let manifest = encode(&(self, lengths)).map_err(io::Error::other)?;
        let length = (manifest.len() as u64).to_le_bytes().to_vec();
        let mut checksum = crc32fast::Hasher::new();
        out.write_all(&header(FORMAT))?;
        for bytes in [&length, &manifest].into_iter().chain(blocks().flatten()) {
            checksum.update(bytes);
            out.write_all(bytes)?;
        }
        out.write_all(&checksum.finalize().to_le_bytes())
    }

    /// Reads the file that should hold checkpoint `id`.
    pub fn read(path: &Path, id: u64) -> Result<Self, CheckpointError> {
        let bytes = fs::read(path).map_err(CheckpointError::io("read", path))?;
        let damaged = |problem| CheckpointError::Damaged(Damage { path: path.into(), problem });
        let (start, rest) = bytes.split_first_chunk::<16>().ok_or(damaged("it is cut short"))?;
        let format = u32::from_le_bytes([start[8], start[9], start[10], start[11]]);
        if start[..] != header(format) {
            return Err(damaged("its header is not that of a checkpoint"));
        }
        if format != FORMAT {
            return Err(CheckpointError::Newer { path: path.into(), format });
        }
        let (body, _) = rest
            .split_last_chunk()
            .filter(|&(body, checksum)| crc32fast::hash(body) == u32::from_le_bytes(*checksum))
            .ok_or(damaged("its checksum is wrong, so it was cut short or changed"))?;
        match Self::parse(body) {
            Some(checkpoint) if checkpoint.id == id => Ok(checkpoint),
            Some(_) => Err(damaged("it holds a checkpoint of another number")),
            None => Err(damaged("its manifest does not describe it")),
        }
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let (length, mut rest) = body.split_first_chunk()?;
        let manifest = rest.split_off(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        let (mut checkpoint, lengths): (Self, Vec<Vec<usize>>) = decode(manifest).ok()?;
        for (section, lengths) in checkpoint.sections.values_mut().zip(lengths) {
            for length in lengths {
                section.blocks.push(rest.split_off(..length)?.to_vec());
            }
        }
        rest.is_empty().then_some(checkpoint)
    }
}
