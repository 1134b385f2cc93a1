//! All of a job's gauges, read together.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::{Mutex, RwLock};
use weirline_operators::Place;

use super::{
    Activity, ChannelStatus, Counters, Counts, Diagnosis, Meter, OperatorCounts, Outcome, Outlier,
    PartitionGauge, PartitionState, PartitionStatus, Report, Role, SenderGauge, SenderMode,
    SenderStatus, StageKind, Status, WorkerGauge, WorkerStatus,
    gauges::{KeySample, PartitionReading, Times, WorkerReading, histogram, known},
    watchdog::Watchdog,
};

pub(crate) struct Registry {
    names: Vec<String>,
    started: Instant,
    gauges: RwLock<Gauges>,
    /// The status at the watchdog's last round but one, and at its last.
    rounds: Mutex<[Arc<Status>; 2]>,
    watchdog: Mutex<Watchdog>,
}

#[derive(Default)]
struct Gauges {
    /// Each node's counts from before a restore.
    restored: Vec<Counts>,
    kinds: BTreeMap<usize, StageKind>,
    counters: Vec<(usize, Arc<Counters>)>,
    meters: Vec<Arc<Meter>>,
    partitions: Vec<Arc<PartitionGauge>>,
    senders: Vec<Arc<SenderGauge>>,
    workers: Vec<Arc<WorkerGauge>>,
}

fn register<G>(list: &mut Vec<Arc<G>>, gauge: G) -> Arc<G> {
    let gauge = Arc::new(gauge);
    list.push(Arc::clone(&gauge));
    gauge
}

impl Registry {
    pub fn new(names: Vec<String>) -> Self {
        let gauges = Gauges { restored: vec![Counts::default(); names.len()], ..Gauges::default() };
        let (rounds, watchdog) = Default::default();
        Self { names, started: Instant::now(), gauges: RwLock::new(gauges), rounds, watchdog }
    }

    pub fn name(&self, node: usize) -> &str {
        self.names.get(node).map_or("job", String::as_str)
    }

    pub fn counters(&self, node: usize) -> Arc<Counters> {
        let counters = Arc::<Counters>::default();
        self.gauges.write().counters.push((node, Arc::clone(&counters)));
        counters
    }

    pub fn meter(&self, node: usize, role: Role, index: usize) -> Arc<Meter> {
        let meters = &mut self.gauges.write().meters;
        let times =
            Times { activity: Activity::Busy, since: Instant::now(), spent: BTreeMap::new() };
        register(
            meters,
            Meter { node, role, index, thread: meters.len(), times: Mutex::new(times) },
        )
    }

    /// The gauge of the job's next partition.
    pub fn partition(&self, reader: &Meter, index: usize) -> Arc<PartitionGauge> {
        let partitions = &mut self.gauges.write().partitions;
        let state = PartitionState::Reading;
        let reading =
            Mutex::new(PartitionReading { frontier: Place::FIRST, state, suspects: (0, None) });
        let gauge = PartitionGauge { node: reader.node, index, thread: reader.thread, reading };
        register(partitions, gauge)
    }

    pub fn sender(&self, meter: &Meter, stage: usize) -> Arc<SenderGauge> {
        let status =
            SenderStatus { operator: stage, thread: meter.thread, mode: SenderMode::Whole };
        register(&mut self.gauges.write().senders, SenderGauge { status: Mutex::new(status) })
    }

    pub fn worker(
        &self,
        meter: &Meter,
        inputs: Vec<Option<usize>>,
        capacity: usize,
        depth: impl Fn() -> usize + Send + Sync + 'static,
    ) -> Arc<WorkerGauge> {
        let Meter { node: operator, index, thread, .. } = *meter;
        let channel = ChannelStatus { capacity, ..ChannelStatus::default() };
        let upstream: BTreeSet<_> = {
            let gauges = self.gauges.read();
            inputs.iter().flatten().map(|&thread| gauges.meters[thread].node).collect()
        };
        let upstream = upstream.into_iter().collect();
        let reading = Mutex::new(WorkerReading {
            status: WorkerStatus {
                operator,
                index,
                thread,
                upstream,
                channel,
                ..WorkerStatus::default()
            },
            late_by_partition: BTreeMap::new(),
            transit: histogram(),
            firing: histogram(),
            keys: KeySample::EMPTY,
        });
        register(
            &mut self.gauges.write().workers,
            WorkerGauge { inputs, depth: Box::new(depth), reading },
        )
    }

    pub fn describe_stage(&self, node: usize, kind: StageKind) {
        self.gauges.write().kinds.insert(node, kind);
    }

    pub fn restore_counts(&self, node: usize, counts: Counts) {
        self.gauges.write().restored[node] = counts;
        self.watchdog.lock().overlook_late(node, counts.late);
    }

    /// Each node's counts.
    pub fn counts(&self) -> Vec<Counts> {
        let gauges = self.gauges.read();
        let mut counts = gauges.restored.clone();
        gauges.counters.iter().for_each(|(node, counters)| counters.add_to(&mut counts[*node]));
        counts
    }

    pub fn status(&self) -> Status {
        let operators = self.names.iter().cloned().zip(self.counts()).enumerate();
        let gauges = self.gauges.read();
        let mut partitions = gauges.partitions();
        let (mut transit, mut firing) = (histogram(), histogram());
        let worker = |gauge: &Arc<WorkerGauge>| {
            let reading = gauge.reading.lock();
            transit += &reading.transit;
            firing += &reading.firing;
            for (&partition, late) in &reading.late_by_partition {
                partitions.get_mut(partition).into_iter().for_each(|status| status.late += late);
            }
            let channel = ChannelStatus { depth: (gauge.depth)(), ..reading.status.channel };
            WorkerStatus {
                channel,
                top_key_share: reading.keys.top_share(),
                ..reading.status.clone()
            }
        };
        let operator = |(node, (name, counts))| {
            let kind = gauges.kinds.get(&node).copied().unwrap_or_default();
            OperatorCounts { name, counts, kind }
        };
        Status {
            seconds: self.started.elapsed().as_secs_f64(),
            operators: operators.map(operator).collect(),
            threads: gauges.meters.iter().map(|meter| meter.status()).collect(),
            senders: gauges.senders.iter().map(|gauge| *gauge.status.lock()).collect(),
            workers: gauges.workers.iter().map(worker).collect(),
            partitions,
            watermark_transit: (&transit).into(),
            firing_latency: (&firing).into(),
        }
    }

    /// Goes by the last one to two rounds of the watchdog.
    pub fn diagnosed_status(&self) -> (Status, Diagnosis) {
        let earlier = Arc::clone(&self.rounds.lock()[0]);
        let status = self.status();
        let diagnosis = status.diagnose(&earlier);
        (status, diagnosis)
    }

    /// Makes the watchdog's round if it is due, and returns when the next one is. `elapsed` is what
    /// the job's clock reads.
    pub fn tick(&self, elapsed: i64) -> Instant {
        let mut watchdog = self.watchdog.lock();
        if Instant::now() >= watchdog.due() {
            let (earlier, now) = (Arc::clone(&self.rounds.lock()[1]), Arc::new(self.status()));
            *self.rounds.lock() = [Arc::clone(&earlier), Arc::clone(&now)];
            watchdog.inspect(&now, &earlier, elapsed);
        }
        watchdog.due()
    }

    pub fn report(&self, outcome: Outcome, checkpoint: Option<u64>) -> Report {
        let outlier = |(partition, gauge): (usize, &Arc<PartitionGauge>)| {
            gauge.reading.lock().suspects.1.map(|record| Outlier { partition, record })
        };
        let outliers =
            self.gauges.read().partitions.iter().enumerate().filter_map(outlier).collect();
        let status = self.status();
        self.watchdog.lock().warn_of_late(&status);
        Report { outcome, checkpoint, restored: None, outliers, status }
    }
}

impl Gauges {
    fn partitions(&self) -> Vec<PartitionStatus> {
        let readings: Vec<_> = self.partitions.iter().map(|gauge| *gauge.reading.lock()).collect();
        let highest = readings.iter().map(|reading| reading.frontier.stamp).max().unwrap_or(0);
        let status = |(gauge, reading): (&Arc<PartitionGauge>, PartitionReading)| PartitionStatus {
            operator: gauge.node,
            index: gauge.index,
            thread: gauge.thread,
            watermark: known(reading.frontier.stamp),
            lag_ms: known(reading.frontier.stamp).map(|watermark| highest.abs_diff(watermark)),
            state: reading.state,
            records: reading.frontier.sequence,
            late: 0,
            suspects: reading.suspects.0,
        };
        self.partitions.iter().zip(readings).map(status).collect()
    }
}
