//! Windows that follow a zone's wall clock.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{Timestamp, civil::DateTime};
use proptest::{collection::vec, prelude::*, sample::select};
use weirline::{
    AllTime, Calendar, Count, Days, Firing, Job, Sliding, Watermarks, Window, millis, minutes,
    source,
    window::{Grid, TimeZone, Windows},
};
use weirline_operators::window::{MakeOperator, WindowOptions};
use weirline_script::{Action, Player, Record, Step};
use weirline_tests::{arbitrary::cases, finish};

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;

/// A zone, and a day on which its clocks change.
const CHANGES: [(&str, &str); 13] = [
    ("Europe/Berlin", "2024-03-31"),
    ("Europe/Berlin", "2024-10-27"),
    ("Australia/Lord_Howe", "2024-04-07"),
    ("Australia/Lord_Howe", "2024-10-06"),
    ("Pacific/Chatham", "2024-04-07"),
    ("Asia/Kathmandu", "1986-01-01"),
    ("Antarctica/Troll", "2024-10-27"),
    // Midnight is skipped or repeated, or clocks go back across it.
    ("America/Havana", "2024-03-10"),
    ("America/Havana", "2024-11-03"),
    ("America/Asuncion", "2023-10-01"),
    ("America/St_Johns", "2009-11-01"),
    // A day is skipped, and most of one is repeated.
    ("Pacific/Apia", "2011-12-30"),
    ("Pacific/Kwajalein", "1969-09-30"),
];

fn zone(name: &str) -> TimeZone {
    TimeZone::get(name).unwrap()
}

fn time(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

fn change() -> impl Strategy<Value = (TimeZone, i64)> {
    select(&CHANGES[..]).prop_map(|(name, day)| (zone(name), time(&format!("{day}T00:00Z"))))
}

/// What the clock shows at `time`, in milliseconds since it showed 1970.
fn shown(zone: &TimeZone, time: i64) -> i64 {
    time + i64::from(zone.to_offset(Timestamp::from_millisecond(time).unwrap()).seconds()) * 1000
}

/// Watches the clock a minute at a time around `day`, and notes each new start that it reaches.
/// A jump over whole slides takes the count with it. None of these zones goes back a whole day.
fn starts(zone: &TimeZone, day: i64, slide: i64, number: impl Fn(i64) -> i64) -> Vec<i64> {
    let (mut starts, mut reached) = (Vec::new(), i64::MIN);
    for time in (day - 6 * DAY..day + 6 * DAY).step_by(MINUTE as usize) {
        let (before, now) = (shown(zone, time - 1), shown(zone, time));
        reached = reached.max(number(before)) + (now - before - 1) / slide;
        if number(now) > reached {
            starts.push(time);
        }
    }
    starts
}

fn starts_near(grid: &Grid, day: i64) -> Vec<i64> {
    let starts = grid.windows_between(day - 6 * DAY, day + 6 * DAY - 1).map(|window| window.start);
    starts.filter(|&start| start >= day - 6 * DAY).collect()
}

fn shifted(calendar: Calendar, offset: i64) -> Calendar {
    let by = millis(offset.unsigned_abs());
    if offset < 0 { calendar.offset_back(by) } else { calendar.offset(by) }
}

fn offset() -> impl Strategy<Value = i64> {
    prop_oneof![Just(0), (-200..200_i64).prop_map(|quarters| quarters * 15 * MINUTE)]
}

fn slide() -> impl Strategy<Value = i64> {
    select(vec![10, 25, 30, 45, 60, 90, 120, 360, 420, 1440]).prop_map(|n| n * MINUTE)
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn days_weeks_months_and_years_start_when_the_clock_first_gets_there(
        (zone, day) in change(), offset in offset(), unit in 0..4_usize,
    ) {
        let number = |shown: i64| {
            let days = (shown - offset).div_euclid(DAY);
            let date = || TimeZone::UTC.to_datetime(Timestamp::from_second(days * 86_400).unwrap());
            match unit {
                0 => days,
                1 => days - i64::from(date().weekday().to_monday_zero_offset()),
                2 => i64::from(date().year()) * 12 + i64::from(date().month()),
                _ => date().year().into(),
            }
        };
        let kind = [Calendar::days, Calendar::weeks, Calendar::months, Calendar::years][unit];
        let slide = if unit == 0 { DAY } else { i64::MAX };
        let grid = shifted(kind(zone.clone()), offset).grid().unwrap();
        prop_assert_eq!(starts_near(&grid, day), starts(&zone, day, slide, number));
    }

    #[test]
    fn windows_of_any_size_run_from_one_start_on_the_clock_to_a_later_one(
        (zone, day) in change(), offset in offset(), slide in slide(), slides in 1..4_usize,
        minute in -2000..2000_i64,
    ) {
        let starts = starts(&zone, day, slide, |shown| (shown - offset).div_euclid(slide));
        let size = millis(slide as u64 * slides as u64);
        let grid = shifted(Calendar::sliding(size, millis(slide as u64), zone), offset);
        let grid = grid.grid().unwrap();
        prop_assert_eq!(&starts_near(&grid, day), &starts);
        for time in [day + minute * MINUTE - 1, day + minute * MINUTE] {
            let all = starts.windows(slides + 1).map(|run| Window { start: run[0], end: run[slides] });
            let holding = Vec::from_iter(all.filter(|w| (w.start..w.end).contains(&time)));
            prop_assert_eq!(Vec::from_iter(grid.windows_of(time)), holding);
        }
    }

    #[test]
    fn each_window_fires_with_its_records_through_lateness_and_restarts(
        (zone, day) in change(), offset in offset(), slide in slide(), size in 1..30_u64,
        lateness in 0..3_i64, rows in vec((0..90_i64, 0..300_i64), 1..80),
    ) {
        let (size, lateness) = (slide as u64 * size / 10, lateness * 60 * MINUTE);
        let calendar = shifted(Calendar::sliding(millis(size), millis(slide as u64), zone), offset);
        let grid = calendar.grid().unwrap();
        let options =
            WindowOptions { allowed_lateness: millis(lateness as u64), ..Default::default() };
        let operator = move || calendar.operator(Arc::new(Count), &options);
        let mut player = Player::new(1, |_, record| record, operator).unwrap();
        let (mut got, mut expected) = (BTreeMap::new(), BTreeMap::new());
        let mut play = |action| {
            player.restart().unwrap();
            let results = player.play(&Step { input: 0, action }).unwrap().results;
            got.extend(results.into_iter().map(|result| (result.window, result.value)));
        };
        let mut watermark = day - DAY * 2 / 3;
        for (passed, behind) in rows {
            watermark += passed * MINUTE;
            play(Action::Watermark(watermark));
            let time = watermark + (100 - behind) * MINUTE;
            play(Action::Record(Record("a".into(), time, 1)));
            for window in grid.windows_of(time).filter(|window| window.end + lateness > watermark) {
                prop_assert!((window.start..window.end).contains(&time));
                *expected.entry(window).or_default() += 1;
            }
        }
        play(Action::End(true));
        prop_assert_eq!(got, expected);
    }

    #[test]
    fn in_utc_they_are_the_plain_windows(
        size in 1..50_u64, slide in 1..50_u64, offset in 0..99_u64,
        time in prop_oneof![-99..99_i64, Just(i64::MIN), Just(i64::MAX)],
    ) {
        let [size, slide, offset] = [size, slide, offset].map(millis);
        let plain = Sliding::of(size, slide).offset(offset).grid().unwrap();
        let zoned = Calendar::sliding(size, slide, TimeZone::UTC).offset(offset).grid().unwrap();
        prop_assert!(zoned.windows_of(time).eq(plain.windows_of(time)));
    }
}

/// The lengths in minutes of the first windows from a time on the clock.
fn lengths<const N: usize>(size: u64, slide: u64, name: &str, from: &str) -> [i64; N] {
    let from = zone(name).to_timestamp(from.parse::<DateTime>().unwrap()).unwrap().as_millisecond();
    let grid = Calendar::sliding(minutes(size), minutes(slide), zone(name)).grid().unwrap();
    let mut windows = grid.windows_between(from, i64::MAX).filter(|window| window.start >= from);
    [(); N].map(|()| windows.next().map(|window| (window.end - window.start) / MINUTE).unwrap())
}

#[test]
fn a_change_of_whole_slides_alters_no_length_and_a_smaller_one_does() {
    assert_eq!(lengths(60, 60, "Europe/Berlin", "2024-10-27T01:00"), [60; 4]);
    assert_eq!(lengths(1440, 60, "Europe/Berlin", "2024-10-27T01:00"), [1440; 4]);
    assert_eq!(lengths(120, 120, "Europe/Berlin", "2024-10-27T00:00"), [120, 180, 120]);
    assert_eq!(lengths(120, 120, "Europe/Berlin", "2024-03-31T00:00"), [120, 60, 120]);
    assert_eq!(lengths(60, 60, "Australia/Lord_Howe", "2024-04-07T00:00"), [60, 90, 60]);
    assert_eq!(lengths(60, 60, "Australia/Lord_Howe", "2024-10-06T01:00"), [60, 30, 60]);
    assert_eq!(lengths(1440, 1440, "Pacific/Apia", "2011-12-29T00:00"), [1440; 3]);
    assert_eq!(lengths(1440, 1440, "America/Sitka", "1867-10-18T00:00"), [1440, 2880, 1440]);
}

#[test]
fn a_window_that_the_clock_skips_is_left_out() {
    let nightly = Calendar::sliding(minutes(30), minutes(1440), zone("Europe/Berlin"));
    let grid = nightly.offset(minutes(130)).grid().unwrap();
    let windows = grid.windows_between(time("2024-03-30T00:00Z"), time("2024-04-01T12:00Z"));
    let starts = [time("2024-03-30T02:10+01:00"), time("2024-04-01T02:10+02:00")];
    assert!(windows.map(|window| window.start).eq(starts));
}

#[test]
fn every_kind_takes_the_earliest_and_latest_times() {
    fn counts(windows: impl Windows) -> Vec<u64> {
        let (job, times) = (Job::new(), source::collection([i64::MIN, 0, i64::MAX]));
        let keyed = job.read([times], Watermarks::at_end(|&time| time)).key_by(|_| ());
        let counts = keyed.window(windows).aggregate(Count).map(|count| count.value).collect();
        finish(job);
        counts.take()
    }
    for name in ["Asia/Kathmandu", "America/Havana"] {
        for kind in [Calendar::weeks, Calendar::months, Calendar::years] {
            assert_eq!(counts(kind(zone(name)).offset_back(minutes(366 * 1440))), [1; 3]);
        }
        assert_eq!(counts(Calendar::sliding(minutes(240), minutes(120), zone(name))), [1; 6]);
    }
    assert_eq!(counts(AllTime), [3]);
}

#[test]
fn nothing_is_late_for_all_time() {
    let (job, times) = (Job::new(), source::collection([5, 9_000_000, -7]));
    let keyed = job.read([times], Watermarks::ascending(|&time| time)).key_by(|_| ());
    let counts = keyed.window(AllTime).aggregate(Count);
    let counts = counts.map(|count| (count.window, count.value, count.firing)).collect();
    finish(job);
    assert_eq!(counts.take(), [(Window { start: i64::MIN, end: i64::MAX }, 3, Firing::OnTime)]);
}

#[test]
fn checkpoints_tell_the_kinds_apart_by_these_words() {
    let berlin = || zone("Europe/Berlin");
    assert_eq!(Days::in_zone(berlin()).to_string(), "days in Europe/Berlin");
    assert_eq!(Days::in_zone(TimeZone::fixed(jiff::tz::offset(-8))).to_string(), "days at -08");
    assert_eq!(
        Calendar::months(berlin()).offset_back(millis(5)).to_string(),
        "months in Europe/Berlin at offset -5 ms"
    );
    assert_eq!(
        Calendar::tumbling(millis(9), berlin()).to_string(),
        "windows of 9 ms every 9 ms in Europe/Berlin"
    );
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let error = |calendar: Calendar| calendar.grid().unwrap_err().to_string();
    let utc = TimeZone::UTC;
    assert!(error(Calendar::sliding(millis(1), millis(0), utc.clone())).contains("slide"));
    assert!(error(Calendar::years(utc).offset(minutes(367 * 1440))).contains("366 days"));
}
