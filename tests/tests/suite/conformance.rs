//! The scripts in `conformance/`, through the code that workers run.

use serde::Deserialize;
use weirline_script::{Case, Outcome};

#[derive(Deserialize)]
struct Expectations {
    steps: Vec<Expectation>,
}

#[derive(Deserialize)]
struct Expectation {
    #[serde(default)]
    expect: Outcome,
}

/// Plays each script straight through, and again with a snapshot between any two steps.
fn conforms(scripts: &str, cases: usize) {
    assert_eq!(scripts.lines().count(), cases);
    for script in scripts.lines() {
        let case: Case = serde_json::from_str(script).unwrap();
        let Expectations { steps } = serde_json::from_str(script).unwrap();
        for (how, outcomes) in [("plain", case.play()), ("restarted", case.play_with_restarts())] {
            let outcomes = outcomes.unwrap();
            assert_eq!(outcomes.len(), steps.len());
            for (n, (outcome, step)) in outcomes.iter().zip(&steps).enumerate() {
                assert_eq!(*outcome, step.expect, "{}, {how}, step {}", case.name, n + 1);
            }
        }
    }
}

#[test]
fn windows_follow_each_rule_as_flink_does() {
    conforms(include_str!("../../conformance/windows-named.jsonl"), 28);
}

#[test]
fn windows_give_flinks_results_on_random_scripts() {
    conforms(include_str!("../../conformance/windows-random.jsonl"), 203);
}

#[test]
fn interval_joins_give_flinks_results() {
    conforms(include_str!("../../conformance/interval-join.jsonl"), 40);
}

#[test]
fn idle_and_ended_inputs_lose_no_data_where_flinks_do() {
    conforms(include_str!("../../conformance/departures.jsonl"), 104);
}
