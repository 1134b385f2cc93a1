//! Times and zones as people write them, and windows by the wall clock.

use crate::scratch::{Scratch, texts};

/// Runs on a file of `times`, with `flags` between bars.
fn run(times: &[&str], flags: &str) -> std::process::Output {
    let rows =
        String::from_iter(times.iter().zip(0..).map(|(time, n)| format!("{n},\"{time}\"\n")));
    let scratch = Scratch::with(format!("n,t\n{rows}"));
    let flags = flags.split('|').filter(|flag| !flag.is_empty());
    scratch.command("run in --time t").args(flags).output().unwrap()
}

/// How up to ten times are read, in their order.
#[track_caller]
fn read(times: &[&str], flags: &str) -> Vec<String> {
    let (out, _) = texts(run(times, &format!("--key|n|--window|all|--agg|min:t|{flags}")), 0);
    out.lines().skip(1).map(|row| row.split_once(",,,").unwrap().1.into()).collect()
}

#[track_caller]
fn refused(times: &[&str], flags: &str, cause: &str) {
    let (_, message) = texts(run(times, &format!("--window|day|{flags}")), 1);
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn windows(times: &[&str], flags: &str) -> Vec<String> {
    texts(run(times, flags), 0).0.lines().skip(1).map(Into::into).collect()
}

#[test]
fn an_offset_after_utc_is_east_of_greenwich() {
    for (zone, noon) in [
        ("UTC+8", "12:00:00+08:00"),
        ("GMT-5", "12:00:00-05:00"),
        ("utc+5:30", "12:00:00+05:30"),
        ("UTC+0545", "12:00:00+05:45"),
        ("+8", "12:00:00+08:00"),
        ("Etc/GMT+8", "12:00:00-08:00"),
    ] {
        assert_eq!(
            read(&["2024-05-01 12:00"], &format!("--zone|{zone}")),
            [format!("2024-05-01T{noon}")]
        );
    }
}

#[test]
fn zones_are_known_where_the_machine_has_few_or_none() {
    let scratch = Scratch::with("t\n2024-05-01 12:00\n");
    // Were the folder empty, the usual ones would be searched.
    std::fs::create_dir(scratch.path("zones")).unwrap();
    scratch.write("zones/Nowhere", "TZif");
    for (zone, end) in [("UTC", "Z,1\n"), ("Asia/Kolkata", "+05:30,1\n")] {
        let mut run = scratch.command(&format!("run in --time t --window day --zone {zone}"));
        assert!(
            texts(run.env("TZDIR", scratch.path("zones")).output().unwrap(), 0).0.ends_with(end)
        );
    }
}

#[test]
fn a_zone_in_the_text_is_one_that_the_run_knows() {
    let berlin = "--zone|Europe/Berlin";
    assert_eq!(
        read(
            &["2024-10-27 02:30 CET", "2024-10-27 02:30 CEST", "Tue Jul  9 12:00:00 CEST 2024"],
            berlin
        ),
        ["2024-10-27T02:30:00+01:00", "2024-10-27T02:30:00+02:00", "2024-07-09T12:00:00+02:00"]
    );
    let format = "--time-format|%H:%M %Z %d.%m.%Y";
    assert_eq!(
        read(&["12:00 UTC 09.07.2024", "12:00 +0300 09.07.2024"], &format!("{berlin}|{format}")),
        ["2024-07-09T14:00:00+02:00", "2024-07-09T11:00:00+02:00"]
    );
    refused(&["2024-07-09 12:00 CST"], berlin, "is in CST; give a --zone");
}

#[test]
fn digits_that_may_be_a_date_are_not_taken_for_seconds() {
    let hours = ["2023061423", "2023061424"];
    refused(&hours, "", "--time-format %Y%m%d%H or");
    assert_eq!(
        read(&hours, "--time-format|%Y%m%d%H"),
        ["2023-06-14T23:00:00Z", "2023-06-15T00:00:00Z"]
    );
    refused(&["2306142200"], "", "--time-format %y%m%d%H%M or");
    assert_eq!(read(&["2023061422", "2023061499"], "")[0], "2034-02-09T01:30:22Z");
    assert_eq!(
        read(&["20230614", "20230614220501"], ""),
        ["2023-06-14T00:00:00Z", "2023-06-14T22:05:01Z"]
    );
    refused(&["45353.4167"], "", "spreadsheet");
    refused(&["1.71136E+12"], "", "lost its last digits");
}

#[test]
fn a_year_of_two_digits_is_never_in_antiquity() {
    assert_eq!(
        read(&["25-Mar-24", "1 Jan 99 2:05 PM"], ""),
        ["2024-03-25T00:00:00Z", "1999-01-01T14:05:00Z"]
    );
    assert_eq!(read(&["02.03.24 10:00"], "--time-format|dmy"), ["2024-03-02T10:00:00Z"]);
    refused(&["25/03/24"], "", "year of two digits");
    refused(&["25/03/24"], "--time-format|%d/%m/%Y", "%y");
}

#[test]
fn a_range_is_not_taken_for_an_offset() {
    for range in
        ["25/03/2024 09:00-10:00", "2024-03-25 09:00-09:15", "2024-03-25 09:00:00-10:00:00"]
    {
        refused(&[range], "", "may be a range");
    }
    let start = ["2024-03-25T09:00:00Z"];
    assert_eq!(read(&["25/03/2024 09:00-10:00"], "--time-format|%d/%m/%Y %H:%M*"), start);
    assert_eq!(read(&["25/03/2024 09:00 - 10:00"], ""), start);
    assert_eq!(read(&["2024-03-24 23:00:00-10:00"], ""), start);
}

#[test]
fn the_hour_24_ends_its_day() {
    assert_eq!(
        read(&["31.12.2024 24:00"], "--time-format|%d.%m.%Y %H:%M"),
        ["2025-01-01T00:00:00Z"]
    );
    refused(&["2024-12-31 24:30"], "", "is not a time");
}

#[test]
fn a_year_or_date_that_is_not_written_is_carried_along() {
    assert_eq!(
        read(
            &[
                "Dec 31 23:59:58",
                "Jan  1 00:00:01",
                "Dec 31 23:59:59",
                "Feb 29 10:00:00",
                "Nov  2 10:00:00"
            ],
            "--date|2023-12-31"
        ),
        [
            "2023-12-31T23:59:58Z",
            "2024-01-01T00:00:01Z",
            "2023-12-31T23:59:59Z",
            "2024-02-29T10:00:00Z",
            "2024-11-02T10:00:00Z"
        ]
    );
    assert_eq!(
        read(&["09:00", "08:30", "11:59:30 PM", "00:10", "17:00", "08:00"], "--date|2024-03-25"),
        [
            "25T09:00:00Z",
            "25T08:30:00Z",
            "25T23:59:30Z",
            "26T00:10:00Z",
            "26T17:00:00Z",
            "27T08:00:00Z"
        ]
        .map(|rest| format!("2024-03-{rest}"))
    );
    assert_eq!(
        read(&["03-25 14:05"], "--date|2024-03-25|--time-format|%m-%d %H:%M"),
        ["2024-03-25T14:05:00Z"]
    );
    refused(&["Dec 31 23:59:58"], "", "has no year; give the first row's date with --date");
    refused(&["23:59:58"], "", "has no date");
    refused(&["14:00", "09:00"], "--date|2024-03-25", "line 3: the time is well before");
}

#[test]
fn a_date_and_a_time_in_two_fields_tell_day_from_month_together() {
    let scratch = Scratch::with("d,t\n02/03/2024,2:05 PM\n25/03/2024,10:00\n26/03/2024,\n");
    let query = "run in --time d --time t --window year --agg min:t,max:d";
    scratch.fails(query, 1, &["line 4", "is not a time"]);
    let out = scratch.ok(&format!("{query} --rejects bad"));
    assert!(out.ends_with(",2024-03-02T14:05:00Z,2024-03-25T10:00:00Z\n"), "{out}");
}

#[test]
fn the_order_of_rows_tells_the_two_halves_of_a_repeated_hour_apart() {
    for (times, offsets) in [
        ("01:00 02:00 02:00 03:00", "2211"),
        ("01:00 01:00 02:00 02:00 02:00 02:00 03:00", "2222111"),
        ("03:00 02:00 02:00 01:00", "1122"),
        ("03:00 02:30 02:00 02:30 02:00 01:30", "111222"),
        ("01:50 02:40 02:20 03:10", "2211"),
        ("01:59 02:01 02:00 02:58 02:00 02:59 02:01 03:00", "22221211"),
    ] {
        let times = Vec::from_iter(times.split(' ').map(|time| format!("2024-10-27 {time}")));
        let times = Vec::from_iter(times.iter().map(String::as_str));
        let read = read(&times, "--zone|Europe/Berlin");
        assert_eq!(String::from_iter(read.iter().map(|time| &time[21..22])), offsets, "{times:?}");
    }
}

#[test]
fn windows_follow_the_wall_clock() {
    let one =
        |flags| windows(&["2024-03-27 09:10"], &format!("--zone|Europe/Berlin|--window|{flags}"));
    for (flags, window) in [
        ("6h", "2024-03-27T06:00:00+01:00,2024-03-27T12:00:00+01:00,1"),
        ("day|--offset|10h", "2024-03-26T10:00:00+01:00,2024-03-27T10:00:00+01:00,1"),
        ("week", "2024-03-25T00:00:00+01:00,2024-04-01T00:00:00+02:00,1"),
        ("week|--offset|-1d", "2024-03-24T00:00:00+01:00,2024-03-31T00:00:00+01:00,1"),
        ("2 weeks", "2024-03-18T00:00:00+01:00,2024-04-01T00:00:00+02:00,1"),
        ("month", "2024-03-01T00:00:00+01:00,2024-04-01T00:00:00+02:00,1"),
        ("year", "2024-01-01T00:00:00+01:00,2025-01-01T00:00:00+01:00,1"),
        ("all", ",,1"),
    ] {
        assert_eq!(one(flags), [window], "{flags}");
    }
    assert_eq!(
        windows(&["2024-03-27 09:10"], "--zone|Asia/Kathmandu|--window|sliding:2h/1h"),
        [
            "2024-03-27T08:00:00+05:45,2024-03-27T10:00:00+05:45,1",
            "2024-03-27T09:00:00+05:45,2024-03-27T11:00:00+05:45,1"
        ]
    );
    texts(run(&[], "--window|session:1m|--offset|1s"), 2);
}

#[test]
fn a_time_that_could_be_read_two_ways_is_refused() {
    refused(&["2023061422.0", "2023061423.0"], "", "may be a date or a count of seconds");
    refused(&["25/03/2024 2:00 - 3:00 PM"], "", "--time-format");
    refused(&["00:30", "23:45"], "--date|2024-03-25", "or of the day before");
    assert_eq!(read(&["00:00:02", "23:59:58"], "--date|2024-03-25")[1], "2024-03-24T23:59:58Z");

    let scratch = Scratch::with("t\n2023061422\n");
    scratch.write("seconds", "t\n1711375500\n");
    scratch.fails("run seconds in --time t --window day", 1, &["--time-format %Y%m%d%H"]);
    scratch.fails("run in --time t --window day --time-format %Y%m%d%H%m", 2, &["comes twice"]);
}

#[test]
fn a_wrong_date_is_not_filled_up_to() {
    let scratch = Scratch::with("t\n1970-01-01T00:00:00Z\n2024-03-25T10:00:00Z\n");
    scratch.fails("run in --time t --window 1s --fill", 1, &["empty windows in a row"]);
}
