//! Works out a diagnosis: upstream from a window to the partition that holds the watermark, then
//! downstream from there along full channels to whatever fills them.

use std::collections::BTreeSet;

use super::{
    Cause, Diagnosis, PartitionState, PartitionStatus, Role, StageKind, Status, ThreadStatus,
    WorkerStatus,
};

/// A thread that is blocked for this share of its time is held up by what lies downstream.
const BLOCKED: f64 = 0.25;
/// A thread that does one thing for this share of its time has room for no more of it.
const SATURATED: f64 = 0.8;
/// A worker that waits for input for this share of its time holds nobody up. Its senders were
/// blocked by a burst, or while it had no core.
const SLACK: f64 = 0.5;
/// Fewer seconds than this are no evidence, whatever share they are.
const BRIEF: f64 = 0.05;
/// A storm is at least so many watermarks a second, with at most so many records to each.
const STORM: (f64, u64) = (10_000.0, 4);
/// A hot key's worker has at least so many times its due, and the key this share of that.
const HOT: (f64, f64) = (1.3, 0.2);

impl Status {
    /// Why the next window has not fired, going by what happened since `earlier`, a status of the
    /// same job. A partition counts as silent if it read nothing in that time, and as lagging if it
    /// is still short of where another was then.
    pub fn diagnose(&self, earlier: &Self) -> Diagnosis {
        let recent = self.since(earlier);
        let stages = recent.workers.chunk_by(|a, b| a.operator == b.operator);
        let waiters = stages.filter_map(|stage| {
            stage.iter().min_by_key(|w| (w.next_firing.is_none(), w.next_firing, w.watermark))
        });
        let mut all: Vec<_> = waiters.map(Some).collect();
        // Of stages held up alike, the one to speak of is one with a window.
        all.sort_by_key(|worker| worker.is_some_and(|worker| worker.next_firing.is_none()));
        if all.is_empty() {
            all.push(None);
        }
        let all = all
            .into_iter()
            .map(|worker| Evidence::new([self, earlier, &recent], worker).conclude());
        all.min_by_key(|diagnosis| match diagnosis.cause {
            Cause::Healthy => 2,
            Cause::AllQuiet if diagnosis.firing_at.is_none() => 3,
            Cause::AllQuiet => 1,
            _ => 0,
        })
        .expect("there is at least one")
    }
}

/// A cause, and the words that lead to it.
type Finding = (Cause, String);

/// The case of one stage, or of a job that has none.
struct Evidence<'a> {
    now: &'a Status,
    earlier: &'a Status,
    /// What happened in between.
    recent: &'a Status,
    /// The worker with the stage's earliest window, or else its slowest.
    waiter: Option<&'a WorkerStatus>,
    /// The partitions that feed it and have not ended, with their positions.
    feeders: Vec<(usize, &'a PartitionStatus)>,
    /// The highest watermark of all that feed it, now and earlier.
    highest: [Option<i64>; 2],
}

impl<'a> Evidence<'a> {
    fn new([now, earlier, recent]: [&'a Status; 3], waiter: Option<&'a WorkerStatus>) -> Self {
        let mut operators: BTreeSet<_> = waiter.iter().map(|worker| worker.operator).collect();
        for worker in recent.workers.iter().rev() {
            if operators.contains(&worker.operator) {
                operators.extend(&worker.upstream);
            }
        }
        let feeds = |p: &PartitionStatus| waiter.is_none() || operators.contains(&p.operator);
        let highest = [recent, earlier].map(|status| {
            status.partitions.iter().filter(|p| feeds(p)).filter_map(|p| p.watermark).max()
        });
        let feeders = recent.partitions.iter().enumerate();
        let feeders = feeders.filter(|(_, p)| feeds(p) && p.state != PartitionState::Ended);
        Self { now, earlier, recent, waiter, feeders: feeders.collect(), highest }
    }

    fn conclude(&self) -> Diagnosis {
        let firing_at = self.waiter.and_then(|worker| worker.next_firing);
        let waiting = self.waiting_for_order();
        let subject = match (self.waiter.map(|worker| self.name(worker.operator)), firing_at) {
            (Some(stage), _) if waiting > 0 => {
                format!("The stage {stage} has {waiting} records to take in canonical order, and")
            }
            (Some(stage), Some(end)) if self.kind().has_windows => {
                format!("The window ending {} in {stage}", moment(end))
            }
            (Some(stage), Some(due)) => format!("What is due at {} in {stage}", moment(due)),
            (Some(stage), None) => format!("The stage {stage}"),
            (None, _) => "The job".into(),
        };
        let active = self.feeders.iter().filter(|(_, p)| p.state != PartitionState::Idle);
        let holder = active.min_by_key(|(_, p)| (p.watermark, p.records)).copied();
        let (cause, words) = holder
            .and_then(|(position, partition)| self.blame_holder(position, partition))
            .or_else(|| self.blame_any_thread())
            .or_else(|| self.blame_quiet())
            .unwrap_or_else(|| {
                let words = if self.feeders.is_empty() {
                    "has had all its input"
                } else {
                    "waits only for more input, and nothing holds that up"
                };
                (Cause::Healthy, words.into())
            });
        let watermark = self.waiter.and_then(|worker| worker.watermark);
        let mut remedy = cause.remedy().to_owned();
        let waits_for_a_partition = matches!(
            cause,
            Cause::SilentPartition { .. }
                | Cause::LaggingPartition { .. }
                | Cause::StalledSource { .. }
                | Cause::NoWatermark { .. }
        );
        if waiting > 0 && waits_for_a_partition {
            remedy += " Or have the stage take records as they come, with on_arrival.";
        }
        Diagnosis {
            cause,
            firing_at,
            watermark,
            explanation: format!("{subject} {words}."),
            remedy,
        }
    }

    fn kind(&self) -> StageKind {
        self.waiter.map(|worker| self.now.operators[worker.operator].kind).unwrap_or_default()
    }

    /// How many records the stage holds only because it takes them in canonical order.
    fn waiting_for_order(&self) -> usize {
        let stage = self.waiter.filter(|_| self.kind().waits_for_order).map(|it| it.operator);
        self.now.workers.iter().filter(|it| Some(it.operator) == stage).map(|it| it.held).sum()
    }

    /// Looks at the partition with the lowest watermark.
    fn blame_holder(&self, partition: usize, holder: &PartitionStatus) -> Option<Finding> {
        let thread = &self.recent.threads[holder.thread];
        let span = length(self.recent.seconds * 1000.0);
        let behind = match holder.watermark.zip(self.highest[0]) {
            None => "has no watermark yet".into(),
            Some((own, highest)) if own == highest => "is level with the rest".into(),
            Some((own, highest)) => format!("is {} behind", length(highest.abs_diff(own) as f64)),
        };
        let (cause, words) = if let Some(finding) = self.pressure_on(thread) {
            finding
        } else if holder.records == 0 && holder.state == PartitionState::Stalled {
            (Cause::StalledSource { partition }, format!("has been unable to read for {span}"))
        } else if holder.records == 0 && self.keeps_others_waiting(holder) {
            (Cause::SilentPartition { partition }, format!("has read nothing in the last {span}"))
        } else if holder.records > 0 && self.has_no_watermark(partition) {
            let words = format!("has read {} records in the last {span}", holder.records);
            (Cause::NoWatermark { partition }, words)
        } else if holder.records > 0 && self.keeps_others_waiting(holder) && self.lags(holder) {
            let rate = holder.records as f64 / self.recent.seconds;
            (Cause::LaggingPartition { partition }, format!("reads {rate:.0} records a second"))
        } else {
            return None;
        };
        let (index, stream) = (holder.index, self.name(holder.operator));
        Some((
            cause,
            format!("waits for partition {index} of {stream}, which {behind} and {words}"),
        ))
    }

    /// Whether a window could fire, a record be taken or a partition read on, but for this one.
    fn keeps_others_waiting(&self, holder: &PartitionStatus) -> bool {
        let overdue = self.waiter.is_some_and(|worker| {
            // A worker in processing time moves on, however far behind a partition is.
            let then = self.earlier.workers.iter().find(|then| then.thread == worker.thread);
            let held = worker.watermark <= holder.watermark
                || then.is_some_and(|then| then.watermark == worker.watermark);
            let due = match worker.next_firing {
                Some(_) => self.highest[0] >= worker.next_firing,
                None => self.pre_aggregates(worker.operator),
            };
            held && due && self.highest[0] > holder.watermark
        });
        overdue
            || self.waiting_for_order() > 0
            || self.feeders.iter().any(|(_, other)| other.state == PartitionState::Paused)
    }

    /// Whether a stage's senders may hold windows that its workers have not heard of.
    fn pre_aggregates(&self, operator: usize) -> bool {
        let stage = self.now.workers.iter().filter(|worker| worker.operator == operator);
        self.now.operators[operator].counts.accepted > stage.map(|w| w.channel.records).sum()
    }

    /// Whether the partition had already read records earlier, and still has no watermark.
    fn has_no_watermark(&self, partition: usize) -> bool {
        self.waiter.is_some_and(|worker| worker.watermark.is_none())
            && !self.kind().only_gathers
            && self.recent.partitions[partition].watermark.is_none()
            && self.earlier.partitions.get(partition).is_some_and(|then| then.records > 0)
    }

    /// Partitions that race each other take turns at being last, which is no lag.
    fn lags(&self, holder: &PartitionStatus) -> bool {
        let paused = |thread: usize| {
            let thread = &self.recent.threads[thread];
            thread.share(thread.paused)
        };
        let sets_the_pace = |(_, other): &(usize, &PartitionStatus)| {
            paused(other.thread) >= SATURATED
                && (other.thread == holder.thread || paused(holder.thread) == 0.0)
        };
        holder.watermark < self.highest[1] || self.feeders.iter().any(sets_the_pace)
    }

    /// Looks for pressure that has not reached the slowest partition.
    fn blame_any_thread(&self) -> Option<Finding> {
        self.recent.threads.iter().find_map(|thread| {
            let (cause, words) = self.pressure_on(thread)?;
            Some((cause, format!("is held up: {} {words}", self.title(thread))))
        })
    }

    fn blame_quiet(&self) -> Option<Finding> {
        let quiet = |(_, p): &(usize, &PartitionStatus)| {
            p.records == 0 && matches!(p.state, PartitionState::Quiet | PartitionState::Idle)
        };
        (!self.feeders.is_empty() && self.feeders.iter().all(quiet)).then(|| {
            let span = length(self.recent.seconds * 1000.0);
            (
                Cause::AllQuiet,
                format!("waits for input: no partition has had any in the last {span}"),
            )
        })
    }

    /// What holds a thread up, if anything does.
    fn pressure_on(&self, thread: &ThreadStatus) -> Option<Finding> {
        let takes = |seconds, share| seconds >= BRIEF && thread.share(seconds) >= share;
        if takes(thread.in_sink, SATURATED) || takes(thread.checkpointing, SATURATED) {
            return self.bottleneck(thread);
        }
        let downstream = takes(thread.blocked, BLOCKED).then(|| self.follow(thread)).flatten();
        let is_full = takes(thread.busy + thread.blocked, SATURATED);
        downstream.or_else(|| is_full.then(|| self.storm_round(thread)).flatten())
    }

    /// Goes to the worker that a thread has waited for longest.
    fn follow(&self, thread: &ThreadStatus) -> Option<Finding> {
        let worst = thread.blocked_on.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
        let next = self.recent.threads.iter().find(|other| {
            (other.role, other.operator, other.index)
                == (Role::Worker, worst.operator, worst.worker)
        })?;
        if next.share(next.waiting) >= SLACK {
            return None;
        }
        let passes_it_on = next.blocked > next.busy.max(next.in_sink);
        let (cause, words) = if passes_it_on { self.follow(next) } else { self.bottleneck(next) }?;
        let (title, time) = (self.title(next), of_the_time(thread, worst.seconds));
        Some((cause, format!("has been blocked on {title} {time}; {title} {words}")))
    }

    /// What takes the time of the thread at the end of the trail.
    fn bottleneck(&self, thread: &ThreadStatus) -> Option<Finding> {
        let position = self.recent.threads.iter().position(|other| std::ptr::eq(other, thread))?;
        if thread.checkpointing > thread.busy.max(thread.in_sink) {
            let time = of_the_time(thread, thread.checkpointing);
            return Some((Cause::SlowCheckpoint, format!("has been at a checkpoint {time}")));
        }
        if thread.in_sink > thread.busy {
            let time = of_the_time(thread, thread.in_sink);
            let words = format!("has been waiting on the sink {time}");
            return Some((Cause::SlowSink { thread: position }, words));
        }
        let worker = self.recent.workers.iter().position(|worker| worker.thread == position)?;
        self.storm_round(thread).or_else(|| {
            let busy = format!("has been busy {}", of_the_time(thread, thread.busy));
            Some(match self.hot_key(&self.recent.workers[worker]) {
                Some(evidence) => (Cause::HotKey { worker }, format!("{busy}: {evidence}")),
                None => (Cause::BusyWorker { worker }, busy),
            })
        })
    }

    /// A storm in the channels that a thread reads or writes.
    fn storm_round(&self, thread: &ThreadStatus) -> Option<Finding> {
        self.recent.workers.chunk_by(|a, b| a.operator == b.operator).find_map(|stage| {
            let operator = stage[0].operator;
            if operator != thread.operator && !stage[0].upstream.contains(&thread.operator) {
                return None;
            }
            let records = self.recent.operators[operator].counts.received;
            let watermarks: u64 = stage.iter().map(|worker| worker.channel.watermarks).sum();
            let rate = watermarks as f64 / self.recent.seconds;
            (rate >= STORM.0 && records <= STORM.1 * watermarks).then(|| {
                let (stage, each) = (self.name(operator), watermarks as f64 / records.max(1) as f64);
                let words = format!(
                    "is busy with watermarks: {stage} gets {rate:.0} a second, {each:.1} for each record"
                );
                (Cause::WatermarkStorm { operator }, words)
            })
        })
    }

    fn hot_key(&self, worker: &WorkerStatus) -> Option<String> {
        let inflow =
            |worker: &WorkerStatus| (worker.channel.records + worker.channel.fragments) as f64;
        let stage = self.recent.workers.iter().filter(|other| other.operator == worker.operator);
        let share = inflow(worker) / stage.clone().map(inflow).sum::<f64>();
        let top = worker.top_key_share?;
        (share * stage.count() as f64 >= HOT.0 && top >= HOT.1).then(|| {
            let (share, top) = (100.0 * share, 100.0 * top);
            format!("it gets {share:.0}% of the stage's records, and about {top:.0}% of those have one key")
        })
    }

    fn name(&self, operator: usize) -> String {
        format!("`{}`", self.recent.operators[operator].name.escape_debug())
    }

    fn title(&self, thread: &ThreadStatus) -> String {
        let role = if thread.role == Role::Source { "source thread" } else { "worker" };
        format!("{role} {} of {}", thread.index, self.name(thread.operator))
    }
}

fn of_the_time(thread: &ThreadStatus, seconds: f64) -> String {
    format!("for {:.0}% of the time", 100.0 * thread.share(seconds))
}

fn moment(time: i64) -> String {
    jiff::Timestamp::from_millisecond(time).map_or_else(|_| time.to_string(), |at| at.to_string())
}

fn length(millis: f64) -> String {
    match millis {
        ..1e3 => format!("{millis:.0} ms"),
        ..1e4 => format!("{:.1} s", millis / 1e3),
        ..3e5 => format!("{:.0} s", millis / 1e3),
        ..1.8e7 => format!("{:.0} min", millis / 6e4),
        _ => format!("{:.0} h", millis / 3.6e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{Activity, Blockage, Counts, OperatorCounts};

    /// A source that was always blocked, on a worker that was busy for `share` of `seconds`.
    fn cause(seconds: f64, share: f64) -> Cause {
        let worker = ThreadStatus {
            operator: 1,
            role: Role::Worker,
            index: 0,
            activity: Activity::Busy,
            busy: share * seconds,
            blocked: 0.0,
            blocked_on: Vec::new(),
            in_sink: 0.0,
            paused: 0.0,
            waiting: (1.0 - share) * seconds,
            checkpointing: 0.0,
        };
        let source = ThreadStatus {
            operator: 0,
            role: Role::Source,
            busy: 0.0,
            waiting: 0.0,
            blocked: seconds,
            blocked_on: vec![Blockage { operator: 1, worker: 0, seconds }],
            ..worker.clone()
        };
        let status = Status {
            seconds,
            operators: vec![
                OperatorCounts {
                    name: "a".into(),
                    counts: Counts::default(),
                    kind: StageKind::default()
                };
                2
            ],
            threads: vec![source, worker],
            workers: vec![WorkerStatus { operator: 1, thread: 1, ..WorkerStatus::default() }],
            ..Status::default()
        };
        status.diagnose(&Status::default()).cause
    }

    #[test]
    fn a_worker_is_blamed_only_if_it_has_been_busy_for_a_while() {
        assert_eq!(cause(1.0, 0.9), Cause::BusyWorker { worker: 0 });
        assert_eq!(cause(1.0, 0.1), Cause::Healthy);
        assert_eq!(cause(0.001, 0.9), Cause::Healthy);
    }
}
