//! New watermarks in mid-stream give the answer of the canonical run, or are refused.

use proptest::prelude::*;
use tempfile::tempdir;
use weirline::{
    Bookmark, BoxError, ConfigError, Count, Durable, Either, Error, Job, Late, Site, Source,
    Stream, Sum, Tumbling, Watermarks,
    checkpoint::CheckpointError,
    millis, secs,
    source::{self, Batch, Flow},
};
use weirline_tests::{
    Setup, across_restarts,
    arbitrary::{cases, feed, lateness, restarts, setup, shape},
    finish, join,
    model::{self, Event, Promise, Run, Shape},
    restart::{Ledger, Ration, Restarts, ascending, count_tens, on_demand, start},
};

/// The events in a message: up to three, whose times are not the message's.
fn unpack(message: Event) -> Vec<Event> {
    let event = |n| Event { time: 500 + 2 * message.time + (n * message.value) % 9, ..message };
    (0..message.value.rem_euclid(4)).map(event).collect()
}

fn promise() -> impl Strategy<Value = Promise> {
    (0..20_u64, prop_oneof![Just(1), Just(5)]).prop_map(|(bound, every)| Promise { bound, every })
}

/// Restarts without a largest drift, which the sources here would be refused.
fn restarts_without_drift() -> impl Strategy<Value = Restarts> {
    restarts().prop_map(|mut restarts| {
        restarts.cut_short.iter_mut().for_each(|(setup, ..)| setup.max_drift = None);
        restarts.last.max_drift = None;
        restarts
    })
}

/// The sums of some windows, and the records that were late for them.
#[derive(Default)]
struct Outputs {
    sums: Ledger<(u8, i64, i64, i64)>,
    late: Ledger<Late<Event>>,
}

impl Outputs {
    fn attach(&self, events: Stream<Event, Durable>, (shape, lateness): (Shape, u64)) {
        let mut windows =
            events.key_by(|e| e.key).window(shape.windows()).allowed_lateness(millis(lateness));
        windows.late().in_read_order().sink(self.late.clone());
        let sums = windows.aggregate(Sum::of(|event: &Event| event.value));
        sums.map(|it| (it.key, it.window.start, it.window.end, it.value)).sink(self.sums.clone());
    }

    fn check(&self, events: &Run<Event>, (shape, lateness): (Shape, u64)) {
        let model = model::windows(events, shape, lateness);
        let mut expected = Vec::from_iter(model.results.records().map(|it| {
            (it.key, it.window.start, it.window.end, it.value.iter().map(|e| e.value).sum())
        }));
        let mut sums = self.sums.rows();
        expected.sort_unstable();
        sums.sort_unstable();
        assert_eq!(sums, expected);
        assert_eq!(self.late.rows(), model.late);
    }
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn each_partition_has_its_own_generator_across_restarts(
        messages in feed(30), promise in promise(), windows in (shape(), lateness()),
        restarts in restarts_without_drift(),
    ) {
        let (events, outputs) = (model::assign_by_partition(&messages, unpack, promise), Outputs::default());
        across_restarts(&restarts, [&messages], |[messages]| {
            let watermarks = restarts.last.watermarks(&events);
            outputs.attach(messages.flat_map(unpack).assign_watermarks(watermarks), windows);
        });
        outputs.check(&events.run(), windows);
    }

    #[test]
    fn the_source_needs_no_watermarks(messages in feed(30), promise in promise(), setup in setup()) {
        let (events, job) = (model::assign_by_partition(&messages, unpack, promise), setup.job());
        let partitions = messages.partitions.into_iter().map(source::collection);
        let unpacked = job.read(partitions, Watermarks::at_end(|_| 0)).flat_map(unpack);
        let seen = unpacked.assign_watermarks(setup.watermarks(&events)).with_time().in_read_order().collect();
        finish(job);
        let expected = Vec::from_iter(events.run().records().map(|&event| (event.time, event)));
        prop_assert_eq!(seen.take(), expected);
    }

    #[test]
    fn streams_with_old_and_new_watermarks_meet_again(
        messages in feed(30), promises in [promise(), promise()], windows in (shape(), lateness()),
        restarts in restarts_without_drift(),
    ) {
        let [first, second] = promises.map(|it| model::assign_by_partition(&messages, unpack, it));
        let outputs = Outputs::default();
        across_restarts(&restarts, [&messages], |[messages]| {
            let (messages, packed) = messages.fork();
            let (one, other) = packed.flat_map(unpack).fork();
            let one = one.assign_watermarks(restarts.last.watermarks(&first));
            let other = other.assign_watermarks(restarts.last.watermarks(&second));
            outputs.attach(messages.union(one).union(other), windows);
        });
        outputs.check(&model::read(&[&messages, &first, &second]).map(|it| it.1), windows);
    }

    #[test]
    fn a_gathered_stream_has_one_generator_across_restarts(
        feeds in [feed(30), feed(30)], promise in promise(), windows in (shape(), lateness()),
        restarts in restarts(),
    ) {
        let merged = model::read(&[&feeds[0], &feeds[1]]).flat_map(|it| unpack(it.1));
        let (events, outputs) = (model::assign_gathered(&merged, promise), Outputs::default());
        across_restarts(&restarts, [&feeds[0], &feeds[1]], |[one, other]| {
            let watermarks = Setup { max_drift: None, ..restarts.last }.watermarks(&events);
            let gathered = one.union(other).in_read_order().flat_map(unpack);
            outputs.attach(gathered.assign_watermarks(watermarks), windows);
        });
        outputs.check(&events.run(), windows);
    }
}

#[test]
fn a_generators_state_and_an_undecided_spike_survive_a_restart() {
    const SPIKE: i64 = 10 * 86_400_000;
    let mut times = Vec::from_iter((0..2000).map(|n| 10 * n - n * n % 97));
    times[999] = SPIKE;
    let adaptive = || Watermarks::adaptive(|&time: &i64| time, 0.8, secs(1));

    let (job, expected) = (Job::new(), Ledger::default());
    let mut keyed = job.read([source::collection(times.clone())], adaptive()).key_by(|_| ());
    keyed.late().in_read_order().sink(expected.clone());
    keyed.window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    let outliers = finish(job).outliers;
    assert!((100..900).contains(&expected.rows().len()) && outliers.len() == 1);

    let (dir, late) = (tempdir().unwrap(), Ledger::default());
    let job = |ration: &Ration| {
        let job = Job::new().checkpoints(on_demand(&dir));
        let source = Stored(ration.source(times.clone()));
        let assigned = job.read([source], Watermarks::at_end(|_| 0)).assign_watermarks(adaptive());
        let mut keyed = assigned.key_by(|_| ());
        keyed.late().in_read_order().sink(late.clone());
        keyed.window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
        job
    };
    for records in [700, 300] {
        let ration = Ration::default();
        let running = start(job(&ration), &ration, records);
        running.stop();
        join(running).unwrap();
    }
    assert_eq!(finish(job(&Ration::unlimited())).outliers, outliers);
    assert_eq!(late.rows(), expected.rows());
}

/// A source that says that it is stored, so that spikes are looked for.
struct Stored<S>(S);

impl<S: Source> Source for Stored<S> {
    type Record = S::Record;

    fn poll(&mut self, batch: &mut Batch<'_, S::Record>) -> Result<Flow, BoxError> {
        self.0.poll(batch)
    }

    fn is_stored(&self) -> bool {
        true
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        self.0.position()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.0.seek(position)
    }
}

#[test]
fn a_partition_that_has_grown_since_its_end_is_refused() {
    let dir = tempdir().unwrap();
    let job = |times: &[i64]| {
        let job = Job::new().checkpoints(on_demand(&dir));
        let read = job.read([Ration::unlimited().source(times)], Watermarks::at_end(|_| 0));
        count_tens(read.assign_watermarks(ascending())).for_each(drop);
        job
    };
    finish(job(&[1, 2]));
    assert_eq!(finish(job(&[1, 2])).records(), 2);
    let error = job(&[1, 2, 3]).spawn().unwrap_err();
    let is_grown = matches!(error, Error::Checkpoint(CheckpointError::Grown { .. }));
    assert!(is_grown, "{error}");
}

#[test]
fn partitions_that_lead_by_different_watermarks_do_not_wait_for_each_other() {
    const RECORDS: i64 = 600_000;
    let job = Job::new().source_threads(2).workers(1);
    // Each partition is far ahead by one of its two times, and far behind by the other.
    let partition = |(a, b)| source::collection((0..RECORDS).map(move |n| (a + n, b + n)));
    let partitions = [(0, 2 * RECORDS), (2 * RECORDS, 0)].map(partition);
    let (one, other) = job.read(partitions, Watermarks::at_end(|_| 0)).fork();
    let counts = [one.map(|it| it.0), other.map(|it| it.1)].map(|times| {
        let keyed = times.assign_watermarks(ascending()).key_by(|_| ());
        keyed.window(Tumbling::of(secs(600))).aggregate(Count).map(|it| it.value).collect()
    });
    finish(job);
    assert_eq!(counts.map(|counts| counts.take()), [[600_000; 2]; 2]);
}

#[test]
fn a_panic_in_the_time_function_names_the_step_and_the_partition() {
    let job = Job::new();
    let sides =
        job.read([[1], [2]].map(source::collection), ascending()).split(Either::Left::<_, ()>);
    let time = |&time: &i64| if time == 2 { panic!("no time") } else { time };
    sides.0.assign_watermarks(Watermarks::ascending(time)).named("new").for_each(drop);
    let Err(Error::Panicked { origin, .. }) = job.run() else { panic!("it did not panic") };
    assert_eq!(
        (origin.site, &*origin.operator, origin.partition),
        (Site::Timestamp, "new", Some(1))
    );
}

/// Why a job is refused that counts what `describe` makes of two partitions.
fn refusal(
    source: Watermarks<i64>,
    describe: impl FnOnce(Stream<i64>) -> Stream<i64>,
) -> ConfigError {
    let job = Job::new();
    let times = describe(job.read([[1], [2]].map(source::collection), source));
    times.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).for_each(drop);
    match job.spawn() {
        Err(Error::Config(error)) => error,
        other => panic!("it was not refused: {:?}", other.err()),
    }
}

#[test]
fn settings_that_make_no_sense_there_are_refused() {
    let says = |error: ConfigError, words| assert!(error.to_string().contains(words), "{error}");
    let zero = refusal(ascending(), |it| it.assign_watermarks(ascending().idle_after(millis(0))));
    assert_eq!(zero, ConfigError::Zero("the idle timeout"));

    let mixed = refusal(ascending(), |times| {
        let (one, other) = times.fork();
        one.union(other).assign_watermarks(ascending())
    });
    says(mixed, "call `in_read_order` first");

    for (watermarks, setting) in [
        (ascending().idle_after(secs(1)), "idleness"),
        (ascending().follow_clock_after(secs(1)), "following the clock"),
        (Watermarks::ingestion_time(), "following the clock"),
        (ascending().max_drift(secs(1)), "a largest drift"),
    ] {
        says(refusal(ascending(), |it| it.in_read_order().assign_watermarks(watermarks)), setting);
    }

    let at_end = Watermarks::at_end(|&time: &i64| time);
    says(
        refusal(at_end, |it| it.in_read_order().assign_watermarks(ascending())),
        "one after another",
    );

    for source in [ascending().max_drift(secs(1)), ascending().follow_clock_after(secs(1))] {
        says(refusal(source, |it| it.assign_watermarks(ascending())), "do nothing on `source-0`");
    }
}
