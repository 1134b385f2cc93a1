//! Where threads note what they do. No lock here is held while its thread waits, so a status can
//! always be read.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use weirline_operators::{NO_WATERMARK, Place, Task};

use super::{Activity, Counts, PartitionState, Role, Suspect, ThreadStatus, WorkerStatus};

/// A count that one thread writes.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, count: usize) {
        self.0.store(self.get() + count as u64, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One thread's share of an operator's [`Counts`].
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Counters {
    pub received: Counter,
    /// Records that reached the operator's logic, whatever came of them.
    pub taken: Counter,
    pub filtered: Counter,
    pub late: Counter,
    pub rejected: Counter,
    pub in_no_window: Counter,
    pub emitted: Counter,
}

impl Counters {
    /// Counts records that came in and reached the operator's logic at once.
    pub fn take(&self, count: usize) {
        self.received.add(count);
        self.taken.add(count);
    }

    /// Counts records that passed straight through.
    pub fn pass(&self, count: usize) {
        self.take(count);
        self.emitted.add(count);
    }

    pub(super) fn add_to(&self, total: &mut Counts) {
        let unused =
            [&self.filtered, &self.late, &self.rejected, &self.in_no_window].map(Counter::get);
        total.filtered += unused[0];
        total.late += unused[1];
        total.rejected += unused[2];
        total.in_no_window += unused[3];
        // A straggler that a checkpoint held counted as accepted, and may turn out late after it.
        total.accepted = (total.accepted + self.taken.get()).saturating_sub(unused.iter().sum());
        total.received += self.received.get();
        total.emitted += self.emitted.get();
    }
}

/// How one thread spends its time.
pub(crate) struct Meter {
    pub node: usize,
    pub role: Role,
    pub index: usize,
    /// Its position among all the job's threads.
    pub thread: usize,
    pub(super) times: Mutex<Times>,
}

pub(super) struct Times {
    pub activity: Activity,
    pub since: Instant,
    pub spent: BTreeMap<Activity, Duration>,
}

impl Meter {
    pub fn switch(&self, activity: Activity) {
        let (times, now) = (&mut *self.times.lock(), Instant::now());
        *times.spent.entry(times.activity).or_default() += now - times.since;
        (times.activity, times.since) = (activity, now);
    }

    pub fn finish(&self) {
        self.switch(Activity::Finished);
    }

    pub(super) fn status(&self) -> ThreadStatus {
        let times = self.times.lock();
        let current = (times.activity, times.since.elapsed());
        let seconds = |matches: fn(Activity) -> bool| {
            let spent =
                times.spent.iter().map(|(&activity, &time)| (activity, time)).chain([current]);
            spent
                .filter(|spent| matches(spent.0))
                .map(|spent| spent.1)
                .sum::<Duration>()
                .as_secs_f64()
        };
        ThreadStatus {
            operator: self.node,
            role: self.role,
            index: self.index,
            activity: times.activity,
            busy: seconds(|activity| activity == Activity::Busy),
            blocked: seconds(|activity| matches!(activity, Activity::Blocked { .. })),
            in_sink: seconds(|activity| activity == Activity::InSink),
            paused: seconds(|activity| activity == Activity::Paused),
            waiting: seconds(|activity| activity == Activity::Waiting),
            checkpointing: seconds(|activity| activity == Activity::Checkpointing),
        }
    }
}

pub(crate) struct PartitionGauge {
    pub node: usize,
    pub index: usize,
    pub thread: usize,
    pub(super) reading: Mutex<PartitionReading>,
}

#[derive(Clone, Copy)]
pub(super) struct PartitionReading {
    pub frontier: Place,
    pub state: PartitionState,
    pub suspects: (u64, Option<Suspect>),
}

impl PartitionGauge {
    pub fn publish(
        &self,
        frontier: Place,
        state: PartitionState,
        suspects: (u64, Option<Suspect>),
    ) {
        *self.reading.lock() = PartitionReading { frontier, state, suspects };
    }

    pub fn raise(&self, watermark: i64) {
        self.reading.lock().frontier.stamp = watermark;
    }
}

pub(crate) struct WorkerGauge {
    /// The thread behind each input.
    pub(super) inputs: Vec<usize>,
    /// The channel's depth, while the channel exists.
    pub(super) depth: Box<dyn Fn() -> usize + Send + Sync>,
    pub(super) reading: Mutex<WorkerReading>,
}

pub(super) struct WorkerReading {
    pub status: WorkerStatus,
    pub late_by_partition: BTreeMap<usize, u64>,
    pub transit: Histogram<u64>,
    pub firing: Histogram<u64>,
}

/// For microseconds, up to an hour.
pub(super) fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000, 2).expect("the bounds are valid")
}

pub(super) fn known(watermark: i64) -> Option<i64> {
    (watermark > NO_WATERMARK).then_some(watermark)
}

impl WorkerGauge {
    pub fn received(&self, records: usize, fragments: usize, emitted: Option<Instant>) {
        let reading = &mut *self.reading.lock();
        let channel = &mut reading.status.channel;
        channel.batches += 1;
        channel.records += records as u64;
        channel.fragments += fragments as u64;
        if let Some(emitted) = emitted {
            channel.watermarks += 1;
            reading.transit.saturating_record(emitted.elapsed().as_micros() as u64);
        }
    }

    pub fn publish<K: Clone, T, S, O>(
        &self,
        task: &Task<K, T, S, O>,
        firing_latency: Option<Duration>,
        late: &mut BTreeMap<usize, u64>,
    ) {
        let reading = &mut *self.reading.lock();
        let (status, aligner) = (&mut reading.status, task.aligner());
        status.watermark = known(task.watermark());
        status.skew_ms =
            known(aligner.frontier().stamp).map(|low| aligner.highest().stamp.abs_diff(low));
        status.waits_for_thread = aligner.slowest().map(|input| self.inputs[input]);
        status.next_firing = task.operator().next_firing();
        status.open = task.operator().size();
        status.held = task.held();
        if let Some(latency) = firing_latency {
            reading.firing.saturating_record(latency.as_micros() as u64);
        }
        while let Some((partition, count)) = late.pop_first() {
            *reading.late_by_partition.entry(partition).or_default() += count;
        }
    }
}
