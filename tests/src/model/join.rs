//! The joins, which here look at every record that they have had.

use std::ops::RangeInclusive;

use weirline::{Late, NO_WATERMARK};

use super::{Element, Event, Run, Stage, in_time_order};

/// Pairs the records of feed 0 with those of feed 1.
pub fn interval_join(
    input: &Run<(usize, Event)>,
    interval: RangeInclusive<i64>,
) -> Stage<(Event, Event)> {
    let (mut stage, mut watermark) = (Stage::new(input), NO_WATERMARK);
    let mut sides = [Vec::new(), Vec::new()];
    for element in &input.0 {
        match *element {
            Element::Watermark(rise) => {
                watermark = rise;
                stage.results.0.push(Element::Watermark(rise));
            }
            Element::Record((_, record)) if record.time < watermark => {
                stage.late.push(Late { record, time: record.time, watermark });
            }
            Element::Record((side, record)) => {
                for &other in &sides[1 - side] {
                    let (left, right) = if side == 0 { (record, other) } else { (other, record) };
                    if left.key == right.key && interval.contains(&(right.time - left.time)) {
                        stage.results.0.push(Element::Record((left, right)));
                    }
                }
                sides[side].push(record);
            }
        }
    }
    stage
}

/// A left and a right record, either of which may be missing.
pub type Pair = (Option<Event>, Option<Event>);

/// As [`interval_join`], and then the records without a partner, of each side that `keeps` them.
/// Each result comes with its time.
pub fn outer_interval_join(
    input: &Run<(usize, Event)>,
    interval: RangeInclusive<i64>,
    keeps: [bool; 2],
) -> Stage<(i64, Pair)> {
    let Stage { results: pairs, late, .. } = interval_join(input, interval.clone());
    let mut results = pairs.map(|&(l, r)| (l.time.max(r.time), (Some(l), Some(r))));
    for &(side, record) in in_time_order(input, |(_, event)| event).results.records() {
        let is_matched = pairs.records().any(|&(l, r)| [l, r][side] == record);
        if keeps[side] && !is_matched {
            let wait = [*interval.end(), -interval.start()][side].max(0);
            let pair = [(Some(record), None), (None, Some(record))][side];
            results.0.push(Element::Record((record.time + wait, pair)));
        }
    }
    Stage { results, late, ..Stage::new(input) }
}

/// Pairs the records that are alive together, each being so for `time_to_live` from its time.
pub fn join_within(
    input: &Run<(usize, Event)>,
    time_to_live: Option<i64>,
) -> Stage<(Event, Event)> {
    let (mut stage, mut watermark) = (Stage::new(input), NO_WATERMARK);
    let mut sides: [Vec<Event>; 2] = Default::default();
    let is_alive = |record: &Event, at| time_to_live.is_none_or(|life| at <= record.time + life);
    for element in &input.0 {
        match *element {
            Element::Watermark(rise) => {
                watermark = rise;
                sides.iter_mut().for_each(|side| side.retain(|record| is_alive(record, rise)));
            }
            Element::Record((_, record)) if !is_alive(&record, watermark) => {
                stage.late.push(Late { record, time: record.time, watermark });
            }
            Element::Record((side, record)) => {
                for &other in sides[1 - side].iter().filter(|other| other.key == record.key) {
                    if is_alive(&other, record.time) && is_alive(&record, other.time) {
                        let pair = [(record, other), (other, record)][side];
                        stage.results.0.push(Element::Record(pair));
                    }
                }
                sides[side].push(record);
            }
        }
    }
    stage
}

/// Each record of feed 0, with the latest of feed 1 that is at most `tolerance` before it.
pub fn as_of_join(
    input: &Run<(usize, Event)>,
    tolerance: Option<i64>,
) -> Stage<(Event, Option<Event>)> {
    let Stage { results: sorted, late, .. } = in_time_order(input, |(_, event)| event);
    let results = sorted.flat_map(|&(side, left)| {
        let fits = |right: &Event| {
            right.key == left.key
                && (0..=tolerance.unwrap_or(i64::MAX)).contains(&(left.time - right.time))
        };
        let rights = sorted.records().filter(|record| record.0 == 1).map(|record| record.1);
        (side == 0).then(|| (left, rights.filter(fits).last()))
    });
    Stage { results, late, ..Stage::new(input) }
}
