//! A script and its outcomes, for people to read.

use comfy_table::{CellAlignment, Table, presets};
use weirline_script::{Action, Case, Join, Outcome, Reached, Record, WindowKind};

fn operator(case: &Case) -> String {
    let offset = |offset| if offset == 0 { String::new() } else { format!(" at offset {offset}") };
    let mut words = match (case.window, case.join) {
        (Some(WindowKind::Tumbling { size, offset: at }), _) => {
            format!("tumbling windows of {size}{}", offset(at))
        }
        (Some(WindowKind::Sliding { size, slide, offset: at }), _) => {
            format!("windows of {size} every {slide}{}", offset(at))
        }
        (Some(WindowKind::Session { gap }), _) => format!("sessions with a gap of {gap}"),
        (None, Some(Join { lower, upper })) => format!("a join from {lower} to {upper}"),
        (None, None) => String::new(),
    };
    if case.allowed_lateness > 0 {
        words += &format!(", allowed lateness {}", case.allowed_lateness);
    }
    words
}

fn output(outcome: &Outcome) -> String {
    let fired = outcome.fired.iter().map(|(key, start, end, count, sum)| {
        format!("{} [{start}, {end}) count {count}, sum {sum}", key.escape_debug())
    });
    let joined = outcome.joined.iter().map(|(key, left_time, left, right_time, right)| {
        format!("{} {left} at {left_time} with {right} at {right_time}", key.escape_debug())
    });
    let late = outcome.late.iter().map(|_| "late".into());
    let idle = outcome.idle.map(|idle| if idle { "worker idle" } else { "worker active" }.into());
    fired.chain(joined).chain(late).chain(idle).collect::<Vec<_>>().join("\n")
}

/// A heading, then a row for each step.
pub fn show(case: &Case, outcomes: &[Outcome]) -> String {
    let mut table = Table::new();
    let header = ["input", "step", "event time", "largest", "watermark", "output"];
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header);
    let (mut largest, mut watermark) = (None, String::new());
    let number = |time: Option<i64>| time.map_or(String::new(), |time| time.to_string());
    for (step, outcome) in case.steps.iter().zip(outcomes) {
        let (action, time) = match &step.action {
            Action::Record(Record(key, time, value)) => {
                (format!("record {} = {value}", key.escape_debug()), Some(*time))
            }
            Action::Watermark(watermark) => (format!("watermark {watermark}"), None),
            Action::Idle(true) => ("idle".into(), None),
            Action::End(true) => ("end".into(), None),
            Action::Idle(false) | Action::End(false) => ("active".into(), None),
        };
        largest = largest.max(time);
        match outcome.watermark {
            Some(Reached::Time(time)) => watermark = time.to_string(),
            Some(Reached::End) => watermark = "end".into(),
            None => {}
        }
        let (input, watermark) = (step.input.to_string(), watermark.clone());
        table.add_row([input, action, number(time), number(largest), watermark, output(outcome)]);
    }
    for column in table.column_iter_mut().skip(2).take(3) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    format!("{}: {}\n\n{table}", case.name.escape_debug(), operator(case))
}
