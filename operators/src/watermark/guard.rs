//! Keeps one wild timestamp from making everything late.

use serde::{Deserialize, Serialize};

use crate::NO_WATERMARK;

/// This many suspect records in a row show a real gap.
const BELIEVED_AFTER: u32 = 16;

/// How far ahead a record may be, in milliseconds, before it is suspect.
///
/// A suspect record is windowed as usual, but does not move the watermark.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    /// Ahead of the largest believed time or, for a first record, of the clock.
    pub max_jump: Option<i64>,
    /// Ahead of the clock. For live inputs only.
    pub max_future: Option<i64>,
}

/// A record whose time was not believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspect {
    /// How many records its partition had yielded before.
    pub sequence: u64,
    /// Its time.
    pub time: i64,
}

/// What the guard remembers of one partition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Belief {
    pub largest: Option<i64>,
    pub in_a_row: u32,
    pub suspects: u64,
    pub first_suspect: Option<Suspect>,
}

impl Belief {
    /// Takes a time that is not suspect.
    #[inline]
    pub fn believe(&mut self, time: i64) {
        (self.largest, self.in_a_row) = (self.largest.max(Some(time)), 0);
    }
}

impl Guard {
    /// The latest time that is not suspect.
    pub(super) fn limit(&self, belief: &Belief, now: i64) -> i64 {
        let ahead = |from: i64, by: Option<i64>| by.map_or(i64::MAX, |by| from.saturating_add(by));
        ahead(belief.largest.unwrap_or(now), self.max_jump).min(ahead(now, self.max_future))
    }

    /// The time, if any, that the generator should see for a record.
    pub(super) fn judge(&self, belief: &mut Belief, record: Suspect, now: i64) -> Option<i64> {
        let mut time = record.time;
        // A record without a time, such as a row that could not be read, is no evidence either way.
        if time == NO_WATERMARK {
            return None;
        }
        if time > self.limit(belief, now) {
            belief.suspects += 1;
            belief.first_suspect.get_or_insert(record);
            belief.in_a_row = belief.in_a_row.saturating_add(1);
            if belief.in_a_row < BELIEVED_AFTER {
                return None;
            }
            if self.max_future.is_some() {
                time = time.min(now);
            }
        }
        if time == record.time {
            belief.in_a_row = 0;
        }
        belief.largest = belief.largest.max(Some(time));
        Some(time)
    }
}
