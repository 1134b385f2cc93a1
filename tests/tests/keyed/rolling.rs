//! Rolling aggregates.

use proptest::prelude::*;
use weirline::{
    ConfigError, Contents, Count, Durable, Error, Job, Late, Max, Stream, Sum, Watermarks, millis,
    source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    model::{self, Event, Feed, Stage},
    restart::Ledger,
};

use crate::outputs::{Outputs, note_order};

/// The count, sum and greatest of some values.
type Summary = (u64, i64, i64);

fn summary(events: &[Event]) -> Summary {
    let values = || events.iter().map(|event| event.value);
    (events.len() as u64, values().sum(), values().max().unwrap())
}

#[derive(Clone, Copy, Debug)]
enum Rolling {
    /// So many milliseconds, and whether it keeps whole contents.
    Time(u64, bool),
    /// So many rows, and whether they are taken in time order.
    Rows(u64, bool),
}

fn rolling() -> impl Strategy<Value = Rolling> {
    prop_oneof![
        (1..40_u64, prop::bool::weighted(0.3)).prop_map(|(size, all)| Rolling::Time(size, all)),
        (1..9_u64, any::<bool>()).prop_map(|(rows, by_time)| Rolling::Rows(rows, by_time)),
    ]
}

impl Rolling {
    fn engine(
        self,
        events: Stream<Event, Durable>,
        late: &Ledger<Late<Event>>,
    ) -> Stream<(Event, Summary), Durable> {
        let (mut keyed, value) = (events.key_by(|event| event.key), |event: &Event| event.value);
        keyed.late().sink(late.clone());
        let totals = (Count, Sum::of(value), Max::of(value));
        match self {
            Self::Time(size, false) => keyed.rolling(millis(size), totals),
            Self::Time(size, true) => {
                keyed.rolling(millis(size), Contents::of(Event::clone, |all| summary(&all)))
            }
            Self::Rows(rows, false) => keyed.rolling_rows(rows, totals),
            Self::Rows(rows, true) => keyed.in_time_order().rolling_rows(rows, totals),
        }
    }

    fn model(self, feed: &Feed) -> Stage<(i64, (Event, Summary))> {
        let Stage { results, late, received, in_no_window } = match self {
            Self::Time(size, _) => model::rolling(&feed.run(), size as i64),
            Self::Rows(rows, false) => model::rolling_rows(&feed.run(), rows as usize),
            Self::Rows(rows, true) => {
                let Stage { results, late, received, .. } =
                    model::in_time_order(&feed.run(), |event| event);
                Stage { late, received, ..model::rolling_rows(&results, rows as usize) }
            }
        };
        let results = results.map(|(event, window)| (event.time, (*event, summary(window))));
        Stage { results, late, received, in_no_window }
    }
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn each_record_gets_the_aggregate_of_its_window(
        feed in feed(40), rolling in rolling(), restarts in restarts(),
    ) {
        let outputs = Outputs::new();
        let report = across_restarts(&restarts, [&feed], |[events]| {
            rolling.engine(events, &outputs.late).with_time().sink(outputs.results.clone());
        });
        outputs.check(&report, "rolling-0", &rolling.model(&feed));
    }

    #[test]
    fn a_later_function_sees_the_results_in_one_order(
        feed in feed(40), rolling in rolling(), runs in [restarts(), restarts()],
    ) {
        let [one, other] = runs.map(|restarts| {
            let (seen, late) = (Ledger::default(), Ledger::default());
            across_restarts(&restarts, [&feed], |[events]| {
                let copies = events.flat_map(|event| [event, Event { key: event.key + 1, ..event }]);
                note_order(rolling.engine(copies, &late).map(|(event, _)| event), &seen);
            });
            seen.rows()
        });
        prop_assert_eq!(one, other);
    }
}

#[test]
fn in_time_order_an_aggregate_sees_the_records_of_one_time_in_canonical_order() {
    let job = Job::new();
    let partitions =
        (0..3).map(|partition| source::collection((0..20_000).map(move |time| (time, partition))));
    let rows = job.read(partitions, Watermarks::ascending(|row: &(i64, u8)| row.0));
    let partitions = Contents::of(|row: &(i64, u8)| row.1, |all| all);
    let windows = rows.key_by(|_| ()).in_time_order().rolling(millis(1), partitions).collect();
    finish(job);
    let in_order = windows.take().into_iter().filter(|(_, window)| *window == [0, 1, 2]);
    assert_eq!(in_order.count(), 60_000);
}

#[test]
fn an_empty_window_is_refused() {
    let describe: [fn(Stream<i64>); 2] = [
        |times| times.key_by(|_| ()).rolling(millis(0), Count).for_each(drop),
        |times| times.key_by(|_| ()).rolling_rows(0, Count).for_each(drop),
    ];
    for describe in describe {
        let job = Job::new();
        describe(job.read([source::collection([1])], Watermarks::ascending(|&time| time)));
        assert!(matches!(job.run(), Err(Error::Config(ConfigError::Zero(_)))));
    }
}
