//! The records that pass from step to step within a thread.

use weirline_operators::{Place, Span};

/// Few enough records to stay in the core's cache. Types are erased between chunks, never
/// within one.
pub(crate) struct Chunk<T> {
    pub records: Vec<T>,
    pub times: Vec<i64>,
    /// What is known of the times without looking.
    pub span: Span,
    /// One for each record, or none at all if every record is ahead of its stamp.
    pub places: Vec<Place>,
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self { records: Vec::new(), times: Vec::new(), span: Span::ANY, places: Vec::new() }
    }
}

impl<T> Chunk<T> {
    /// The most records that a chunk usually holds.
    pub const FULL: usize = if size_of::<T>() <= 64 { 2048 } else { 512 };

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
        self.span = Span::ANY;
        self.places.clear();
    }

    /// Empties the chunk into `take`.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(T, i64, Option<Place>)) {
        if self.places.is_empty() {
            return self.drain_times(|record, time| take(record, time, None));
        }
        let mut places = std::mem::take(&mut self.places);
        let mut each = places.iter();
        self.drain_times(|record, time| take(record, time, each.next().copied()));
        places.clear();
        self.places = places;
    }

    /// As `drain`, without the places.
    #[inline(always)]
    pub fn drain_times(&mut self, mut take: impl FnMut(T, i64)) {
        let times = &self.times[..self.records.len()];
        self.records.drain(..).enumerate().for_each(|(number, record)| take(record, times[number]));
        self.clear();
    }

    /// The span of the times, worked out if it is not known.
    pub fn span(&self) -> Span {
        if self.span == Span::ANY { span_of(&self.times) } else { self.span }
    }

    /// Gives `other` the times and places, for records that map one to one.
    pub fn pass_times<U>(&mut self, other: &mut Chunk<U>) {
        std::mem::swap(&mut self.times, &mut other.times);
        other.span = self.span;
        std::mem::swap(&mut self.places, &mut other.places);
        self.clear();
    }
}

fn span_of(times: &[i64]) -> Span {
    Span::of(times.iter().copied())
}
