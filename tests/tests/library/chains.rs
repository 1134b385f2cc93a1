//! Ready-made operators, one after another, give the same answer under any settings and restarts.

use proptest::{collection::vec, option, prelude::*, sample::select};
use weirline::{
    Change, Counted, Durable, Global, Sessions, Sliding, Stream, Sum, Watermarks, Windowed, millis,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts, setup},
    join,
    model::{Event, Feed},
    restart::{Ledger, Ration, Restarts, on_demand, start},
};

use crate::sorted;

const MOST_LINKS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Operator {
    DedupFirst,
    DedupLast,
    DedupWithin,
    DedupLastPer,
    Running,
    CountWindows,
    GlobalWindows,
    EarlyChanges,
    SessionChanges,
    Enrich,
    NewWatermarks,
}
use Operator::*;

#[derive(Clone, Copy, Debug)]
struct Link {
    operator: Operator,
    /// Milliseconds, for whichever length of time the operator has.
    length: u64,
    in_time_order: bool,
    /// For the operators that take one.
    time_to_live: Option<u64>,
}

fn link() -> impl Strategy<Value = Link> {
    let dedups = [DedupFirst, DedupLast, DedupWithin, DedupLastPer];
    let windows = [CountWindows, GlobalWindows, EarlyChanges, SessionChanges];
    let operator = select([&dedups[..], &windows, &[Running, Enrich, NewWatermarks]].concat());
    (operator, 1..12_u64, prop::bool::weighted(0.3), option::weighted(0.7, 1..15_u64)).prop_map(
        |(operator, length, in_time_order, time_to_live)| Link {
            operator,
            length,
            in_time_order,
            time_to_live,
        },
    )
}

/// Makes events of results, with new keys, so that each worker's results go to all of the next.
fn events(values: Stream<i64, Durable>) -> Stream<Event, Durable> {
    values.with_time().map(|(time, value)| Event { key: value.rem_euclid(3) as u8, time, value })
}

fn signed(change: Change<Windowed<u8, i64>>) -> i64 {
    change.weight() * change.row().value
}

impl Link {
    fn follow(self, input: Stream<Event, Durable>, late: &Ledger<Event>) -> Stream<Event, Durable> {
        let (length, value) = (millis(self.length), |event: Event| event.value);
        let (input, copy) = input.fork();
        if let NewWatermarks = self.operator {
            let time = |event: &Event| event.time + event.value % 5;
            let watermarks = Watermarks::bounded(time, length);
            return events(input.in_read_order().assign_watermarks(watermarks).map(value));
        }
        let mut keyed = input.key_by(|event| event.key);
        keyed.late().map(|late| late.record).sink(late.clone());
        if self.in_time_order {
            keyed = keyed.in_time_order();
        }
        if let Some(time_to_live) = self.time_to_live
            && let DedupFirst | DedupLast | Running | CountWindows | GlobalWindows = self.operator
        {
            keyed = keyed.time_to_live(millis(time_to_live));
        }
        let sum = Sum::of(|event: &Event| event.value);
        events(match self.operator {
            DedupFirst => keyed.dedup_first().map(value),
            DedupLast => keyed.dedup_last().map(|change| change.weight() * change.row().value),
            DedupWithin => keyed.dedup_first_within(length).map(value),
            DedupLastPer => keyed.dedup_last_per(length).map(value),
            Running => keyed.running(length).changes(sum).map(|it| it.weight() * it.row().1),
            CountWindows => keyed.window(Counted::of(3).every(2)).aggregate(sum).map(|it| it.value),
            GlobalWindows => {
                keyed.window(Global).fire_early_after(2).aggregate(sum).map(|it| it.value)
            }
            EarlyChanges => {
                let windows = keyed.window(Sliding::of(length * 2, length)).fire_early_after(3);
                windows.allowed_lateness(length).aggregate_as_changes(sum).map(signed)
            }
            SessionChanges => {
                let gap = |event: &Event| millis(event.value.unsigned_abs() % 7);
                let sessions = keyed.window(Sessions::with_gap_of(gap)).fire_early_after(2);
                sessions.allowed_lateness(length).aggregate_as_changes(sum).map(signed)
            }
            Enrich => {
                let latest = copy.broadcast(0, |latest, event| *latest = event.value);
                keyed.enrich(latest, |event, latest| event.value + latest)
            }
            NewWatermarks => unreachable!("it is not keyed"),
        })
    }
}

/// Each link's late records, and the results, with the number and the watermark that a last function
/// gives each.
#[derive(Default)]
struct Outputs {
    late: [Ledger<Event>; MOST_LINKS],
    results: Ledger<(u64, Event, i64)>,
}

impl Outputs {
    fn take_from(&self, links: &[Link], mut input: Stream<Event, Durable>) {
        for (link, late) in links.iter().zip(&self.late) {
            input = link.follow(input, late);
        }
        let numbered = input.key_by(|_| ()).process_with(|event, count: &mut Option<u64>, cx| {
            cx.emit((*count.insert(count.unwrap_or(0) + 1), event, cx.watermark()));
        });
        numbered.sink(self.results.clone());
    }

    fn late(&self) -> Vec<Vec<Event>> {
        self.late.iter().map(|late| sorted(late.rows())).collect()
    }
}

fn run(links: &[Link], feed: &Feed, restarts: &Restarts) -> Outputs {
    let outputs = Outputs::default();
    across_restarts(restarts, [feed], |[input]| outputs.take_from(links, input));
    outputs
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn a_chain_gives_one_answer(
        links in vec(link(), 1..=MOST_LINKS), feed in feed(20), last in setup(), restarts in restarts(),
    ) {
        let unbroken = run(&links, &feed, &Restarts { cut_short: Vec::new(), last });
        let restarted = run(&links, &feed, &restarts);
        prop_assert_eq!(restarted.results.rows(), unbroken.results.rows());
        prop_assert_eq!(restarted.late(), unbroken.late());
    }

    #[test]
    fn a_drain_after_the_last_record_gives_what_the_end_does(
        links in vec(link(), 1..=MOST_LINKS), feed in feed(20), last in setup(),
    ) {
        let (dir, ration, drained) = (tempfile::tempdir().unwrap(), Ration::default(), Outputs::default());
        let job = last.job().checkpoints(on_demand(&dir));
        let partitions = feed.partitions.iter().map(|events| ration.source(events.clone()));
        drained.take_from(&links, job.read(partitions, last.watermarks(&feed)));
        let job = start(job, &ration, feed.partitions.concat().len());
        job.drain();
        join(job).unwrap();

        let ended = run(&links, &feed, &Restarts { cut_short: Vec::new(), last });
        let events = |outputs: &Outputs| sorted(outputs.results.rows().iter().map(|row| row.1));
        prop_assert_eq!(events(&drained), events(&ended));
        prop_assert_eq!(drained.late(), ended.late());
    }
}
