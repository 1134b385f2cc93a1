//! Wherever a fault strikes, and however full the channels are, the job ends with that cause.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tempfile::{TempDir, tempdir};
use weirline::{
    Aggregate, Bookmark, BoxError, Error, Input, Job, Running, Sink, SinkError, Site, Source,
    Tumbling, Watermarks, Windowed,
    checkpoint::CheckpointError,
    fail, millis,
    source::{self, Batch, Closed, Flow},
    status::{Activity, Role, ThreadStatus},
};
use weirline_tests::{eventually, join, restart::on_demand};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Poll,
    Position,
    Timestamp,
    Map,
    Key,
    Aggregate,
    Write,
    Prepare,
    Commit,
    Close,
    Serialize,
    Store,
}

/// One fault, which strikes once it is armed.
#[derive(Clone)]
struct Trap {
    place: Place,
    panics: bool,
    armed: Arc<AtomicBool>,
    /// Holds the sink up, which fills every channel.
    jammed: Arc<AtomicBool>,
}

impl Trap {
    fn pass(&self, place: Place) -> Result<(), BoxError> {
        if place != self.place || !self.armed.load(SeqCst) {
            return Ok(());
        }
        assert!(!self.panics, "injected");
        Err("injected".into())
    }

    /// For code that cannot return an error.
    fn through<T>(&self, place: Place, value: T) -> T {
        self.pass(place).map_or_else(|error| fail(error), |()| value)
    }
}

/// Endless if `eager`. Otherwise it yields a record every millisecond or so.
struct Clock {
    trap: Trap,
    eager: bool,
    time: i64,
}

impl Source for Clock {
    type Record = i64;

    fn poll(&mut self, batch: &mut Batch<'_, i64>) -> Result<Flow, BoxError> {
        self.trap.pass(Place::Poll)?;
        self.time += 1;
        batch.push(self.time);
        Ok(if self.eager { Flow::More } else { Flow::Quiet(Some(millis(1))) })
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        self.trap.pass(Place::Position)?;
        Bookmark::of(&self.time).map(Some)
    }
}

#[derive(Clone)]
struct State(Option<Trap>);

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <()>::deserialize(from).map(|()| Self(None))
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let passed = self.0.iter().try_for_each(|trap| trap.pass(Place::Serialize));
        passed.map_err(serde::ser::Error::custom).and_then(|()| to.serialize_unit())
    }
}

impl Aggregate<i64> for Trap {
    type State = State;
    type Output = ();

    fn create(&self, _: &i64) -> State {
        self.through(Place::Aggregate, State(Some(self.clone())))
    }

    fn add(&self, _: &mut State, _: &i64) {}

    fn merge(&self, _: &mut State, _: State) {}

    fn finish(&self, _: State) {}
}

impl Sink<Windowed<i64, ()>> for Trap {
    fn write(&mut self, _: &mut Vec<Windowed<i64, ()>>) -> Result<(), SinkError> {
        self.pass(Place::Write)?;
        if self.jammed.load(SeqCst) { Err(SinkError::Retry(millis(1))) } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Option<Bookmark>, SinkError> {
        Ok(self.pass(Place::Prepare).map(|()| None)?)
    }

    fn commit(&mut self) -> Result<(), SinkError> {
        Ok(self.pass(Place::Commit)?)
    }

    fn close(&mut self) -> Result<(), SinkError> {
        Ok(self.pass(Place::Close)?)
    }
}

/// A job of two eager or slow partitions, and beside it a pushed stream, through the same functions.
fn start(trap: &Trap, eager: bool, dir: &TempDir) -> (Input<i64>, Running) {
    let job = Job::new().source_threads(2).workers(2).batch_size(4).channel_capacity(2);
    let job = job.checkpoints(on_demand(dir));
    let at = |place| {
        let trap = trap.clone();
        move |&time: &i64| trap.through(place, time)
    };
    let clocks = [0, 0].map(|time| Clock { trap: trap.clone(), eager, time });
    let map = trap.clone();
    job.read(clocks, Watermarks::ascending(at(Place::Timestamp)))
        .try_map(move |time| map.pass(Place::Map).map(|()| time))
        .key_by(at(Place::Key))
        .window(Tumbling::of(millis(2)))
        .aggregate(trap.clone())
        .sink(trap.clone());
    let (input, bystander) = source::input();
    job.read([bystander], Watermarks::ascending(|&time: &i64| time)).for_each(drop);
    (input, job.spawn().unwrap())
}

fn strike(place: Place, panics: bool, full: bool) -> Error {
    let trap = Trap { place, panics, armed: Arc::default(), jammed: Arc::new(full.into()) };
    let dir = tempdir().unwrap();
    let (input, job) = start(&trap, full, &dir);
    eventually(&job, |status| {
        let sources = status.threads.iter().filter(|t| t.role == Role::Source && t.operator == 0);
        let blocked = sources.clone().all(|t| matches!(t.activity, Activity::Blocked { .. }));
        let taking = status
            .workers
            .iter()
            .all(|worker| worker.channel.records + worker.channel.fragments > 0);
        if full { blocked } else { taking }
    });
    if place == Place::Store {
        fs::create_dir(dir.path().join("draft")).unwrap();
    }
    trap.armed.store(true, SeqCst);
    // Only the sink can fail while nothing moves. The rest fail with the sources still far ahead.
    trap.jammed.store(full && place == Place::Write, SeqCst);
    match place {
        Place::Close => job.stop(),
        Place::Position | Place::Prepare | Place::Commit | Place::Serialize | Place::Store => {
            job.checkpoint().unwrap_err();
        }
        _ => {}
    }
    let handle = job.handle();
    let error = join(job).unwrap_err();
    assert!(handle.status().threads.iter().all(|thread| thread.activity == Activity::Finished));
    match input.send(1).unwrap_err().cause {
        Closed::Failed(cause) => assert_eq!(cause.to_string(), error.to_string()),
        cause => assert_eq!(place, Place::Close, "{cause}"),
    }
    error
}

#[test]
fn a_fault_in_the_users_code_ends_the_job_and_is_named() {
    let places = [
        (Place::Poll, Site::Source, "source-0"),
        (Place::Position, Site::Source, "source-0"),
        (Place::Timestamp, Site::Timestamp, "source-0"),
        (Place::Map, Site::Function, "map-0"),
        (Place::Key, Site::Key, "window-0"),
        (Place::Aggregate, Site::Aggregate, "window-0"),
        (Place::Write, Site::Sink, "sink-0"),
        (Place::Prepare, Site::Sink, "sink-0"),
        (Place::Commit, Site::Sink, "sink-0"),
        (Place::Close, Site::Sink, "sink-0"),
    ];
    for (place, site, operator) in places {
        for (panics, full) in [(false, false), (false, true), (true, false), (true, true)] {
            let (origin, cause) = match strike(place, panics, full) {
                Error::Panicked { origin, message } if panics => (origin, message),
                Error::Failed { origin, cause } if !panics => (origin, cause.to_string()),
                other => panic!("{place:?}, panics {panics}, full {full}: {other}"),
            };
            let found = (origin.site, origin.operator.as_str(), cause.as_str());
            assert_eq!(found, (site, operator, "injected"), "{place:?}, full {full}");
        }
    }
}

#[test]
fn a_fault_in_writing_a_checkpoint_ends_the_job_and_is_named() {
    for full in [false, true] {
        let error = strike(Place::Store, false, full);
        assert!(matches!(error, Error::Checkpoint(CheckpointError::Io { .. })), "{error}");
        let error = strike(Place::Serialize, true, full).to_string();
        assert_eq!(error, "saving or restoring the state of `window-0` panicked: injected");
        let error = strike(Place::Serialize, false, full).to_string();
        assert!(
            error.starts_with("the state of `window-0`") && error.contains("injected"),
            "{error}"
        );
    }
}

/// Fails as it is dropped.
struct Brittle;

impl Drop for Brittle {
    fn drop(&mut self) {
        fail("second");
    }
}

impl Sink<i64> for Brittle {
    fn write(&mut self, _: &mut Vec<i64>) -> Result<(), SinkError> {
        Err("first".into())
    }
}

#[test]
fn of_two_faults_the_first_is_reported() {
    let job = Job::new();
    job.read([source::collection(0..)], Watermarks::ascending(|&time| time)).sink(Brittle);
    let job = job.spawn().unwrap();
    assert_eq!(join(job).unwrap_err().to_string(), "the sink of `sink-0` failed: first");
}

#[test]
fn a_fault_frees_threads_that_stay_blocked_on_full_channels() {
    let trap = Trap {
        place: Place::Store,
        panics: false,
        armed: Arc::default(),
        jammed: Arc::new(true.into()),
    };
    let dir = tempdir().unwrap();
    let (input, job) = start(&trap, true, &dir);
    // Both sources may come to wait for one worker, and then the other's channel never fills.
    eventually(&job, |status| {
        let stuck = |thread: &&ThreadStatus| {
            let Activity::Blocked { operator, worker } = thread.activity else { return false };
            let mut full = status.workers.iter().filter(|w| w.channel.depth == w.channel.capacity);
            full.any(|full| (full.operator, full.index) == (operator, worker))
        };
        let count = |role| status.threads.iter().filter(stuck).filter(|t| t.role == role).count();
        count(Role::Source) == 2 && count(Role::Worker) > 0
    });
    drop(input);
    let handle = job.handle();
    let error = join(job).unwrap_err().to_string();
    assert!(error.contains("every sender was dropped"), "{error}");
    assert!(handle.status().threads.iter().all(|thread| thread.activity == Activity::Finished));
}
