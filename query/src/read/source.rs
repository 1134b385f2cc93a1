//! The part of reading that has to see an input's rows in order, and that a checkpoint keeps.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use weirline::{
    Bookmark, BoxError, Source,
    files::{Cause, FileError, RowError},
    source::{Batch, Flow},
};

use super::{
    row::Row,
    schema::{SavedFormats, Schema},
};
use crate::time::{Instant, TimeContext};

/// Settles the times that a decoder has left open, for the rows of one input.
pub struct InOrder {
    schema: Arc<Schema>,
    file: usize,
    carry: TimeContext,
    ambiguous_times: u64,
}

/// What a checkpoint holds of an input, beside its position.
#[derive(Serialize, Deserialize)]
struct SavedInput {
    learnt: SavedFormats,
    carry: TimeContext,
    ambiguous_times: u64,
}

impl InOrder {
    pub fn new(schema: &Arc<Schema>, file: usize) -> Self {
        Self { schema: schema.clone(), file, carry: TimeContext::default(), ambiguous_times: 0 }
    }

    /// Completes the times of `rows`, which must be the next rows of the input.
    pub fn settle(&mut self, rows: &mut [Row]) -> Result<(), FileError> {
        if self.schema.wanted.keeps_bad_rows && !self.schema.has_good_row.load(Relaxed) {
            self.schema.note_first_rows(rows);
        }
        if self.schema.leaves_times_open {
            for row in rows.iter_mut().filter(|row| !row.is_bad()) {
                if row.open_time().is_some() {
                    self.settle_time(row)?;
                }
                self.carry.observe(row.time);
            }
        }
        Ok(())
    }

    fn settle_time(&mut self, row: &mut Row) -> Result<(), FileError> {
        let (Some(civil), reading) = (row.open_time(), &self.schema.reading) else { return Ok(()) };
        let instant = self.carry.instant(civil, reading.date, &reading.zone.rules);
        let instant = instant.map_err(|why| {
            let cause = Cause::Row(RowError::Fatal(format!("the time {why}")));
            FileError::new(self.schema.input_name(self.file), Some(row.origin.line()), cause)
        })?;
        row.close_time(match instant {
            Instant::Repeated(first, second) if !reading.is_of_first_release => {
                self.carry.choose(first, second)
            }
            _ => instant.first(),
        });
        if !matches!(instant, Instant::One(_)) {
            self.ambiguous_times += 1;
            self.schema.ambiguous_times.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Has the rows of `source` settled here.
    pub fn over<S>(self, source: S) -> RowSource<S> {
        RowSource { source, in_order: self }
    }

    fn save(&self) -> SavedInput {
        let (learnt, carry) = (self.schema.learnt(self.file), self.carry.clone());
        SavedInput { learnt, carry, ambiguous_times: self.ambiguous_times }
    }

    fn restore(&mut self, saved: SavedInput) -> Result<(), String> {
        (self.carry, self.ambiguous_times) = (saved.carry, saved.ambiguous_times);
        self.schema.ambiguous_times.fetch_add(saved.ambiguous_times, Relaxed);
        self.schema.restore_formats(self.file, saved.learnt)
    }
}

/// A source of rows whose times are settled, and whose position holds what it has learnt.
pub struct RowSource<S> {
    source: S,
    in_order: InOrder,
}

/// Splits a bookmark into this wrapper's state and the inner source's position. A bookmark of
/// release 0.1.0 holds only the position.
fn unpack(position: &Bookmark) -> (Option<SavedInput>, Bookmark) {
    match position.read::<(SavedInput, Bookmark)>() {
        Ok((saved, inner)) => (Some(saved), inner),
        Err(_) => (None, position.clone()),
    }
}

impl<S: Source<Record = Row>> Source for RowSource<S> {
    type Record = Row;

    fn poll(&mut self, batch: &mut Batch<'_, Row>) -> Result<Flow, BoxError> {
        let before = batch.records_mut().len();
        let flow = self.source.poll(batch)?;
        self.in_order.settle(&mut batch.records_mut()[before..])?;
        Ok(flow)
    }

    fn position(&mut self) -> Result<Option<Bookmark>, BoxError> {
        self.source
            .position()?
            .map(|inner| Bookmark::of(&(self.in_order.save(), inner)))
            .transpose()
    }

    fn seek(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        let (saved, inner) = unpack(position);
        // The formats are restored before the seek, which decodes rows.
        saved.map_or(Ok(()), |saved| self.in_order.restore(saved))?;
        self.source.seek(&inner)
    }

    fn commit(&mut self, position: &Bookmark) -> Result<(), BoxError> {
        self.source.commit(&unpack(position).1)
    }

    fn is_paced(&self) -> bool {
        self.source.is_paced()
    }

    fn is_live(&self) -> bool {
        self.source.is_live()
    }

    fn is_stored(&self) -> bool {
        self.source.is_stored()
    }

    fn has_thread(&self) -> bool {
        self.source.has_thread()
    }

    fn may_gain_partitions(&self) -> bool {
        self.source.may_gain_partitions()
    }

    fn can_rewind(&self) -> bool {
        self.source.can_rewind()
    }

    fn close(&mut self) -> bool {
        self.source.close()
    }

    fn abort(&mut self, error: &weirline::Error) {
        self.source.abort(error);
    }
}
