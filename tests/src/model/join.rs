//! The interval join, which here never forgets a record.

use std::ops::RangeInclusive;

use weirline::{Late, NO_WATERMARK};

use super::{Element, Event, Run, Stage};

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
