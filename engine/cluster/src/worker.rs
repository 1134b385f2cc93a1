//! One timely worker: it reads some partitions, and runs the windows of some keys.

use std::{
    cell::RefCell,
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use timely::{
    container::CapacityContainerBuilder,
    dataflow::{
        InputHandle, ProbeHandle,
        channels::pact::Exchange,
        operators::{Operator, Probe},
    },
    worker::Worker,
};
use weirline::{
    BoxError, Clock, END_OF_TIME, Key, Late, SystemClock,
    internal::{Stamped, thread_waker},
    millis,
    source::Flow,
};
use weirline_operators::{
    Aligner, BoxOperator, Columns, Emit, InputState, Item, Keys, Output, Partials, Place, Placed,
    Router, Span, Task,
};

use crate::{Error, Report, launch::Halt};

/// What can cross between processes: keys, records, and the states of aggregates.
pub trait Data: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Data for T {}

/// timely's queues have no bound, so a worker waits for what it sent this many rounds ago.
const LEAD: usize = 32;
/// The polls of a round.
const POLLS: usize = 4;
/// The longest that a worker waits before it looks whether another has failed.
const NAP: Duration = millis(50);

/// timely's timestamp: the watermark, and below it the round, so that progress shows even while the
/// watermark stands still.
type TimelyTime = i128;

fn time(watermark: i64, round: u64) -> TimelyTime {
    TimelyTime::from(watermark) << 64 | TimelyTime::from(round)
}

/// What crosses the exchange.
#[derive(Clone, Serialize, Deserialize)]
enum Exchanged<K, T, S> {
    Record(K, i64, T),
    /// A record whose fate depends on its place in the canonical run.
    Placed(Place, K, i64, T),
    Partials(Partials<K, S>),
}

type TimelyInput<K, T, S> =
    InputHandle<TimelyTime, CapacityContainerBuilder<Vec<Exchanged<K, T, S>>>>;
type Nothing = CapacityContainerBuilder<Vec<()>>;
type Take<'a, T> = &'a (dyn Fn(&mut Vec<T>) -> Result<(), BoxError> + Sync);

/// What a task has given and nobody has taken yet.
struct Unconsumed<T, O> {
    results: Vec<O>,
    late: Vec<Late<T>>,
}

impl<T, O> Emit<O> for Unconsumed<T, O> {
    fn emit(&mut self, _: i64, result: O) {
        self.results.push(result);
    }
}

impl<T, O> Output<T, O> for Unconsumed<T, O> {
    fn late(&mut self, late: Late<T>) {
        self.late.push(late);
    }
}

/// What all workers of a process share.
pub(crate) struct ClusterStage<'a, F, T, O> {
    pub step: F,
    pub pre_aggregate: bool,
    pub results: Take<'a, O>,
    pub late: Take<'a, Late<T>>,
}

impl<F, T: Data, O: 'static> ClusterStage<'_, F, T, O> {
    pub fn work<R: Send + 'static, K: Key + Data, S: Data>(
        &self,
        worker: &mut Worker,
        operator: BoxOperator<K, T, S, O>,
        mut partitions: Vec<Stamped<R>>,
        halt: &Halt,
    ) -> Result<Report, Error>
    where
        F: Fn(R) -> Option<(K, T)>,
    {
        let (order, router) = (operator.order_requirement(), Router::new(worker.peers()));
        let mut pre_aggregator = operator.pre_aggregator(router).filter(|_| self.pre_aggregate);
        let outbox = Rc::new(RefCell::new(Unconsumed { results: Vec::new(), late: Vec::new() }));
        let (input, probe) = dataflow(worker, Task::new(operator, 1), Rc::clone(&outbox));
        let mut open = Unfinished(None);
        let input = open.0.insert(input);
        let mut report = Report::default();
        // Lets timely work, and hands on what comes of it. False once another worker has failed.
        let mut step = |wait: Duration| -> Result<bool, Error> {
            worker.step_or_park(Some(wait));
            let Unconsumed { results, late } = &mut *outbox.borrow_mut();
            report.results += hand_on(results, self.results)?;
            report.late += hand_on(late, self.late)?;
            Ok(!halt.is_halted())
        };

        let waker = thread_waker();
        let (mut aligner, mut sent) = (Aligner::new(partitions.len()), VecDeque::new());
        let (mut keys, mut times, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for round in 1.. {
            let mut wait = Duration::ZERO;
            for _ in 0..POLLS {
                let Some(slowest) = aligner.slowest().filter(|_| wait.is_zero()) else { break };
                let (partition, now) = (&mut partitions[slowest], SystemClock.now());
                let flow = partition.poll(now, &waker, |record, time, place| {
                    let Some((key, record)) = (self.step)(record) else { return };
                    if order.keeps_places() || order.holds(time, place.stamp) {
                        input.send(Exchanged::Placed(place, key, time, record));
                    } else {
                        keys.push(key);
                        times.push(time);
                        records.push(record);
                    }
                });
                let mut state = InputState::Active;
                match flow.map_err(Error::Failed)? {
                    Flow::More => {}
                    Flow::Quiet(due) | Flow::Stalled(due) => wait = due.unwrap_or(NAP).min(NAP),
                    Flow::End => state = InputState::Ended,
                    _ => return Err(Error::Failed(IDLE.into())),
                }
                aligner.update(slowest, partition.frontier(), state);
            }
            let watermark = aligner.slowest().map_or(END_OF_TIME, |_| aligner.frontier().stamp);
            if let Some(pre_aggregator) = &mut pre_aggregator {
                let (mode, span) =
                    (pre_aggregator.next_mode(records.len()), Span::of(times.iter().copied()));
                let columns = Columns {
                    keys: Keys::Owned(&mut keys),
                    times: &times,
                    span,
                    records: &records,
                };
                if pre_aggregator.add(mode, columns) {
                    records.clear();
                }
                pre_aggregator.flush(watermark);
                pre_aggregator.take_ready().for_each(|each| input.send(Exchanged::Partials(each)));
            }
            for ((key, time), record) in keys.drain(..).zip(times.drain(..)).zip(records.drain(..))
            {
                input.send(Exchanged::Record(key, time, record));
            }
            if watermark == END_OF_TIME {
                break;
            }
            input.advance_to(time(watermark, round));
            sent.push_back(time(watermark, round));
            let due = if sent.len() > LEAD { sent.pop_front() } else { None };
            while step(wait)? && due.is_some_and(|due| probe.less_than(&due)) {
                wait = NAP;
            }
            if halt.is_halted() {
                return Ok(Report::default());
            }
        }
        drop(open.0.take());
        while step(NAP)? && !probe.done() {}
        // The others need to hear that this worker has finished.
        while !halt.is_halted() && worker.has_dataflows() {
            worker.step_or_park(Some(NAP));
        }
        report.records = partitions.iter().map(|partition| partition.frontier().sequence).sum();
        Ok(report)
    }
}

/// An input that may be dropped by a failure. Dropping it flushes, which panics on a broken link,
/// and a panic that left a destructor during another would abort the process.
struct Unfinished<I>(Option<I>);

impl<I> Drop for Unfinished<I> {
    fn drop(&mut self) {
        _ = catch_unwind(AssertUnwindSafe(|| drop(self.0.take())));
    }
}

const IDLE: &str = "a partition went idle, which needs all partitions on the threads of one job";

/// Returns how many there were.
fn hand_on<T>(batch: &mut Vec<T>, take: Take<'_, T>) -> Result<u64, Error> {
    let count = batch.len() as u64;
    if count > 0 {
        take(batch).map_err(Error::Failed)?;
        batch.clear();
    }
    Ok(count)
}

/// Exchanges messages by key, and feeds them to `task` with timely's frontier for a watermark.
fn dataflow<K: Key + Data, T: Data, S: Data, O: 'static>(
    worker: &mut Worker,
    mut task: Task<K, T, S, O>,
    outbox: Rc<RefCell<Unconsumed<T, O>>>,
) -> (TimelyInput<K, T, S>, ProbeHandle<TimelyTime>) {
    let (mut input, probe) = (TimelyInput::new(), ProbeHandle::new());
    let (mut items, mut placed, router) =
        (Vec::new(), Placed::default(), Router::new(worker.peers()));
    let by_key = Exchange::new(move |message: &Exchanged<K, T, S>| match message {
        Exchanged::Record(key, ..) | Exchanged::Placed(_, key, ..) => router.worker(key) as u64,
        Exchanged::Partials(partials) => partials.worker as u64,
    });
    worker.dataflow(|scope| {
        let windows = input.to_stream(scope).unary_frontier::<Nothing, _, _, _>(
            by_key,
            "Windows",
            |held, _| {
                // Nothing is sent under it. It keeps the probe from passing a time before the task has.
                let mut held = Some(held);
                move |(input, frontier), _| {
                    let out = &mut *outbox.borrow_mut();
                    input.for_each(|_, batch| {
                        for message in batch.drain(..) {
                            match message {
                                Exchanged::Record(key, time, record) => {
                                    items.push(Item { key, time, record })
                                }
                                Exchanged::Placed(place, key, time, record) => {
                                    placed.push(place, Item { key, time, record });
                                }
                                Exchanged::Partials(partials) => task.merge(router, partials),
                            }
                        }
                        task.records(&mut items, out);
                        task.placed(&mut placed, out);
                    });
                    match frontier.frontier().first() {
                        Some(time) => {
                            task.rise_to(Place::at((time >> 64) as i64), out);
                            held.iter_mut().for_each(|held| held.downgrade(time));
                        }
                        None => {
                            task.progress(0, Place::FIRST, InputState::Ended, out);
                            held = None;
                        }
                    }
                }
            },
        );
        windows.probe_with(&probe);
    });
    (input, probe)
}
