//! Calendar days, count windows, early firing and the built-in aggregates.

use weirline::{
    AllTime, AnyWindows, Calendar, Contents, Count, Counted, Days, Error, Firing, Job, Max, Mean,
    Min, Sessions, Sliding, Stream, Sum, Tumbling, Watermarks, Windowed, millis,
    sink::Collected,
    source,
    window::{TimeZone, Windows},
};
use weirline_tests::{eventually, finish, join};

use crate::notes::{
    Note::{self, At, Mark},
    frozen, hold, marks, reach, send,
};

const HOUR: i64 = 3_600_000;

fn read(job: &Job, times: impl IntoIterator<Item = i64>) -> Stream<i64> {
    job.read([source::collection(Vec::from_iter(times))], Watermarks::at_end(|&time| time))
}

fn rows<K: Send + 'static, V: Send + 'static>(
    results: Stream<Windowed<K, V>>,
) -> Collected<(i64, i64, V, Firing)> {
    results.map(|r| (r.window.start, r.window.end, r.value, r.firing)).collect()
}

/// The start and length in hours, and the count, of each day, given a record every half hour.
fn days(zone: &str, midnight: i64, half_hours: i64) -> Vec<(i64, i64, u64)> {
    let (job, zone) = (Job::new(), TimeZone::posix(zone).unwrap());
    let times = source::collection((0..half_hours).map(move |n| midnight + n * HOUR / 2));
    let times = job.read([times], Watermarks::ascending(|&time| time));
    let days = rows(times.key_by(|_| ()).window(Days::in_zone(zone)).aggregate(Count));
    assert_eq!(finish(job).late(), 0);
    let row = |(start, end, count, _)| ((start - midnight) / HOUR, (end - start) / HOUR, count);
    days.take().into_iter().map(row).collect()
}

#[test]
fn days_last_23_and_25_hours_when_clocks_change() {
    let new_york = "EST5EDT,M3.2.0,M11.1.0";
    // From the midnights of 9 March and 2 November 2024.
    assert_eq!(days(new_york, 1_709_960_400_000, 96), [(0, 24, 48), (24, 23, 46), (47, 24, 2)]);
    assert_eq!(days(new_york, 1_730_520_000_000, 99), [(0, 24, 48), (24, 25, 50), (49, 24, 1)]);
}

#[test]
fn a_day_whose_midnight_is_skipped_or_repeated_is_still_one_day() {
    let havana = "CST5CDT,M3.2.0/0,M11.1.0/1";
    assert_eq!(days(havana, 1_709_960_400_000, 96), [(0, 24, 48), (24, 23, 46), (47, 24, 2)]);
    assert_eq!(days(havana, 1_730_520_000_000, 99), [(0, 24, 48), (24, 25, 50), (49, 24, 1)]);
}

#[test]
fn days_cover_all_times() {
    let (job, times) = (Job::new(), [i64::MIN, -1, 0, i64::MAX]);
    let windows = read(&job, times).key_by(|_| ()).window(Days::in_zone(TimeZone::UTC));
    let days = rows(windows.aggregate(Count));
    finish(job);
    let days = days.take();
    assert_eq!(
        (days[0].0, days[1].0, days[2].1, days[3].1),
        (i64::MIN, -24 * HOUR, 24 * HOUR, i64::MAX)
    );
    assert!(days.iter().all(|day| day.2 == 1));
}

#[test]
fn count_windows_fire_when_full_and_as_partial_at_the_end() {
    let counted = |windows| {
        let job = Job::new();
        let keyed = read(&job, [5, 3, 8, 1, 9]).key_by(|_| ());
        let results = rows(keyed.window(windows).apply(|times| times));
        finish(job);
        results.take()
    };
    let (full, partial) = (Firing::OnTime, Firing::Partial);
    assert_eq!(
        counted(Counted::of(3)),
        [(3, 9, vec![5, 3, 8], full), (1, 10, vec![1, 9], partial)]
    );
    assert_eq!(
        counted(Counted::of(3).every(2)),
        [(3, 9, vec![5, 3, 8], full), (1, 10, vec![8, 1, 9], full), (9, 10, vec![9], partial)]
    );
}

fn early_after_two(windows: impl Windows, times: &[i64]) -> Vec<(i64, i64, u64, Firing)> {
    let job = Job::new();
    let windows = read(&job, times.to_vec()).key_by(|_| ()).window(windows);
    let results = rows(windows.fire_early_after(2).aggregate(Count));
    finish(job);
    results.take()
}

#[test]
fn each_window_fires_early_after_so_many_of_its_own_records() {
    let (early, on_time) = (Firing::Early, Firing::OnTime);
    assert_eq!(
        early_after_two(Tumbling::of(millis(10)), &[1, 11, 2, 3, 4, 5]),
        [(0, 10, 2, early), (0, 10, 4, early), (0, 10, 5, on_time), (10, 20, 1, on_time)]
    );
    assert_eq!(
        early_after_two(Sliding::of(millis(10), millis(5)), &[1, 6, 11]),
        [
            (0, 10, 2, early),
            (5, 15, 2, early),
            (-5, 5, 1, on_time),
            (0, 10, 2, on_time),
            (5, 15, 2, on_time),
            (10, 20, 1, on_time)
        ]
    );
    assert_eq!(
        early_after_two(Sessions::with_gap(millis(5)), &[0, 10, 5, 30, 12]),
        [(0, 15, 3, early), (0, 17, 4, on_time), (30, 35, 1, on_time)]
    );
}

#[test]
fn a_window_fires_early_by_the_clock_only_if_it_changed_then_on_time_then_late() {
    let (job, clock) = frozen();
    let (input, notes) = job.input(marks());
    let windows = notes.filter(Note::is_record).key_by(|_| ()).window(Tumbling::of(millis(10)));
    let windows = windows.fire_early_every(millis(100)).allowed_lateness(millis(5));
    let (results, job) = (rows(windows.aggregate(Count)), job.spawn().unwrap());
    send(&input, [At(1), At(2), Mark(1)]);
    hold(&job, 1);
    reach(&job, 1);
    // A worker looks at the clock before each batch, so a watermark shows that it has.
    for (now, watermark, expected) in [(99, 2, None), (100, 3, Some(2)), (500, 4, None)] {
        clock.set(now);
        send(&input, [Mark(watermark)]);
        reach(&job, watermark);
        assert_eq!(results.take(), Vec::from_iter(expected.map(|n| (0, 10, n, Firing::Early))));
    }
    send(&input, [At(5), Mark(10), At(6)]);
    eventually(&job, |status| status.partitions[0].records == 9);
    input.end();
    join(job).unwrap();
    assert_eq!(results.take(), [(0, 10, 3, Firing::OnTime), (0, 10, 4, Firing::LateUpdate)]);
}

#[test]
fn a_window_fires_early_when_no_more_input_comes() {
    let job = Job::new();
    let (input, notes) = job.input(marks());
    let windows = notes.key_by(|_| ()).window(Tumbling::of(millis(10)));
    let mut results = windows.fire_early_every(millis(5)).aggregate(Count).results();
    let _job = job.spawn().unwrap();
    send(&input, [At(1)]);
    assert_eq!(
        results.next().map(|result| (result.value, result.firing)),
        Some((1, Firing::Early))
    );
}

#[test]
fn aggregates_combine_in_tuples_and_pass_over_nan() {
    let job = Job::new();
    let reading = |&time: &i64| [f64::NAN, 2.5, -1.0, f64::NAN, 7.0][time as usize];
    let median = Contents::of(i64::clone, |mut times| *times.select_nth_unstable(2).1);
    let all = (
        Count,
        Sum::of(i64::clone),
        Mean::of(i64::clone),
        Min::of(reading),
        Max::of(reading),
        median,
    );
    let (one, other) = read(&job, [0, 4, 1, 2, 3]).fork();
    let [one, other] = [one, other].map(|t| t.key_by(|_| ()).window(Tumbling::of(millis(10))));
    let (all, reduced) = (one.aggregate(all).collect(), other.reduce(|a, b| *a |= b).collect());
    finish(job);
    assert_eq!((all.take()[0].value, reduced.take()[0].value), ((5, 10, 2.0, -1.0, 7.0, 2), 7));
}

#[test]
fn an_integer_sum_that_overflows_fails_the_job() {
    let job = Job::new();
    let windows = read(&job, [1, 2]).key_by(|_| ()).window(Tumbling::of(millis(10)));
    let sums = windows.aggregate(Sum::of(|_: &i64| i64::MAX)).collect();
    let Err(error @ Error::Failed { .. }) = job.run() else { panic!("it did not fail") };
    assert_eq!(error.to_string(), "the aggregate of `window-0` failed: a sum overflowed");
    assert_eq!(sums.take(), []);
}

#[test]
fn co_group_sees_windows_with_one_side_empty() {
    let job = Job::new();
    let [left, right] = [[1, 11], [2, 21]].map(|times| read(&job, times).key_by(|_| ()));
    let groups = left.connect(right).window(Tumbling::of(millis(10))).co_group(|l, r| [l, r]);
    let groups = groups.map(|group| group.value).collect();
    finish(job);
    assert_eq!(groups.take(), [[vec![1], vec![2]], [vec![11], vec![]], [vec![], vec![21]]]);
}

/// The job's graph, whose text is what a checkpoint compares, and its results.
fn graph_and_counts(windows: impl Windows) -> (String, Vec<(i64, i64, u64, Firing)>) {
    let job = Job::new();
    let keyed = read(&job, [1, 4, 12, 30, 86_400_000]).key_by(|_| ());
    let results = rows(keyed.window(windows).aggregate(Count));
    let graph = job.graph().to_string();
    finish(job);
    (graph, results.take())
}

#[test]
fn windows_chosen_at_run_time_equal_those_they_were_made_from() {
    fn check(windows: impl Windows + Clone + Into<AnyWindows>) {
        assert_eq!(graph_and_counts(windows.clone().into()), graph_and_counts(windows));
    }
    check(Tumbling::of(millis(10)).offset(millis(3)));
    check(Sliding::of(millis(10), millis(5)));
    check(Sessions::with_gap(millis(9)));
    check(Counted::of(2));
    check(Days::in_zone(TimeZone::UTC));
    check(Calendar::weeks(TimeZone::UTC));
    check(AllTime);
}

#[test]
fn a_description_replaces_the_text_of_windows_and_not_their_results() {
    let windows = Tumbling::of(millis(10));
    let (graph, counts) = graph_and_counts(AnyWindows::from(windows).described_as("tens"));
    assert!(graph.contains(": tens in event time"), "{graph}");
    assert_eq!(counts, graph_and_counts(windows).1);
}
