//! Pipes, growing files and signals.

use std::{fs, io::Read, os::unix::process::ExitStatusExt};

use crate::scratch::{Scratch, eventually, gzip, texts};

const QUERY: &str = "--time t --time-unit ms --epoch-ms --window tumbling:10ms --max-delay 0";

#[test]
fn results_of_a_pipe_are_written_as_they_fire() {
    for (first, second) in [("t\n1\n12\n", "25\n"), ("{\"t\":1}\n{\"t\":12}\n", "{\"t\":25}\n")] {
        for pack in [gzip, |text: &str| text.into()] {
            let scratch = Scratch::new();
            let mut run = scratch.spawn(&format!("run - {QUERY} --output out"));
            run.send(pack(first));
            scratch.wait_for("out", "0,10,1\n");
            run.send(pack(second));
            scratch.wait_for("out", "10,20,1\n");
            texts(run.output(), 0);
            assert_eq!(
                scratch.read("out"),
                "window_start,window_end,count\n0,10,1\n10,20,1\n20,30,1\n"
            );
        }
    }
}

#[test]
fn a_pipe_is_looked_ahead_in_and_warns_without_a_delay() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn("run - --time t --window day");
    run.send("t\n02/03/2024\n25/03/2024\n");
    let (output, notices) = texts(run.output(), 0);
    assert!(output.contains("\n2024-03-02T"), "{output}");
    assert!(notices.contains("no window fires until the input ends"), "{notices}");
}

#[test]
fn a_missing_field_is_told_while_the_pipe_is_open() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&format!("run - {QUERY}"));
    run.send("time,k\n1,a\n");
    assert!(run.ends(1).1.contains(r#"the fields are ["time", "k"]"#));
}

#[test]
fn a_json_field_may_first_come_late_in_a_pipe_but_must_come() {
    let scratch = Scratch::new();
    for (last, status) in [("{\"t\":13,\"v\":2}\n", 0), ("{\"t\":13}\n", 1)] {
        let mut run = scratch.spawn(&format!("run - {QUERY} --agg sum:v --output out{status}"));
        run.send("{\"t\":1}\n{\"t\":12}\n");
        scratch.wait_for(&format!("out{status}"), "0,10,0\n");
        run.send(last);
        assert_eq!(
            texts(run.output(), status).1.contains("error: no row has a field \"v\""),
            status == 1
        );
    }
}

#[test]
fn a_failed_live_run_keeps_the_earlier_output_and_its_own() {
    let scratch = Scratch::new();
    scratch.write("out", "earlier");
    let mut run = scratch.spawn(&format!("run - {QUERY} --output out"));
    run.send("t\n1\n12\n");
    scratch.wait_for("out", "0,10,1\n");
    run.send("bad\n");
    run.ends(1);
    assert_eq!(scratch.read("out"), "earlier");
    assert!(scratch.read("out.partial").ends_with("0,10,1\n"));
}

#[test]
fn following_goes_through_half_lines_rotation_and_truncation() {
    let scratch = Scratch::new();
    scratch.write("log.2.gz", gzip("t\n1\n2\n"));
    scratch.write("log.1", "t\n3\n");
    let old = fs::File::options().write(true).open(scratch.path("log.1")).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    scratch.write("log", "t\n11\n2");
    let mut run = scratch.spawn(&format!("run log log.1 log.2.gz --follow {QUERY} --output out"));
    scratch.wait_for("out", "0,10,3\n");
    scratch.append("log", "1\n");
    scratch.wait_for("out", "10,20,1\n");

    fs::rename(scratch.path("log"), scratch.path("rotated")).unwrap();
    scratch.write("log", "");
    scratch.append("rotated", "22\n");
    scratch.append("log", "t\n31\n");
    scratch.wait_for("out", "20,30,2\n");

    // Longer than before, and without a header.
    scratch.write("log", "32\n33\n41\n5");
    scratch.wait_for("out", "30,40,3\n");
    run.signal("INT");
    let (_, summary) = run.ends(0);
    assert!(
        summary.contains("10 rows, 5 results, 0 late\ninterrupted: 1 window cut short"),
        "{summary}"
    );
    assert!(scratch.read("out").ends_with("30,40,3\n40,50,1\n"));
}

#[test]
fn a_quiet_partition_stops_holding_windows_back_after_the_idle_timeout() {
    let scratch = Scratch::new();
    let flags = "--partition-by d --partitions 3 --idle-timeout 20ms --output out";
    let mut run = scratch.spawn(&format!("run - {QUERY} {flags}"));
    run.send("t,d\n1,a\n2,b\n12,a\n");
    scratch.wait_for("out", "0,10,2\n");
    run.signal("TERM");
    run.ends(0);
    assert!(scratch.read("out").ends_with("0,10,2\n10,20,1\n"));
}

#[test]
fn a_second_signal_ends_a_run_that_cannot_drain() {
    let rows = String::from_iter((0..100_000).map(|row| format!("{row}0\n")));
    let scratch = Scratch::with(format!("t\n{rows}"));
    let mut run =
        scratch.spawn(&format!("run in --follow {}", QUERY.replace("10ms", "10ms --key t")));
    run.child().stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    // Nobody reads on, so the sink is stuck. Signals that come together count as one.
    assert!(eventually(|| {
        run.signal("TERM");
        run.has_exited()
    }));
    assert_eq!(run.output().status.signal(), Some(15));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&format!("run - {QUERY}"));
    drop(run.child().stdout.take());
    run.send("t\n1\n12\n");
    assert_eq!(run.ends(0).1, "");
}
