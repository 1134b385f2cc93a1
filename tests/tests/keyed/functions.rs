//! Keyed functions.

use proptest::{option, prelude::*};
use weirline::{
    ConfigError, Context, Count, Durable, Error, Job, KeyedFunction, NO_WATERMARK, Stream, Timer,
    Tumbling, Watermarks, millis, secs, source,
};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, restarts},
    finish,
    model::{self, Action, Call, Event, Feed, Stage},
    restart::Ledger,
};

use crate::outputs::{by_key, note_order, sorted};

/// Mixes all that it sees into the key's state, so that any other order shows. Its timers are ahead,
/// behind and at the watermark, and set further ones.
fn react(key: u8, call: Call, time: i64, state: &mut Option<i64>, watermark: i64) -> Vec<Action> {
    let seen = match call {
        Call::Record(event) => event.value,
        Call::Timer(_) => 1,
        Call::Expiry(_) => 2,
        Call::End => 3,
    };
    let value = (state.unwrap_or(7) * 31 + seen + time + watermark % 1009).rem_euclid(100_003);
    *state = (value % 7 != 0).then_some(value);
    // A chain of timers has to get on, so only one time in ten can lead to an earlier one.
    let at = match call {
        Call::Timer(_) if time % 10 == 0 => time - 1,
        Call::Timer(_) => time + 2 + value / 8 % 9,
        _ => time - 2 + value / 8 % 12,
    };
    let emit = Action::Emit(Event { key, time, value });
    match (call, value % 8) {
        (Call::Record(_), 0..3) | (Call::Timer(_), 0) => vec![emit, Action::Set(at)],
        (Call::Record(_), 3) | (Call::Timer(_), 1) => vec![Action::Reset(at), emit],
        (Call::Record(_) | Call::Timer(_), 4) => vec![Action::Cancel(at), emit],
        (_, 5) => vec![emit, Action::Emit(Event { key, time: at, value: -value })],
        _ => vec![emit],
    }
}

struct Reacting;

impl Reacting {
    fn call(call: Call, state: &mut Option<i64>, cx: &mut Context<u8, Event>) {
        for action in react(*cx.key(), call, cx.time(), state, cx.watermark()) {
            match action {
                Action::Emit(event) => cx.emit_at(event.time, event),
                Action::Set(time) => cx.set_timer(Timer::Event(time)),
                Action::Cancel(time) => cx.cancel_timer(Timer::Event(time)),
                Action::Reset(time) => cx.reset_timer(Timer::Event(time)),
            }
        }
    }
}

impl KeyedFunction<u8, Event> for Reacting {
    type State = i64;
    type Output = Event;

    fn on_record(&self, event: Event, state: &mut Option<i64>, cx: &mut Context<u8, Event>) {
        Self::call(Call::Record(event), state, cx);
    }

    fn on_timer(&self, _: Timer, state: &mut Option<i64>, cx: &mut Context<u8, Event>) {
        Self::call(Call::Timer(cx.time()), state, cx);
    }

    fn on_expiry(&self, state: i64, cx: &mut Context<u8, Event>) {
        Self::call(Call::Expiry(cx.time()), &mut Some(state), cx);
    }

    fn on_end(&self, state: &mut Option<i64>, cx: &mut Context<u8, Event>) {
        Self::call(Call::End, state, cx);
    }
}

#[derive(Clone, Copy, Debug)]
struct Options {
    in_time_order: bool,
    time_to_live: Option<i64>,
}

fn options() -> impl Strategy<Value = Options> {
    (prop::bool::weighted(0.3), option::of(1..25_i64))
        .prop_map(|(in_time_order, time_to_live)| Options { in_time_order, time_to_live })
}

impl Options {
    fn engine(self, events: Stream<Event, Durable>) -> Stream<Event, Durable> {
        let mut keyed = events.key_by(|event| event.key);
        if self.in_time_order {
            keyed = keyed.in_time_order();
        }
        if let Some(time_to_live) = self.time_to_live {
            keyed = keyed.time_to_live(millis(time_to_live as u64));
        }
        keyed.process(Reacting)
    }

    fn model(self, feed: &Feed) -> Stage<Event> {
        let run = feed.run();
        let last_time = run.records().map(|event| event.time).max().unwrap_or(NO_WATERMARK);
        if !self.in_time_order {
            return model::function(&run, self.time_to_live, last_time, react);
        }
        let Stage { results, late, .. } = model::in_time_order(&run, |event| event);
        Stage { late, ..model::function(&results, self.time_to_live, last_time, react) }
    }
}

proptest! {
    #![proptest_config(cases(96))]

    #[test]
    fn each_key_sees_its_records_and_timers_in_canonical_order(
        feed in feed(40), options in options(), restarts in restarts(),
    ) {
        let results = Ledger::default();
        let report = across_restarts(&restarts, [&feed], |[events]| {
            options.engine(events).sink(results.clone());
        });
        let expected = options.model(&feed);
        prop_assert_eq!(by_key(results.rows()), by_key(expected.results.records().copied()));
        prop_assert_eq!(report.late(), expected.late.len() as u64);
    }

    #[test]
    fn a_later_function_sees_the_results_of_all_keys_in_one_order(
        feed in feed(40), options in options(), runs in [restarts(), restarts()],
    ) {
        let [one, other] = runs.map(|restarts| {
            let seen = Ledger::default();
            across_restarts(&restarts, [&feed], |[events]| note_order(options.engine(events), &seen));
            seen.rows()
        });
        prop_assert_eq!(&one, &other);
        prop_assert_eq!(sorted(one), sorted(options.model(&feed).results.records().copied()));
    }

    #[test]
    fn a_later_function_sees_each_keys_results_in_the_order_they_were_made(
        feed in feed(40), restarts in restarts(), stages in 1..3,
    ) {
        let seen = Ledger::default();
        across_restarts(&restarts, [&feed], |[mut events]| {
            for _ in 0..stages {
                let keyed = events.key_by(|event| event.key % 2).in_time_order();
                events = keyed.process_with(|event: Event, count: &mut Option<i64>, cx| {
                    let value = *count.insert(count.map_or(0, |count| count + 1));
                    cx.emit(Event { key: *cx.key(), value, ..event });
                });
            }
            note_order(events, &seen);
        });
        for events in by_key(seen.rows()).into_values() {
            prop_assert!(events.iter().map(|event| event.value).eq(0..events.len() as i64));
        }
    }

    #[test]
    fn a_later_function_sees_the_results_of_windows_in_one_order(
        feed in feed(40), runs in [restarts(), restarts()],
    ) {
        let [one, other] = runs.map(|restarts| {
            let seen = Ledger::default();
            across_restarts(&restarts, [&feed], |[events]| {
                let windows = events.key_by(|event| event.key).window(Tumbling::of(millis(7)));
                let counts = windows.allowed_lateness(millis(9)).aggregate(Count);
                let events = counts.map(|it| Event { key: it.key, time: it.window.end, value: it.value as i64 });
                note_order(events, &seen);
            });
            seen.rows()
        });
        prop_assert_eq!(one, other);
    }
}

/// Emits the time of a key's last record, once none has followed it for 3 ms.
struct Silence;

impl KeyedFunction<i64, i64> for Silence {
    type State = ();
    type Output = i64;

    fn on_record(&self, time: i64, _: &mut Option<()>, cx: &mut Context<i64, i64>) {
        cx.reset_timer(Timer::Event(time + 3));
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<i64, i64>) {
        cx.emit(cx.time() - 3);
    }
}

#[test]
fn records_do_not_overtake_timers_in_a_long_sorted_partition() {
    let job = Job::new();
    let times = job.read([source::collection(0..200_000)], Watermarks::ascending(|&time| time));
    let silences = times.key_by(|time| time % 10).process(Silence).collect();
    finish(job);
    assert!(sorted(silences.take()).into_iter().eq(0..200_000));
}

#[test]
fn a_time_to_live_must_be_above_zero_and_on_an_operator_that_has_one() {
    let refusal = |describe: fn(Stream<i64>)| {
        let job = Job::new();
        describe(job.read([source::collection([1])], Watermarks::ascending(|&time| time)));
        let Err(Error::Config(error)) = job.run() else { panic!("the job ran") };
        error
    };
    let zero = refusal(|times| {
        times.key_by(|&t| t).time_to_live(millis(0)).process(Silence).for_each(drop)
    });
    assert_eq!(zero, ConfigError::Zero("the time to live"));
    let unused = refusal(|times| {
        times.key_by(|_| ()).time_to_live(secs(1)).rolling(secs(1), Count).for_each(drop);
    });
    assert!(
        unused.to_string().starts_with("a time to live does not apply to a rolling"),
        "{unused}"
    );
}
