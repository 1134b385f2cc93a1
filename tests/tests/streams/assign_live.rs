//! New watermarks in a running job: slow and quiet partitions, the clock, pausing and the endings.

use weirline::{
    Count, Firing, Handle, Input, Job, ManualClock, Outcome, Running, Stream, Tumbling, Watermarks,
    millis, secs,
    sink::Collected,
    source,
    status::{Cause, PartitionState},
};
use weirline_tests::{
    eventually, join,
    restart::{Ration, ascending},
};

/// The start, count and firing of each window of 10 ms.
type Counts = Collected<(i64, u64, Firing)>;

fn count(times: Stream<i64>) -> Counts {
    let counts = times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    counts.map(|it| (it.window.start, it.value, it.firing)).collect()
}

fn no_watermarks() -> Watermarks<Vec<i64>> {
    Watermarks::at_end(|_| 0)
}

/// A job on two partitions of messages, each a list of times.
struct Live {
    job: Running,
    clock: ManualClock,
    inputs: [Input<Vec<i64>>; 2],
    counts: Counts,
}

impl Live {
    fn start(
        threads: usize,
        source: Watermarks<Vec<i64>>,
        assign: impl FnOnce(Stream<i64>) -> Stream<i64>,
    ) -> Self {
        let clock = ManualClock::at(0);
        let job = Job::new().source_threads(threads).workers(1).clock(clock.clone());
        let ((a, first), (b, second)) = (source::input(), source::input());
        let counts = count(assign(job.read([first, second], source).flat_map(|times| times)));
        Self { job: job.spawn().unwrap(), clock, inputs: [a, b], counts }
    }

    /// Sends a message, and waits until it has been read.
    fn send(&self, partition: usize, times: &[i64]) {
        let before = self.job.status().partitions[partition].records;
        self.inputs[partition].send(times.to_vec()).unwrap();
        eventually(&self.job, |status| {
            let partition = &status.partitions[partition];
            partition.records > before && partition.state != PartitionState::Reading
        });
    }

    /// Waits until the windows' watermark is `watermark`, and returns what has fired.
    #[track_caller]
    fn reach(&self, watermark: i64) -> Vec<(i64, u64)> {
        eventually(&self.job, |it| it.workers.last().unwrap().watermark == Some(watermark));
        self.counts.take().into_iter().map(|(start, count, _)| (start, count)).collect()
    }
}

fn watermarks(job: &Handle) -> Vec<Option<i64>> {
    job.status().partitions.iter().map(|partition| partition.watermark).collect()
}

#[test]
fn a_slow_partition_holds_the_watermark_and_the_status_says_so() {
    for threads in [1, 2] {
        let live = Live::start(threads, no_watermarks(), |it| it.assign_watermarks(ascending()));
        live.send(0, &[1, 2, 50]);
        live.send(1, &[3]);
        assert_eq!(live.reach(3), []);
        assert_eq!(watermarks(&live.job), [Some(50), Some(3)]);
        let earlier = live.job.status();
        let cause = live.job.status().diagnose(&earlier).cause;
        assert_eq!(cause, Cause::SilentPartition { partition: 1 });

        live.send(1, &[4, 12]);
        assert_eq!(live.reach(12), [(0, 4)]);
        live.inputs[1].end();
        assert_eq!(live.reach(50), [(10, 1)]);
        live.inputs[0].end();
        let report = join(live.job).unwrap();
        assert_eq!((report.late(), report.records()), (0, 3));
        assert_eq!(report.counts("watermarks-0").unwrap().received, 6);
    }
}

#[test]
fn a_partition_is_idle_by_the_timeout_of_either_watermarks() {
    for (threads, is_on_source) in [(1, true), (2, true), (1, false), (2, false)] {
        let (old, new) = match is_on_source {
            true => (no_watermarks().idle_after(secs(1)), ascending()),
            false => (no_watermarks(), ascending().idle_after(secs(1))),
        };
        let live = Live::start(threads, old, |it| it.assign_watermarks(new));
        live.send(1, &[3]);
        live.clock.set(500);
        live.send(0, &[1, 25]);
        assert_eq!(live.reach(3), []);
        live.clock.set(1000);
        assert_eq!(live.reach(25), [(0, 2)]);
        eventually(&live.job, |status| status.partitions[1].state == PartitionState::Idle);

        // Once it has woken it holds the watermark again.
        live.send(1, &[31]);
        live.send(0, &[90]);
        assert_eq!(live.reach(31), [(20, 1)]);
    }
}

#[test]
fn a_partition_whose_messages_are_all_empty_goes_idle() {
    let new = ascending().idle_after(secs(1));
    let live = Live::start(1, no_watermarks(), |it| it.assign_watermarks(new));
    live.send(1, &[3]);
    live.clock.set(900);
    live.send(0, &[25]);
    live.send(1, &[]);
    live.clock.set(1000);
    assert_eq!(live.reach(25), [(0, 1)]);
}

#[test]
fn a_gathered_stream_passes_on_idleness() {
    let clock = ManualClock::at(0);
    let job = Job::new().workers(1).clock(clock.clone());
    let (quiet, gathered) = job.input(ascending().idle_after(secs(1)));
    let (busy, plain) = job.input(ascending());
    let gathered = gathered.in_read_order().map(|time| time + 100).assign_watermarks(ascending());
    let (counts, job) = (count(gathered.union(plain)), job.spawn().unwrap());
    quiet.send(1).unwrap();
    busy.send(200).unwrap();
    eventually(&job, |status| {
        status.workers[1].watermark == Some(101)
            && status.partitions[0].state == PartitionState::Quiet
    });
    clock.set(1000);
    eventually(&job, |status| status.workers[1].watermark == Some(200));
    assert_eq!(counts.take(), [(100, 1, Firing::OnTime)]);
}

#[test]
fn new_watermarks_can_go_by_the_clock() {
    let follows = ascending().follow_clock_after(secs(1));
    let lags = Watermarks::clock_lag(|&time: &i64| time, millis(500));
    for (new, before, after) in [(follows, 3, 1003), (lags, -500, 500)] {
        let live = Live::start(2, no_watermarks(), |it| it.assign_watermarks(new));
        live.send(0, &[3]);
        live.send(1, &[4]);
        assert_eq!(live.reach(before), []);
        live.clock.set(1000);
        assert_eq!(live.reach(after), [(0, 2)]);
        eventually(&live.job, |status| status.partitions[0].watermark == Some(after));
    }
}

#[test]
fn a_period_ends_while_input_is_quiet() {
    let new = ascending().periodic(secs(1), 1000);
    let live = Live::start(1, no_watermarks(), |it| it.assign_watermarks(new));
    live.send(0, &[1, 15]);
    live.send(1, &[12]);
    assert_eq!(live.job.status().workers[0].watermark, None);
    live.clock.set(1000);
    assert_eq!(live.reach(12), [(0, 1)]);
}

#[test]
fn a_live_time_from_the_future_is_suspect() {
    let live = Live::start(1, no_watermarks(), |it| it.assign_watermarks(ascending()));
    live.send(0, &[1, 3_600_000, 2]);
    live.send(1, &[30]);
    assert_eq!(live.reach(2), []);
    assert_eq!(live.job.status().partitions[0].suspects, 1);
}

#[test]
fn only_an_end_or_a_drain_fires_the_last_window() {
    let last = |firing| vec![(0, 2, Firing::OnTime), (10, 2, firing)];
    for is_gathered in [false, true] {
        for (outcome, expected) in [
            (Outcome::Ended, last(Firing::OnTime)),
            (Outcome::Drained, last(Firing::Partial)),
            (Outcome::Stopped, vec![(0, 2, Firing::OnTime)]),
        ] {
            let first = Watermarks::ascending(|times: &Vec<i64>| times[0]);
            let live = Live::start(2, first, |times| {
                let times = if is_gathered { times.in_read_order() } else { times };
                times.assign_watermarks(Watermarks::bounded(|&time: &i64| time, millis(1)))
            });
            live.send(0, &[1]);
            live.send(1, &[2, 11]);
            live.send(0, &[12]);
            match outcome {
                Outcome::Ended => live.inputs.iter().for_each(Input::end),
                Outcome::Drained => live.job.drain(),
                _ => live.job.stop(),
            }
            assert_eq!(join(live.job).unwrap().outcome, outcome);
            assert_eq!(live.counts.take(), expected, "{outcome:?}, gathered: {is_gathered}");
        }
    }
}

#[test]
fn a_stored_partition_is_paused_by_the_events_in_its_messages() {
    const MESSAGES: i64 = 1500;
    for threads in [1, 2] {
        let (job, ration) = (Job::new().source_threads(threads).workers(1), Ration::default());
        let partitions: [Box<dyn weirline::Source<Record = i64>>; 2] =
            [Box::new(source::collection(0..MESSAGES)), Box::new(ration.source([0]))];
        let times =
            job.read(partitions, Watermarks::at_end(|_| 0)).flat_map(|n| 1000 * n..1000 * (n + 1));
        let keyed = times.assign_watermarks(ascending()).key_by(|_| ());
        let counts = keyed.window(Tumbling::of(secs(1000))).aggregate(Count).map(|it| it.value);
        let (counts, job) = (counts.collect(), job.spawn().unwrap());
        let status = eventually(&job, |it| it.partitions[0].state == PartitionState::Paused);
        assert!(status.partitions[0].records < 800, "{status:#?}");

        ration.feed(&job, 10);
        join(job).unwrap();
        assert_eq!(counts.take(), [1_001_000, 500_000]);
    }
}
