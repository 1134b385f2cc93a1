//! The steps that a thread passes its records through.

use std::{any::Any, sync::Arc, time::Instant};

use weirline_operators::{InputState, Place};

use super::{Barrier, Chunk};

/// Takes one thread's share of a stream.
///
/// Consumers return no errors. One that fails halts the job, and a halted job sends nothing more,
/// so no watermark can follow records that were lost.
pub(crate) trait Consumer<T>: Send {
    /// Takes the records, and leaves the chunk empty.
    fn push(&mut self, chunk: &mut Chunk<T>);

    fn signal(&mut self, _signal: Signal) {}

    /// When it next needs a [`Signal::Tick`], should nothing else happen.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// Has each worker of the stage that this sends to make a `visit`, after all that it has been sent.
    fn visit_broadcast(&mut self, _visit: BroadcastVisit) {
        unreachable!("a broadcast leads straight to its stage");
    }
}

/// Changes or saves a worker's copy of a `BroadcastState`.
pub(crate) type BroadcastVisit = Arc<dyn Fn(&mut dyn Any) + Send + Sync>;

pub(crate) type BoxConsumer<T> = Box<dyn Consumer<T>>;

/// What travels with the records, in order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    /// The thread has started.
    Open,
    /// The thread's frontier or state changed.
    Progress(Place, InputState),
    /// The largest event time that the thread has seen and believed. It comes just before the end
    /// or a drain.
    LastTime(i64),
    /// The input was cut short, and nothing more will come.
    Drain,
    /// The thread has finished a step.
    Tick { now: Instant, pace: Pace },
    /// Everything so far belongs to a checkpoint.
    Barrier(Barrier),
    /// That checkpoint is stored.
    Commit,
    /// The job is over, and has not failed.
    Close,
}

impl Signal {
    /// Whether no record can follow.
    pub fn is_last(self) -> bool {
        matches!(self, Self::Progress(_, InputState::Ended) | Self::Drain | Self::Close)
    }
}

/// What a thread is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Take more input.
    Busy,
    /// Wait, though there is more input: a partition is paused or stalled.
    Delayed,
    /// Wait for input.
    Quiet,
}

/// The earlier of two consumers' deadlines.
pub(super) fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

/// The end of a stream that nothing consumes.
pub(crate) struct Discard;

impl<T> Consumer<T> for Discard {
    fn push(&mut self, chunk: &mut Chunk<T>) {
        chunk.clear();
    }
}

impl<T> dyn Consumer<T> {
    /// Pushes the chunk unless it is empty.
    #[inline]
    pub fn offer(&mut self, chunk: &mut Chunk<T>) {
        if !chunk.is_empty() {
            self.push(chunk);
        }
    }
}
