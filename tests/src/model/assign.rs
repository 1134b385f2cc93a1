//! New times and watermarks in mid-stream.

use super::{Event, Feed, Promise, Run};

/// What comes of making events of each record of `feed`, and giving those the watermarks of
/// `promise`: a feed whose partitions hold the events.
pub fn assign_by_partition(
    feed: &Feed,
    unpack: impl Fn(Event) -> Vec<Event>,
    promise: Promise,
) -> Feed {
    let unpack_all = |records: &Vec<Event>| records.iter().copied().flat_map(&unpack).collect();
    Feed { partitions: feed.partitions.iter().map(unpack_all).collect(), promise }
}

/// The same for a gathered stream, which is one partition.
pub fn assign_gathered(events: &Run<Event>, promise: Promise) -> Feed {
    Feed { partitions: vec![events.records().copied().collect()], promise }
}
