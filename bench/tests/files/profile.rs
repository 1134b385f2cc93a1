//! What `profile` says.

use serde_json::Value;

use crate::scratch::Scratch;

fn profile(scratch: &Scratch, flags: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("profile {flags} --json"))).unwrap()
}

#[test]
fn percentiles_are_over_the_rows_that_are_behind() {
    let scratch = Scratch::with("t\n100\n99\n100\n97\n200\n10\n");
    let found = profile(&scratch, "in --time t --time-unit ms");
    assert_eq!(
        ["rows", "behind", "p50_ms", "p99_ms", "max_ms"].map(|name| &found[name]),
        [6, 3, 3, 190, 190]
    );
    assert_eq!(found["outliers"][0]["line"], 7);
    let bars = found["histogram"].as_array().unwrap();
    assert_eq!(bars.iter().map(|bar| bar["rows"].as_u64().unwrap()).sum::<u64>(), 3);
}

#[test]
fn ordered_and_empty_files_lose_nothing() {
    for content in ["t\n2024-03-02\n2024-03-03\n", "t\n"] {
        let text = Scratch::with(content).ok("profile in --time t");
        assert!(text.contains("None is behind"), "{text}");
    }
}

#[test]
fn each_delay_loses_what_a_run_with_it_loses() {
    let scratch = Scratch::new();
    // One wild time, which must not move the watermark.
    let wild = "\n2099-01-01T00:00:00Z,north,c1,1\n2025";
    scratch.write("a", scratch.ok("sample --rows 1000").replacen("\n2025", wild, 1));
    scratch.write("b", scratch.ok("sample --rows 500 --seed 2 --format jsonl"));
    for window in ["tumbling:2s", "sliding:5s/2s", "sliding:1s/3s", "session:300ms"] {
        let flags = format!("a b --time time --key shop --window {window}");
        let delays = profile(&scratch, &flags)["delays"].as_array().unwrap().clone();
        assert!(delays.len() > 2);
        for loss in delays {
            scratch.ok(&format!(
                "run {flags} --max-delay {}ms --summary counts",
                loss["max_delay_ms"]
            ));
            assert_eq!(scratch.json("counts")[0]["late"], loss["lost"], "{window}: {loss}");
        }
    }
}

#[test]
fn one_wrong_date_loses_nothing_unless_the_guard_is_loosened() {
    for (wrong, date) in [(10, "2020-03-31"), (10, "2021-02-28"), (0, "2026-03-01")] {
        let row = |n| format!("{}T10:{n:02}:00Z\n", if n == wrong { date } else { "2020-03-01" });
        let scratch = Scratch::with(format!("t\n{}", String::from_iter((0..60).map(row))));
        for (flag, lost) in [("", 0), ("--max-jump off", 59 - wrong)] {
            let flags = format!("in --time t --window tumbling:1m {flag}");
            assert_eq!(profile(&scratch, &flags)["delays"][0]["lost"], lost, "{date} {flag}");
            scratch.ok(&format!("run {flags} --max-delay 0s --summary counts"));
            assert_eq!(scratch.json("counts")[0]["late"], lost, "{date} {flag}");
        }
    }
}
