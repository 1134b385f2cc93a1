//! Where threads note what they do. No lock here is held while its thread waits, so a status can
//! always be read.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use foldhash::quality::FixedState;
use hdrhistogram::Histogram;
use parking_lot::{Mutex, MutexGuard};
use weirline_operators::{Aligner, NO_WATERMARK, Place, SenderMode, StateSize};

use super::{
    Activity, Blockage, Counts, PartitionState, Role, SenderStatus, Suspect, ThreadStatus,
    WorkerStatus,
};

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
        // An out-of-order record that a checkpoint held counted as accepted, and may turn out late after it.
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
        let (activity, mut spent) = (times.activity, times.spent.clone());
        *spent.entry(activity).or_default() += times.since.elapsed();
        drop(times);
        let seconds = |activity| spent.get(&activity).map_or(0.0, Duration::as_secs_f64);
        let blockage = |(&activity, time): (&Activity, &Duration)| match activity {
            Activity::Blocked { operator, worker } => {
                Some(Blockage { operator, worker, seconds: time.as_secs_f64() })
            }
            _ => None,
        };
        let blocked_on: Vec<_> = spent.iter().filter_map(blockage).collect();
        ThreadStatus {
            operator: self.node,
            role: self.role,
            index: self.index,
            activity,
            busy: seconds(Activity::Busy),
            blocked: blocked_on.iter().fold(0.0, |sum, blockage| sum + blockage.seconds),
            blocked_on,
            in_sink: seconds(Activity::InSink),
            paused: seconds(Activity::Paused),
            waiting: seconds(Activity::Waiting),
            checkpointing: seconds(Activity::Checkpointing),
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

/// One thread's sending side of a stage.
pub(crate) struct SenderGauge {
    pub(super) status: Mutex<SenderStatus>,
}

impl SenderGauge {
    pub fn publish(&self, mode: SenderMode) {
        self.status.lock().mode = mode;
    }
}

pub(crate) struct WorkerGauge {
    /// The thread behind each input that can hold the worker back.
    pub(super) inputs: Vec<Option<usize>>,
    /// The channel's depth, while the channel exists.
    pub(super) depth: Box<dyn Fn() -> usize + Send + Sync>,
    pub(super) reading: Mutex<WorkerReading>,
}

pub(super) struct WorkerReading {
    pub status: WorkerStatus,
    pub late_by_partition: BTreeMap<usize, u64>,
    pub transit: Histogram<u64>,
    pub firing: Histogram<u64>,
    pub keys: KeySample,
}

/// The hashes of one key from each of the latest batches.
#[derive(Clone, Copy)]
pub(super) struct KeySample {
    hashes: [u64; 64],
    taken: usize,
}

impl KeySample {
    pub const EMPTY: Self = Self { hashes: [0; 64], taken: 0 };

    fn take<'a, K: Hash + 'a>(&mut self, records: usize, key: impl FnOnce(usize) -> Option<&'a K>) {
        let hasher = FixedState::default();
        // A fixed position could fall in step with a pattern in the keys.
        let position = hasher.hash_one(self.taken) as usize % records;
        self.hashes[self.taken % self.hashes.len()] = hasher.hash_one(key(position));
        self.taken = self.taken.wrapping_add(1);
    }

    pub fn top_share(mut self) -> Option<f64> {
        let count = self.taken.min(self.hashes.len());
        let hashes = &mut self.hashes[..count];
        hashes.sort_unstable();
        let commonest = hashes.chunk_by(|a, b| a == b).map(<[u64]>::len).max()?;
        (count >= 8).then(|| commonest as f64 / count as f64)
    }
}

/// For microseconds, up to an hour.
pub(super) fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000, 2).expect("the bounds are valid")
}

pub(super) fn known(watermark: i64) -> Option<i64> {
    (watermark > NO_WATERMARK).then_some(watermark)
}

/// Counts the batches that a worker takes. The status waits while it exists.
pub(crate) struct BatchCounter<'a>(MutexGuard<'a, WorkerReading>);

impl BatchCounter<'_> {
    /// `key` gives the key of any of the batch's records and partial aggregates.
    #[inline]
    pub fn batch<'a, K: Hash + 'a>(
        &mut self,
        (records, partials): (usize, usize),
        transit: Option<Duration>,
        key: impl FnOnce(usize) -> Option<&'a K>,
    ) {
        let reading = &mut *self.0;
        if records + partials > 0 {
            reading.keys.take(records + partials, key);
        }
        let channel = &mut reading.status.channel;
        channel.batches += 1;
        channel.records += records as u64;
        channel.fragments += partials as u64;
        if let Some(transit) = transit {
            channel.watermarks += 1;
            reading.transit.saturating_record(transit.as_micros() as u64);
        }
    }
}

/// What the status shows of a worker's task.
pub(crate) struct TaskStatus<'a> {
    pub aligner: &'a Aligner,
    pub watermark: i64,
    pub next_firing: Option<i64>,
    pub open: StateSize,
    pub held: usize,
    /// Late records since the last time. The gauge empties it.
    pub late_by_partition: &'a mut BTreeMap<usize, u64>,
}

impl WorkerGauge {
    pub fn tally(&self) -> BatchCounter<'_> {
        BatchCounter(self.reading.lock())
    }

    pub fn publish(&self, task: TaskStatus, firing_latency: Option<Duration>) {
        let reading = &mut *self.reading.lock();
        let (status, aligner) = (&mut reading.status, task.aligner);
        status.watermark = known(task.watermark);
        status.skew_ms =
            known(aligner.frontier().stamp).map(|low| aligner.highest().stamp.abs_diff(low));
        status.waits_for_thread = aligner.slowest().and_then(|input| self.inputs[input]);
        status.next_firing = task.next_firing;
        status.open = task.open;
        status.held = task.held;
        if let Some(latency) = firing_latency {
            reading.firing.saturating_record(latency.as_micros() as u64);
        }
        while let Some((partition, count)) = task.late_by_partition.pop_first() {
            *reading.late_by_partition.entry(partition).or_default() += count;
        }
    }
}
