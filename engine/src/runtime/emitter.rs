//! Gathers what an operator gives into chunks for the worker's consumers.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use weirline_operators::{Cause, END_OF_TIME, Emit, Late, Output, Place};

use super::{BoxConsumer, Chunk, Signal};
use crate::status::Counters;

pub(crate) struct Emitter<T, O> {
    results: (Chunk<O>, BoxConsumer<O>),
    late: (Chunk<Late<T>>, BoxConsumer<Late<T>>),
    cause: Cause,
    /// How many results the cause has had.
    children: u32,
    pub counters: Arc<Counters>,
    /// Late records by partition, since the status last took them.
    pub late_by_partition: BTreeMap<usize, u64>,
}

impl<T: 'static, O: 'static> Emitter<T, O> {
    pub fn new(
        results: BoxConsumer<O>,
        late: BoxConsumer<Late<T>>,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            results: (Chunk::default(), results),
            late: (Chunk::default(), late),
            cause: Cause::Watermark,
            children: 0,
            counters,
            late_by_partition: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn flush(&mut self) {
        self.counters.emitted.add(self.results.0.len());
        self.results.1.offer(&mut self.results.0);
        self.late.1.offer(&mut self.late.0);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.flush();
        self.results.1.signal(signal);
        self.late.1.signal(signal);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.results.1.deadline().into_iter().chain(self.late.1.deadline()).min()
    }
}

impl<T: 'static, O: 'static> Emit<O> for Emitter<T, O> {
    fn emit(&mut self, time: i64, result: O) {
        let place = match self.cause {
            Cause::Watermark => fired_at(time),
            Cause::Record(place) => place.child(self.children),
        };
        self.children = self.children.wrapping_add(1);
        self.results.0.push(result, time, Some(place));
        if self.results.0.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }

    fn emit_all(&mut self, times: &[i64], results: &mut Vec<O>) {
        if self.cause != Cause::Watermark {
            return times
                .iter()
                .zip(results.drain(..))
                .for_each(|(&time, each)| self.emit(time, each));
        }
        let chunk = &mut self.results.0;
        chunk.records.append(results);
        chunk.times.extend_from_slice(times);
        chunk.places.extend(times.iter().map(|&time| fired_at(time)));
        if chunk.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }
}

/// The place of a result that the watermark fired.
#[inline]
fn fired_at(time: i64) -> Place {
    // No frontier passes the very last place, so a later stage would hold it for ever.
    Place::after(time.min(END_OF_TIME - 1))
}

impl<T: 'static, O: 'static> Output<T, O> for Emitter<T, O> {
    fn late(&mut self, late: Late<T>) {
        let place = match self.cause {
            Cause::Record(place) if place != Place::FIRST => place,
            _ => Place::after(late.watermark),
        };
        if let Some(partition) = place.holder() {
            *self.late_by_partition.entry(partition).or_default() += 1;
        }
        self.counters.late.add(1);
        let time = late.time;
        self.late.0.push(late, time, Some(place));
        if self.late.0.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }

    fn in_no_window(&mut self) {
        self.counters.in_no_window.add(1);
    }

    fn because(&mut self, cause: Cause) {
        (self.cause, self.children) = (cause, 0);
    }
}
