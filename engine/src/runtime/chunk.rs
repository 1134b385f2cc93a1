//! The records that pass from step to step within a thread.

use weirline_operators::Place;

/// Few enough records to stay in the first-level cache. Types are erased between chunks, never
/// within one.
pub(crate) struct Chunk<T> {
    pub records: Vec<T>,
    pub times: Vec<i64>,
    /// One for each record, or none at all if every record is ahead of its stamp.
    pub places: Vec<Place>,
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self { records: Vec::new(), times: Vec::new(), places: Vec::new() }
    }
}

impl<T> Chunk<T> {
    /// The most records that a chunk usually holds.
    pub const FULL: usize = 512;

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    #[inline]
    pub fn push(&mut self, record: T, time: i64, place: Option<Place>) {
        self.records.push(record);
        self.times.push(time);
        self.places.extend(place);
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.times.clear();
        self.places.clear();
    }

    /// Empties the chunk into `take`.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(T, i64, Option<Place>)) {
        let rows = self.records.drain(..).zip(&self.times);
        if self.places.is_empty() {
            rows.for_each(|(record, &time)| take(record, time, None));
        } else {
            rows.zip(&self.places)
                .for_each(|((record, &time), &place)| take(record, time, Some(place)));
        }
        self.clear();
    }

    /// Gives `other` the times and places, for records that map one to one.
    pub fn pass_times<U>(&mut self, other: &mut Chunk<U>) {
        std::mem::swap(&mut self.times, &mut other.times);
        std::mem::swap(&mut self.places, &mut other.places);
        self.clear();
    }
}
