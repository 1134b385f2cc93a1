//! Steps with state for each thread, and steps over a whole batch.

use std::{
    cell::Cell,
    sync::{Arc, Mutex},
    thread::{self, ThreadId},
};

use proptest::prelude::*;
use weirline::{Count, Error, Job, Site, Stream, Tumbling, millis, source};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish, join,
    model::Event,
    restart::{Ledger, ascending},
};

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn records_keep_their_times_and_places_across_restarts(feed in feed(60), restarts in restarts()) {
        let seen = Ledger::default();
        let report = across_restarts(&restarts, [&feed], |[events]| {
            events
                .map_with(|| Ok(Cell::new(0)), |scratch, event| {
                    scratch.set(event.value + 1);
                    Ok((event.key, scratch.get()))
                })
                .map_batch(|rows| Ok(rows.into_iter().map(|(key, value)| (key, 2 * value)).collect()))
                .filter_map(|(key, value)| (key != 3).then_some(value))
                .named("some")
                .with_time()
                .in_read_order()
                .sink(seen.clone());
        });
        let run = feed.run();
        let (dropped, kept): (Vec<&Event>, Vec<_>) = run.records().partition(|event| event.key == 3);
        let expected = Vec::from_iter(kept.iter().map(|event| (event.time, 2 * (event.value + 1))));
        prop_assert_eq!(seen.rows(), expected);
        prop_assert_eq!(report.counts("some").unwrap().filtered, dropped.len() as u64);
    }
}

/// Notes the threads that made and dropped it.
struct Connection {
    opened_on: ThreadId,
    closed: Arc<Mutex<Vec<(ThreadId, ThreadId)>>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.closed.lock().unwrap().push((self.opened_on, thread::current().id()));
    }
}

#[test]
fn each_thread_makes_uses_and_drops_its_own_state() {
    let (job, closed) = (Job::new().workers(3), Arc::new(Mutex::new(Vec::new())));
    let times = job.read([source::collection(0..100)], ascending());
    let counts = times.key_by(|t| t % 10).window(Tumbling::of(millis(50))).aggregate(Count);
    let open = {
        let closed = Arc::clone(&closed);
        move || Ok(Connection { opened_on: thread::current().id(), closed: Arc::clone(&closed) })
    };
    let is_own =
        counts.map_with(open, |it, _| Ok(it.opened_on == thread::current().id())).collect();
    finish(job);
    assert_eq!(is_own.take(), [true; 20]);
    let closed = closed.lock().unwrap();
    assert_eq!(closed.len(), 3);
    assert!(closed.iter().all(|(opened_on, closed_on)| opened_on == closed_on));
}

#[test]
fn a_lone_record_does_not_wait_for_a_batch_and_a_drain_loses_none() {
    let job = Job::new();
    let (input, times) = job.input(ascending());
    let mut seen = times.map_batch(Ok).results();
    let running = job.spawn().unwrap();
    input.send(1).unwrap();
    assert_eq!(seen.next(), Some(1));
    (2..500).for_each(|time| _ = input.send(time).unwrap());
    running.drain();
    join(running).unwrap();
    assert_eq!(Vec::from_iter(seen), Vec::from_iter(2..500));
}

/// The error of a job with this step, which must have passed on nothing.
fn failure(records: i64, step: impl FnOnce(Stream<i64>) -> Stream<i64>) -> Error {
    let job = Job::new();
    let seen = step(job.read([source::collection(0..records)], ascending())).named("it").collect();
    let error = join(job.spawn().unwrap()).unwrap_err();
    assert_eq!(seen.take(), [0_i64; 0]);
    error
}

#[test]
fn state_that_cannot_be_made_fails_the_job_even_without_records() {
    for records in [0, 5] {
        let error = failure(records, |it| it.map_with(|| Err("refused".into()), |(), t| Ok(t)));
        assert_eq!(error.to_string(), "the function of `it` failed: refused");
    }
    let error = failure(5, |it| it.map_with(|| panic!("no driver"), |(), t| Ok(t)));
    let Error::Panicked { origin, .. } = error else { panic!("{error}") };
    assert_eq!((origin.site, &*origin.operator), (Site::Function, "it"));
}

#[test]
fn an_error_in_a_step_fails_the_job() {
    let each = |(): &mut (), t| if t < 3 { Ok(t) } else { Err("timed out".into()) };
    let errors = [
        failure(5, |it| it.map_with(|| Ok(()), each)),
        failure(5, |it| it.map_batch(|_| Err("timed out".into()))),
    ];
    for error in errors {
        assert_eq!(error.to_string(), "the function of `it` failed: timed out");
    }
}

#[test]
fn a_batch_of_another_length_fails_the_job() {
    for length in [0, 4, 6] {
        let error = failure(5, |it| it.map_batch(move |_| Ok(vec![0; length]))).to_string();
        assert!(error.contains(&format!("{length} results for a batch of 5 records")), "{error}");
    }
}
