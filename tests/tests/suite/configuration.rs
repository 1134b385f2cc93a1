//! A job that makes no sense is refused with a typed error, before any source is polled.

use std::time::Duration;

use weirline::{
    BoxError, ConfigError, Count, Counted, Error, Job, Sessions, Sliding, Source, Stream, Tumbling,
    Watermarks, limits, millis, secs,
    source::{self, Batch, Flow},
    window::Windows,
};

struct Unread;

impl Source for Unread {
    type Record = i64;

    fn poll(&mut self, _: &mut Batch<'_, i64>) -> Result<Flow, BoxError> {
        Err("the job started".into())
    }
}

fn ascending() -> Watermarks<i64> {
    Watermarks::ascending(|&time| time)
}

#[track_caller]
fn refusal(job: Job, watermarks: Watermarks<i64>, build: impl FnOnce(Stream<i64>)) -> ConfigError {
    build(job.read([Unread], watermarks));
    match job.spawn() {
        Err(Error::Config(error)) => error,
        other => panic!("not refused: {:?}", other.map(|job| job.join().map(drop))),
    }
}

fn count(windows: impl Windows) -> impl FnOnce(Stream<i64>) {
    |times| times.key_by(|_| ()).window(windows).aggregate(Count).for_each(drop)
}

#[track_caller]
fn of_stream(build: impl FnOnce(Stream<i64>)) -> ConfigError {
    refusal(Job::new(), ascending(), build)
}

#[test]
fn settings_of_zero_or_past_a_limit() {
    let of = |job| refusal(job, ascending(), count(Tumbling::of(secs(1)))).to_string();
    assert_eq!(of(Job::new().workers(0)), "the number of workers must be greater than zero");
    assert_eq!(
        of(Job::new().source_threads(0)),
        "the number of source threads must be greater than zero"
    );
    assert_eq!(of(Job::new().batch_size(0)), "the batch size must be greater than zero");
    assert_eq!(
        of(Job::new().channel_capacity(0)),
        "the channel capacity must be greater than zero"
    );
    assert_eq!(
        of(Job::new().workers(1025)),
        "the number of workers is 1025, and the limit is 1024"
    );
    assert!(of(Job::new().batch_size(usize::MAX)).starts_with("the batch size is"));
    assert!(of(Job::new().channel_capacity(usize::MAX)).starts_with("the channel capacity is"));
    assert!(of(Job::new().flush_interval(Duration::MAX)).starts_with("the flush interval"));
}

#[test]
fn endless_partitions() {
    let job = Job::new();
    job.read(std::iter::repeat_with(|| Unread), ascending()).for_each(drop);
    let Err(Error::Config(ConfigError::PastLimit { limit, .. })) = job.run() else { panic!() };
    assert_eq!(limit, limits::MAX_PARTITIONS);
}

#[test]
fn windows_that_are_empty_fractional_or_overlap_too_much() {
    let (zero, fraction) = (Duration::ZERO, Duration::from_micros(1500));
    assert_eq!(of_stream(count(Tumbling::of(zero))), ConfigError::Zero("the window size"));
    assert_eq!(of_stream(count(Sliding::of(zero, secs(1)))), ConfigError::Zero("the window size"));
    assert_eq!(of_stream(count(Sliding::of(secs(1), zero))), ConfigError::Zero("the window slide"));
    assert_eq!(of_stream(count(Sessions::with_gap(zero))), ConfigError::Zero("the session gap"));
    assert_eq!(of_stream(count(Counted::of(0))), ConfigError::Zero("the window size"));
    assert!(matches!(of_stream(count(Counted::of(3).every(0))), ConfigError::Zero(_)));
    assert!(matches!(of_stream(count(Counted::of(3).every(4))), ConfigError::PastLimit { .. }));
    for size in [fraction, Duration::MAX] {
        let expected = ConfigError::NotMilliseconds("the window size", size);
        assert_eq!(of_stream(count(Tumbling::of(size))), expected);
    }
    let overlap = of_stream(count(Sliding::of(millis(limits::MAX_OVERLAP + 1), millis(1))));
    assert!(matches!(overlap, ConfigError::PastLimit { limit: limits::MAX_OVERLAP, .. }));
}

#[test]
fn window_options_that_cannot_be_met() {
    let seconds = |times: Stream<i64>| times.key_by(|_| ()).window(Tumbling::of(secs(1)));
    let error = of_stream(|t| _ = seconds(t).fire_early_after(0).aggregate(Count));
    assert_eq!(error, ConfigError::Zero("the count for early firing"));
    let error = of_stream(|t| _ = seconds(t).fire_early_every(Duration::ZERO).aggregate(Count));
    assert_eq!(error, ConfigError::Zero("the interval of early firing"));
    let error = of_stream(|t| _ = seconds(t).allowed_lateness(Duration::MAX).aggregate(Count));
    assert_eq!(error, ConfigError::NotMilliseconds("allowed lateness", Duration::MAX));
    let error = of_stream(|times| {
        _ = times.key_by(|_| ()).window(Counted::of(3)).allowed_lateness(secs(1)).aggregate(Count);
    });
    assert!(error.to_string().starts_with("count windows have neither"));
    let error = of_stream(|times| {
        let windows = times.key_by(|_| ()).in_time_order().window(Tumbling::of(secs(1)));
        _ = windows.in_processing_time().aggregate(Count);
    });
    assert!(error.to_string().starts_with("processing time has no order"));
}

#[test]
fn watermarks_that_cannot_be_made() {
    let of = |watermarks| refusal(Job::new(), watermarks, |times| times.for_each(drop));
    assert!(matches!(of(ascending().periodic(Duration::ZERO, 1)), ConfigError::Zero(_)));
    assert!(matches!(of(ascending().periodic(secs(1), 0)), ConfigError::Zero(_)));
    assert_eq!(of(ascending().idle_after(Duration::ZERO)), ConfigError::Zero("the idle timeout"));
    assert!(matches!(of(ascending().max_drift(Duration::MAX)), ConfigError::NotMilliseconds(..)));
    for share in [0.0, 1.5, -1.0, f64::NAN] {
        let error = of(Watermarks::adaptive(|&time| time, share, secs(1)));
        assert!(error.to_string().starts_with("the share on time must be"));
    }
}

#[test]
fn streams_that_cannot_be_put_together() {
    let error = of_stream(|times| {
        let ((left, right), (lower, upper)) = (times.fork(), (3, 2));
        _ = left
            .key_by(|_| ())
            .connect(right.key_by(|_| ()))
            .interval_join(lower..=upper, |_, _| ());
    });
    assert_eq!(error.to_string(), "the join's interval 3..=2 is empty");
    let error = of_stream(|times| _ = times.union(Job::new().read([Unread], ascending())));
    assert_eq!(error.to_string(), "streams of two jobs cannot meet");
    let error = of_stream(|times| _ = times.named("twin").map(|time| time).named("twin"));
    assert_eq!(error.to_string(), "two operators are named `twin`");
}

#[test]
fn a_late_output_that_is_taken_twice_or_would_stay_empty() {
    let error = of_stream(|times| {
        let mut keyed = times.key_by(|_| ());
        keyed.late().for_each(drop);
        let mut windows = keyed.window(Tumbling::of(secs(1)));
        windows.late().for_each(drop);
        windows.aggregate(Count).for_each(drop);
    });
    assert!(error.to_string().contains("take it once"));
    let error = of_stream(|times| {
        let (left, right) = times.fork();
        let mut left = left.key_by(|_| ());
        left.late().for_each(drop);
        _ = left.connect(right.key_by(|_| ())).interval_join(0..=1, |_, _| ());
    });
    assert!(error.to_string().contains("after `connect`"));
}

#[test]
fn a_job_describes_its_graph_and_names_stay_text() {
    let job = Job::new();
    let times =
        || job.read([[1], [2]].map(source::collection), Watermarks::ascending(|&t: &i64| t));
    let both = times().union(times().named("a \"b\" \\N &lt;\nc"));
    let mut windows = both.key_by(|_| ()).window(Tumbling::of(millis(10)));
    windows.late().in_read_order().for_each(drop);
    windows.aggregate(Count).named("counts").for_each(drop);
    let (text, dot) = (job.graph().to_string(), job.graph().to_dot());
    assert!(text.starts_with("source-0: 2 partitions\n"), "{text}");
    assert!(text.contains("late-0 <- counts\nread-order-0 <- late-0 (gathered)"), "{text}");
    assert!(dot.contains(r#"1 [label="a \"b\" \\N &amp;lt;\nc\n2 partitions"];"#), "{dot}");
    assert_eq!(dot.matches("->").count(), 7);
    job.run().unwrap();
}
