//! A job that is stopped or killed, and restored, gives what an undisturbed one does.

use std::{fs, path::Path};

use proptest::prelude::*;
use tempfile::tempdir;
use weirline::{
    Contents, Context, Count, Durable, Error, Firing, Job, KeyedFunction, Outcome, Report,
    Sessions, Sliding, Stream, Sum, Timer, Tumbling, Watermarks, Windowed,
    checkpoint::{CheckpointError, FORMAT},
    millis, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, lateness, restarts, shape},
    finish, join,
    model::{Event, Shape},
    restart::{Ledger, Ration, Restarts, ascending, count_tens, on_demand, start},
};

/// Sums each key's values, and gives the sum 7 ms after each of its records.
struct Echo;

impl KeyedFunction<u8, Event> for Echo {
    type State = i64;
    type Output = (u8, i64, i64);

    fn on_record(&self, event: Event, sum: &mut Option<i64>, cx: &mut Context<u8, Self::Output>) {
        *sum.get_or_insert(0) += event.value;
        cx.set_timer(Timer::Event(event.time + 7));
    }

    fn on_timer(&self, _: Timer, sum: &mut Option<i64>, cx: &mut Context<u8, Self::Output>) {
        cx.emit((*cx.key(), cx.time(), sum.unwrap()));
    }
}

#[derive(Clone, Copy, Debug)]
enum Query {
    Windows(Shape, u64),
    TwoStages(Shape, u64, Shape),
    Join(i64),
    Function,
}

fn query() -> impl Strategy<Value = Query> {
    prop_oneof![
        3 => (shape(), lateness()).prop_map(|(shape, lateness)| Query::Windows(shape, lateness)),
        2 => (shape(), lateness(), shape()).prop_map(|(a, late, b)| Query::TwoStages(a, late, b)),
        1 => (0..8_i64).prop_map(Query::Join),
        1 => Just(Query::Function),
    ]
}

/// What a query wrote. Only window results and late records come in a promised order.
#[derive(Default)]
struct Outputs {
    ordered: Ledger<Windowed<u8, (u64, i64)>>,
    late: Ledger<(Event, i64)>,
    unordered: Ledger<(u8, i64, i64)>,
}

impl Outputs {
    fn attach(&self, query: Query, events: Stream<Event, Durable>) {
        let sums = |events: Stream<Event, Durable>, shape: Shape, lateness| {
            let mut windows =
                events.key_by(|e| e.key).window(shape.windows()).allowed_lateness(millis(lateness));
            (windows.late(), windows.aggregate((Count, Sum::of(|e: &Event| e.value))))
        };
        match query {
            Query::Windows(shape, lateness) => {
                let (late, results) = sums(events, shape, lateness);
                late.in_read_order().map(|l| (l.record, l.watermark)).sink(self.late.clone());
                results.ordered().sink(self.ordered.clone());
            }
            Query::TwoStages(first, lateness, second) => {
                let results = sums(events, first, lateness).1;
                let events = results.map(|r| Event {
                    key: r.key % 2,
                    time: r.window.end - 1,
                    value: r.value.1,
                });
                sums(events, second, 0).1.ordered().sink(self.ordered.clone());
            }
            Query::Join(width) => {
                let (left, right) = events.fork();
                let both = left.key_by(|e| e.key).connect(right.key_by(|e| e.key / 2));
                let pairs = both.interval_join(-2..=width, |l, r| (l.key, l.value, r.value));
                pairs.sink(self.unordered.clone());
            }
            Query::Function => {
                events.key_by(|e| e.key).in_time_order().process(Echo).sink(self.unordered.clone());
            }
        }
    }

    fn all(&self, report: &Report) -> impl PartialEq + std::fmt::Debug + use<> {
        let mut unordered = self.unordered.rows();
        unordered.sort_unstable();
        let counts = Vec::from_iter(report.status.operators.iter().map(|operator| operator.counts));
        (self.ordered.rows(), self.late.rows(), unordered, counts, report.records())
    }
}

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn restarts_on_other_settings_change_nothing(
        feed in feed(60), query in query(), restarts in restarts(),
    ) {
        let undisturbed = Restarts { cut_short: Vec::new(), ..restarts };
        let [expected, restarted] = [undisturbed, restarts].map(|restarts| {
            let outputs = Outputs::default();
            outputs.all(&across_restarts(&restarts, [&feed], |[events]| outputs.attach(query, events)))
        });
        prop_assert_eq!(restarted, expected);
    }
}

#[test]
fn the_watermark_is_restored_on_any_number_of_workers() {
    for workers in [1, 3] {
        let (dir, counts) = (tempdir().unwrap(), Ledger::default());
        let job = |workers, ration: &Ration| {
            let job = Job::new().workers(workers).checkpoints(on_demand(&dir));
            count_tens(job.read([ration.source([1, 2, 12, 5])], ascending())).sink(counts.clone());
            job
        };
        let ration = Ration::default();
        start(job(2, &ration), &ration, 3).checkpoint().unwrap();
        assert_eq!(counts.rows(), [(0, 2)]);
        let report = finish(job(workers, &Ration::unlimited()));
        assert_eq!((counts.rows(), report.late()), (vec![(0, 2), (10, 1)], 1));
        assert_eq!(report.restored.map(|restored| restored.checkpoint), Some(1));
    }
}

fn pushed(dir: &Path, counts: &Ledger<(i64, u64)>) -> (weirline::Input<i64>, Job<Durable>) {
    let job = Job::new().workers(2).checkpoints(on_demand(dir));
    let (input, times) = job.input(ascending());
    count_tens(times).sink(counts.clone());
    (input, job)
}

#[test]
fn an_input_says_where_to_resume_sending() {
    let (dir, counts) = (tempdir().unwrap(), Ledger::default());
    let (input, job) = pushed(dir.path(), &counts);
    let job = job.spawn().unwrap();
    assert_eq!([1, 2, 3].map(|time| input.send(time).unwrap()), [1, 2, 3]);
    assert_eq!(input.covered(), 0);
    weirline_tests::eventually(&job, |status| status.partitions[0].records == 3);
    job.checkpoint().unwrap();
    input.send(11).unwrap();
    drop(job);
    assert_eq!(input.covered(), 3);

    let (input, job) = pushed(dir.path(), &counts);
    let job = job.spawn().unwrap();
    assert_eq!(input.covered(), 3);
    assert_eq!([11, 12, 25].map(|time| input.send(time).unwrap()), [4, 5, 6]);
    input.end();
    join(job).unwrap();
    assert_eq!((input.covered(), counts.rows()), (6, vec![(0, 3), (10, 2), (20, 1)]));
}

#[test]
fn records_sent_before_a_restore_are_not_counted_twice() {
    let (dir, counts) = (tempdir().unwrap(), Ledger::default());
    let run = || {
        let (input, job) = pushed(dir.path(), &counts);
        input.send(1).unwrap();
        job.spawn().and_then(|job| (job.stop(), join(job)).1)
    };
    run().unwrap();
    let error = run().unwrap_err().to_string();
    assert!(error.contains("sent before the checkpoint was restored"), "{error}");
}

#[test]
fn a_drained_job_stays_finished_and_says_so_at_the_start() {
    let (dir, counts) = (tempdir().unwrap(), Ledger::default());
    let (input, job) = pushed(dir.path(), &counts);
    let job = job.spawn().unwrap();
    input.send(1).unwrap();
    job.drain();
    assert_eq!(join(job).unwrap().outcome, Outcome::Drained);

    for _ in 0..2 {
        let (input, job) = pushed(dir.path(), &counts);
        assert!(matches!(job.run(), Err(Error::Checkpoint(CheckpointError::Drained { .. }))));
        assert_eq!(input.send(2).unwrap_err().record, 2);
        assert_eq!(counts.rows(), [(0, 1)]);
    }
}

#[test]
fn a_source_that_cannot_seek_needs_leave() {
    let dir = tempdir().unwrap();
    let run = |checkpoints| {
        let job = Job::new().checkpoints(checkpoints);
        count_tens(job.read([source::iter([1, 2])], ascending())).for_each(drop);
        job.run()
    };
    let refused =
        |result| matches!(result, Err(Error::Checkpoint(CheckpointError::CannotSeek { .. })));
    assert!(refused(run(on_demand(&dir))));
    assert_eq!(run(on_demand(&dir).allow_unseekable()).unwrap().records(), 2);
    assert!(refused(run(on_demand(&dir))));
}

#[test]
fn a_collection_that_has_shrunk_is_refused() {
    let dir = tempdir().unwrap();
    let run = |records| {
        let job = Job::new().checkpoints(on_demand(&dir));
        count_tens(job.read([source::collection(0..records)], ascending())).for_each(drop);
        job.run()
    };
    run(5).unwrap();
    assert!(run(4).unwrap_err().to_string().contains("fewer than the 5 records"));
}

const FIXTURE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1/0000000001.checkpoint");

/// A job with each kind of operator. Its checkpoint after 14 records is the fixture.
fn fixture_job(dir: &Path, ration: &Ration, rows: &Ledger<String>) -> Job<Durable> {
    let times = [1, 2, 6, 11, 13, 4, 17, 22, 21, 24, 9, 26, 27, 23, 28, 18, 31, 29, 45];
    let events = times.map(|time| Event { key: time as u8 % 2, time, value: 10 * time });
    let job = Job::new().workers(2).checkpoints(on_demand(dir));
    let watermarks = Watermarks::bounded(|event: &Event| event.time, millis(2));
    let mut rest = Some(job.read([ration.source(events)], watermarks));
    let mut keyed = || {
        let (one, other) = rest.take().unwrap().fork();
        rest = Some(other);
        one.key_by(|event| event.key)
    };
    fn text<V: std::fmt::Debug + Send + 'static>(
        kind: &'static str,
        all: Stream<V, Durable>,
    ) -> Stream<String, Durable> {
        all.named(kind).map(move |result| format!("{kind} {result:?}"))
    }
    fn brief<V>(result: Windowed<u8, V>) -> (u8, i64, Firing, V) {
        (result.key, result.window.start, result.firing, result.value)
    }
    let (value, ms) = (|event: &Event| event.value, millis);
    let tumbling = keyed().window(Tumbling::of(ms(10))).allowed_lateness(ms(10));
    let sliding = keyed().window(Sliding::of(ms(15), ms(5))).aggregate(Sum::of(value));
    let contents = Contents::of(value, |values: Vec<i64>| values.iter().sum::<i64>());
    let sessions = keyed().window(Sessions::with_gap(ms(5))).aggregate(contents);
    let counted =
        keyed().in_time_order().window(weirline::Counted::of(4)).aggregate(Sum::of(value));
    let pairs = keyed().connect(keyed()).interval_join(1..=4, |l, r| (l.time, r.time));
    text("tumbling", tumbling.aggregate(Count).map(brief))
        .union(text("sliding", sliding.map(brief)))
        .union(text("sessions", sessions.map(brief)))
        .union(text("counted", counted.map(brief)))
        .union(text("pairs", pairs))
        .union(text("echoes", keyed().in_time_order().process(Echo)))
        .sink(rows.clone());
    job
}

#[test]
fn a_stored_checkpoint_of_format_1_is_restored() {
    let sorted = |ledger: &Ledger<String>| {
        let mut rows = ledger.rows();
        rows.sort();
        rows
    };
    let (dirs, all) = ([(); 3].map(|()| tempdir().unwrap()), Ration::unlimited());
    let (undisturbed, rows, ration) = (Ledger::default(), Ledger::default(), Ration::default());
    finish(fixture_job(dirs[0].path(), &all, &undisturbed));
    // This run only supplies the rows that were written before the fixture was taken.
    start(fixture_job(dirs[1].path(), &ration, &rows), &ration, 14).checkpoint().unwrap();
    let before = rows.rows().len();

    assert_eq!(fs::read(FIXTURE).unwrap()[..12], *b"WEIRLINE\x01\0\0\0");
    fs::copy(FIXTURE, dirs[2].path().join("0000000001.checkpoint")).unwrap();
    let report = finish(fixture_job(dirs[2].path(), &all, &rows));
    assert_eq!((report.restored.as_ref().unwrap().checkpoint, report.records()), (1, 19));
    assert_eq!(sorted(&rows), sorted(&undisturbed));
    // 21, 23, 27 and 29: three from the fixture, and one read since.
    assert!(rows.rows()[before..].contains(&"tumbling (1, 20, OnTime, 4)".to_owned()));
}

#[test]
#[ignore = "a fixture is written once, for a new format"]
fn write_the_fixture() {
    let (dir, ration) = (tempdir().unwrap(), Ration::default());
    start(fixture_job(dir.path(), &ration, &Ledger::default()), &ration, 14).checkpoint().unwrap();
    let target = FIXTURE.replace("format-1", &format!("format-{FORMAT}"));
    assert!(!Path::new(&target).exists(), "a stored format never changes");
    fs::create_dir_all(Path::new(&target).parent().unwrap()).unwrap();
    fs::copy(dir.path().join("0000000001.checkpoint"), target).unwrap();
}
