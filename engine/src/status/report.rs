//! What a finished job did.

use serde::Serialize;

use super::{Counts, StateSize, Status, Suspect, WorkerStatus};
use crate::{END_OF_TIME, checkpoint::Restored};

/// The account of a job that did not fail. After a restore, its counts include the earlier runs'.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How it finished.
    pub outcome: Outcome,
    /// The last checkpoint, which holds all that it had read.
    pub checkpoint: Option<u64>,
    /// The checkpoint that it went on from, and any damaged ones that it passed over.
    pub restored: Option<Restored>,
    /// Of each partition that had records with wild times, the first.
    pub outliers: Vec<Outlier>,
    /// Its last status.
    pub status: Status,
}

/// How a job finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Every input ended, and every window fired.
    Ended,
    /// It was drained: the open windows fired, marked partial.
    Drained,
    /// It was stopped: the open windows did not fire.
    Stopped,
}

/// A record whose time was too far ahead to be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outlier {
    /// A position in [`Status::partitions`].
    pub partition: usize,
    /// The record.
    pub record: Suspect,
}

impl Report {
    /// The counts of the operator with this name.
    pub fn counts(&self, operator: &str) -> Option<Counts> {
        self.status.operators.iter().find(|other| other.name == operator).map(|found| found.counts)
    }

    /// Records read, from all partitions.
    pub fn records(&self) -> u64 {
        self.status.partitions.iter().map(|partition| partition.records).sum()
    }

    /// Late records, at all operators.
    pub fn late(&self) -> u64 {
        self.status.operators.iter().map(|operator| operator.counts.late).sum()
    }

    /// Watermark messages that crossed a channel.
    pub fn watermarks_sent(&self) -> u64 {
        self.status.workers.iter().map(|worker| worker.channel.watermarks).sum()
    }

    /// The state that a stop left unfired, out-of-order records included.
    pub fn left_open(&self) -> StateSize {
        self.state_of(|worker| worker.watermark != Some(END_OF_TIME))
    }

    /// The state that will never be used. That is what keyed functions still had at the end of
    /// input (states and unfired timers), and what was [`left_open`](Self::left_open) if no
    /// checkpoint holds it.
    pub fn discarded(&self) -> StateSize {
        self.state_of(|worker| worker.watermark == Some(END_OF_TIME) || self.checkpoint.is_none())
    }

    fn state_of(&self, chosen: impl Fn(&&WorkerStatus) -> bool) -> StateSize {
        let mut size = StateSize::default();
        for worker in self.status.workers.iter().filter(chosen) {
            size.panes += worker.open.panes;
            size.entries += worker.open.entries + worker.held;
        }
        size
    }
}
