//! Rolling aggregates, as each record with all the records of its window.

use super::{Element, Event, Run, Stage, in_time_order};

/// Over the last `size` milliseconds.
pub fn rolling(input: &Run<Event>, size: i64) -> Stage<(Event, Vec<Event>)> {
    let Stage { results: sorted, late, .. } = in_time_order(input, |event| event);
    let results = sorted.map(|&event| {
        let times = event.time - size + 1..=event.time;
        let window = sorted.records().filter(|it| it.key == event.key && times.contains(&it.time));
        (event, window.copied().collect())
    });
    Stage { results, late, ..Stage::new(input) }
}

/// Over the last `rows` records.
pub fn rolling_rows(input: &Run<Event>, rows: usize) -> Stage<(Event, Vec<Event>)> {
    let (mut stage, mut seen) = (Stage::new(input), Vec::new());
    for &event in input.records() {
        seen.push(event);
        let window = seen.iter().rev().filter(|it| it.key == event.key).take(rows);
        stage.results.0.push(Element::Record((event, window.copied().collect())));
    }
    stage
}
