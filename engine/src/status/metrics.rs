//! A status, through the `metrics` facade.

use metrics::{Label, counter, gauge};

use super::{Cause, Diagnosis, PartitionState, Percentiles, Status};

/// A job with more partitions than this has no series for each.
const MOST_PARTITIONS: usize = 1000;

/// The labels of some series. Each is named `weirline_` and then the name given.
struct Labels(Vec<Label>);

impl Labels {
    fn and(&self, key: &'static str, value: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([Label::new(key, value.to_string())]).collect())
    }

    fn count(&self, name: &str, total: u64) {
        counter!(format!("weirline_{name}_total"), self.0.clone()).absolute(total);
    }

    fn set(&self, name: &str, value: f64) {
        gauge!(format!("weirline_{name}"), self.0.clone()).set(value);
    }

    /// Sets a gauge in seconds, to NaN while there is no figure.
    fn set_millis(&self, name: &str, millis: Option<f64>) {
        self.set(&format!("{name}_seconds"), millis.map_or(f64::NAN, |millis| millis / 1e3));
    }

    fn set_percentiles(&self, name: &str, micros: Percentiles) {
        let Percentiles { count, p50, p99, p999, max } = micros;
        for (quantile, micros) in [("0.5", p50), ("0.99", p99), ("0.999", p999), ("1", max)] {
            self.and("quantile", quantile)
                .set_millis(name, (count > 0).then(|| micros as f64 / 1e3));
        }
    }
}

pub(crate) fn record(name: &str, status: &Status, diagnosis: &Diagnosis) {
    let job = Labels(Vec::new()).and("pipeline", name);
    let operator = |position: usize| job.and("operator", &status.operators[position].name);
    for cause in Cause::KINDS.map(Cause::name) {
        job.and("cause", cause).set("diagnosis", f64::from(cause == diagnosis.cause.name()));
    }
    job.set_percentiles("watermark_transit", status.watermark_transit);
    job.set_percentiles("firing_latency", status.firing_latency);

    for (position, counts) in status.operators.iter().map(|operator| operator.counts).enumerate() {
        let labels = operator(position);
        labels.count("records_received", counts.received);
        labels.count("records_filtered", counts.filtered);
        labels.count("records_late", counts.late);
        labels.count("records_rejected", counts.rejected);
        labels.count("records_in_no_window", counts.in_no_window);
        labels.count("records_emitted", counts.emitted);
    }

    let unended = || status.partitions.iter().filter(|p| p.state != PartitionState::Ended);
    job.set_millis("largest_lag", unended().filter_map(|p| p.lag_ms).max().map(|lag| lag as f64));
    for state in PartitionState::ALL {
        let count = status.partitions.iter().filter(|partition| partition.state == state).count();
        job.and("state", state).set("partitions", count as f64);
    }
    for partition in status.partitions.iter().filter(|_| status.partitions.len() <= MOST_PARTITIONS)
    {
        let labels = operator(partition.operator).and("partition", partition.index);
        labels.set_millis("partition_watermark", partition.watermark.map(|time| time as f64));
        labels.set_millis("partition_lag", partition.lag_ms.map(|lag| lag as f64));
        labels.count("partition_records", partition.records);
        labels.count("partition_late", partition.late);
    }

    for thread in &status.threads {
        let labels = operator(thread.operator).and("thread", thread.index);
        for (activity, seconds) in [
            ("busy", thread.busy),
            ("blocked", thread.blocked),
            ("in_sink", thread.in_sink),
            ("paused", thread.paused),
            ("waiting", thread.waiting),
            ("checkpointing", thread.checkpointing),
        ] {
            // The facade's counters are whole numbers.
            labels.and("activity", activity).count("thread_microseconds", (seconds * 1e6) as u64);
        }
    }

    for worker in &status.workers {
        let (labels, channel) =
            (operator(worker.operator).and("worker", worker.index), worker.channel);
        labels.set_millis("worker_watermark", worker.watermark.map(|time| time as f64));
        labels.set_millis("worker_skew", worker.skew_ms.map(|skew| skew as f64));
        labels.set("worker_open_panes", worker.open.panes as f64);
        labels.set("worker_open_entries", worker.open.entries as f64);
        labels.set("worker_held_records", worker.held as f64);
        labels.set("channel_depth", channel.depth as f64);
        labels.set("channel_capacity", channel.capacity as f64);
        labels.count("channel_batches", channel.batches);
        labels.count("channel_records", channel.records);
        labels.count("channel_fragments", channel.fragments);
        labels.count("channel_watermarks", channel.watermarks);
    }
}

impl Cause {
    /// One of each, so that a cause that has passed is set back to 0.
    const KINDS: [Self; 11] = [
        Self::Healthy,
        Self::AllQuiet,
        Self::SilentPartition { partition: 0 },
        Self::LaggingPartition { partition: 0 },
        Self::StalledSource { partition: 0 },
        Self::NoWatermark { partition: 0 },
        Self::SlowSink { thread: 0 },
        Self::HotKey { worker: 0 },
        Self::WatermarkStorm { operator: 0 },
        Self::BusyWorker { worker: 0 },
        Self::SlowCheckpoint,
    ];
}

impl PartitionState {
    const ALL: [Self; 6] =
        [Self::Reading, Self::Quiet, Self::Stalled, Self::Idle, Self::Paused, Self::Ended];
}
