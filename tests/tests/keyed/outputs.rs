//! What these tests gather, and how they compare it.

use std::{collections::BTreeMap, fmt::Debug};

use weirline::{Context, Durable, Late, Report, Stream};
use weirline_tests::{
    model::{Event, Stage},
    restart::Ledger,
};

pub fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

pub fn by_key(events: impl IntoIterator<Item = Event>) -> BTreeMap<u8, Vec<Event>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    events.into_iter().for_each(|event| all.entry(event.key).or_default().push(event));
    all
}

/// A stage's results with their event times, and its late records.
pub struct Outputs<O> {
    pub results: Ledger<(i64, O)>,
    pub late: Ledger<Late<Event>>,
}

impl<O: Ord + Clone + Debug> Outputs<O> {
    pub fn new() -> Self {
        Self { results: Ledger::default(), late: Ledger::default() }
    }

    /// Holds them, and the counts of the stage `name`, to the model's.
    pub fn check(&self, report: &Report, name: &str, expected: &Stage<(i64, O)>) {
        assert_eq!(sorted(self.results.rows()), sorted(expected.results.records().cloned()));
        let row = |late: &Late<Event>| (late.record, late.time, late.watermark);
        assert_eq!(sorted(self.late.rows().iter().map(row)), sorted(expected.late.iter().map(row)));
        let counts = report.counts(name).unwrap();
        assert_eq!((counts.received, counts.late), (expected.received, expected.late.len() as u64));
        assert_eq!(counts.accepted + counts.filtered + counts.late, counts.received);
        assert_eq!(report.discarded().entries, 0);
    }
}

/// Sends all of `events` to one key of a keyed function, which writes them down in the order it sees them.
pub fn note_order(events: Stream<Event, Durable>, seen: &Ledger<Event>) {
    let echo = |event, _: &mut Option<()>, cx: &mut Context<(), Event>| cx.emit(event);
    events.key_by(|_| ()).process_with(echo).sink(seen.clone());
}
