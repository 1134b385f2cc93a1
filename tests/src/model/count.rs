//! Count windows that each keep a list of their records.

use std::collections::BTreeMap;

use weirline::{END_OF_TIME, Firing, NO_WATERMARK, Window, Windowed};

use super::{Element, Event, Run};

/// The shortest window that holds `events`.
pub(super) fn span(events: &[Event]) -> Window {
    let times = || events.iter().map(|event| event.time);
    Window { start: times().min().unwrap(), end: times().max().unwrap() + 1 }
}

/// Gives the records of each window of `size` records, one of which starts at every `slide`th.
pub fn count_windows(
    input: &Run<Event>,
    (size, slide): (usize, usize),
    time_to_live: Option<i64>,
) -> Vec<Windowed<u8, Vec<Event>>> {
    let mut results = Vec::new();
    let mut fire = |key, value: Vec<Event>, firing| {
        results.push(Windowed { key, window: span(&value), value, firing });
    };
    // Each key's open windows, and the last time at which they are alive.
    let mut keys = BTreeMap::<u8, (Vec<Vec<Event>>, i64)>::new();
    let mut watermark = NO_WATERMARK;
    for element in &input.0 {
        for (&key, (windows, expiry)) in &mut keys {
            let has_expired = match *element {
                Element::Watermark(rise) => *expiry < rise || rise == END_OF_TIME,
                Element::Record(event) => event.key == key && *expiry < event.time,
            };
            if has_expired {
                windows.drain(..).for_each(|events| fire(key, events, Firing::Partial));
            }
        }
        keys.retain(|_, (windows, _)| !windows.is_empty());
        match *element {
            Element::Watermark(rise) => watermark = rise,
            Element::Record(event) => {
                let (windows, expiry) = keys.entry(event.key).or_insert((Vec::new(), i64::MIN));
                let from = event.time.max(watermark);
                *expiry = time_to_live.map_or(END_OF_TIME, |ttl| (from + ttl).max(*expiry));
                if windows.last().is_none_or(|events| events.len() == slide) {
                    windows.push(Vec::new());
                }
                windows.iter_mut().for_each(|events| events.push(event));
                if windows[0].len() == size {
                    fire(event.key, windows.remove(0), Firing::OnTime);
                }
            }
        }
    }
    results
}
