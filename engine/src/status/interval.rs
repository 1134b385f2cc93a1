//! What happened between two snapshots.

use super::{Counts, Status, ThreadStatus};

impl Status {
    /// This status with every count and time, `seconds` included, narrowed to what has been added
    /// since `earlier`, a status of the same job. Watermarks, states, depths and percentiles stay.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut recent = self.clone();
        recent.seconds -= earlier.seconds;
        for (now, then) in recent.operators.iter_mut().zip(&earlier.operators) {
            now.counts.subtract(&then.counts);
        }
        for (now, then) in recent.partitions.iter_mut().zip(&earlier.partitions) {
            subtract([
                (&mut now.records, then.records),
                (&mut now.late, then.late),
                (&mut now.suspects, then.suspects),
            ]);
        }
        for (now, then) in recent.threads.iter_mut().zip(&earlier.threads) {
            now.subtract(then);
        }
        for (now, then) in recent.workers.iter_mut().zip(&earlier.workers) {
            let (now, then) = (&mut now.channel, then.channel);
            subtract([
                (&mut now.batches, then.batches),
                (&mut now.records, then.records),
                (&mut now.fragments, then.fragments),
                (&mut now.watermarks, then.watermarks),
            ]);
        }
        recent
    }
}

fn subtract<const N: usize>(counts: [(&mut u64, u64); N]) {
    counts.into_iter().for_each(|(now, then)| *now = now.saturating_sub(then));
}

impl Counts {
    fn subtract(&mut self, then: &Self) {
        subtract([
            (&mut self.received, then.received),
            (&mut self.accepted, then.accepted),
            (&mut self.filtered, then.filtered),
            (&mut self.late, then.late),
            (&mut self.rejected, then.rejected),
            (&mut self.in_no_window, then.in_no_window),
            (&mut self.emitted, then.emitted),
        ]);
    }
}

impl ThreadStatus {
    /// What part of the thread's time `seconds` is, such as `thread.share(thread.blocked)`.
    pub fn share(&self, seconds: f64) -> f64 {
        let Self { busy, blocked, in_sink, paused, waiting, checkpointing, .. } = self;
        let all = busy + blocked + in_sink + paused + waiting + checkpointing;
        if all > 0.0 { seconds / all } else { 0.0 }
    }

    fn subtract(&mut self, then: &Self) {
        self.busy -= then.busy;
        self.blocked -= then.blocked;
        self.in_sink -= then.in_sink;
        self.paused -= then.paused;
        self.waiting -= then.waiting;
        self.checkpointing -= then.checkpointing;
        // Both lists are in order, and the later holds all of the earlier.
        let mut earlier = then.blocked_on.iter().peekable();
        for now in &mut self.blocked_on {
            let same = earlier.next_if(|e| (e.operator, e.worker) == (now.operator, now.worker));
            now.seconds -= same.map_or(0.0, |then| then.seconds);
        }
    }
}
