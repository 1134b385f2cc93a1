//! `weirline bench --hosts`, in processes on loopback.

use std::net::TcpListener;

use serde_json::Value;

use crate::scratch::{Running, Scratch};

fn start(scratch: &Scratch, flags: &[&str]) -> Vec<Running> {
    let listeners = Vec::from_iter(flags.iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
    let hosts =
        Vec::from_iter(listeners.into_iter().map(|it| it.local_addr().unwrap().to_string()));
    let start = |(process, flags)| {
        scratch.spawn(&format!("bench {flags} --hosts {} --process {process}", hosts.join(",")))
    };
    flags.iter().enumerate().map(start).collect()
}

/// The events, results and checksum of each line.
fn figures(lines: &str) -> Vec<[u64; 3]> {
    let figures = |line| {
        let line: Value = serde_json::from_str(line).unwrap();
        let checksum = u64::from_str_radix(line["checksum"].as_str().unwrap(), 16).unwrap();
        [line["events"].as_u64().unwrap(), line["results"].as_u64().unwrap(), checksum]
    };
    lines.lines().map(figures).collect()
}

#[test]
fn two_and_three_processes_add_up_to_one_on_every_window_workload() {
    let flags = "--workload windows --watermarks punctuated --events 150000 --sources 3 --json";
    let scratch = Scratch::new();
    let whole = figures(&scratch.ok(&format!("bench {flags}")));
    assert_eq!(whole.len(), 8);
    for processes in [2, 3] {
        let mut sums = vec![[0_u64; 3]; 8];
        for process in start(&scratch, &vec![flags; processes]) {
            let shares = figures(&crate::scratch::texts(process.output(), 0).0);
            for (sum, &share) in sums.as_flattened_mut().iter_mut().zip(shares.as_flattened()) {
                assert_ne!(share, 0);
                *sum = sum.wrapping_add(share);
            }
        }
        assert_eq!(sums, whole);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_process_ends_the_other_with_an_error() {
    let scratch = Scratch::new();
    let mut processes = start(&scratch, &["--events 1000000000000"; 2]);
    let threads = format!("/proc/{}/task", processes[1].child().id());
    // Workers start once all have joined.
    assert!(crate::scratch::eventually(|| std::fs::read_dir(&threads).unwrap().count() > 3));
    processes.truncate(1);
    let (out, message) = processes.remove(0).ends(1);
    assert_eq!(
        (&*out, &*message),
        ("", "error: another process failed, or the link to it broke\n")
    );
}

#[test]
fn other_settings_and_checkpoints_are_refused() {
    let scratch = Scratch::new();
    for process in start(&scratch, &["--seed 1", "--seed 2"]) {
        assert!(process.ends(1).1.contains("runs another job"));
    }
    let (_, message) = start(&scratch, &["--checkpoint-every 1s"]).remove(0).ends(2);
    assert!(message.contains("no way to agree"), "{message}");
}
