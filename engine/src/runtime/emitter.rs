//! Gathers what an operator gives into chunks for the worker's consumers.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use weirline_operators::{Emit, Late, Output, Place, PlaceUse, ResultCause};

use super::{BoxConsumer, Chunk, Signal, consumer::earliest};
use crate::status::Counters;

pub(crate) struct Emitter<T, O> {
    results: Chunk<O>,
    results_consumer: BoxConsumer<O>,
    late: Chunk<Late<T>>,
    late_consumer: BoxConsumer<Late<T>>,
    places: ResultPlaces<O>,
    counts: EmitterCounts,
}

/// Works out the places of one worker's results.
pub(super) struct ResultPlaces<O> {
    stage: u32,
    used_for: PlaceUse,
    rank: Option<fn(&O) -> u64>,
    cause: ResultCause,
    /// How many results the cause has had.
    children: u32,
    /// How many results the watermark has fired.
    fired: u64,
}

impl<O> ResultPlaces<O> {
    /// `rank` is that of the [`Stage`](super::Stage).
    pub fn new(stage: usize, used_for: PlaceUse, rank: Option<fn(&O) -> u64>) -> Self {
        let rank = rank.filter(|_| used_for == PlaceUse::Order);
        Self {
            stage: stage as u32,
            used_for,
            rank,
            cause: ResultCause::Watermark,
            children: 0,
            fired: 0,
        }
    }

    #[inline]
    fn next(&mut self, time: i64, result: &O) -> Place {
        let parent = match self.cause {
            ResultCause::Record(place) => place,
            ResultCause::Timer { time, rank, branch } => {
                Place { branch, ..Place::fired(time, self.stage, rank) }
            }
            ResultCause::Watermark => {
                self.fired += 1;
                let rank = self.rank.map_or(self.fired, |rank| rank(result));
                return Place::fired(time, self.stage, rank);
            }
        };
        self.children = self.children.wrapping_add(1);
        parent.child(self.children.wrapping_sub(1))
    }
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
    pub(super) fn new(
        results_consumer: BoxConsumer<O>,
        late_consumer: BoxConsumer<Late<T>>,
        places: ResultPlaces<O>,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            results: Chunk::default(),
            results_consumer,
            late: Chunk::default(),
            late_consumer,
            places,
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
        let place =
            (self.places.used_for != PlaceUse::None).then(|| self.places.next(time, &result));
        self.results.push(result, time, place);
        if self.results.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }

    fn filtered(&mut self) {
        self.counters().filtered.add(1);
    }

    fn emit_all(&mut self, times: &[i64], results: &mut Vec<O>) {
        let chunk = &mut self.results;
        if self.places.used_for != PlaceUse::None {
            let each = times.iter().zip(&*results);
            chunk.places.extend(each.map(|(&time, result)| self.places.next(time, result)));
        }
        chunk.records.append(results);
        chunk.times.extend_from_slice(times);
        if chunk.len() >= Chunk::<O>::FULL {
            self.flush();
        }
    }
}

impl<T: 'static, O: 'static> Output<T, O> for Emitter<T, O> {
    fn late(&mut self, late: Late<T>) {
        let place = match self.places.cause {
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
        if cause != self.places.cause {
            (self.places.cause, self.places.children) = (cause, 0);
        }
    }
}
