//! A windowed stage that the engine and the model can both run.

use proptest::{option, prelude::*, sample::select};
use weirline::{
    Action, Change, Contents, Durable, Firing, Global, KeyOf, KeyedStream, Late, Sessions, Stream,
    Timer, Trigger, TriggerContext, Window, Windowed, WindowedStream, millis, window::WindowsOf,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{lateness, shape},
    model::{self, Assignment, Event, Feed, Rules},
    restart::{Ledger, Restarts},
};

/// How far out of order records are: well past any bound, so that plenty are late.
pub const DISORDER: i64 = 60;

/// A result whose value is those of its records, in order.
pub type Row = (u8, Window, Firing, Vec<i64>);

pub fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

pub fn row(Windowed { key, window, value, firing }: Windowed<u8, Vec<Event>>) -> Row {
    (key, window, firing, sorted(value.iter().map(|event| event.value)))
}

/// Follows the rules. Its state is the count of records.
pub struct ByRules(pub Rules);

impl Trigger<Event> for ByRules {
    type State = u64;

    fn on_record(&self, _: &Event, state: &mut Option<u64>, cx: &mut TriggerContext) -> Action {
        if cx.has_ended() {
            return self.0.when_late;
        }
        let count = state.take().unwrap_or(0) + 1;
        if let Some((delay, _)) = self.0.after_millis.filter(|_| count == 1) {
            cx.set_timer(Timer::Event(cx.time() + delay));
        }
        match self.0.after_records {
            Some((records, action)) if count >= records => action,
            _ => {
                *state = Some(count);
                Action::Continue
            }
        }
    }

    fn on_timer(&self, _: Timer, _: &mut Option<u64>, cx: &mut TriggerContext) -> Action {
        let (delay, action) = self.0.after_millis.unwrap();
        if self.0.repeats {
            cx.set_timer(Timer::Event(cx.time() + delay));
        }
        action
    }

    fn on_window_end(&self, state: &mut Option<u64>, _: &mut TriggerContext) -> Action {
        *state = None;
        self.0.at_end
    }

    fn merge(&self, count: &mut u64, later: u64) {
        *count += later;
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Firings {
    /// Without a trigger, and early after so many records.
    Usual(Option<u64>),
    Triggered(Rules),
}

pub fn usual() -> impl Strategy<Value = Firings> {
    option::weighted(0.7, 1..5_u64).prop_map(Firings::Usual)
}

pub fn triggered() -> impl Strategy<Value = Firings> {
    let action =
        || select(&[Action::Continue, Action::Fire, Action::FireAndPurge, Action::Purge][..]);
    let early = (option::of((1..5_u64, action())), option::of((1..15_i64, action())));
    (early, any::<bool>(), action(), action()).prop_map(
        |((after_records, after_millis), repeats, at_end, when_late)| {
            Firings::Triggered(Rules { after_records, after_millis, repeats, at_end, when_late })
        },
    )
}

/// Windows in time, and their allowed lateness.
pub fn in_time() -> impl Strategy<Value = (Assignment, u64)> {
    let gap_of = Assignment::GapOf(|event| event.value.rem_euclid(14) as u64);
    (prop_oneof![3 => shape().prop_map(Assignment::Shaped), 1 => Just(gap_of)], lateness())
}

pub fn global() -> impl Strategy<Value = (Assignment, u64)> {
    option::of(1..30_i64).prop_map(|time_to_live| (Assignment::Global(time_to_live), 0))
}

#[derive(Clone, Copy, Debug)]
pub struct Windowing {
    pub windows: (Assignment, u64),
    pub firings: Firings,
    pub as_changes: bool,
}

type Outputs = (Stream<Change<Row>, Durable>, Stream<Late<Event>, Durable>);

/// Bounds that are generic over what windows save would be longer than this.
macro_rules! finish_stage {
    ($stage:expr, $windowed:expr) => {{
        let (mut windowed, contents) = ($windowed, Contents::of(Event::clone, |events| events));
        let late = windowed.late();
        if $stage.as_changes {
            (windowed.aggregate_as_changes(contents).named("last").map(|it| it.map(row)), late)
        } else {
            (windowed.aggregate(contents).named("last").map(row).map(Change::Insert), late)
        }
    }};
}

macro_rules! with_firings {
    ($stage:expr, $keyed:expr, $windows:expr) => {{
        let windowed = $keyed.window($windows).allowed_lateness(millis($stage.windows.1));
        match $stage.firings {
            Firings::Usual(records) => finish_stage!($stage, early(windowed, records)),
            Firings::Triggered(rules) => finish_stage!($stage, windowed.trigger(ByRules(rules))),
        }
    }};
}

fn early<F: KeyOf<Event, Key = u8>, W: WindowsOf<Event>>(
    windowed: WindowedStream<Event, F, W, Durable>,
    records: Option<u64>,
) -> WindowedStream<Event, F, W, Durable> {
    records.into_iter().fold(windowed, WindowedStream::fire_early_after)
}

pub fn keyed(events: Stream<Event, Durable>) -> KeyedStream<Event, fn(&Event) -> u8, Durable> {
    events.key_by(|event| event.key)
}

impl Windowing {
    /// Adds the stage, named `last`. Plain results come as insertions.
    pub fn engine(self, keyed: KeyedStream<Event, fn(&Event) -> u8, Durable>) -> Outputs {
        match self.windows.0 {
            Assignment::Shaped(shape) => with_firings!(self, keyed, shape.windows()),
            Assignment::GapOf(gap) => {
                with_firings!(self, keyed, Sessions::with_gap_of(move |event| millis(gap(event))))
            }
            Assignment::Global(None) => with_firings!(self, keyed, Global),
            Assignment::Global(Some(time_to_live)) => {
                with_firings!(self, keyed.time_to_live(millis(time_to_live as u64)), Global)
            }
        }
    }

    /// Holds the stage's results, late records and counts to the model's. Returns the results.
    pub fn check(self, restarts: &Restarts, feed: &Feed) -> Vec<Change<Row>> {
        let (results, late) = (Ledger::default(), Ledger::default());
        let report = across_restarts(restarts, [feed], |[events]| {
            let outputs = self.engine(keyed(events));
            outputs.0.sink(results.clone());
            outputs.1.sink(late.clone());
        });
        let rules = match self.firings {
            Firings::Usual(records) => Rules::usual(records),
            Firings::Triggered(rules) => rules,
        };
        let expected = model::triggered_windows(&feed.run(), self.windows.0, rules, self.windows.1);
        let changes = expected.results.records().map(|change| change.clone().map(row));
        let changes = changes.filter(|change| self.as_changes || change.weight() > 0);
        assert_eq!(sorted(results.rows()), sorted(changes));
        let late_row = |late: Late<Event>| (late.record, late.watermark);
        assert_eq!(
            sorted(late.rows().into_iter().map(late_row)),
            sorted(expected.late.into_iter().map(late_row))
        );
        if restarts.cut_short.is_empty() {
            assert_eq!(report.counts("last").unwrap().in_no_window, expected.in_no_window);
        }
        results.rows()
    }
}
