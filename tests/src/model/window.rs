//! Windows that each keep a list of their records.

use weirline::{
    AnyWindows, END_OF_TIME, Firing, Late, NO_WATERMARK, Sessions, Sliding, Tumbling, Window,
    Windowed, millis,
};

use super::{Element, Event, Run, Stage};

/// A kind of window, as the milliseconds from which the model works out its own windows.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Shape {
    Tumbling { size: u64, offset: u64 },
    Sliding { size: u64, slide: u64, offset: u64 },
    Sessions { gap: u64 },
}

impl Shape {
    /// The same windows, for a job.
    pub fn windows(self) -> AnyWindows {
        match self {
            Self::Tumbling { size, offset } => {
                Tumbling::of(millis(size)).offset(millis(offset)).into()
            }
            Self::Sliding { size, slide, offset } => {
                Sliding::of(millis(size), millis(slide)).offset(millis(offset)).into()
            }
            Self::Sessions { gap } => Sessions::with_gap(millis(gap)).into(),
        }
    }

    /// The start and end of each window of a record at `time`, before any merging.
    pub(super) fn spans(self, time: i128) -> Vec<(i128, i128)> {
        let [size, slide, offset] = match self {
            Self::Tumbling { size, offset } => [size, size, offset].map(i128::from),
            Self::Sliding { size, slide, offset } => [size, slide, offset].map(i128::from),
            Self::Sessions { gap } => return vec![(time, time + i128::from(gap))],
        };
        let starts = (time - size + 1..=time).filter(|start| (start - offset) % slide == 0);
        starts.map(|start| (start, start + size)).collect()
    }
}

/// A window that is not closed. Its bounds are wide, so that nothing here has to saturate.
struct Open {
    key: u8,
    start: i128,
    end: i128,
    events: Vec<Event>,
}

type WindowContents = Windowed<u8, Vec<Event>>;

fn narrow(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Open {
    fn fire(&self, firing: Firing) -> Element<WindowContents> {
        let window = Window { start: narrow(self.start), end: narrow(self.end) };
        Element::Record(Windowed { key: self.key, window, value: self.events.clone(), firing })
    }
}

/// Gives each window's records, in the order that results have on request.
pub fn windows(input: &Run<Event>, shape: Shape, lateness: u64) -> Stage<WindowContents> {
    let (mut stage, lateness) = (Stage::new(input), i128::from(lateness));
    let (mut open, mut watermark) = (Vec::<Open>::new(), i128::from(NO_WATERMARK));
    for element in &input.0 {
        let out = &mut stage.results.0;
        match *element {
            Element::Watermark(rise) => {
                let reached = if rise == END_OF_TIME { i128::MAX } else { rise.into() };
                open.sort_by_key(|window| (window.end, window.start, window.key));
                for window in open.iter().filter(|w| watermark < w.end && w.end <= reached) {
                    // The watermark rises through every millisecond, and a result goes ahead of it.
                    out.push(Element::Watermark(narrow(window.end - 1).min(END_OF_TIME - 1)));
                    out.push(window.fire(Firing::OnTime));
                }
                watermark = reached;
                open.retain(|window| window.end + lateness > watermark);
                out.push(Element::Watermark(rise));
            }
            Element::Record(record) => {
                let (time, mut taken) = (i128::from(record.time), false);
                for (start, end) in shape.spans(time) {
                    let joins = |other: &mut Open| match shape {
                        _ if other.key != record.key => false,
                        Shape::Sessions { .. } => other.start <= end && start <= other.end,
                        _ => other.start == start,
                    };
                    let mut window = Open { key: record.key, start, end, events: Vec::new() };
                    for other in open.extract_if(.., joins) {
                        window.start = window.start.min(other.start);
                        window.end = window.end.max(other.end);
                        window.events.extend(other.events);
                    }
                    window.events.push(record);
                    if window.end + lateness > watermark {
                        taken = true;
                        out.extend(
                            (window.end <= watermark).then(|| window.fire(Firing::LateUpdate)),
                        );
                        open.push(window);
                    }
                }
                if !taken && time + lateness < watermark {
                    stage.late.push(Late {
                        record,
                        time: record.time,
                        watermark: narrow(watermark),
                    });
                } else if !taken {
                    stage.in_no_window += 1;
                }
            }
        }
    }
    stage
}
