//! Matches a job's operators to the sections of its checkpoints.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rayon::ThreadPool;
use serde::de::DeserializeOwned;

use super::{
    CheckpointError, Checkpoints, Codec, Receipt, Restored, Snapshot, StateEntries,
    codec::{Blocks, decode_blocks},
    file::{Checkpoint, Section, pack, unpack},
    folder::Folder,
    layout::Layout,
    receipt::remove_read_results,
};
use crate::{
    BoxError, Error, Site,
    error::ErrorContext,
    graph::Node,
    pool::Pool,
    status::{Counts, Registry},
};

/// These two stand for a [`Codec`], so that restoring is not compiled again for each stage.
type LayoutOf = fn() -> Result<Layout, String>;
type DecodeBlocks<'a> = dyn FnMut(Blocks, &ThreadPool) -> Result<(), BoxError> + 'a;

impl Checkpoints {
    /// The [version](crate::Stream::version) that `operator` has in the checkpoint which a job would
    /// go on from, for a program that builds its job to suit. `None` if there is no such checkpoint.
    pub fn stored_version(&self, operator: &str) -> Result<Option<u32>, Error> {
        let newest = Folder::open(self)?.newest()?;
        Ok(newest.and_then(|(checkpoint, _)| Some(checkpoint.sections.get(operator)?.version)))
    }
}

/// The checkpoints of a job that takes them.
pub(crate) struct CheckpointStore {
    settings: Checkpoints,
    nodes: Vec<Node>,
    /// The empty section of each node that has state.
    declared: BTreeMap<usize, Section>,
    restored: Option<Restored>,
    /// What no operator has yet claimed of the restored checkpoint.
    unclaimed: Option<Checkpoint>,
    pool: Arc<Pool>,
    folder: Folder,
}

impl CheckpointStore {
    pub fn open(settings: Checkpoints, nodes: Vec<Node>, pool: Arc<Pool>) -> Result<Self, Error> {
        let mut folder = Folder::open(&settings)?;
        let (mut unclaimed, restored) = folder.newest()?.unzip();
        unclaimed.iter_mut().for_each(|checkpoint| remove_read_results(checkpoint, &folder.dir));
        Ok(Self { settings, nodes, declared: BTreeMap::new(), restored, unclaimed, pool, folder })
    }

    pub fn interval(&self) -> Duration {
        self.settings.interval
    }

    /// Keeps the folder from other jobs for as long as it is held.
    pub fn lease(&self) -> impl Send + use<> {
        Arc::clone(&self.folder.lock)
    }

    fn name(&self, node: usize) -> String {
        self.nodes[node].name.clone()
    }

    pub fn mismatch(&self, node: usize, difference: String) -> Error {
        CheckpointError::Mismatch { operator: self.name(node), difference }.into()
    }

    /// Refuses to go on with a partition whose end the job has already acted on.
    pub fn finished(&self, node: usize, partition: usize, was_drained: bool) -> Error {
        let operator = self.name(node);
        match was_drained {
            true => CheckpointError::Drained { operator, partition }.into(),
            false => CheckpointError::Grown { operator, partition }.into(),
        }
    }

    fn unsupported(&self, node: usize, problem: String) -> Error {
        CheckpointError::Unsupported { operator: self.name(node), problem }.into()
    }

    /// Runs a node's `Serialize`, `Deserialize` or migration.
    fn on_pool<R>(
        &self,
        node: usize,
        work: impl FnOnce(&ThreadPool) -> Result<R, BoxError>,
    ) -> Result<Result<R, BoxError>, Error> {
        let pool = self.pool.get().map_err(|error| Error::Thread(Arc::new(error)))?;
        Ok(ErrorContext::new(Site::State, node).run(|| work(pool)))
    }

    /// Refuses a partition that cannot seek, unless the user accepts those.
    pub fn accept_unseekable(&self, node: usize, partition: usize) -> Result<(), CheckpointError> {
        if self.settings.allows_unseekable {
            return Ok(());
        }
        Err(CheckpointError::CannotSeek { operator: self.name(node), partition })
    }

    /// Fails if a newer checkpoint was damaged and skipped. It is for a node that cannot undo its commits.
    pub fn require_newest(&self, node: usize) -> Result<(), CheckpointError> {
        match self.restored.as_ref().and_then(|restored| restored.skipped.first()).cloned() {
            Some(damage) => {
                Err(CheckpointError::CannotRewind { damage, operator: self.name(node) })
            }
            None => Ok(()),
        }
    }

    /// Declares that a node has state, and takes its section of the restored checkpoint.
    fn claim(
        &mut self,
        node: usize,
        shape: String,
        layout: Layout,
        is_required: bool,
    ) -> Result<Option<Section>, Error> {
        let empty = Section::empty(self.nodes[node].version, shape, layout);
        let shape = &self.declared.entry(node).or_insert(empty).shape;
        let Some(unclaimed) = &mut self.unclaimed else { return Ok(None) };
        let difference = match unclaimed.sections.remove(&self.nodes[node].name) {
            None if is_required => "it has no state for it".into(),
            Some(old) if old.shape != *shape => format!("it was {}, and is now {shape}", old.shape),
            section => return Ok(section),
        };
        Err(self.mismatch(node, difference))
    }

    /// Decodes a section that must have the node's version and layout.
    fn read<R>(
        &self,
        node: usize,
        old: Section,
        decode: impl FnOnce(Blocks, &ThreadPool) -> Result<R, BoxError>,
    ) -> Result<R, Error> {
        let Section { version, layout, .. } = &self.declared[&node];
        if old.version != *version {
            let versions = format!("it was version {}, and is now {version}", old.version);
            return Err(self.mismatch(node, versions + ", with no migration between them"));
        }
        old.layout.check(layout).map_err(|difference| self.mismatch(node, difference))?;
        self.decode(node, |pool| decode(old.blocks, pool))
    }

    fn decode<R>(
        &self,
        node: usize,
        decode: impl FnOnce(&ThreadPool) -> Result<R, BoxError>,
    ) -> Result<R, Error> {
        self.on_pool(node, decode)?
            .map_err(|error| self.mismatch(node, format!("its state cannot be read: {error}")))
    }

    /// What a source or sink saved in the restored checkpoint. Empty if there is none.
    pub fn claim_entries<E: DeserializeOwned + Send>(
        &mut self,
        node: usize,
        shape: String,
    ) -> Result<Vec<E>, Error> {
        let old = self.claim(node, shape, Layout::default(), true)?;
        old.map_or(Ok(Vec::new()), |old| self.read(node, old, decode_blocks))
    }

    /// What a node saved as a [supplement](Snapshot::supplement). Empty if there is none.
    pub fn claim_supplement<E: DeserializeOwned + Send>(
        &mut self,
        node: usize,
        supplement: &str,
    ) -> Result<Vec<E>, Error> {
        let name = self.supplement_name(node, supplement);
        match self.unclaimed.as_mut().and_then(|all| all.sections.remove(&name)) {
            Some(old) => self.decode(node, |pool| decode_blocks(old.blocks, pool)),
            None => Ok(Vec::new()),
        }
    }

    fn supplement_name(&self, node: usize, supplement: &str) -> String {
        format!("{}#{supplement}", self.nodes[node].name)
    }

    /// The watermark of a stage that has yet to claim its state.
    pub fn watermark_of(&self, node: usize) -> Option<i64> {
        Some(self.unclaimed.as_ref()?.sections.get(&self.nodes[node].name)?.watermark)
    }

    /// A stage's watermark and state in the restored checkpoint.
    #[allow(clippy::type_complexity)]
    pub fn claim_state<K, S, T>(
        &mut self,
        node: usize,
        shape: &str,
        codec: &Codec<K, S, T>,
    ) -> Result<Option<(i64, StateEntries<K, S, T>)>, Error> {
        let mut entries = Vec::new();
        let watermark = self.claim_blocks(node, shape, codec.layout, &mut |blocks, pool| {
            entries = (codec.decode)(blocks, pool)?;
            Ok(())
        })?;
        Ok(watermark.map(|watermark| (watermark, entries)))
    }

    /// Gives `decode` a stage's blocks, migrated if need be, and returns the stage's watermark.
    fn claim_blocks(
        &mut self,
        node: usize,
        shape: &str,
        layout: LayoutOf,
        decode: &mut DecodeBlocks,
    ) -> Result<Option<i64>, Error> {
        let layout = self.layout(node, layout)?;
        let Some(old) = self.claim(node, shape.into(), layout, true)? else { return Ok(None) };
        let (watermark, from) = (old.watermark, old.version);
        let migration = self.settings.migrations.get(&(self.name(node), from));
        let Some(migrate) = migration.filter(|_| from != self.nodes[node].version) else {
            return self.read(node, old, decode).map(|()| Some(watermark));
        };
        let migrated = self.on_pool(node, |pool| {
            // Types are known by their layouts, so a plain `i64` will do for the state of a sum.
            let (given, blocks) = migrate(&old.layout, old.blocks, pool)?;
            if given != self.declared[&node].layout {
                return Err("it does not give the operator's key, state and record types".into());
            }
            decode(blocks, pool)
        })?;
        let failed =
            |error| self.mismatch(node, format!("the migration from version {from}: {error}"));
        migrated.map(|()| Some(watermark)).map_err(failed)
    }

    /// The results that the program had not read by the restored checkpoint.
    pub fn claim_unread<T>(
        &mut self,
        node: usize,
        codec: &Codec<(), (), T>,
    ) -> Result<StateEntries<(), (), T>, Error> {
        let mut entries = Vec::new();
        self.claim_unread_blocks(node, codec.layout, &mut |blocks, pool| {
            entries = (codec.decode)(blocks, pool)?;
            Ok(())
        })?;
        Ok(entries)
    }

    fn claim_unread_blocks(
        &mut self,
        node: usize,
        layout: LayoutOf,
        decode: &mut DecodeBlocks,
    ) -> Result<(), Error> {
        let layout = self.layout(node, layout)?;
        let old = self.claim(node, "unread results".into(), layout, false)?;
        old.map_or(Ok(()), |old| self.read(node, old, decode))
    }

    /// The file that counts how many of those unread results the program has read since.
    pub fn receipt(&self, node: usize) -> Receipt {
        Receipt::new(&self.folder.dir, &self.nodes[node].name)
    }

    fn layout(&self, node: usize, layout: LayoutOf) -> Result<Layout, Error> {
        let layout = ErrorContext::new(Site::State, node).run(layout);
        layout.map_err(|problem| self.unsupported(node, problem))
    }

    /// Restores the counts, and refuses a checkpoint with state that no operator claimed.
    pub fn finish_restoring(
        &mut self,
        registry: &Registry,
    ) -> Result<Option<Restored>, CheckpointError> {
        let Some((mut unclaimed, restored)) = self.unclaimed.take().zip(self.restored.take())
        else {
            return Ok(None);
        };
        if let Some((operator, _)) = unclaimed.sections.pop_first() {
            let difference = "the job has no such operator".into();
            return Err(CheckpointError::Mismatch { operator, difference });
        }
        for (node, Node { name, .. }) in self.nodes.iter().enumerate() {
            registry
                .restore_counts(node, unpack(unclaimed.counts.remove(name).unwrap_or_default()));
        }
        for damage in &restored.skipped {
            tracing::warn!("{damage}; going back to checkpoint {}", restored.checkpoint);
        }
        tracing::info!(checkpoint = restored.checkpoint, "restored");
        Ok(Some(restored))
    }

    /// Stores a checkpoint and returns its number.
    pub fn store(&mut self, snapshots: Vec<Snapshot>, counts: Vec<Counts>) -> Result<u64, Error> {
        let mut sections = BTreeMap::new();
        for Snapshot { node, supplement, watermark, encode } in snapshots {
            let blocks = self.on_pool(node, encode)?;
            let blocks = blocks.map_err(|error| self.unsupported(node, error.to_string()))?;
            let section = match supplement {
                None => sections
                    .entry(self.name(node))
                    .or_insert_with(|| Section { watermark, ..self.declared[&node].clone() }),
                Some(_) if blocks.is_empty() => continue,
                Some(supplement) => sections
                    .entry(self.supplement_name(node, supplement))
                    .or_insert_with(|| Section::empty(0, String::new(), Layout::default())),
            };
            section.blocks.extend(blocks);
        }
        let names = self.nodes.iter().map(|node| node.name.clone());
        let counts = names.zip(counts.into_iter().map(pack)).collect();
        let checkpoint = Checkpoint { id: self.folder.next_id(), sections, counts };
        self.folder.publish(&checkpoint)?;
        tracing::debug!(checkpoint = checkpoint.id, "stored");
        Ok(checkpoint.id)
    }
}
