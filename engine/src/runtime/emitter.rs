//! Gathers what an operator gives into chunks for the worker's consumers.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use weirline_operators::{END_OF_TIME, Emit, Late, Output, Place, ResultCause};

use super::{BoxConsumer, Chunk, Signal, consumer::earliest};
use crate::status::Counters;

pub(crate) struct Emitter<T, O> {
    results: Chunk<O>,
    results_consumer: BoxConsumer<O>,
    late: Chunk<Late<T>>,
    late_consumer: BoxConsumer<Late<T>>,
    cause: ResultCause,
    /// How many results the cause has had.
    children: u32,
    counts: EmitterCounts,
}

struct EmitterCounts {
    counters: Arc<Counters>,
    /// Late records by partition, since the status last took them.
    late_by_partition: BTreeMap<usize, u64>,
}

impl EmitterCounts {
    fn add_late(&mut self, place: Place) {
        if let Some(partition) = place.holder() {
            *self.late_by_partition.entry(partition).or_default() += 1;
        }
        self.counters.late.add(1);
    }
}

impl<T: 'static, O: 'static> Emitter<T, O> {
    pub fn new(
        results_consumer: BoxConsumer<O>,
        late_consumer: BoxConsumer<Late<T>>,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            results: Chunk::default(),
            results_consumer,
            late: Chunk::default(),
            late_consumer,
            cause: ResultCause::Watermark,
            children: 0,
            counts: EmitterCounts { counters, late_by_partition: BTreeMap::new() },
        }
    }

    /// Gives the consumers what has been gathered.
    pub fn flush(&mut self) {
        self.counters().emitted.add(self.results.len());
        self.results_consumer.offer(&mut self.results);
        self.late_consumer.offer(&mut self.late);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.flush();
        self.results_consumer.signal(signal);
        self.late_consumer.signal(signal);
    }

    pub fn deadline(&self) -> Option<Instant> {
        earliest(self.results_consumer.deadline(), self.late_consumer.deadline())
    }

    pub fn counters(&self) -> &Counters {
        &self.counts.counters
    }

    pub fn results_so_far(&self) -> u64 {
        self.counters().emitted.get() + self.results.len() as u64
    }

    pub fn late_by_partition(&mut self) -> &mut BTreeMap<usize, u64> {
        &mut self.counts.late_by_partition
    }
}

impl<T: 'static, O: 'static> Emit<O> for Emitter<T, O> {
    fn emit(&mut self, time: i64, result: O) {
        let place = match self.cause {
            ResultCause::Watermark => fired_at(time),
            ResultCause::Record(place) => place.child(self.children),
        };
        self.children = self.children.wrapping_add(1);
        self.results.push(result, time, Some(place));
        if self.results.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }

    fn emit_all(&mut self, times: &[i64], results: &mut Vec<O>) {
        if self.cause != ResultCause::Watermark {
            for (index, result) in results.drain(..).enumerate() {
                self.emit(times[index], result);
            }
            return;
        }
        let chunk = &mut self.results;
        chunk.records.append(results);
        chunk.times.extend_from_slice(times);
        push_fired_places(&mut chunk.places, times);
        if chunk.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }
}

fn push_fired_places(places: &mut Vec<Place>, times: &[i64]) {
    places.extend(times.iter().map(|&time| fired_at(time)));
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
            ResultCause::Record(place) if place != Place::FIRST => place,
            _ => Place::after(late.watermark),
        };
        self.counts.add_late(place);
        let time = late.time;
        self.late.push(late, time, Some(place));
        if self.late.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }

    fn in_no_window(&mut self) {
        self.counters().in_no_window.add(1);
    }

    fn because(&mut self, cause: ResultCause) {
        (self.cause, self.children) = (cause, 0);
    }
}
