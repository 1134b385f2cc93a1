//! Keeps one wild timestamp from making everything late.

use serde::{Deserialize, Serialize};

use crate::NO_WATERMARK;

/// This many suspect records in a row show a real gap.
const BELIEVED_AFTER: u32 = 16;
const DAY: i64 = 86_400_000;

/// How far ahead a record may be, in milliseconds, before it is suspect.
///
/// A suspect record is windowed as usual, but does not move the watermark.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    /// Ahead of the largest believed time or, for a first record, of the clock.
    pub max_jump: Option<i64>,
    /// Ahead of the clock. For live inputs only.
    pub max_future: Option<i64>,
    /// Ahead both of the largest believed time, if there is one, and of the next record. For stored
    /// inputs only, since elsewhere the next record may be long in coming.
    pub max_spike: Option<i64>,
}

impl Default for Guard {
    fn default() -> Self {
        Self { max_jump: Some(365 * DAY), max_future: Some(60_000), max_spike: Some(DAY) }
    }
}

/// A record whose time was not believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suspect {
    /// How many records its partition had yielded before.
    pub sequence: u64,
    /// Its time.
    pub time: i64,
}

/// What the guard remembers of one partition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct GuardState {
    pub largest: Option<i64>,
    pub in_a_row: u32,
    pub suspects: u64,
    pub first_suspect: Option<Suspect>,
}

impl GuardState {
    /// Takes a time that is not suspect.
    #[inline]
    pub fn believe(&mut self, time: i64) {
        (self.largest, self.in_a_row) = (self.largest.max(Some(time)), 0);
    }

    /// Counts a suspect record. Returns whether there have been enough in a row to believe it.
    fn suspect(&mut self, record: Suspect) -> bool {
        self.suspects += 1;
        self.first_suspect.get_or_insert(record);
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.in_a_row >= BELIEVED_AFTER
    }
}

/// What the guard makes of a record.
pub(super) enum Verdict {
    /// The generator is to see it, with this time.
    Believed(i64),
    /// The generator is not to see it.
    Ignored,
    /// It is a spike or not, depending on the next record: see [`Guard::judge_by_next`].
    Undecided,
}

fn ahead(from: i64, by: Option<i64>) -> i64 {
    by.map_or(i64::MAX, |by| from.saturating_add(by))
}

impl Guard {
    /// With one limit for both jumps and spikes, or with `None`, neither.
    pub fn with_max_jump(self, max_jump: Option<i64>) -> Self {
        Self { max_jump, max_spike: max_jump, ..self }
    }

    /// Without the limits that do not apply to an input: one that is not live has no future, and
    /// one that is not stored has no spikes.
    pub fn for_input(self, is_live: bool, is_stored: bool) -> Self {
        Self {
            max_future: self.max_future.filter(|_| is_live),
            max_spike: self.max_spike.filter(|_| is_stored),
            ..self
        }
    }

    /// Any later time is suspect, whatever follows it.
    fn jump_limit(&self, state: &GuardState, now: i64) -> i64 {
        ahead(state.largest.unwrap_or(now), self.max_jump).min(ahead(now, self.max_future))
    }

    /// Any later time is a spike if the next record is far enough behind it.
    fn spike_limit(&self, state: &GuardState) -> i64 {
        ahead(state.largest.unwrap_or(NO_WATERMARK), self.max_spike)
    }

    /// The latest time that is believed at once.
    pub(super) fn limit(&self, state: &GuardState, now: i64) -> i64 {
        self.jump_limit(state, now).min(self.spike_limit(state))
    }

    pub(super) fn judge(&self, state: &mut GuardState, record: Suspect, now: i64) -> Verdict {
        let mut time = record.time;
        if time > self.jump_limit(state, now) {
            if !state.suspect(record) {
                return Verdict::Ignored;
            }
            if self.max_future.is_some() {
                time = time.min(now);
            }
        } else if time > self.spike_limit(state) {
            return Verdict::Undecided;
        }
        if time == record.time {
            state.in_a_row = 0;
        }
        state.largest = state.largest.max(Some(time));
        Verdict::Believed(time)
    }

    /// Whether an undecided record is believed, given the time of the next one if there is any.
    pub(super) fn judge_by_next(
        &self,
        state: &mut GuardState,
        record: Suspect,
        next: Option<i64>,
    ) -> bool {
        let is_spike = next.is_some_and(|next| record.time > ahead(next, self.max_spike));
        let is_believed = !is_spike || state.suspect(record);
        if is_believed {
            state.believe(record.time);
        }
        is_believed
    }
}
