//! Chooses a sender's mode by what each has lately cost.

use std::fmt;

use serde::Serialize;

use super::sample::Sample;
use super::tuning::{FIRST_BACKOFF, FIRST_CREDIT, LATER_BACKOFF, LATER_CREDIT, MOST_CREDIT};

/// How a sender ships the records that cannot be late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SenderMode {
    /// Keys repeat, so the records of a key and pane go as one partial aggregate.
    Combining,
    /// Keys seldom repeat. Each record goes as a partial aggregate, with others of its pane and shard.
    Partitioning,
    /// Records go as they are.
    Whole,
}

impl fmt::Display for SenderMode {
    /// Writes its name, as serde does.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Prefers combining to partitioning, and that to whole records.
pub(super) struct Policy {
    combining: Account,
    /// `None` where a state for each record would cost too much.
    partitioning: Option<Account>,
    pub sample: Sample,
    /// How many records have been partitioned since the sample began.
    sampled: usize,
}

/// Whether one mode pays. Each record that it takes earns one unit of credit.
struct Account {
    credit: usize,
    /// For how many more records it is suspended.
    suspended_for: usize,
    next_backoff: usize,
}

impl Account {
    const NEW: Self = Self { credit: FIRST_CREDIT, suspended_for: 0, next_backoff: FIRST_BACKOFF };

    /// Whether it may take the next `records`.
    fn allows(&mut self, records: usize) -> bool {
        let allowed = self.suspended_for == 0;
        self.suspended_for = self.suspended_for.saturating_sub(records);
        allowed
    }

    fn charge(&mut self, records: usize, cost: usize) {
        match (self.credit + records).checked_sub(cost) {
            Some(credit) if credit >= MOST_CREDIT => {
                self.credit = MOST_CREDIT;
                self.next_backoff = FIRST_BACKOFF;
            }
            Some(credit) => self.credit = credit,
            None => {
                self.credit = LATER_CREDIT;
                self.suspended_for = std::mem::replace(&mut self.next_backoff, LATER_BACKOFF);
            }
        }
    }
}

impl Policy {
    pub fn new(can_partition: bool, sample: Sample) -> Self {
        let partitioning = can_partition.then_some(Account::NEW);
        Self { combining: Account::NEW, partitioning, sample, sampled: 0 }
    }

    /// The mode for the next `records`.
    pub fn next_mode(&mut self, records: usize) -> SenderMode {
        if self.combining.suspended_for == 0 && self.sampled > 0 {
            let sampled = std::mem::take(&mut self.sampled);
            if !self.sample.favours_combining(sampled) {
                self.combining.suspended_for = FIRST_BACKOFF;
            }
        }
        if self.combining.allows(records) {
            SenderMode::Combining
        } else if self.partitioning.as_mut().is_some_and(|account| account.allows(records)) {
            self.sampled += records;
            SenderMode::Partitioning
        } else {
            SenderMode::Whole
        }
    }

    /// Learns that `mode` has taken `records` more, and has done work of this `cost`.
    pub fn charge(&mut self, mode: SenderMode, records: usize, cost: usize) {
        let account = match mode {
            SenderMode::Combining => Some(&mut self.combining),
            SenderMode::Partitioning => self.partitioning.as_mut(),
            SenderMode::Whole => None,
        };
        if let Some(account) = account.filter(|account| account.suspended_for == 0) {
            account.charge(records, cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{SenderMode::*, *};

    const CHUNK: usize = 1 << 10;

    fn policy(can_partition: bool) -> Policy {
        Policy::new(can_partition, Sample::new(1, 100_000))
    }

    /// Plays `records`, at a cost for each chunk. Returns each run of one mode, with its records.
    fn play(
        policy: &mut Policy,
        records: usize,
        cost: impl Fn(SenderMode) -> usize,
    ) -> Vec<(SenderMode, usize)> {
        let modes = Vec::from_iter((0..records / CHUNK).map(|_| {
            let mode = policy.next_mode(CHUNK);
            policy.charge(mode, CHUNK, cost(mode));
            mode
        }));
        modes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() * CHUNK)).collect()
    }

    #[test]
    fn a_mode_that_does_not_pay_is_tried_less_often() {
        let cost = |mode| if mode == Combining { 4 * CHUNK } else { 0 };
        let runs = play(&mut policy(true), 3 * LATER_BACKOFF, cost);
        let pauses = runs.iter().filter(|run| run.0 == Partitioning).map(|run| run.1).take(3);
        assert_eq!(Vec::from_iter(pauses), [FIRST_BACKOFF, LATER_BACKOFF, LATER_BACKOFF]);
        assert!(runs.iter().all(|run| run.0 == Partitioning || run.1 < LATER_CREDIT));
    }

    #[test]
    fn combining_is_not_tried_while_the_sample_shows_too_many_keys_or_rows() {
        let resumes = |keys: u32, panes: i64| {
            let mut policy = policy(true);
            policy.charge(Combining, 0, 2 * FIRST_CREDIT);
            for pane in 0..panes {
                policy.sample.add(pane, &mut (0..keys).map(|key| key * (u32::MAX / keys)));
            }
            play(&mut policy, FIRST_BACKOFF + CHUNK, |_| 0).len() == 2
        };
        assert_eq!(
            [resumes(90_000, 2), resumes(110_000, 2), resumes(90_000, 30)],
            [true, false, false]
        );
    }

    #[test]
    fn records_go_whole_where_nothing_else_pays() {
        let modes = |can_partition| {
            let runs = play(&mut policy(can_partition), FIRST_BACKOFF, |_| 4 * CHUNK);
            Vec::from_iter(runs.into_iter().map(|run| run.0))
        };
        assert_eq!(modes(true), [Combining, Partitioning, Whole]);
        assert_eq!(modes(false), [Combining, Whole]);
    }

    #[test]
    fn savings_cover_one_costly_flush_but_not_a_lasting_change() {
        let mut policy = policy(true);
        play(&mut policy, 10 * MOST_CREDIT, |_| 0);
        policy.charge(Combining, 0, MOST_CREDIT / 2);
        let runs = play(&mut policy, MOST_CREDIT, |_| 2 * CHUNK);
        assert_eq!(runs[0], (Combining, MOST_CREDIT / 2 + CHUNK));
    }
}
