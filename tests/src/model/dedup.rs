//! Dedup, which here looks at every record that it has ever kept.

use std::collections::BTreeMap;

use weirline::{Change, END_OF_TIME, Late, NO_WATERMARK};

use super::{Element, Event, Run, Stage, in_time_order};

/// Which records of a key are duplicates of each other.
#[derive(Clone, Copy, Debug)]
pub enum Duplicates {
    /// All.
    Always,
    /// Those that are less than so many milliseconds apart.
    Within(i64),
    /// Those in one period of this length.
    Per(i64),
}

impl Duplicates {
    fn are(self, a: &Event, b: &Event) -> bool {
        a.key == b.key
            && match self {
                Self::Always => true,
                Self::Within(limit) => (a.time - b.time).abs() < limit,
                Self::Per(period) => a.time.div_euclid(period) == b.time.div_euclid(period),
            }
    }

    fn is_late(self, time: i64, watermark: i64) -> bool {
        match self {
            Self::Always => false,
            Self::Within(_) => time < watermark,
            Self::Per(period) => (time.div_euclid(period) + 1) * period <= watermark,
        }
    }
}

/// The records that are not late, in the order that a dedup takes them, and the late ones.
fn on_time(
    input: &Run<Event>,
    duplicates: Duplicates,
    by_time: bool,
) -> (Vec<Event>, Vec<Late<Event>>) {
    let (mut records, mut late, mut watermark) = (Vec::new(), Vec::new(), NO_WATERMARK);
    for element in &input.0 {
        match *element {
            Element::Watermark(rise) => watermark = rise,
            Element::Record(record) => {
                let time = record.time;
                if duplicates.is_late(time, watermark) || by_time && time < watermark {
                    late.push(Late { record, time, watermark });
                } else {
                    records.push(record);
                }
            }
        }
    }
    if by_time {
        records.sort_by_key(|record| record.time);
    }
    (records, late)
}

fn stage<O>(input: &Run<Event>, results: Vec<O>, late: Vec<Late<Event>>) -> Stage<O> {
    let results = results.into_iter().map(Element::Record).chain([Element::Watermark(END_OF_TIME)]);
    Stage { results: Run(results.collect()), late, ..Stage::new(input) }
}

/// Keeps the first record among duplicates, or the last.
pub fn dedup(
    input: &Run<Event>,
    duplicates: Duplicates,
    keeps_last: bool,
    by_time: bool,
) -> Stage<Event> {
    let (records, late) = on_time(input, duplicates, by_time);
    let mut kept: Vec<Event> = Vec::new();
    for record in records {
        match kept.iter_mut().find(|other| duplicates.are(other, &record)) {
            Some(other) if keeps_last => *other = record,
            Some(_) => {}
            None => kept.push(record),
        }
    }
    stage(input, kept, late)
}

/// The changes to a table of each key's last record.
pub fn last_records(input: &Run<Event>, by_time: bool) -> Stage<Change<Event>> {
    let (records, late) = on_time(input, Duplicates::Always, by_time);
    let (mut table, mut changes) = (BTreeMap::new(), Vec::new());
    for record in records {
        changes.extend(table.insert(record.key, record).map(Change::Retract));
        changes.push(Change::Insert(record));
    }
    stage(input, changes, late)
}

/// The changes to a table of each key's first record, or its last, where a key is forgotten after
/// `time_to_live` without a record. Only a last record is then retracted.
pub fn expiring_dedup(
    input: &Run<Event>,
    time_to_live: i64,
    keeps_last: bool,
    by_time: bool,
) -> Stage<Change<Event>> {
    let sorted = in_time_order(input, |event| event);
    let (taken, late) = if by_time { (&sorted.results, sorted.late) } else { (input, Vec::new()) };
    let last_time = input.records().map(|record| record.time).max().unwrap_or(NO_WATERMARK);
    let (mut table, mut changes, mut watermark) = (BTreeMap::new(), Vec::new(), NO_WATERMARK);
    for element in &taken.0 {
        // A watermark expires any key, and a record its own. The end of input is at the last time.
        let (now, key) = match *element {
            Element::Watermark(rise) => (rise.min(last_time), None),
            Element::Record(record) => (record.time, Some(record.key)),
        };
        table.retain(|&other, &mut (kept, expiry)| {
            let expires = expiry < now && key.is_none_or(|key| key == other);
            changes.extend((expires && keeps_last).then_some(Change::Retract(kept)));
            !expires
        });
        let Element::Record(record) = *element else {
            watermark = now;
            continue;
        };
        let expiry = record.time.max(watermark) + time_to_live;
        let old = table.get(&record.key).copied();
        table.insert(record.key, (record, old.map_or(expiry, |(_, old)| expiry.max(old))));
        if keeps_last || old.is_none() {
            changes.extend(old.map(|(kept, _)| Change::Retract(kept)));
            changes.push(Change::Insert(record));
        }
    }
    stage(input, changes, late)
}
