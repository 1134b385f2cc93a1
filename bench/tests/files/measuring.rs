//! `weirline bench` and `weirline study`, at sizes that take moments.

use serde_json::Value;

use crate::scratch::Scratch;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_named_workload_in_json_is_checked_only_on_request() {
    let run = |flags| {
        let line = format!("bench --json --events 1000 --watermarks periodic {flags}");
        lines(&Scratch::new().ok(&line)).remove(0)
    };
    for (flags, checked) in [("", false), ("--check", true), ("--keys 5", true), ("--watch", true)]
    {
        assert_eq!(run(flags)["checked"], checked, "{flags}");
    }
}

#[test]
fn a_sweep_reshapes_the_stream_and_is_reported() {
    let scratch = Scratch::new();
    let runs = lines(&scratch.ok(
        "bench --json --events 4000 --skew 0.1 --window tumbling:1s --watermarks periodic,immediate \
         --sweep keys=1,7 --repeat 2 --report <b>.html --export charts",
    ));
    // Each source covers two seconds.
    let results: Vec<_> = runs.iter().map(|run| run["results"].as_u64().unwrap()).collect();
    assert_eq!(results, [2, 2, 14, 14, 2, 2, 14, 14]);
    let page = scratch.read("<b>.html");
    assert!(page.contains("--report &lt;b&gt;.html") && page.matches("<svg").count() == 2);
    let figures = scratch.read("charts/bench-watermarks.csv");
    assert!(
        figures.contains("\"punctuated, every one sent\",7,2000000,2000000,2000000"),
        "{figures}"
    );
}

#[test]
fn every_scenario_gives_the_same_figures_as_json_files_and_a_page() {
    let scratch = Scratch::new();
    let settings = "duration=200ms events=3000 repeat=1 every=1,100 rate=8000 rates=2000 threads=1,3 \
                    partitions=2,50 capacities=4 bounds=0,20ms delay=20ms shares=0.9 idle-timeout=10ms";
    let settings: String =
        settings.split_whitespace().map(|each| format!(" --set {each}")).collect();
    let charts = lines(&scratch.ok(&format!("study --json --report r.html --export x{settings}")));
    let page = scratch.read("r.html");
    assert_eq!((charts.len(), page.matches("<svg").count()), (22, 22));
    assert!(!page.replace("http://www.w3.org/2000/svg", "").contains("://"));
    for chart in &charts {
        let [scenario, name, finding] =
            ["scenario", "chart", "finding"].map(|key| chart[key].as_str().unwrap());
        assert!(page.contains(finding), "{finding}");
        assert!(scratch.read(&format!("x/{scenario}-{name}.svg")).starts_with("<svg"));
        let table = scratch.read(&format!("x/{scenario}-{name}.csv"));
        let series = chart["series"].as_array().into_iter().flatten();
        for point in series.flat_map(|line| line["points"].as_array().unwrap()) {
            let y = point["y"].as_f64().unwrap();
            let mut cells = table.split(',').filter_map(|cell| cell.parse::<f64>().ok());
            assert!(cells.any(|cell| (cell - y).abs() <= 1e-9 * y.abs()), "{y} in {table}");
        }
    }
    // Sent one by one, watermarks number just what the model says.
    let fanout = charts.iter().find(|chart| chart["chart"] == "threads-messages").unwrap();
    assert_eq!(fanout["series"][2]["points"][1]["y"], 3.0 * 3.0 * 1000.0);
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let scratch = Scratch::new();
    scratch.fails("study load --set bounds=1s", 2, &["bounds", "--list"]);
    scratch.fails("study --set threads=1,2000", 2, &["threads", "1024"]);
    scratch.fails("study --report missing/r.html", 1, &["cannot write missing/r.html"]);
    scratch.fails("bench --sweep colour=red", 2, &["keys", "workers"]);
    scratch.fails("bench --sweep keys=1,0", 2, &["--keys"]);
    assert!(scratch.ok("study --list").contains("| capacities"));
}

#[test]
fn watching_a_run_changes_nothing_of_its_results() {
    let scratch = Scratch::with("t\n1700000000000\n1700000011000\n");
    let run = "run in --input-format csv --time t --window tumbling:10s";
    assert_eq!(scratch.ok(&format!("{run} --watch")), scratch.ok(run));
}

#[test]
fn every_command_explains_itself() {
    for command in ["bench", "run", "profile", "study", "trace", "sample", "soak"] {
        let help = Scratch::new().ok(&format!("{command} --help"));
        assert!(help.contains(&format!("Usage: weirline {command}")), "{help}");
    }
}
