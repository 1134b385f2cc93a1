//! Decides which records travel to their worker with their places, and which cannot turn out late.

use weirline_operators::{OrderRequirement, Place, Span};

/// How a stage wants its records.
pub(crate) struct Placing {
    pub order: OrderRequirement,
    /// False where records are judged as they arrive, so that places mean nothing.
    pub uses_places: bool,
    /// As in the stage's plan.
    pub shares_places: bool,
}

impl Placing {
    /// Whether even a record that came without a place is given one.
    #[inline]
    pub(super) fn places_all(&self) -> bool {
        self.uses_places && self.order.keeps_places()
    }

    /// Where not all are placed: the place that a whole record travels with, given its own.
    #[inline]
    pub(super) fn place(&self, time: i64, place: Option<Place>) -> Option<Place> {
        place.filter(|place| self.uses_places && self.order.holds(time, place.stamp))
    }

    /// Whether a record might be late, at a worker whose watermark is at most `watermark`.
    #[inline]
    pub(super) fn may_be_late(&self, time: i64, place: Option<Place>, watermark: i64) -> bool {
        self.order.holds(time, place.map_or(watermark, |place| place.stamp.max(watermark)))
    }

    /// The same, for any record of a chunk.
    pub(super) fn may_any_be_late(
        &self,
        times: &[i64],
        span: Span,
        places: &[Place],
        watermark: i64,
    ) -> bool {
        if places.is_empty() {
            return self.may_be_late(span.least, None, watermark);
        }
        times
            .iter()
            .zip(places)
            .any(|(&time, &place)| self.may_be_late(time, Some(place), watermark))
    }
}
