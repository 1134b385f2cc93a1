//! What `run` computes.

use std::collections::BTreeMap;

use crate::scratch::{Scratch, gzip};

const MILLIS: &str = "--time t --time-unit ms --epoch-ms";

/// The rows of the output, without its header.
#[track_caller]
fn rows(content: &str, flags: &str) -> Vec<String> {
    let output = Scratch::with(content).ok(&format!("run in {MILLIS} {flags}"));
    output.lines().skip(1).map(Into::into).collect()
}

#[test]
fn every_aggregate_passes_over_missing_values() {
    let content = "t,k,v\n1,a,0.1\n2,a,0.2\n3,a,NA\n4,a,0.2\n5,a,-4\n6,,\n7,,null\n";
    let flags = "--key k --window tumbling:10ms --agg count,sum:v,min:v,max:v,mean:v,median:v,p50:v,p999:v,distinct:v";
    assert_eq!(
        rows(content, flags),
        [",0,10,2,0,,,,,,,0", "a,0,10,5,-3.5,-4,0.2,-0.875,0.15,0.1,0.2,3"]
    );
    let json = Scratch::with(content)
        .ok(&format!("run in {MILLIS} --key k --window day --agg min:v --format jsonl"));
    assert!(
        json.starts_with(r#"{"k":"","window_start":0,"window_end":86400000,"min_v":null}"#),
        "{json}"
    );
}

#[test]
fn sums_are_exact_whatever_the_sizes() {
    let content = "t,v,w\n1,9223372036854775807,1e30\n2,9223372036854775807,1e-30\n3,1,-1e30\n";
    let tiny = format!("0.{}1", "0".repeat(29));
    assert_eq!(
        rows(content, "--window tumbling:10ms --agg sum:v,sum:w"),
        [format!("0,10,18446744073709551615,{tiny}")]
    );
}

#[test]
fn several_keys_sort_as_text_field_by_field() {
    let content = "t,a,count\n1,9,x\n1,10,y\n1,1,\"z,z\"\n1,10,y\n";
    let output = Scratch::with(content)
        .ok(&format!("run in {MILLIS} --key a --key count --window tumbling:5ms"));
    assert_eq!(
        output,
        "a,key_count,window_start,window_end,count\n1,\"z,z\",0,5,1\n10,y,0,5,2\n9,x,0,5,1\n"
    );
}

#[test]
fn sliding_windows_sessions_and_late_updates() {
    assert_eq!(rows("t\n1\n7\n", "--window sliding:10ms/5ms"), ["-5,5,1", "0,10,2", "5,15,1"]);
    assert_eq!(rows("t\n1\n20\n6\n", "--window session:5ms"), ["1,11,2", "20,25,1"]);
    let flags = "--window tumbling:10ms --max-delay 0 --allowed-lateness 10ms";
    assert_eq!(rows("t\n1\n12\n2\n25\n3\n", flags), ["0,10,1", "0,10,2", "10,20,1", "20,30,1"]);
}

#[test]
fn no_rows_give_a_header_alone() {
    for content in ["", "t\n"] {
        assert_eq!(
            Scratch::with(content).ok("run in --time t --window day"),
            "window_start,window_end,count\n"
        );
    }
}

#[test]
fn days_follow_the_zone_and_ambiguous_times_are_counted() {
    let scratch =
        Scratch::with("t\n2024-10-27 02:30:00\n2024-10-27 23:59:00\n2024-10-26T22:00:00Z\n");
    let (output, summary) = scratch.both("run in --time t --window day --zone Europe/Paris");
    assert!(
        output.ends_with("count\n2024-10-27T00:00:00+02:00,2024-10-28T00:00:00+01:00,3\n"),
        "{output}"
    );
    assert!(summary.contains("1 time ambiguous"), "{summary}");
}

#[test]
fn the_summary_names_the_delay_that_keeps_all_and_the_row_that_jumped() {
    let scratch = Scratch::with("t\n1\n2\n500\n3\n14\n15\n");
    let query = format!("run in {MILLIS} --window tumbling:10ms --max-delay");
    let (_, summary) = scratch.both(&format!("{query} 5ms"));
    for part in [
        "6 rows, 2 results, 3 late",
        "--max-delay 491ms would have kept",
        "3 of them came after in, line 4",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert!(scratch.both(&format!("{query} 490ms")).1.contains(" 1 late"));
    assert!(scratch.both(&format!("{query} 491ms")).1.contains(" 0 late"));
}

#[test]
fn each_value_of_partition_by_has_its_own_watermark() {
    let rows =
        String::from_iter((0..30_000).map(|row| format!("{},{}\n", row + row % 3 * 5000, row % 3)));
    let scratch = Scratch::with(format!("t,device\n{rows}"));
    let query = format!("run in {MILLIS} --key device --window tumbling:100ms");
    let expected = scratch.ok(&query);
    assert_ne!(scratch.ok(&format!("{query} --max-delay 0")), expected);
    let query = format!("{query} --max-delay 0 --partition-by device --partitions");
    assert_eq!(scratch.ok(&format!("{query} 3")), expected);
    assert_eq!(scratch.ok(&format!("{query} 4")), expected);
    scratch.fails(&format!("{query} 2"), 1, &[r#""2" is one value too many"#]);
}

#[test]
fn chunks_of_a_large_file_keep_its_order_on_any_number_of_workers() {
    let (mut content, mut expected, mut largest) =
        (String::from("t,note,k,v\n"), BTreeMap::new(), 0);
    for row in 0..40_000_i64 {
        let (time, key) = (row + row * 7919 % 300, row % 7);
        content += &format!("{time},\"says \"\"hi\"\",\n{row},x,0,1\n\",{key},{row}\n");
        let end = time / 100 * 100 + 100;
        if end > largest - 150 {
            *expected.entry((end, key)).or_insert(0) += row;
        }
        largest = largest.max(time);
    }
    let expected = Vec::from_iter(
        expected.iter().map(|((end, key), sum)| format!("{key},{},{end},{sum}", end - 100)),
    );
    for flags in ["--workers 1", "--workers 5 --watermarks periodic"] {
        let flags =
            format!("--key k --window tumbling:100ms --agg sum:v --max-delay 150ms {flags}");
        assert_eq!(rows(&content, &flags), expected);
    }
}

#[cfg(unix)]
#[test]
fn two_thousand_logs_need_few_open_files() {
    let (scratch, mut names) = (Scratch::new(), String::new());
    for file in 0..2000 {
        let length = if file % 500 == 0 { 20_000 } else { 5 };
        let text = format!(
            "t\n{}",
            String::from_iter((0..length).map(|row| format!("{}\n", file * 20_000 + row)))
        );
        scratch
            .write(&format!("log.{file}"), if file % 8 == 0 { gzip(&text) } else { text.into() });
        names += &format!(" log.{file}");
    }
    for delay in ["", "--max-delay 0"] {
        let run = scratch.command(&format!("run {names} {MILLIS} --window day {delay}"));
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", r#"ulimit -n 200 && exec "$0" "$@""#])
            .arg(run.get_program())
            .args(run.get_args());
        let (output, _) =
            crate::scratch::texts(shell.current_dir(scratch.path("")).output().unwrap(), 0);
        assert!(output.ends_with("\n0,86400000,89980\n"), "{output}");
    }
}

#[test]
fn completions_know_the_flags() {
    assert!(Scratch::new().ok("completions bash").contains("--max-delay"));
}
