//! The keyed workloads, as a user would write them.

use serde::{Deserialize, Serialize};
use weirline::{
    Context, Count, Either, Interval, KeyedFunction, Stream, Sum, Timer, Window,
    checkpoint::{Copies, Keeps},
    millis,
};

use super::{
    tally::{Row, Tally},
    workload::{Event, JOIN_REACH, Keyed, ROLLING_SIZE, TIMEOUT},
};

type Events<M> = Stream<Event<u64>, M>;
type Sided = Either<Event<u64>, Event<u64>>;

/// A kind of job that can run them all.
pub trait RunsKeyed:
    Keeps<u64, Visit, Event<u64>>
    + Keeps<u64, (), Sided>
    + Keeps<u64, (u64, u64), Event<u64>>
    + Copies<Event<u64>>
{
}

impl RunsKeyed for weirline::Volatile {}
impl RunsKeyed for weirline::Durable {}

#[derive(Clone, Serialize, Deserialize)]
pub struct Visit {
    first: i64,
    count: u64,
    sum: u64,
}

/// Adds up a key's records until it falls silent.
struct Timeout;

impl KeyedFunction<u64, Event<u64>> for Timeout {
    type State = Visit;
    type Output = Row;

    #[inline]
    fn on_record(&self, event: Event<u64>, visit: &mut Option<Visit>, cx: &mut Context<u64, Row>) {
        let visit = visit.get_or_insert(Visit { first: event.time, count: 0, sum: 0 });
        visit.count += 1;
        visit.sum += event.value;
        cx.reset_timer(Timer::Event(event.time + TIMEOUT));
    }

    fn on_timer(&self, _: Timer, visit: &mut Option<Visit>, cx: &mut Context<u64, Row>) {
        if let Some(Visit { first, count, sum }) = visit.take() {
            cx.emit((*cx.key(), Window { start: first, end: cx.time() }, (count, sum)));
        }
    }
}

// These are not closures, so that jobs with and without checkpoints share their operators' code.
fn key(event: &Event<u64>) -> u64 {
    event.key
}

fn value(event: &Event<u64>) -> u64 {
    event.value
}

fn pair(left: &Event<u64>, right: &Event<u64>) -> Row {
    (left.key, Window { start: left.time, end: right.time }, (left.value, right.value))
}

fn pair_or_zeros(left: Event<u64>, right: Option<&Event<u64>>) -> Row {
    pair(&left, right.unwrap_or(&Event { key: left.key, time: 0, value: 0 }))
}

/// Describes the job. `read(first, step)` gives every `step`th partition, from the `first` on.
pub fn describe<M: RunsKeyed>(
    workload: Keyed,
    read: impl Fn(usize, usize) -> Events<M>,
    tally: Tally,
) {
    let all = || read(0, 1).key_by(key);
    let sides = || read(0, 2).key_by(key).connect(read(1, 2).key_by(key));
    match workload {
        Keyed::Timeout => {
            let rows = all().in_time_order().process(Timeout);
            tally.count(rows, |&row| row, |(_, window, _)| Some(window.end + 1));
        }
        Keyed::Interval => {
            let rows = sides().interval_join(Interval::within(millis(JOIN_REACH as u64)), pair);
            tally.count(rows, |&row| row, |_| None);
        }
        Keyed::AsOf => {
            let rows = sides().left_as_of_join(None, pair_or_zeros);
            tally.count(rows, |&row| row, |(_, window, _)| Some(window.start + 1));
        }
        Keyed::Rolling => {
            let totals = all().rolling(millis(ROLLING_SIZE as u64), (Count, Sum::of(value)));
            let row = |&(Event { key, time, .. }, totals): &_| {
                (key, Window { start: time - ROLLING_SIZE, end: time }, totals)
            };
            tally.count(totals, row, |(_, window, _)| Some(window.end + 1));
        }
    }
}
