//! Running aggregates, which here list all of each key's records at the end of every interval.

use std::collections::BTreeMap;

use weirline::{END_OF_TIME, NO_WATERMARK};

use super::{Element, Event, Run};

/// The end of an interval, and the records that each living key has had before it.
pub type Snapshot = (i64, BTreeMap<u8, Vec<Event>>);

/// A snapshot for every interval, from the first with a record to the last.
pub fn running(input: &Run<Event>, interval: i64, time_to_live: Option<i64>) -> Vec<Snapshot> {
    let (mut intervals, mut watermark) = (BTreeMap::<i64, Vec<Event>>::new(), NO_WATERMARK);
    let mut last_time = NO_WATERMARK;
    for element in &input.0 {
        match *element {
            Element::Watermark(END_OF_TIME) => {}
            Element::Watermark(rise) => watermark = rise,
            Element::Record(record) => {
                last_time = last_time.max(record.time);
                let number = record.time.max(watermark).div_euclid(interval);
                intervals.entry(number).or_default().push(record);
            }
        }
    }
    let Some(&first) = intervals.keys().next() else { return Vec::new() };
    let (mut keys, mut last_ends) = (BTreeMap::<u8, Vec<Event>>::new(), BTreeMap::new());
    let mut snapshots = Vec::new();
    for number in first..=last_time.div_euclid(interval) {
        let end = (number + 1) * interval;
        for record in intervals.remove(&number).unwrap_or_default() {
            keys.entry(record.key).or_default().push(record);
            last_ends.insert(record.key, end);
        }
        if let Some(time_to_live) = time_to_live.filter(|_| end <= last_time) {
            keys.retain(|key, _| end < last_ends[key] + time_to_live);
        }
        snapshots.push((end, keys.clone()));
    }
    snapshots
}
