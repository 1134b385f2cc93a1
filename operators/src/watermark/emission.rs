//! When the watermark is emitted.

/// When a source thread passes its watermark on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emission {
    /// After an interval or a number of records, whichever comes first.
    Periodic {
        /// The interval, in milliseconds. It also runs while there is no input.
        millis: i64,
        /// The number of records.
        records: u64,
    },
    /// At every rise. The newest rides on the next batch.
    Punctuated,
    /// At every rise, flushing records whole and broadcasting each watermark.
    Immediate,
}

/// Keeps count of the current period.
#[derive(Debug)]
pub struct EmissionSchedule {
    emission: Emission,
    since: i64,
    records: u64,
}

impl EmissionSchedule {
    /// Starts a period at `now`, on a clock that never goes back.
    pub fn new(emission: Emission, now: i64) -> Self {
        Self { emission, since: now, records: 0 }
    }

    /// How many records may be read before the next look at [`is_due`](Self::is_due).
    pub fn room(&self) -> u64 {
        match self.emission {
            Emission::Periodic { records, .. } => records.saturating_sub(self.records).max(1),
            _ => u64::MAX,
        }
    }

    /// When the current period ends by the clock.
    pub fn deadline(&self) -> Option<i64> {
        match self.emission {
            Emission::Periodic { millis, .. } => Some(self.since.saturating_add(millis)),
            _ => None,
        }
    }

    /// Counts records just read, and says whether to emit. If so, a new period starts.
    pub fn is_due(&mut self, read: u64, now: i64) -> bool {
        let due = read >= self.room() || self.deadline().is_none_or(|deadline| now >= deadline);
        self.records += read;
        if due {
            *self = Self::new(self.emission, now);
        }
        due
    }
}
