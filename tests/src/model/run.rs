//! The input of a model job, and its canonical run.

use serde::{Deserialize, Serialize};
use weirline::{END_OF_TIME, Late, NO_WATERMARK};

/// The record of every model job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    /// What it is grouped by.
    pub key: u8,
    /// Its event time.
    pub time: i64,
    /// What is aggregated.
    pub value: i64,
}

/// How a partition's watermark follows its records.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    /// How far behind a record's time it is.
    pub bound: u64,
    /// Only records whose value is a multiple of this carry a watermark.
    pub every: i64,
}

impl Promise {
    /// The watermark that `event` carries.
    pub fn after(self, event: &Event) -> Option<i64> {
        (event.value % self.every == 0).then(|| event.time.saturating_sub_unsigned(self.bound))
    }
}

/// One input stream.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The records of each partition, in the order they are read.
    pub partitions: Vec<Vec<Event>>,
    /// Their watermarks.
    pub promise: Promise,
}

/// One moment of a stream.
#[derive(Clone, Debug)]
pub enum Element<T> {
    /// A record passes.
    Record(T),
    /// The watermark rises to this, or stays there.
    Watermark(i64),
}

/// A whole stream, in order.
#[derive(Clone, Debug)]
pub struct Run<T>(pub Vec<Element<T>>);

impl<T> Run<T> {
    /// Makes any number of records of each.
    pub fn flat_map<I: IntoIterator>(&self, mut map: impl FnMut(&T) -> I) -> Run<I::Item> {
        let mut run = Vec::new();
        for element in &self.0 {
            match element {
                Element::Record(record) => run.extend(map(record).into_iter().map(Element::Record)),
                Element::Watermark(watermark) => run.push(Element::Watermark(*watermark)),
            }
        }
        Run(run)
    }

    /// Makes one record of each.
    pub fn map<U>(&self, mut map: impl FnMut(&T) -> U) -> Run<U> {
        self.flat_map(|record| [map(record)])
    }

    /// The records alone.
    pub fn records(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|element| match element {
            Element::Record(record) => Some(record),
            Element::Watermark(_) => None,
        })
    }
}

/// All that comes of one keyed operator.
#[derive(Clone, Debug)]
pub struct Stage<O> {
    /// Its results.
    pub results: Run<O>,
    /// Its late records, in order.
    pub late: Vec<Late<Event>>,
    /// How many records it was given.
    pub received: u64,
    /// How many of them fell between windows.
    pub in_no_window: u64,
}

impl<O> Stage<O> {
    pub(super) fn new<T>(input: &Run<T>) -> Self {
        let received = input.records().count() as u64;
        Self { results: Run(Vec::new()), late: Vec::new(), received, in_no_window: 0 }
    }
}

/// Always reads from the partition with the lowest watermark, and the first of those.
/// Each record comes with the number of its feed.
pub fn read(feeds: &[&Feed]) -> Run<(usize, Event)> {
    let mut partitions = Vec::new();
    for (number, feed) in feeds.iter().enumerate() {
        partitions.extend(feed.partitions.iter().map(|all| (NO_WATERMARK, number, all.iter())));
    }
    let (mut run, mut minimum) = (Vec::new(), NO_WATERMARK);
    while let Some(lowest) = (0..partitions.len()).min_by_key(|&index| partitions[index].0) {
        let (watermark, number, events) = &mut partitions[lowest];
        if *watermark > minimum {
            minimum = *watermark;
            run.push(Element::Watermark(minimum));
        }
        match events.next() {
            Some(event) => {
                run.push(Element::Record((*number, *event)));
                let promised = feeds[*number].promise.after(event).unwrap_or(NO_WATERMARK);
                *watermark = promised.clamp(*watermark, END_OF_TIME - 1);
            }
            None => _ = partitions.remove(lowest),
        }
    }
    run.push(Element::Watermark(END_OF_TIME));
    Run(run)
}

impl Feed {
    /// The canonical run of this feed alone.
    pub fn run(&self) -> Run<Event> {
        read(&[self]).map(|&(_, event)| event)
    }
}
