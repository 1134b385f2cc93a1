//! A broadcast by time, as two sorted lists.

use weirline::{Late, NO_WATERMARK};

use super::{Element, Event, Run};

/// What is left of a stream once its late records are taken out.
#[derive(Clone, Debug, Default)]
pub struct Sorted {
    /// In order of time, and those of one time in the order of the run.
    pub on_time: Vec<Event>,
    /// Those behind the watermark, in the order of the run.
    pub late: Vec<Late<Event>>,
}

impl Sorted {
    /// The updates that a record or timer at `time` sees, in the order in which they apply.
    pub fn through(&self, time: i64) -> impl Iterator<Item = &Event> {
        self.on_time.iter().filter(move |update| update.time <= time)
    }
}

/// The records, which are those of feed 0, and the updates, which are those of feed 1.
pub fn broadcast(input: &Run<(usize, Event)>) -> [Sorted; 2] {
    let (mut sides, mut watermark) = (<[Sorted; 2]>::default(), NO_WATERMARK);
    for element in &input.0 {
        match *element {
            Element::Watermark(to) => watermark = to,
            Element::Record((side, record)) if record.time < watermark => {
                sides[side].late.push(Late { record, time: record.time, watermark });
            }
            Element::Record((side, record)) => sides[side].on_time.push(record),
        }
    }
    for side in &mut sides {
        side.on_time.sort_by_key(|event| event.time);
    }
    sides
}
