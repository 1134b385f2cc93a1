//! Settings that make no sense are refused before any thread starts.

use std::time::Duration;

use weirline::{
    Action, ConfigError, Count, Counted, Error, Global, Job, KeyedStream, Sessions, Stream,
    Trigger, TriggerContext, Tumbling, millis, source,
};
use weirline_tests::restart::ascending;

struct Never;

impl Trigger<i64> for Never {
    type State = ();

    fn on_record(&self, _: &i64, _: &mut Option<()>, _: &mut TriggerContext) -> Action {
        Action::Continue
    }

    fn merge(&self, _: &mut (), _: ()) {}
}

type Keyed = KeyedStream<i64, fn(&i64)>;

fn refusal<T: Send + 'static>(describe: impl FnOnce(Keyed) -> Stream<T>) -> ConfigError {
    let job = Job::new();
    describe(job.read([source::collection([1])], ascending()).key_by(|_| ())).for_each(drop);
    match job.spawn() {
        Err(Error::Config(error)) => error,
        other => panic!("not refused: {other:?}"),
    }
}

#[track_caller]
fn assert_invalid(error: ConfigError, words: &str) {
    assert!(matches!(&error, ConfigError::Invalid(text) if text.contains(words)), "{error:?}");
}

fn ten() -> Tumbling {
    Tumbling::of(millis(10))
}

#[test]
fn settings_of_zero() {
    let zero = Duration::ZERO;
    let error = refusal(|it| it.time_to_live(zero).window(Counted::of(2)).aggregate(Count));
    assert_eq!(error, ConfigError::Zero("the time to live"));
    let error = refusal(|it| it.window(Sessions::with_gap(zero)).trigger(Never).aggregate(Count));
    assert_eq!(error, ConfigError::Zero("the session gap"));
    let error = refusal(|it| it.window(Tumbling::of(zero)).aggregate_as_changes(Count));
    assert_eq!(error, ConfigError::Zero("the window size"));
    let error = refusal(|it| it.window(Global).fire_early_after(0).aggregate(Count));
    assert_eq!(error, ConfigError::Zero("the count for early firing"));
}

#[test]
fn settings_that_do_not_go_together() {
    let error = refusal(|it| it.time_to_live(millis(5)).window(ten()).aggregate(Count));
    assert_invalid(error, "a time to live does not apply");
    let error = refusal(|it| it.window(ten()).fire_early_after(2).trigger(Never).aggregate(Count));
    assert_invalid(error, "no early firing");
    let error = refusal(|it| it.window(Counted::of(2)).trigger(Never).aggregate(Count));
    assert_invalid(error, "no trigger");
    assert_invalid(
        refusal(|it| it.window(Counted::of(2)).aggregate_as_changes(Count)),
        "no changes",
    );
    assert_invalid(refusal(|it| it.window(Global).aggregate_as_changes(Count)), "no changes");
    let error = refusal(|it| it.window(Global).allowed_lateness(millis(1)).aggregate(Count));
    assert_invalid(error, "no allowed lateness");
}
