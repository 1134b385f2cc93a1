//! Records with their places.

use std::{slice, vec::Drain};

use crate::Place;

/// A list of records, cut into *segments* whose records have one place and keep their order. Where no
/// later stage needs a record's own place, that of the first serves for all that a partition gave at one
/// stamp, which spares most of the bytes and comparisons of places.
pub struct Placed<X> {
    pub(crate) records: Vec<X>,
    /// None is empty.
    pub(crate) segments: Vec<Segment>,
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub place: Place,
    /// The index of its first record.
    pub start: usize,
}

impl<X> Default for Placed<X> {
    fn default() -> Self {
        Self { records: Vec::new(), segments: Vec::new() }
    }
}

impl<X> FromIterator<(Place, X)> for Placed<X> {
    fn from_iter<I: IntoIterator<Item = (Place, X)>>(records: I) -> Self {
        let mut all = Self::default();
        records.into_iter().for_each(|(place, record)| all.push(place, record));
        all
    }
}

impl<X> Placed<X> {
    /// The records alone.
    pub fn records(&self) -> &[X] {
        &self.records
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Adds a record with a place of its own.
    #[inline(always)]
    pub fn push(&mut self, place: Place, record: X) {
        self.start_segment(place);
        self.records.push(record);
    }

    /// The list onto which exactly one record of this `place` must be pushed. If it `shares`, it joins
    /// the last segment where that is of the same stamp and partition.
    #[inline(always)]
    pub fn list_for(&mut self, place: &Place, shares: bool) -> &mut Vec<X> {
        let is_shared = |last: &Segment| {
            (last.place.stamp == place.stamp) & (last.place.partition == place.partition)
        };
        if !(shares && self.segments.last().is_some_and(is_shared)) {
            self.start_segment(*place);
        }
        &mut self.records
    }

    /// At least one record must follow.
    #[inline(always)]
    pub(crate) fn start_segment(&mut self, place: Place) {
        self.segments.push(Segment { place, start: self.records.len() });
    }

    /// The stamp of the last record.
    pub(crate) fn last_stamp(&self) -> Option<i64> {
        self.segments.last().map(|last| last.place.stamp)
    }

    /// Moves the records to a list of just their size.
    pub fn take_exactly(&mut self) -> Self {
        Self {
            records: self.records.drain(..).collect(),
            segments: self.segments.drain(..).collect(),
        }
    }

    /// Gives back the memory of an empty list, if a burst has left it with room for over `most`.
    pub(crate) fn shrink_to(&mut self, most: usize) {
        self.records.shrink_to(most);
        self.segments.shrink_to(most);
    }

    /// Takes the records out a segment at a time. `take` gets its place and length, and has to take so
    /// many of the records that are left.
    #[inline(always)]
    pub(crate) fn drain_segments(&mut self, mut take: impl FnMut(&Place, usize, &mut Drain<X>)) {
        let len = self.records.len();
        let mut records = self.records.drain(..);
        for (place, count) in lengths(&self.segments, len) {
            take(place, count, &mut records);
        }
        self.segments.clear();
    }

    /// Takes the records out one at a time.
    #[inline(always)]
    pub(crate) fn drain(&mut self, mut take: impl FnMut(&Place, X)) {
        self.drain_segments(
            #[inline(always)]
            |place, count, records| records.take(count).for_each(|record| take(place, record)),
        );
    }
}

/// The place and the length of each of `segments`, which cover `len` records.
#[inline(always)]
pub(crate) fn lengths(segments: &[Segment], len: usize) -> impl Iterator<Item = (&Place, usize)> {
    let mut rest: slice::Iter<Segment> = segments.iter();
    std::iter::from_fn(move || {
        let segment = rest.next()?;
        let end = rest.as_slice().first().map_or(len, |next| next.start);
        Some((&segment.place, end - segment.start))
    })
}
