//! With `--checkpoint`, every output is written exactly once.

use std::{fs, os::unix::process::ExitStatusExt, thread, time::Duration};

use crate::scratch::{Scratch, eventually, gzip, texts};

const OUTPUTS: [&str; 3] = ["out", "late", "rejects"];

/// Kills `query` with SIGKILL `kills` times, and checks each run that gets to its end against an
/// undisturbed one.
fn survives(query: &str, kills: u32, mut seed: u64) {
    let scratch = Scratch::new();
    // A row in 90 is bad.
    let sample = |flags| scratch.ok(&format!("sample --rows 8000 {flags}")).replace("77Z", "77?");
    scratch.write("a.gz", gzip(&sample("--seed 1")));
    scratch.write("b", sample("--seed 2 --format jsonl"));
    let query = format!(
        "run a.gz b --time time --max-delay 1s {query} --output out --late late --rejects rejects"
    );
    let (_, summary) = scratch.both(&query);
    let counts = summary.lines().next().unwrap();
    let expected = OUTPUTS.map(|name| scratch.read(name));
    assert!(expected.iter().all(|text| text.lines().count() > 50));

    let mut below = |limit: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % limit
    };
    let length = || scratch.path("out").metadata().map_or(0, |file| file.len());
    let (mut killed, mut resumed) = (0, 0);
    while killed < kills {
        OUTPUTS.iter().for_each(|name| fs::remove_file(scratch.path(name)).unwrap());
        drop(fs::remove_dir_all(scratch.path("state")));
        let last = loop {
            let flags =
                format!("--checkpoint state --checkpoint-every 1ms --workers {}", 1 + below(4));
            let (before, mut run) = (length(), scratch.spawn(&format!("{query} {flags}")));
            if killed < kills {
                // Most moments follow new output, so that runs get on; the others fall in a restore.
                if below(4) > 0 {
                    assert!(eventually(|| length() > before || run.has_exited()));
                }
                thread::sleep(Duration::from_micros(below(15_000)));
                run.child().kill().unwrap();
            }
            let output = run.output();
            resumed += u32::from(
                String::from_utf8_lossy(&output.stderr).contains("going on from checkpoint"),
            );
            match output.status.signal() {
                Some(9) => killed += 1,
                _ => break output,
            }
        };
        assert!(texts(last, 0).1.contains(counts));
        for (name, expected) in OUTPUTS.iter().zip(&expected) {
            assert!(scratch.read(name) == *expected, "{name} differs after {killed} kills");
        }
    }
    assert!(resumed > 0);
}

#[test]
fn fifty_kills_change_no_byte() {
    survives(
        "--key shop --window sliding:4s/2s --agg count,sum:amount,median:amount --allowed-lateness 1s",
        50,
        1,
    );
}

#[test]
fn kills_change_no_byte_of_interleaved_sessions() {
    survives(
        "--key customer --window session:2s --agg distinct:shop --partition-by shop --partitions 3",
        15,
        2,
    );
}

const QUERY: &str = "run in --time t --time-unit ms --epoch-ms --window tumbling:10ms --max-delay 0 \
                     --output out --checkpoint state";

/// A run that has fired one window and been stopped with another open.
fn stopped() -> Scratch {
    let scratch = Scratch::with("t\n1\n12\n");
    let mut run = scratch.spawn(&format!("{QUERY} --follow"));
    scratch.wait_for("out", "0,10,1\n");
    run.signal("TERM");
    let (_, summary) = run.ends(0);
    assert!(summary.contains("stopped: 1 window left open"), "{summary}");
    scratch
}

#[test]
fn a_stopped_run_goes_on_with_what_was_appended() {
    let scratch = stopped();
    assert_eq!(scratch.read("out"), "window_start,window_end,count\n0,10,1\n");
    scratch.append("in", "13\n2\n");
    for _ in 0..2 {
        assert!(scratch.both(QUERY).1.contains("4 rows, 2 results, 1 late"));
        assert_eq!(scratch.read("out"), "window_start,window_end,count\n0,10,1\n10,20,2\n");
    }
    scratch.append("in", "50\n");
    for flag in ["", "--follow"] {
        scratch.fails(&format!("{QUERY} {flag}"), 1, &["in: the file has changed"]);
    }
}

#[test]
fn a_changed_input_output_or_query_is_refused() {
    let scratch = stopped();
    let written = scratch.read("out");
    for changed in ["t\n2\n12\n", "t\n1\n", ""] {
        scratch.write("in", changed);
        scratch.fails(&format!("{QUERY} --follow"), 1, &["in: the file has changed"]);
    }
    scratch.write("in", "t\n1\n12\n");
    scratch.fails(&format!("{QUERY} --agg sum:t"), 1, &["--agg was"]);
    scratch.fails(&QUERY.replace("10ms", "20ms"), 1, &["10ms", "20ms"]);
    assert_eq!(scratch.read("out"), written);
    scratch.write("out", written.replace(",1\n", ",7\n"));
    scratch.fails(QUERY, 1, &["out: the file has changed"]);
    scratch.fails(&QUERY.replace(" in ", " - "), 2, &["a pipe cannot be read again"]);
}

#[test]
fn a_run_that_a_bad_row_has_stopped_goes_on_with_rejects() {
    let scratch = stopped();
    scratch.append("in", "bad\n13\n");
    scratch.fails(QUERY, 1, &["line 4"]);
    scratch.ok(&format!("{QUERY} --rejects rejects"));
    assert!(scratch.read("out").ends_with("count\n0,10,1\n10,20,2\n"));
    assert_eq!(scratch.json("rejects")[0]["row"], "bad");
}

/// Stops a run once it has written `fired`, appends `rest`, and gives what the two runs have
/// written, which must be what one undisturbed run writes.
#[track_caller]
fn across_a_restart(flags: &str, first: &str, fired: &str, rest: &str) -> (String, String) {
    let scratch = Scratch::with(first);
    let query = format!("run in --time t --max-delay 0 --output out {flags}");
    let mut run = scratch.spawn(&format!("{query} --checkpoint state --follow"));
    scratch.wait_for("out", fired);
    run.signal("TERM");
    run.ends(0);
    scratch.append("in", rest);
    let (_, summary) = scratch.both(&format!("{query} --checkpoint state"));
    let resumed = scratch.read("out");
    scratch.ok(&query);
    assert_eq!(resumed, scratch.read("out"));
    (resumed, summary)
}

/// Enough rows that a restart does not decode those before them again.
fn padding(row: &str) -> String {
    row.repeat(600_000 / row.len())
}

#[test]
fn the_decimal_mark_survives_a_restart() {
    let first = format!("t,v\n1,\"3,5\"\n{}15,0\n", padding("2,0\n"));
    let flags = "--time-unit ms --epoch-ms --window tumbling:10ms --agg sum:v";
    let (out, _) = across_a_restart(flags, &first, "0,10,3.5\n", "16,1.250\n");
    assert!(out.ends_with("\n10,20,1250\n"), "{out}");
}

#[test]
fn a_mark_that_was_assumed_is_not_changed_by_a_restart() {
    let scratch = Scratch::with(format!("t,v\n1,1.250\n{}15,0\n", padding("2,0\n")));
    let query = format!("{QUERY} --agg sum:v");
    let mut run = scratch.spawn(&format!("{query} --follow"));
    scratch.wait_for("out", "0,10,1.25\n");
    run.signal("TERM");
    run.ends(0);
    scratch.append("in", "16,\"3,5\"\n");
    scratch.fails(&query, 1, &["another decimal mark"]);
    scratch.fails(&format!("{query} --decimal comma"), 1, &["not read as --decimal now says"]);
}

#[test]
fn the_year_that_is_carried_along_survives_a_restart() {
    let first = "t\nJun  1 00:00:00\nDec 31 00:00:00\nMay  1 00:00:00\n";
    let flags = "--date 2024-06-01 --window year --max-jump off";
    let (out, _) = across_a_restart(flags, first, "2025-01-01T00:00:00Z,2\n", "Jun  1 00:00:00\n");
    assert!(out.ends_with("2026-01-01T00:00:00Z,2\n"), "{out}");
}

#[test]
fn the_side_of_a_repeated_hour_survives_a_restart() {
    let first = "t\n2024-10-27 02:50\n2024-10-27 02:05\n";
    let flags = "--zone Europe/Berlin --window tumbling:1h";
    let (out, summary) = across_a_restart(flags, first, "02:00:00+01:00,1\n", "2024-10-27 02:55\n");
    assert!(out.ends_with("T03:00:00+01:00,2\n"), "{out}");
    assert!(summary.contains("3 times ambiguous"), "{summary}");
}

#[test]
fn kills_change_no_byte_of_filled_and_filtered_windows() {
    survives(
        "--key shop --window 1s --fill --where amount>5 --agg stddev:amount,first:shop,last:amount,max:time --offset 7s",
        6,
        3,
    );
}
