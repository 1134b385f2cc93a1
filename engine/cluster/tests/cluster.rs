//! Clusters on loopback, with a thread standing for each process.

use std::{
    io::Write,
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Mutex,
    thread,
};

use weirline::{
    Count, Counted, Source, Sum, Tumbling, Watermarks, millis, secs,
    source::{self, Batch, Flow},
};
use weirline_cluster::{Cluster, Error, Report};
use weirline_tests::model::{self, Event, Feed, Promise, Shape};

fn hosts(count: usize) -> Vec<SocketAddr> {
    let listeners = Vec::from_iter((0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
    listeners.iter().map(|listener| listener.local_addr().unwrap()).collect()
}

fn each_process<R: Send>(count: usize, run: impl Fn(Cluster, usize) -> R + Sync) -> Vec<R> {
    let (hosts, run) = (&hosts(count), &run);
    thread::scope(|scope| {
        let start = |own| scope.spawn(move || run(Cluster::new(hosts.clone(), own), own));
        Vec::from_iter((0..count).map(start)).into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

/// Partitions of very different density, with one record in twenty far behind.
fn feed() -> Feed {
    let partition = |count: i64| {
        Vec::from_iter((0..count).map(|n| {
            let mixed = ((n + count) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let behind = if mixed.is_multiple_of(20) { mixed >> 8 & 255 } else { mixed & 7 };
            Event {
                key: (mixed >> 16 & 31) as u8,
                time: n * 6000 / count - behind as i64,
                value: n,
            }
        }))
    };
    let partitions = [20_000, 9000, 0, 500, 7].map(partition).into();
    Feed { partitions, promise: Promise { bound: 7, every: 1 } }
}

fn watermarks() -> Watermarks<Event> {
    Watermarks::bounded(|event: &Event| event.time, millis(7))
}

#[test]
fn processes_together_give_the_canonical_run() {
    let feed = feed();
    let (keep, double) = (|e: &Event| e.value % 9 != 0, |e| Event { value: 2, ..e });
    let run = feed.run().flat_map(|event| keep(event).then(|| double(*event)));
    for (shape, lateness, processes, pre_aggregate) in [
        (Shape::Tumbling { size: 100, offset: 0 }, 0, 2, true),
        (Shape::Tumbling { size: 100, offset: 3 }, 40, 3, false),
        (Shape::Sliding { size: 90, slide: 30, offset: 0 }, 20, 3, true),
        (Shape::Sessions { gap: 12 }, 0, 2, true),
        (Shape::Sessions { gap: 12 }, 30, 1, true),
    ] {
        let (results, late) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let reports = each_process(processes, |cluster, _| {
            cluster
                .pre_aggregate(pre_aggregate)
                .read(feed.partitions.iter().cloned().map(source::collection), watermarks())
                .filter(keep)
                .map(double)
                .key_by(|event| event.key)
                .window(shape.windows())
                .allowed_lateness(millis(lateness))
                .aggregate(Sum::of(|event: &Event| event.value))
                .run_with_late(|batch| keep_in(&results, batch), |batch| keep_in(&late, batch))
                .unwrap()
        });
        let expected = model::windows(&run, shape, lateness);
        let (results, late) = (results.into_inner().unwrap(), late.into_inner().unwrap());
        let sums = expected
            .results
            .records()
            .map(|r| (r.key, r.window, r.firing, 2 * r.value.len() as i64));
        assert_eq!(
            sorted(results.iter().map(|r| (r.key, r.window, r.firing, r.value))),
            sorted(sums)
        );
        let [late, expected] =
            [late, expected.late].map(|all| sorted(all.iter().map(|it| (it.record, it.watermark))));
        assert!(!late.is_empty() && late == expected, "{shape:?}");
        let total = |count: fn(&Report) -> u64| reports.iter().map(count).sum::<u64>() as usize;
        assert_eq!(
            [total(|r| r.records), total(|r| r.results), total(|r| r.late)],
            [29_507, results.len(), late.len()]
        );
    }
}

fn keep_in<T>(all: &Mutex<Vec<T>>, batch: &mut Vec<T>) -> Result<(), weirline::BoxError> {
    all.lock().unwrap().append(batch);
    Ok(())
}

/// Starts the same words as a `Job` and as two processes, and compares what they give.
macro_rules! assert_same_results {
    ($($steps:tt)*) => {{
        let (feed, results) = (feed(), Mutex::new(Vec::new()));
        let partitions = || feed.partitions.iter().cloned().map(source::collection);
        each_process(2, |cluster, _| {
            let job = cluster.read(partitions(), watermarks())$($steps)*;
            job.run(|batch| keep_in(&results, batch)).unwrap()
        });
        let job = weirline::Job::new();
        let expected = job.read(partitions(), watermarks())$($steps)*.collect();
        job.run().unwrap();
        let [results, expected] = [results.into_inner().unwrap(), expected.take()]
            .map(|all| sorted(all.iter().map(|r| (r.key, r.firing, r.value))));
        assert!(results.len() > 500 && results == expected);
    }};
}

#[test]
fn a_job_changes_only_in_how_it_is_started() {
    // Which records share a count window depends on their arrival, here as in one process.
    assert_same_results!(.key_by(|event| event.key).window(Counted::of(50)).aggregate(Count));
    assert_same_results!(
        .filter(|event| event.value % 3 > 0)
        .map(|event| (event.key, event.value))
        .key_by_ref(|pair| &pair.0)
        .window(Tumbling::of(millis(100)))
        .allowed_lateness(millis(50))
        .reduce(|sum, pair| sum.1 += pair.1)
    );
    assert_same_results!(
        .key_by(|event| event.key).window(Shape::Sessions { gap: 12 }.windows()).apply(|all| all.len())
    );
}

/// Gives a record each millisecond, for ever or until it breaks.
struct Ticker {
    next: i64,
    breaks: Option<fn() -> weirline::BoxError>,
}

impl Source for Ticker {
    type Record = i64;

    fn poll(&mut self, batch: &mut Batch<'_, i64>) -> Result<Flow, weirline::BoxError> {
        if let Some(breaks) = self.breaks.filter(|_| self.next >= 50_500) {
            return Err(breaks());
        }
        batch.extend(self.next..self.next + 100);
        self.next += 100;
        Ok(Flow::More)
    }

    fn is_paced(&self) -> bool {
        true
    }
}

fn count_ticks(cluster: Cluster, breaks: fn() -> weirline::BoxError) -> (Vec<u64>, Error) {
    let tickers = [None, Some(breaks), None].map(|breaks| Ticker { next: 0, breaks });
    let results = Mutex::new(Vec::new());
    let error = cluster
        .read(tickers, Watermarks::ascending(|&time: &i64| time))
        .key_by(|time| time % 10)
        .window(Tumbling::of(secs(1)))
        .aggregate(Count)
        .run(|batch| keep_in(&results, batch))
        .unwrap_err();
    (results.into_inner().unwrap().iter().map(|result| result.value).collect(), error)
}

#[test]
fn a_failure_ends_every_process_and_no_unfinished_window_fires() {
    let ways: [(fn() -> _, _); 2] =
        [(|| "broken".into(), "broken"), (|| panic!("broken"), "a worker panicked: broken")];
    for (breaks, message) in ways {
        let ends = each_process(3, |cluster, _| count_ticks(cluster, breaks));
        assert!(matches!((&ends[0].1, &ends[2].1), (Error::PeerLost, Error::PeerLost)), "{ends:?}");
        assert_eq!(ends[1].1.to_string(), message);
        let counts = Vec::from_iter(ends.into_iter().flat_map(|end| end.0));
        assert!(!counts.is_empty() && counts.iter().all(|&count| count == 300), "{counts:?}");
    }
}

fn refusal(cluster: Cluster) -> Error {
    count_ticks(cluster, || "it started".into()).1
}

#[test]
fn peers_that_differ_refuse_each_other() {
    let changes: [fn(Cluster) -> Cluster; 2] = [|it| it.named("other"), |it| it.workers(3)];
    for change in changes {
        let errors = each_process(2, |it, own| refusal(if own == 1 { change(it) } else { it }));
        assert!(matches!(errors[..], [Error::Mismatch(1), Error::Mismatch(0)]), "{errors:?}");
    }
}

#[test]
fn start_up_has_a_time_limit() {
    for own in 0..2 {
        let error = refusal(Cluster::new(hosts(2), own).start_within(millis(100)));
        assert!(matches!(error, Error::Absent { process, .. } if process == 1 - own), "{error}");
    }
}

#[test]
fn a_caller_that_is_no_peer_is_passed_over() {
    let hosts = hosts(2);
    thread::scope(|scope| {
        let first = scope.spawn(|| refusal(Cluster::new(hosts.clone(), 0)));
        let mut caller = std::iter::repeat(hosts[0]).flat_map(TcpStream::connect).next().unwrap();
        caller.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert_eq!(refusal(Cluster::new(hosts.clone(), 1)).to_string(), "it started");
        assert!(matches!(first.join().unwrap(), Error::PeerLost));
    });
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = taken.local_addr().unwrap();
    let run = |source: Box<dyn Source<Record = Event>>, watermarks| {
        let events = Cluster::new([host], 0).read([source], watermarks);
        events.key_by(|e| e.key).window(Tumbling::of(secs(1))).aggregate(Count).run(|_| Ok(()))
    };
    let empty = || Box::new(source::collection(Vec::new()));
    for (error, reason) in [
        (refusal(Cluster::new([host], 0)), "cannot listen on"),
        (refusal(Cluster::new([host], 1)), "no process 1"),
        (refusal(Cluster::new([host, host], 0)), "listed twice"),
        (run(empty(), watermarks().idle_after(secs(1))).unwrap_err(), "idleness"),
        (run(empty(), Watermarks::ingestion_time()).unwrap_err(), "following the clock"),
        (run(Box::new(source::input().1), watermarks()).unwrap_err(), "the engine's pace"),
    ] {
        assert!(error.to_string().contains(reason), "{error}");
    }
}
