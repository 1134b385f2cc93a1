//! What a run writes: empty windows, tabs, and the files beside the results.

use std::io::{BufRead, BufReader};

use crate::scratch::{Scratch, texts};

const MILLIS: &str = "--time t --time-unit ms --epoch-ms";

#[test]
fn empty_windows_come_in_order_between_the_first_and_last_of_their_key() {
    let scratch = Scratch::with("t,k,v\n1,b,1\n12,a,2\n25,c,3\n38,b,4\n39,a,5\n");
    let expected = "k,window_start,window_end,count,sum_v,max_v\nb,0,10,1,1,1\na,10,20,1,2,2\nb,10,20,0,0,\n\
                    a,20,30,0,0,\nb,20,30,0,0,\nc,20,30,1,3,3\na,30,40,1,5,5\nb,30,40,1,4,4\n";
    for flags in ["", "--max-delay 0 --workers 3", "--max-delay 0 --checkpoint state --output -"] {
        let (out, summary) = scratch.both(&format!(
            "run in {MILLIS} --key k --window 10ms --agg count,sum:v,max:v --fill {flags}"
        ));
        assert_eq!(out, expected);
        assert!(summary.contains("8 results"), "{summary}");
    }
    let mut piped = scratch
        .spawn(&format!("run - {MILLIS} --key k --window 10ms --agg count,sum:v,max:v --fill"));
    piped.send(scratch.read("in"));
    assert_eq!(texts(piped.output(), 0).0, expected);
    scratch.fails(&format!("run in {MILLIS} --window session:1s --fill"), 2, &["--fill"]);
}

#[test]
fn empty_windows_follow_the_calendar_and_the_slide() {
    let months =
        Scratch::with("t\n2024-01-31\n2024-03-01\n").ok("run in --time t --window month --fill");
    assert_eq!(months.lines().nth(2), Some("2024-02-01T00:00:00Z,2024-03-01T00:00:00Z,0"));
    let sliding = Scratch::with("t\n1\n21\n")
        .ok(&format!("run in {MILLIS} --window sliding:10ms/5ms --fill"));
    assert!(
        sliding.ends_with("count\n-5,5,1\n0,10,1\n5,15,0\n10,20,0\n15,25,1\n20,30,1\n"),
        "{sliding}"
    );
}

#[cfg(unix)]
#[test]
fn on_a_live_input_a_gap_comes_with_the_result_after_it_even_across_a_restart() {
    let scratch = Scratch::with("t\n1\n25\n");
    let query = format!(
        "run in {MILLIS} --window 10ms --max-delay 0 --fill --output out --checkpoint state"
    );
    let mut run = scratch.spawn(&format!("{query} --follow"));
    scratch.wait_for("out", "count\n0,10,1\n");
    run.signal("TERM");
    run.ends(0);
    scratch.append("in", "41\n");
    let _run = scratch.spawn(&format!("{query} --follow"));
    scratch.wait_for("out", "count\n0,10,1\n10,20,0\n20,30,1\n");
}

#[test]
fn tabs_part_the_fields_of_tsv() {
    let scratch = Scratch::with("t,k\n1,\"a,b\"\n1,\"c\td\"\n");
    scratch.ok(&format!("run in {MILLIS} --key k --window 5ms --output out.tsv"));
    let expected = "k\twindow_start\twindow_end\tcount\na,b\t0\t5\t1\n\"c\td\"\t0\t5\t1\n";
    assert_eq!(scratch.read("out.tsv"), expected);
}

#[test]
fn a_run_that_rejects_every_row_fails_and_keeps_the_earlier_results() {
    let scratch = Scratch::with("t\nsoon\nlater\n");
    scratch.write("out", "earlier");
    let cause = ["no row could be read", "in, line 2", "soon"];
    scratch.fails(
        "run in --time t --window day --output out --rejects bad --summary counts",
        1,
        &cause,
    );
    assert_eq!((scratch.read("out").as_str(), scratch.json("bad").len()), ("earlier", 2));
    assert_eq!(scratch.json("counts")[0]["rejected"], 2);
    scratch.fails("profile in --time t --skip-bad-rows", 1, &cause);
}

/// Far more results than a pipe holds, and a late row at the end.
fn many_results() -> Scratch {
    Scratch::with(format!(
        "t\n{}0\n",
        String::from_iter((0..60_000).map(|time| format!("{time}\n")))
    ))
}

/// Reads one line of results and closes the pipe. The command must end well and say nothing.
fn head(scratch: &Scratch, line: &str) {
    let mut run = scratch.spawn(line);
    BufReader::new(run.child().stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(run.ends(0).1, "");
}

#[test]
fn a_closed_pipe_leaves_the_other_outputs_complete() {
    let scratch = many_results();
    head(
        &scratch,
        &format!("run in {MILLIS} --window 1ms --max-delay 0 --late late --summary counts"),
    );
    assert_eq!(scratch.json("late")[0]["line"], 60_002);
    assert_eq!(scratch.json("counts")[0]["rows"], 60_001);
}

#[test]
fn a_closed_pipe_ends_a_live_run() {
    let scratch = many_results();
    head(
        &scratch,
        &format!("run in --follow {MILLIS} --window 1ms --max-delay 0 --summary counts"),
    );
    assert_eq!(scratch.json("counts")[0]["outcome"], "drained");
}

#[test]
fn a_checkpoint_keeps_the_results_that_a_closed_pipe_refused() {
    let scratch = many_results();
    let query =
        format!("run in {MILLIS} --window 1ms --max-delay 0 --summary counts --checkpoint state");
    let mut run = scratch.command(&query);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    texts(run.stdout(writer).output().unwrap(), 0);
    assert_eq!(scratch.json("counts").len(), 1);
    let rest = scratch.ok(&query);
    let expected = (0..60_000).map(|time| format!("{time},{},1", time + 1));
    assert!(rest.lines().filter(|row| !row.starts_with("window")).eq(expected));
}

#[test]
fn many_files_that_are_split_by_a_field_all_get_their_turn() {
    let (scratch, mut names) = (Scratch::new(), String::new());
    for file in 0..20 {
        scratch.write(&file.to_string(), "t,d\n1,a\n2,b\n");
        names += &format!(" {file}");
    }
    let query = format!("run {names} {MILLIS} --window day --partition-by d --partitions 3");
    assert!(scratch.spawn(&query).ends(0).0.ends_with(",40\n"));
}
