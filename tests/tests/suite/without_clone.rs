//! A job without checkpoints runs with state and records that are not `Clone`.

use std::sync::Arc;

use weirline::{Context, Job, KeyedFunction, Sliding, Stream, Watermarks, millis, source};
use weirline_tests::finish;

struct Ticket {
    time: i64,
}

fn read(job: &Job, times: &[i64]) -> Stream<Ticket> {
    let tickets = Vec::from_iter(times.iter().map(|&time| Ticket { time }));
    job.read([source::collection(tickets)], Watermarks::ascending(|ticket: &Ticket| ticket.time))
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Keeps the last ticket, and emits the time since then.
struct Intervals;

impl KeyedFunction<(), Ticket> for Intervals {
    type State = Ticket;
    type Output = i64;

    fn on_record(&self, ticket: Ticket, last: &mut Option<Ticket>, cx: &mut Context<(), i64>) {
        if let Some(previous) = last.replace(ticket) {
            cx.emit(cx.time() - previous.time);
        }
    }
}

#[test]
fn keyed_state() {
    let job = Job::new();
    let gaps = read(&job, &[1, 3, 7]).key_by(|_| ()).process(Intervals).collect();
    finish(job);
    assert_eq!(gaps.take(), [2, 4]);
}

#[test]
fn an_interval_join() {
    let job = Job::new();
    let [left, right] = [[1, 20], [3, 21]].map(|times| read(&job, &times).key_by(|_| ()));
    let pairs = left.connect(right).interval_join(0..=5, |l, r| (l.time, r.time)).collect();
    finish(job);
    assert_eq!(sorted(pairs.take()), [(1, 3), (20, 21)]);
}

#[test]
fn a_window_join_of_shared_records() {
    let job = Job::new();
    let [left, right] = [[6], [8]].map(|times| read(&job, &times).map(Arc::new).key_by(|_| ()));
    let windows = left.connect(right).window(Sliding::of(millis(10), millis(5)));
    let pairs = windows.join(|l, r| (l.time, r.time));
    let pairs = pairs.map(|pair| (pair.window.start, pair.value)).collect();
    finish(job);
    assert_eq!(sorted(pairs.take()), [(0, (6, 8)), (5, (6, 8))]);
}
