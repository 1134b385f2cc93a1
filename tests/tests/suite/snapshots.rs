//! Every operator gives the same output when it is saved and restored between any two steps.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use proptest::{collection::vec, prelude::*};
use serde::{Serialize, de::DeserializeOwned};
use weirline::{
    ConfigError, Contents, Context, Counted, Firing, KeyedFunction, Max, Min, Timer, Window,
    Windowed, millis,
};
use weirline_operators::{
    BoxOperator, InResultOrder, InTimeOrder, InputState, Item, Place, Placed, Task,
    process::Process,
    window::{MakeOperator, WindowOptions},
};
use weirline_script::{Action, Effects, Player, Record, Step};
use weirline_tests::{
    arbitrary::{cases, lateness, shape},
    model::{self, Event, Feed, Promise, Shape},
};

const INPUTS: usize = 2;

/// Records around a rising time, watermarks behind it and idleness, then each input's end.
fn script() -> impl Strategy<Value = Vec<Step>> {
    vec((0..INPUTS, 0..12_u8, 0..3_i64, 0..25_i64, 0..3_u8), 0..120).prop_map(|rows| {
        let mut now = -20;
        let step = |((input, kind, passed, behind, key), value): ((_, _, i64, i64, u8), i64)| {
            now += passed;
            let action = match kind {
                0 => Action::Idle(true),
                1..4 => Action::Watermark(now - behind / 2),
                _ => Action::Record(Record(key.to_string(), now - behind, value * 37 % 101)),
            };
            Step { input, action }
        };
        let ends = (0..INPUTS).map(|input| Step { input, action: Action::End(true) });
        rows.into_iter().zip(0..).map(step).chain(ends).collect()
    })
}

/// Plays the steps to two tasks, and restarts one of them before each. With `stamped`, records
/// carry their input's watermark, so that stragglers are held. The clock counts the steps.
fn survives<S: Serialize + DeserializeOwned, O: Debug>(
    steps: &[Step],
    stamped: bool,
    operator: impl Fn() -> Result<BoxOperator<String, Record, S, O>, ConfigError> + Clone + 'static,
) {
    let player = || Player::new(INPUTS, |_, record| record, operator.clone()).unwrap();
    let (mut plain, mut restarted) = (player(), player());
    for (step, sequence) in steps.iter().zip(0..) {
        restarted.restart().unwrap();
        let [expected, got] = [&mut plain, &mut restarted].map(|player| {
            let mut ticked = Effects::default();
            player.task.tick(sequence as i64, &mut ticked);
            let (frontier, state) = player.task.aligner().inputs()[step.input];
            let mut effects = Effects::default();
            match &step.action {
                Action::Record(record) if stamped && state == InputState::Active => {
                    let place = Place { partition: step.input as u32, sequence, ..frontier };
                    let item =
                        Item { key: record.0.clone(), time: record.1, record: record.clone() };
                    player.task.placed(&mut Placed::from_iter([(place, item)]), &mut effects);
                    player.task.progress(step.input, frontier, state, &mut effects);
                }
                _ => effects = player.play(step).unwrap(),
            }
            // Keys fire in no particular order.
            let results = ticked.results.iter().chain(&effects.results);
            let mut results = Vec::from_iter(results.map(|result| format!("{result:?}")));
            results.sort();
            (results, effects.late, player.task.watermark(), player.task.held())
        });
        assert_eq!(got, expected, "at step {sequence}");
    }
}

/// Echoes each record with all before it, and sets and cancels timers of both kinds.
struct Diary;

impl KeyedFunction<String, Record> for Diary {
    type State = Vec<i64>;
    type Output = (String, Option<Timer>, i64, Option<Vec<i64>>);

    fn on_record(
        &self,
        Record(key, time, value): Record,
        seen: &mut Option<Vec<i64>>,
        cx: &mut Context<String, Self::Output>,
    ) {
        seen.get_or_insert_default().push(value);
        match value % 4 {
            0 => cx.set_timer(Timer::Processing(cx.now() + 5)),
            1 => cx.cancel_timer(Timer::Event(time + 7)),
            _ => cx.set_timer(Timer::Event(time + 7)),
        }
        cx.emit((key, None, cx.watermark(), seen.clone()));
    }

    fn on_timer(
        &self,
        timer: Timer,
        seen: &mut Option<Vec<i64>>,
        cx: &mut Context<String, Self::Output>,
    ) {
        cx.emit((cx.key().clone(), Some(timer), cx.watermark(), seen.take()));
    }
}

fn value(record: &Record) -> i64 {
    record.2
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn windows_with_lateness_early_firing_and_time_order(
        steps in script(), stamped: bool, shape in shape(), lateness in lateness(),
        early_records in proptest::option::of(1..4_u64), in_time_order: bool,
    ) {
        let allowed_lateness = millis(lateness);
        let options = WindowOptions { allowed_lateness, early_records, in_time_order, ..WindowOptions::default() };
        let (extremes, same) = (Arc::new((Min::of(value), Max::of(value))), options.clone());
        survives(&steps, stamped, move || shape.windows().operator(Arc::clone(&extremes), &same));
        let contents = Arc::new(Contents::of(value, |values| values));
        survives(&steps, stamped, move || shape.windows().operator(Arc::clone(&contents), &options));
    }

    #[test]
    fn count_windows(
        steps in script(), stamped: bool, size in 1..8_u64, slide in 1..8_u64, in_time_order: bool,
    ) {
        let options = WindowOptions { in_time_order, ..WindowOptions::default() };
        let windows = Counted::of(size).every(slide.min(size));
        let contents = Arc::new(Contents::of(value, |values| values));
        survives(&steps, stamped, move || windows.operator(Arc::clone(&contents), &options));
    }

    #[test]
    fn keyed_functions_and_their_timers(steps in script(), stamped: bool, in_time_order: bool) {
        survives(&steps, stamped, move || {
            let diary = Process::new(Arc::new(Diary), Some(Clone::clone));
            let process: BoxOperator<_, _, _, _> = Box::new(diary);
            Ok(if in_time_order { Box::new(InTimeOrder::new(process)) } else { process })
        });
    }
}

#[test]
fn an_early_result_that_was_owed_comes_after_a_restart() {
    let options = WindowOptions { early_interval: Some(millis(100)), ..WindowOptions::default() };
    let windows = Shape::Tumbling { size: 10, offset: 0 }.windows();
    let operator = move || windows.operator(Arc::new(Max::of(value)), &options);
    let mut player = Player::new(1, |_, record| record, operator).unwrap();
    let mut effects = Effects::default();
    player.task.tick(0, &mut effects);
    player.play(&Step { input: 0, action: Action::Record(Record("a".into(), 1, 7)) }).unwrap();
    for now in [100, 200] {
        player.restart().unwrap();
        player.task.tick(now, &mut effects);
    }
    let results = Vec::from_iter(effects.results.iter().map(|r| (r.value, r.firing)));
    assert_eq!(results, [(7, Firing::Early)]);
}

#[test]
fn results_that_wait_for_their_order_keep_it() {
    let task = || Task::new(Box::new(InResultOrder::default()), 1);
    let result = |key: u8, end| Windowed {
        key,
        window: Window { start: 0, end },
        value: (),
        firing: Firing::OnTime,
    };
    let (mut current, mut effects) = (task(), Effects::default());
    for record in [result(2, 20), result(3, 10), result(1, 20), result(0, 10)] {
        let item = Item { key: (), time: record.window.end - 1, record };
        current.records(&mut vec![item], &mut effects);
        let bytes = weirline::Bookmark::of(&current.save(Clone::clone)).unwrap();
        current = task();
        assert!(current.restore(5, bytes.read::<Vec<_>>().unwrap(), &mut effects));
    }
    current.progress(0, Place::at(20), InputState::Active, &mut effects);
    assert_eq!(effects.results, [result(0, 10), result(3, 10), result(1, 20), result(2, 20)]);
}

/// Small cases never spread a long batch over large panes.
#[test]
fn large_panes_with_stragglers_and_a_restart_give_the_results_of_the_model() {
    const KEYS: i64 = 15_000;
    let event = |n: i64| {
        let mixed = (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16) as i64;
        let (key, behind) = (mixed % KEYS, (mixed >> 24) % if n % 16 == 0 { 55 } else { 26 });
        Event { key: (key / 100) as u8, time: n / 1500 - behind, value: n * KEYS + key }
    };
    let (events, promise) =
        (Vec::from_iter((0..135_000).map(event)), Promise { bound: 25, every: 1 });
    // The model follows one key in a hundred.
    let followed = |value: i64| value % 100 == 0;
    let feed = Feed { partitions: vec![events.clone()], promise };
    let sample = feed.run().flat_map(|&event| followed(event.value).then_some(event));
    let (sessions, tumbling) =
        (Shape::Sessions { gap: 10 }, Shape::Tumbling { size: 3, offset: 1 });
    for (shape, lateness) in [(sessions, 0), (sessions, 9), (tumbling, 0)] {
        let options = WindowOptions { allowed_lateness: millis(lateness), ..Default::default() };
        let contents = Arc::new(Contents::of(value, BTreeSet::from_iter));
        let operator = move || shape.windows().operator(Arc::clone(&contents), &options);
        let mut player = Player::new(1, |_, record| record, operator).unwrap();
        let (mut effects, mut next) = (Effects::default(), Place::FIRST);
        for batch in events.chunks(5000) {
            let mut ahead = Vec::new();
            for event @ &Event { time, value, .. } in batch {
                let key = (value % KEYS).to_string();
                let item = Item { record: Record(key.clone(), time, value), key, time };
                if time > next.stamp {
                    ahead.push(item);
                } else {
                    player.task.placed(&mut Placed::from_iter([(next, item)]), &mut effects);
                }
                next.stamp = next.stamp.max(promise.after(event).unwrap());
                next.sequence += 1;
            }
            player.task.records(&mut ahead, &mut effects);
            if next.sequence == 100_000 {
                player.restart().unwrap();
            }
            player.task.progress(0, next, InputState::Active, &mut effects);
        }
        player.task.progress(0, next, InputState::Ended, &mut effects);

        let expected = model::windows(&sample, shape, lateness);
        let values = |events: &[Event]| BTreeSet::from_iter(events.iter().map(|e| e.value));
        let rows = expected.results.records().map(|r| (r.window, r.firing, values(&r.value)));
        let got = effects.results.into_iter().filter(|r| followed(r.key.parse().unwrap()));
        let (mut got, mut rows) =
            (Vec::from_iter(got.map(|r| (r.window, r.firing, r.value))), Vec::from_iter(rows));
        got.sort();
        rows.sort();
        assert_eq!(got, rows, "{shape:?}, lateness {lateness}");
        let late = effects.late.iter().map(value).filter(|&value| followed(value));
        assert!(late.eq(expected.late.iter().map(|late| late.record.value)));
    }
}
