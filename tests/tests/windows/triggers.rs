//! Triggers, global windows, and sessions whose gap comes from the record.

use std::{sync::Arc, time::Duration};

use proptest::prelude::*;
use weirline::{
    Action, AllTime, Change, Contents, Count, Counted, Firing, Global, Job, ManualClock, Sessions,
    Timer, Trigger, TriggerContext, Tumbling, Watermarks, Window, Windowed, millis, source,
    window::{Triggered, WindowsOf},
};
use weirline_operators::window::WindowOptions;
use weirline_script::{self as script, Effects, Player, Record, Step};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, lateness, restarts, setup, shape},
    finish, join,
    model::{self, Event, Rules},
    restart::{Ledger, ascending},
};

use crate::jobs::{
    ByRules, DISORDER, Windowing, global, in_time, keyed, row, sorted, triggered, usual,
};

/// Fires and purges 10 ms by the clock after a window's last record.
struct WhenQuiet;

impl<T> Trigger<T> for WhenQuiet {
    type State = Timer;

    fn on_record(&self, _: &T, timer: &mut Option<Timer>, cx: &mut TriggerContext) -> Action {
        let later = Timer::Processing(cx.now() + 10);
        if let Some(earlier) = timer.replace(later) {
            cx.cancel_timer(earlier);
        }
        cx.set_timer(later);
        Action::Continue
    }

    fn on_timer(&self, _: Timer, timer: &mut Option<Timer>, _: &mut TriggerContext) -> Action {
        *timer = None;
        Action::FireAndPurge
    }

    fn merge(&self, _: &mut Timer, _: Timer) {}
}

/// Fires at the end of every 10 ms of event time.
struct EveryTen;

impl Trigger<i64> for EveryTen {
    type State = ();

    fn on_record(&self, time: &i64, _: &mut Option<()>, cx: &mut TriggerContext) -> Action {
        cx.set_timer(Timer::Event(time / 10 * 10 + 9));
        Action::Continue
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, _: &mut TriggerContext) -> Action {
        Action::Fire
    }

    fn merge(&self, _: &mut (), _: ()) {}
}

/// Takes a record of each time at its reading of the clock, and restarts before each tick.
/// Returns the reading, the start and the count of each result.
fn by_the_clock<W>(
    windows: W,
    options: WindowOptions,
    records: &[(i64, i64)],
) -> Vec<(i64, i64, u64)>
where
    W: WindowsOf<Record>,
    W::Saved<u64>: serde::Serialize + serde::de::DeserializeOwned,
{
    let operator = move || windows.results(Arc::new(Count), &options);
    let (mut player, mut results) = (Player::new(1, |_, it| it, operator).unwrap(), Vec::new());
    for now in 0..50 {
        let mut effects = Effects::default();
        player.restart().unwrap();
        player.task.tick(now, &mut effects);
        results.extend(effects.results.iter().map(|it| (now, it.window.start, it.value)));
        for &(_, time) in records.iter().filter(|record| record.0 == now) {
            let action = script::Action::Record(Record("a".into(), time, 0));
            player.play(&Step { input: 0, action }).unwrap();
        }
    }
    results
}

#[test]
fn each_window_has_processing_timers_of_its_own_which_survive_restarts() {
    let windows = Triggered::new(Tumbling::of(millis(10)), WhenQuiet);
    let records = [(0, 1), (2, 11), (2, 21), (5, 2), (30, 3)];
    let results = by_the_clock(windows, WindowOptions::default(), &records);
    assert_eq!(results, [(12, 10, 1), (12, 20, 1), (15, 0, 2), (40, 0, 1)]);
}

#[test]
fn a_global_window_fires_early_by_the_clock_only_if_it_changed() {
    let options = WindowOptions { early_interval: Some(millis(10)), ..WindowOptions::default() };
    assert_eq!(by_the_clock(Global, options, &[(1, 7), (4, 8), (33, 9)]), [(10, 7, 2), (40, 7, 3)]);
}

#[test]
fn in_time_order_a_timer_comes_before_the_records_of_later_times() {
    let job = Job::new();
    let watermarks = Watermarks::bounded(|&t: &i64| t, millis(20));
    let keyed = job.read([source::collection([10, 9, 21, 3])], watermarks).key_by(|_| ());
    let windows = keyed.in_time_order().window(AllTime).trigger(EveryTen);
    let lists = windows.apply(|times| times).map(|list| list.value).collect();
    finish(job);
    let all = [3, 9, 10, 21];
    // The timers of 9, 19 and 29 fire, and then the window ends.
    assert_eq!(lists.take(), [&all[..2], &all[..3], &all, &all]);
}

#[test]
fn a_drain_marks_the_windows_that_it_ends_as_partial() {
    let job = Job::new();
    let (input, times) = job.input(ascending());
    let windows = times.key_by(|_| ()).window(Sessions::with_gap_of(|_| millis(5)));
    let mut firings = windows.aggregate(Count).map(|count| count.firing).results();
    let running = job.spawn().unwrap();
    [1, 20].into_iter().for_each(|time| _ = input.send(time).unwrap());
    assert_eq!(firings.next(), Some(Firing::OnTime));
    running.drain();
    assert_eq!(Vec::from_iter(firings), [Firing::Partial]);
    join(running).unwrap();
}

#[test]
fn a_gap_is_rounded_up_and_saturates() {
    let job = Job::new().clock(ManualClock::at(i64::MAX));
    let gaps = [Duration::ZERO, Duration::from_micros(2001), Duration::MAX];
    let times = job.read([source::collection([0, 10, 20])], ascending());
    let sessions = Sessions::with_gap_of(move |&time: &i64| gaps[time as usize / 10]);
    let ends =
        times.key_by(|_| ()).window(sessions).aggregate(Count).map(|s| s.window.end).collect();
    finish(job);
    assert_eq!(ends.take(), [1, 13, i64::MAX]);
}

#[test]
fn a_later_window_takes_what_is_left_in_a_global_one() {
    let job = Job::new();
    let times = job.read([source::collection([1, 2, 95])], ascending());
    let counts = times.key_by(|&time| time > 50).window(Global).aggregate(Count);
    let tens = counts.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count).collect();
    finish(job);
    let window = Window { start: 90, end: 100 };
    assert_eq!(tens.take(), [Windowed { key: (), window, value: 2, firing: Firing::OnTime }]);
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn triggers_on_windows_in_time(
        restarts in restarts(), feed in feed(DISORDER), windows in in_time(),
        firings in prop_oneof![1 => usual(), 4 => triggered()],
    ) {
        Windowing { windows, firings, as_changes: false }.check(&restarts, &feed);
    }

    #[test]
    fn global_windows(
        restarts in restarts(), feed in feed(DISORDER), windows in global(),
        firings in prop_oneof![1 => usual(), 4 => triggered()],
    ) {
        Windowing { windows, firings, as_changes: false }.check(&restarts, &feed);
    }

    /// The model of triggers stays away from the limits, so this compares with that of plain windows.
    #[test]
    fn triggers_and_changes_at_the_ends_of_time(
        setup in setup(), mut feed in feed(DISORDER), shape in shape(), lateness in lateness(), high: bool,
    ) {
        for event in feed.partitions.iter_mut().flatten() {
            event.time = if high { i64::MAX - 60 } else { i64::MIN }.saturating_add(event.time);
        }
        // On this clock no time is suspect.
        let job = setup.job().clock(ManualClock::at(i64::MAX));
        let windows = setup.read(&job, &feed).key_by(|event| event.key).window(shape.windows());
        let windows = windows.allowed_lateness(millis(lateness)).trigger(ByRules(Rules::usual(None)));
        let changes = windows.aggregate_as_changes(Contents::of(Event::clone, |events| events)).collect();
        finish(job);
        let inserted = changes.take().into_iter().filter(|it| it.weight() > 0).map(Change::into_row);
        let expected = model::windows(&feed.run(), shape, lateness).results;
        prop_assert_eq!(sorted(inserted.map(row)), sorted(expected.records().cloned().map(row)));
    }

    /// A count window over all keys shows any difference in the order of the results.
    #[test]
    fn a_later_stage_gets_the_results_in_one_order(
        both in [restarts(), restarts()], feed in feed(DISORDER),
        (windows, as_changes) in prop_oneof![3 => (in_time(), any::<bool>()), 1 => (global(), Just(false))],
        firings in prop_oneof![usual(), triggered()], in_time_order in prop::bool::weighted(0.3),
    ) {
        let [one, other] = both.map(|restarts| {
            let lists = Ledger::default();
            across_restarts(&restarts, [&feed], |[events]| {
                let keyed = if in_time_order { keyed(events).in_time_order() } else { keyed(events) };
                let (results, _) = Windowing { windows, firings, as_changes }.engine(keyed);
                let threes = results.key_by(|_| ()).window(Counted::of(3));
                threes.aggregate(Contents::of(Change::clone, |rows| rows)).sink(lists.clone());
            });
            lists.rows()
        });
        prop_assert_eq!(one, other);
    }
}
