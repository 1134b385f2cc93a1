//! What one thread knows of its job, and how it accounts for its time.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use super::{Barrier, Control};
use crate::status::{Activity, Counters, Meter};

/// Each of a thread's steps has a clone.
#[derive(Clone)]
pub(crate) struct ThreadContext {
    pub control: Arc<Control>,
    pub meter: Arc<Meter>,
    /// The node of the last step before this one that assigns new watermarks, if the thread has any.
    pub assigner: Option<usize>,
    /// Whether this step follows a broadcast on arrival, for which no stage waits.
    pub holds_nothing_back: bool,
    blocked_millis: Arc<AtomicI64>,
}

impl ThreadContext {
    pub fn new(control: Arc<Control>, meter: Arc<Meter>) -> Self {
        Self {
            control,
            meter,
            assigner: None,
            holds_nothing_back: false,
            blocked_millis: Arc::default(),
        }
    }

    /// New counters that add to a node's.
    pub fn counters(&self, node: usize) -> Arc<Counters> {
        self.control.registry.counters(node)
    }

    /// Runs `work`, and counts its time as `activity`.
    pub fn spend<R>(&self, activity: Activity, work: impl FnOnce() -> R) -> R {
        let blocked_since = self.begin(activity);
        let result = work();
        self.end(blocked_since);
        result
    }

    /// Returns what the job's clock reads, if `activity` keeps the thread from its input.
    fn begin(&self, activity: Activity) -> Option<i64> {
        let blocks = !matches!(activity, Activity::Waiting | Activity::Paused);
        let blocked_since = blocks.then(|| self.control.settings.clock.elapsed());
        self.meter.switch(activity);
        blocked_since
    }

    fn end(&self, blocked_since: Option<i64>) {
        self.meter.switch(Activity::Busy);
        if let Some(since) = blocked_since {
            self.blocked_millis.fetch_add(self.control.settings.clock.elapsed() - since, Relaxed);
        }
    }

    /// How long, by the job's clock, full channels, sinks and checkpoints have kept the thread from
    /// its input.
    pub fn blocked_millis(&self) -> i64 {
        self.blocked_millis.load(Relaxed)
    }

    /// Says that this thread has saved its state, and waits until every thread has.
    pub fn wait_at(&self, barrier: Barrier) {
        self.control.update(|state| state.barriers.thread_saved());
        self.spend(Activity::Checkpointing, || {
            self.control.wait_until(|state| state.barriers.is_released(barrier));
        });
    }
}
