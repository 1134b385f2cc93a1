//! Every operator gives the same output when it is saved and restored between any two steps.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use proptest::{collection::vec, prelude::*};
use serde::{Serialize, de::DeserializeOwned};
use weirline::{
    ConfigError, Contents, Context, Counted, Firing, KeyedFunction, Max, Min, Timer, Window,
    Windowed, millis,
    operators::{
        BoxOperator, InResultOrder, InTimeOrder, InputState, Item, Place, Task, process::Process,
    },
    window::{WindowOptions, Windows},
};
use weirline_script::{Action, Effects, Player, Record, Step};
use weirline_tests::{
    arbitrary::{cases, lateness, shape},
    model::Shape,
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
                    player.task.placed(place, item, &mut effects);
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
        let options = WindowOptions { allowed_lateness, early_records, in_time_order, early_interval: None };
        let (extremes, same) = (Arc::new((Min::of(value), Max::of(value))), options.clone());
        survives(&steps, stamped, move || shape.operator(Arc::clone(&extremes), &same));
        let contents = Arc::new(Contents::of(value, |values| values));
        survives(&steps, stamped, move || shape.operator(Arc::clone(&contents), &options));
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
            let process: BoxOperator<_, _, _, _> = Box::new(Process::new(Arc::new(Diary)));
            Ok(if in_time_order { Box::new(InTimeOrder::new(process)) } else { process })
        });
    }
}

#[test]
fn an_early_result_that_was_owed_comes_after_a_restart() {
    let options = WindowOptions { early_interval: Some(millis(100)), ..WindowOptions::default() };
    let windows = Shape::Tumbling { size: 10, offset: 0 };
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

#[test]
fn sessions_of_so_many_keys_that_records_wait_to_be_folded() {
    let play = |restarts| {
        let (windows, options) = (Shape::Sessions { gap: 10 }, WindowOptions::default());
        let operator = move || windows.operator(Arc::new(Max::of(value)), &options);
        let mut player = Player::new(1, |_, record| record, operator).unwrap();
        let mut effects = Effects::default();
        for round in 0..4 {
            let item = |n: i64| {
                let (key, time) = (n.to_string(), 10 * round + 1 + n * (round + 1) % 9);
                Item { record: Record(key.clone(), time, n ^ round), key, time }
            };
            player.task.records(&mut (0..20_000).map(item).collect(), &mut effects);
            if restarts && round == 2 {
                player.restart().unwrap();
            }
            let state = if round < 3 { InputState::Active } else { InputState::Ended };
            player.task.progress(0, Place::at(10 * round + 10), state, &mut effects);
        }
        BTreeSet::from_iter(effects.results.into_iter().map(|r| (r.key, r.window, r.value)))
    };
    let plain = play(false);
    assert!(plain.len() > 20_000 && plain == play(true));
}
