//! Followed files that are rotated, truncated or deleted under the command.

use std::{fs, io::Read, path::Path};

use crate::scratch::{Running, Scratch, eventually, gzip};

const QUERY: &str =
    "--time t --time-unit ms --epoch-ms --window tumbling:10ms --max-delay 0 --agg sum:v";
const HEADER: &str = "window_start,window_end,sum_v\n";
const STATE: &str = "--output out --checkpoint state --checkpoint-every 1h --summary summary";

/// With `log` holding `text`.
fn log(text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("log", text);
    scratch
}

/// As logrotate does, with `text` in the new file.
fn rotate(scratch: &Scratch, text: &str) {
    for (from, to) in [("log.2", "log.3"), ("log.1", "log.2"), ("log", "log.1")] {
        if scratch.path(from).exists() {
            fs::rename(scratch.path(from), scratch.path(to)).unwrap();
        }
    }
    scratch.write("log", text);
}

fn compress(scratch: &Scratch, name: &str) {
    scratch.write(&format!("{name}.gz"), gzip(&scratch.read(name)));
    fs::remove_file(scratch.path(name)).unwrap();
}

/// Follows `files`, with standard error in the file `messages`, until `out` ends with `result`.
fn follow_until(scratch: &Scratch, files: &str, result: &str) -> Running {
    let run = scratch.spawn_noting(&format!("run {files} {QUERY} {STATE}"), "messages");
    scratch.wait_for("out", result);
    run
}

/// Stops the command, and checks its exit status.
fn stop(mut run: Running, status: i32) {
    run.signal("TERM");
    assert_eq!(run.output().status.code(), Some(status));
}

#[test]
#[cfg(target_os = "linux")]
fn files_that_are_rotated_and_deleted_while_the_reader_is_blocked_are_read() {
    let rows = |from: u32, to| String::from_iter((from..to).map(|row| format!("{row}0,1\n")));
    let scratch = log(&format!("t,v\n{}", rows(0, 400_000)));
    let mut run = scratch.spawn(&format!("run log --follow {QUERY}"));
    let mut results = run.child().stdout.take().unwrap();
    results.read_exact(&mut [0; HEADER.len()]).unwrap();
    let descriptors = format!("/proc/{}/fd", run.child().id());
    for from in [400_000, 400_010] {
        fs::remove_file(scratch.path("log")).unwrap();
        scratch.write("log", rows(from, from + 10));
        let log = scratch.path("log").canonicalize().unwrap();
        let is_log = |entry: fs::DirEntry| entry.path().read_link().is_ok_and(|file| file == log);
        assert!(eventually(|| fs::read_dir(&descriptors).unwrap().flatten().any(is_log)));
    }
    let mut results = std::io::BufRead::lines(std::io::BufReader::new(results));
    for row in 0..400_019 {
        assert_eq!(results.next().unwrap().unwrap(), format!("{},{},1", row * 10, row * 10 + 10));
    }
    stop(run, 0);
}

#[test]
fn no_file_is_skipped_that_came_and_went_while_the_command_was_suspended() {
    let scratch = log("t,v\n1,1\n11,2\n");
    let mut run = follow_until(&scratch, "log --follow", "0,10,1\n");
    run.signal("STOP");
    rotate(&scratch, "t,v\n21,3\n");
    rotate(&scratch, "t,v\n31,4\n41,5\n");
    run.signal("CONT");
    scratch.wait_for("out", "30,40,4\n");
    stop(run, 0);
    assert_eq!(scratch.read("out"), format!("{HEADER}0,10,1\n10,20,2\n20,30,3\n30,40,4\n"));
}

#[test]
fn a_second_writer_is_read_in_the_renamed_file() {
    let scratch = log("t,v\n1,1\n11,2\n");
    let run = follow_until(&scratch, "log --follow", "0,10,1\n");
    rotate(&scratch, "t,v\n21,3\n");
    scratch.wait_for("out", "10,20,2\n");
    scratch.append("log.1", "22,4\n31,5\n");
    scratch.wait_for("out", "20,30,7\n");
    stop(run, 0);
}

#[test]
fn half_a_line_is_no_row_and_its_loss_is_told_at_once_and_at_every_end() {
    let scratch = log("t,v\n1,1\n11,2\n12,1000000000");
    let run = follow_until(&scratch, "log --follow", "0,10,1\n");
    scratch.write("log", "");
    scratch.wait_for("messages", "truncated before it was read from line 4 on\n");
    scratch.append("log", "000000000\n13,3\n21,4\n");
    scratch.wait_for("out", "10,20,5\n");
    stop(run, 1);
    assert!(scratch.read("messages").contains("rows were lost in 1 gap"));
    assert_eq!(scratch.json("summary")[0]["gaps"], 1);
    scratch.fails(&format!("run log {QUERY} {STATE}"), 1, &["lost once before", "in 1 gap"]);
    assert_eq!(scratch.read("out"), format!("{HEADER}0,10,1\n10,20,5\n20,30,4\n"));
}

#[test]
fn a_kill_before_the_first_periodic_checkpoint_loses_no_rotated_file() {
    for flags in ["", "--partition-by k --partitions 1"] {
        for start in ["", "t,k,v\n"] {
            let (scratch, files) = (log(start), format!("log --follow {flags}"));
            scratch.write("log.1", "t,k,v\n0,a,100\n");
            let run = follow_until(&scratch, &files, "");
            assert!(eventually(|| scratch.path("state/0000000001.checkpoint").exists()));
            scratch.append("log", &"t,k,v\n1,a,1\n11,a,2\n"[start.len()..]);
            rotate(&scratch, "21,a,3\n");
            scratch.wait_for("out", "10,20,2\n");
            drop(run);
            rotate(&scratch, "31,a,4\n41,a,5\n");
            compress(&scratch, "log.2");
            compress(&scratch, "log.3");
            stop(follow_until(&scratch, &files, "30,40,4\n"), 0);
            assert_eq!(scratch.read("out"), format!("{HEADER}0,10,1\n10,20,2\n20,30,3\n30,40,4\n"));
            assert_eq!(scratch.json("summary")[0]["gaps"], 0);
        }
    }
}

#[test]
fn a_restart_goes_on_past_a_deleted_file_and_fails_at_its_end() {
    let scratch = log("t,v\n1,1\n11,2\n");
    stop(follow_until(&scratch, "log --follow", "0,10,1\n"), 0);
    rotate(&scratch, "t,v\n21,3\n");
    fs::remove_file(scratch.path("log.1")).unwrap();
    let run = follow_until(&scratch, "log --follow", "10,20,2\n");
    assert!(scratch.read("messages").contains("log: rows may be lost"));
    stop(run, 1);
    assert_eq!(scratch.json("summary")[0]["gaps"], 1);
}

#[test]
fn rotated_files_among_the_inputs_are_read_once_whatever_takes_their_names() {
    for files in ["log log.1 --follow", "log log.1 --follow=all"] {
        let scratch = log("t,v\n11,2\n21,3\n");
        scratch.write("log.1", "t,v\n1,1\n");
        let run = follow_until(&scratch, files, "10,20,2\n");
        rotate(&scratch, "t,v\n31,4\n");
        scratch.wait_for("out", "20,30,3\n");
        stop(run, 0);
        rotate(&scratch, "t,v\n41,5\n");
        stop(follow_until(&scratch, files, "30,40,4\n"), 0);
        assert_eq!(scratch.read("out"), format!("{HEADER}0,10,1\n10,20,2\n20,30,3\n30,40,4\n"));
        assert_eq!(scratch.json("summary")[0]["rows"], 5);
    }
}

#[test]
fn a_file_that_grows_without_being_followed_is_a_gap() {
    let scratch = log("t,v\n2,1\n11,2\n");
    scratch.write("other", "t,v\n1,1\n");
    let other = fs::File::options().write(true).open(scratch.path("other")).unwrap();
    other.set_modified(std::time::UNIX_EPOCH).unwrap();
    let run = follow_until(&scratch, "log other --follow", "0,10,2\n");
    scratch.append("other", "12,1\n");
    stop(run, 1);
    assert!(scratch.read("messages").contains("other: rows are lost: it grows"));
}

#[test]
fn the_checkpoint_at_the_start_does_not_cost_a_failed_run_the_earlier_output() {
    let scratch = log("t,v\n1,1\n11,2\n");
    scratch.write("out", "earlier");
    for _ in 0..2 {
        let run = follow_until(&scratch, "log --follow", "0,10,1\n");
        scratch.append("log", "bad\n");
        assert_eq!(run.output().status.code(), Some(1));
        assert_eq!(scratch.read("out"), "earlier");
        scratch.write("log", "t,v\n1,1\n11,2\n");
    }
}

/// Version 0.1.0 made each of these checkpoints from the same log and flags, and was stopped.
#[test]
fn a_checkpoint_of_version_0_1_0_resumes_also_after_rotations() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/followed-0.1.0");
    // The partitioned one holds only the start of the log, and so nothing to know its file by.
    for (name, flags, is_rotated) in [
        ("plain", "", false),
        ("plain", "", true),
        ("partitioned", "--partition-by k --partitions 1", false),
    ] {
        let scratch = log("t,k,v\n1,a,1\n11,a,2\n");
        fs::create_dir(scratch.path("state")).unwrap();
        let checkpoint = fixtures.join(format!("{name}.checkpoint"));
        fs::copy(checkpoint, scratch.path("state/0000000001.checkpoint")).unwrap();
        scratch.write("out", format!("{HEADER}0,10,1\n"));
        scratch.write("log.1", "t,k,v\n0,a,100\n");
        scratch.append("log", "12,a,3\n");
        for text in ["21,a,4\n", "31,a,5\n"] {
            if is_rotated { rotate(&scratch, text) } else { scratch.append("log", text) }
        }
        stop(follow_until(&scratch, &format!("log --follow {flags}"), "20,30,4\n"), 0);
        assert_eq!(scratch.read("out"), format!("{HEADER}0,10,1\n10,20,5\n20,30,4\n"));
        assert_eq!(scratch.json("summary")[0]["rows"], 5);
    }
}

#[test]
fn a_file_that_came_and_was_deleted_while_the_command_was_suspended_is_a_gap() {
    let scratch = log("t,v\n1,1\n11,2\n");
    let mut run = follow_until(&scratch, "log --follow", "0,10,1\n");
    run.signal("STOP");
    ["t,v\n21,3\n", "t,v\n31,4\n", "t,v\n41,5\n"].iter().for_each(|text| rotate(&scratch, text));
    fs::remove_file(scratch.path("log.2")).unwrap();
    run.signal("CONT");
    scratch.wait_for("out", "30,40,4\n");
    stop(run, 1);
    assert!(scratch.read("messages").contains("number 2 is missing"));
}

#[test]
fn rotated_files_whose_numbers_rise_leave_no_gap() {
    let scratch = log("t,v\n1,1\n11,2\n");
    stop(follow_until(&scratch, "log --follow", "0,10,1\n"), 0);
    for (name, text) in [("log.8", "t,v\n21,3\n"), ("log.9", "t,v\n31,4\n")] {
        fs::rename(scratch.path("log"), scratch.path(name)).unwrap();
        scratch.write("log", text);
    }
    stop(follow_until(&scratch, "log --follow", "20,30,3\n"), 0);
}
