//! Partitions that run ahead, sinks that stall, and jobs that end in different ways.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use weirline::{
    BoxError, Count, Error, Firing, Input, Job, Outcome, Site, Source, Tumbling, Watermarks,
    millis, secs,
    source::{self, Batch, Flow},
    status::{
        Activity,
        PartitionState::{Paused, Quiet},
    },
};
use weirline_operators::{Aligner, InputState, Place};
use weirline_tests::{eventually, finish, join};

use super::gate;
use crate::notes::{
    Note::{self, At, Mark},
    Tally, frozen, inputs, marks, reach, send, settle,
};

fn ascending() -> Watermarks<Note> {
    Watermarks::ascending(Note::time)
}

#[test]
fn only_an_end_or_a_drain_fires_the_last_window() {
    let last = |firing| vec![(0, 2, Firing::OnTime), (10, 1, firing)];
    for (outcome, expected) in [
        (Outcome::Ended, last(Firing::OnTime)),
        (Outcome::Drained, last(Firing::Partial)),
        (Outcome::Stopped, vec![(0, 2, Firing::OnTime)]),
    ] {
        let job = Job::new();
        let (input, notes) = job.input(ascending());
        let counts = notes.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
        let counts = counts.map(|count| (count.window.start, count.value, count.firing)).collect();
        let job = job.spawn().unwrap();
        send(&input, [1, 2, 11].map(At));
        match outcome {
            Outcome::Ended => input.end(),
            Outcome::Drained => job.drain(),
            _ => job.stop(),
        }
        assert_eq!((join(job).unwrap().outcome, counts.take()), (outcome, expected));
    }
}

#[test]
fn a_panic_in_the_source_never_fires_the_last_window() {
    let (job, (sender, receiver)) = (Job::new(), std::sync::mpsc::channel());
    let notes = receiver.into_iter().chain(std::iter::from_fn(|| panic!("the cable is cut")));
    let tally = Tally::of(job.read([source::iter(notes)], ascending()));
    let job = job.spawn().unwrap();
    [1, 2, 11].into_iter().for_each(|time| sender.send(At(time)).unwrap());
    reach(&job, 11);
    drop(sender);
    let Err(Error::Panicked { origin, message }) = join(job) else { panic!("it did not fail") };
    assert_eq!((origin.site, message.as_str()), (Site::Source, "the cable is cut"));
    assert_eq!(tally.fired(), [(0, 2)]);
}

/// The times up to ten million, at one part in `slowness` of the pace that the engine asks for.
struct Counter {
    times: std::ops::Range<i64>,
    slowness: usize,
    /// A slow one also waits for this, so that it falls behind whichever thread gets a core.
    go: Arc<AtomicBool>,
}

impl Source for Counter {
    type Record = i64;

    fn poll(&mut self, batch: &mut Batch<'_, i64>) -> Result<Flow, BoxError> {
        if self.slowness > 1 && self.times.start > 0 && !self.go.load(SeqCst) {
            return Ok(Flow::Stalled(Some(millis(1))));
        }
        batch.extend(self.times.by_ref().take(batch.room().div_ceil(self.slowness)));
        Ok(if self.times.is_empty() { Flow::End } else { Flow::More })
    }

    fn is_paced(&self) -> bool {
        true
    }
}

#[test]
fn open_windows_stay_flat_when_one_partition_is_a_hundred_times_slower() {
    let by_default = 1 << 19;
    for (threads, drift, limit) in
        [(1, None, by_default), (2, None, by_default), (2, Some(5000), 5000)]
    {
        let job = Job::new().source_threads(threads).workers(2);
        let watermarks = Watermarks::ascending(|&time: &i64| time);
        let watermarks = drift.into_iter().fold(watermarks, |w, drift| w.max_drift(millis(drift)));
        let go = Arc::new(AtomicBool::new(false));
        let partitions = [1, 100].map(|slowness| Counter {
            times: 0..10_000_000,
            slowness,
            go: Arc::clone(&go),
        });
        let keyed = job.read(partitions, watermarks).key_by(|time| time % 50);
        keyed.window(Tumbling::of(secs(1))).aggregate(Count).for_each(drop);
        let job = job.spawn().unwrap();
        // Left alone, the fast one would by then be at its end, with 10,000 windows open.
        eventually(&job, |status| {
            let [fast, slow] = [0, 1].map(|partition| &status.partitions[partition]);
            assert!(fast.records <= slow.records + limit + 2048, "{status:#?}");
            assert!(status.workers.iter().all(|worker| worker.open.panes < 1000), "{status:#?}");
            let paused = go.fetch_or(fast.state == Paused, SeqCst);
            paused && slow.records >= 300_000
        });
    }
}

#[test]
fn read_order_without_watermarks_pauses_the_partitions_whose_turn_has_not_come() {
    for threads in [1, 2] {
        let (job, go) = (Job::new().source_threads(threads), Arc::new(AtomicBool::new(false)));
        let partitions = [(0..1000, 100), (1000..1_500_000, 1)].map(|(times, slowness)| Counter {
            times,
            slowness,
            go: Arc::clone(&go),
        });
        let times = job.read(partitions, Watermarks::at_end(|&time: &i64| time)).in_read_order();
        let (times, job) = (times.collect(), job.spawn().unwrap());
        eventually(&job, |status| {
            assert!(status.workers[0].held < 1_000_000);
            status.partitions[1].state == Paused
        });
        go.store(true, SeqCst);
        join(job).unwrap();
        assert!(times.take().into_iter().eq(0..1_500_000));
    }
}

#[test]
fn empty_and_ended_partitions_pause_nobody() {
    for (threads, batch_size) in [(1, 1), (2, 1), (3, 1), (3, 7), (3, 8192)] {
        let job = Job::new().source_threads(threads).batch_size(batch_size);
        let partitions = [0..100, 0..0, 0..1].map(|times| source::collection(times.map(At)));
        let tally = Tally::of(job.read(partitions, ascending().max_drift(millis(5))));
        finish(job);
        let expected = (0..10).map(|n| (10 * n, if n == 0 { 11 } else { 10 }));
        assert_eq!(tally.fired(), Vec::from_iter(expected));
    }
}

#[test]
fn pausing_needs_no_clock() {
    for (threads, periodic) in [(1, false), (2, false), (1, true), (2, true)] {
        let job = frozen().0.source_threads(threads);
        let day = || source::collection((0..86_400).map(|second| At(1000 * second)));
        let watermarks = ascending().max_drift(secs(30));
        let watermarks = if periodic { watermarks.periodic(secs(1), u64::MAX) } else { watermarks };
        let tally = Tally::in_windows(3_600_000, job.read([day(), day()], watermarks));
        finish(job);
        assert_eq!(tally.fired(), Vec::from_iter((0..24).map(|hour| (hour * 3_600_000, 7200))));
    }
}

#[test]
fn partitions_that_share_a_thread_keep_their_own_watermarks() {
    for turns in
        [[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0], [1, 0, 0, 1], [1, 0, 1, 0], [1, 1, 0, 0]]
    {
        let job = Job::new().source_threads(1);
        let (partitions, notes) = inputs::<_, 2>(&job, ascending());
        let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
        let mut sent = [0, 0];
        for turn in turns {
            send(&partitions[turn], [At([1000, 1][turn] + sent[turn])]);
            sent[turn] += 1;
            settle(&job, turn, sent[turn] as u64, Quiet);
        }
        partitions.iter().for_each(Input::end);
        assert_eq!((join(job).unwrap().late(), tally.fired()), (0, vec![(0, 2), (1000, 2)]));
    }
}

#[test]
fn a_huge_firing_into_a_stalled_sink_leaves_the_job_answering() {
    let job = Job::new().workers(2).channel_capacity(1);
    let (input, notes) = job.input(Watermarks::ascending(|&(_, time): &(u32, i64)| time));
    let (gate, keeper) = gate();
    notes.key_by(|&(key, _)| key).window(Tumbling::of(millis(10))).aggregate(Count).sink(gate);
    let job = job.spawn().unwrap();
    send(&input, (0..100_000).map(|key| (key, 1)).chain([(0, 10)]));
    keeper.await_stall();
    eventually(&job, |status| {
        let any =
            |is: fn(Activity) -> bool| status.threads.iter().any(|thread| is(thread.activity));
        any(|a| a == Activity::InSink) && any(|a| matches!(a, Activity::Blocked { .. }))
    });
    job.stop();
    assert!(!job.is_finished());
    let written = keeper.open();
    assert_eq!((join(job).unwrap().outcome, written()), (Outcome::Stopped, 100_000));
}

#[test]
fn one_hot_key_crosses_the_shuffle_as_a_handful_of_partial_aggregates() {
    let job = Job::new().source_threads(4);
    let partition = |_| source::collection((0..250_000).map(|n| At(n / 25_000)));
    let tally = Tally::of(job.read((0..4).map(partition), ascending()));
    let workers = finish(job).status.workers;
    assert_eq!(tally.fired(), [(0, 1_000_000)]);
    let crossed = workers.iter().map(|worker| worker.channel.records + worker.channel.fragments);
    assert_eq!(crossed.sum::<u64>(), 4);
}

#[test]
fn a_thousand_inputs_give_the_plain_minimum() {
    let job = Job::new().source_threads(3);
    let (partitions, notes) = inputs::<_, 1024>(&job, marks());
    let (tally, job) = (Tally::of(notes), job.spawn().unwrap());
    for round in 0..3 {
        for (n, partition) in partitions.iter().enumerate() {
            send(partition, [At(10 * round + 9), Mark(10 * round + 10 + (n as i64 + 1) % 7)]);
        }
        reach(&job, 10 * round + 10);
        assert_eq!(tally.fired(), [(10 * round, 1024)]);
    }
}

#[test]
fn an_update_of_the_minimum_does_not_visit_every_input() {
    // If each did, the larger of these would take some 10^11 steps, and never end.
    for inputs in [1024, 1 << 18] {
        let mut aligner = Aligner::new(inputs);
        for turn in 0..2 * inputs {
            aligner.update(turn % inputs, Place::at(turn as i64), InputState::Active);
            let lowest = (turn + 1).checked_sub(inputs).map(|oldest| Place::at(oldest as i64));
            assert_eq!(aligner.frontier(), lowest.unwrap_or(Place::FIRST));
            assert_eq!(aligner.slowest(), Some((turn + 1) % inputs));
        }
    }
}
