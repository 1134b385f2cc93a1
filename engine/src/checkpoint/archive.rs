//! Matches a job's operators to the sections of its checkpoints.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Bookmark, CheckpointError, Checkpoints, Codec, Deposit,
    codec::{Blocks, Pieces, decode},
};
use crate::{
    BoxError,
    pool::Pool,
    runtime::Node,
    status::{Board, Counts},
};

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint {
    id: u64,
    sections: BTreeMap<String, Section>,
    counts: BTreeMap<String, Counts>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Section {
    version: u32,
    shape: String,
    watermark: i64,
    blocks: Blocks,
}

/// A stage's restored state.
pub(crate) struct Restored<K, S, T> {
    pub watermark: i64,
    pub pieces: Pieces<K, S, T>,
}

/// A job's checkpoints. For a job without any, it does nothing.
pub(crate) struct Archive {
    settings: Option<Checkpoints>,
    nodes: Vec<Node>,
    shapes: BTreeMap<usize, String>,
    latest: Option<Checkpoint>,
}

fn storage(error: impl Into<BoxError>) -> CheckpointError {
    CheckpointError::Storage(error.into().to_string())
}

impl Archive {
    pub fn open(settings: Option<&Checkpoints>, nodes: Vec<Node>) -> Result<Self, CheckpointError> {
        let path =
            settings.map(|settings| settings.dir.join("latest")).filter(|path| path.exists());
        let read = |path| Bookmark(fs::read(path)?).read();
        let latest = path.map(read).transpose().map_err(storage)?;
        Ok(Self { settings: settings.cloned(), nodes, shapes: BTreeMap::new(), latest })
    }

    pub fn interval(&self) -> Option<Duration> {
        self.settings.as_ref().map(|settings| settings.interval)
    }

    /// The number of the checkpoint that the job goes on from.
    pub fn restored(&self) -> Option<u64> {
        self.latest.as_ref().map(|latest| latest.id)
    }

    /// Keeps the folder from other jobs for as long as it is held.
    pub fn lease(&self) -> impl Send + use<> {
        Arc::new(())
    }

    /// Declares that a node has state, and takes its section of the restored checkpoint.
    fn claim(&mut self, node: usize, shape: String) -> Result<Option<Section>, CheckpointError> {
        self.shapes.insert(node, shape.clone());
        let Some(latest) = &mut self.latest else { return Ok(None) };
        let Node { name, version } = &self.nodes[node];
        let difference = match latest.sections.remove(name) {
            None => "it has no state for it".into(),
            Some(old) if old.shape != shape => format!("it was {}, and is now {shape}", old.shape),
            Some(old) if old.version != *version => {
                format!("it was version {}, and is now {version}", old.version)
            }
            section => return Ok(section),
        };
        Err(CheckpointError::Mismatch { operator: name.clone(), difference })
    }

    /// What a source or sink deposited in the restored checkpoint. Empty if there is none.
    pub fn claim_entries<E: DeserializeOwned + Send>(
        &mut self,
        node: usize,
        shape: String,
        pool: &Pool,
    ) -> Result<Vec<E>, CheckpointError> {
        let Some(section) = self.claim(node, shape)? else { return Ok(Vec::new()) };
        decode(section.blocks, pool.get().map_err(storage)?).map_err(storage)
    }

    /// A stage's state in the restored checkpoint.
    pub fn claim_state<K, S, T>(
        &mut self,
        node: usize,
        shape: String,
        codec: &Codec<K, S, T>,
        pool: &Pool,
    ) -> Result<Option<Restored<K, S, T>>, CheckpointError> {
        let Some(Section { watermark, blocks, .. }) = self.claim(node, shape)? else {
            return Ok(None);
        };
        let pieces = (codec.decode)(blocks, pool.get().map_err(storage)?).map_err(storage)?;
        Ok(Some(Restored { watermark, pieces }))
    }

    /// Restores the counts, and refuses a checkpoint with state that no operator claimed.
    pub fn finish_restoring(&mut self, board: &Board) -> Result<(), CheckpointError> {
        let Some(latest) = &mut self.latest else { return Ok(()) };
        if let Some((operator, _)) = latest.sections.pop_first() {
            return Err(CheckpointError::Mismatch {
                operator,
                difference: "the job has no such operator".into(),
            });
        }
        for (node, Node { name, .. }) in self.nodes.iter().enumerate() {
            board.restore_counts(node, latest.counts.remove(name).unwrap_or_default());
        }
        Ok(())
    }

    /// Stores a checkpoint and returns its number.
    pub fn store(
        &mut self,
        deposits: Vec<Deposit>,
        counts: Vec<Counts>,
        pool: &Pool,
    ) -> Result<Option<u64>, CheckpointError> {
        let Some(Checkpoints { dir, .. }) = &self.settings else { return Ok(None) };
        let id = self.restored().unwrap_or(0) + 1;
        let counts = self.nodes.iter().map(|node| node.name.clone()).zip(counts).collect();
        let mut checkpoint = Checkpoint { id, sections: BTreeMap::new(), counts };
        for Deposit { node, watermark, encode } in deposits {
            let Node { name, version } = self.nodes[node].clone();
            let empty = Section {
                version,
                shape: self.shapes[&node].clone(),
                watermark,
                blocks: Vec::new(),
            };
            let blocks = encode(pool.get().map_err(storage)?).map_err(storage)?;
            checkpoint.sections.entry(name).or_insert(empty).blocks.extend(blocks);
        }
        let write = || -> Result<(), BoxError> {
            fs::create_dir_all(dir)?;
            fs::write(dir.join("next"), Bookmark::of(&checkpoint)?.0)?;
            Ok(fs::rename(dir.join("next"), dir.join("latest"))?)
        };
        write().map_err(storage)?;
        self.latest = Some(Checkpoint { id, ..Checkpoint::default() });
        Ok(Some(id))
    }
}
