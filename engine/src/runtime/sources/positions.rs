//! Saves a stream's partitions in a checkpoint, and has them go on from one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weirline_operators::{
    NO_WATERMARK,
    watermark::{SavedTimeline, SavedUndecided},
};

use super::partition::PartitionReader;
use crate::{
    Bookmark, BoxError, Error, Site,
    checkpoint::{CheckpointStore, Snapshot},
    graph::SourcePlan,
    runtime::Control,
    status::PartitionState,
};

/// The supplement that lists each partition whose last record may be a spike, with that record.
const UNDECIDED: &str = "undecided";
/// The supplement that lists the partitions which a drain ended.
const DRAINED: &str = "drained";

/// What a checkpoint keeps of every partition.
#[derive(Debug, Serialize, Deserialize)]
struct SavedPartition {
    index: usize,
    position: Option<Bookmark>,
    timeline: SavedTimeline,
    ended: bool,
}

/// Saves one thread's partitions of the stream `node`.
pub(super) fn save_partitions(partitions: &mut [PartitionReader], node: usize, control: &Control) {
    let (mut saved, mut undecided, mut drained) = (Vec::new(), Vec::new(), Vec::new());
    for partition in partitions {
        let (index, position) = (partition.index(), partition.position());
        let (timeline, record) = partition.timeline.save();
        saved.push(SavedPartition { index, position, timeline, ended: partition.has_ended });
        undecided.extend(record.map(|record| (index, record)));
        drained.extend(partition.is_drained.then_some(index));
    }
    control.add_snapshot(Snapshot::of(node, saved));
    control.add_snapshot(Snapshot::supplement(node, UNDECIDED, undecided));
    control.add_snapshot(Snapshot::supplement(node, DRAINED, drained));
}

/// Has all partitions of the stream `node` go on from the restored checkpoint, if there is one.
/// Refuses a source that would then, or after a later restart, lose or repeat records.
pub(super) fn restore_partitions(
    partitions: &mut [PartitionReader],
    node: usize,
    plan: &SourcePlan,
    store: &mut CheckpointStore,
    control: &Control,
) -> Result<(), Error> {
    let saved = claim(partitions, node, store)?;
    let undecided = store.claim_supplement::<(usize, SavedUndecided)>(node, UNDECIDED)?;
    let undecided = BTreeMap::from_iter(undecided);
    let drained = BTreeSet::from_iter(store.claim_supplement::<usize>(node, DRAINED)?);
    let failed = |partition: &PartitionReader, error| {
        Error::failed(control.origin(partition.error_context(Site::Source)), error)
    };

    for (index, partition) in partitions.iter_mut().enumerate() {
        if !partition.source.can_rewind() {
            store.require_newest(node)?;
        }
        if !seek(partition, saved.get(index)).map_err(|error| failed(partition, error))? {
            store.accept_unseekable(node, index)?;
        }
        if let Some(saved) = saved.get(index) {
            partition.timeline.restore(&saved.timeline, undecided.get(&index));
            partition.publish(PartitionState::Reading, &partition.timeline);
        }
    }

    // A partition that had ended is read again, unless a stage has gone on past its watermark.
    // This waits until all have been restored, since partitions may share a source.
    let reached = plan.stages.iter().filter_map(|&stage| store.watermark_of(stage)).max();
    let reached = reached.unwrap_or(NO_WATERMARK);
    for (partition, saved) in partitions.iter_mut().zip(&saved).filter(|(_, saved)| saved.ended) {
        // The stages behind an assigner go by other watermarks, so any of them may have gone on.
        let is_passed =
            plan.has_assigner || reached > NO_WATERMARK && reached >= partition.frontier().stamp;
        let was_drained = drained.contains(&saved.index);
        let stays_ended = match (is_passed, &saved.position) {
            (true, _) if was_drained => return Err(store.finished(node, saved.index, true)),
            (true, Some(_)) if partition.has_record().map_err(|e| failed(partition, e))? => {
                return Err(store.finished(node, saved.index, false));
            }
            (true, _) => true,
            (false, Some(_)) => false,
            // An iterator would give the same records again, where a channel or pipe has new ones.
            (false, None) => {
                !was_drained && partition.source.is_stored() && !partition.source.is_live()
            }
        };
        if stays_ended {
            // It will not be read, so it must accept nothing.
            partition.has_ended = true;
            partition.close();
        }
    }
    Ok(())
}

/// The saved partitions, in order. There are none if no checkpoint is restored.
fn claim(
    partitions: &[PartitionReader],
    node: usize,
    store: &mut CheckpointStore,
) -> Result<Vec<SavedPartition>, Error> {
    let shape = match partitions.first() {
        Some(first) if first.source.may_gain_partitions() => {
            "a growing number of partitions".into()
        }
        _ => format!("{} partitions", partitions.len()),
    };
    let mut saved: Vec<SavedPartition> = store.claim_entries(node, shape)?;
    if saved.len() > partitions.len() {
        let counts = format!("it was {} partitions, and is now {}", saved.len(), partitions.len());
        return Err(store.mismatch(node, counts));
    }
    saved.sort_by_key(|partition| partition.index);
    Ok(saved)
}

/// Returns the source to its saved position, if it has one. Says whether it can seek.
fn seek(partition: &mut PartitionReader, saved: Option<&SavedPartition>) -> Result<bool, BoxError> {
    partition.error_context(Site::Source).run(|| match saved {
        None => partition.source.position().map(|position| position.is_some()),
        Some(SavedPartition { position: Some(at), .. }) => partition.source.seek(at).map(|()| true),
        Some(_) => Ok(false),
    })
}
