//! Chooses a sender's mode by what each has lately cost.

use std::fmt;

use serde::Serialize;

use super::tuning::{FIRST_BACKOFF, FIRST_CREDIT, LONGEST_BACKOFF, MOST_CREDIT};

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
                self.credit = FIRST_CREDIT;
                self.suspended_for = self.next_backoff;
                self.next_backoff = (4 * self.next_backoff).min(LONGEST_BACKOFF);
            }
        }
    }
}

impl Policy {
    pub fn new(can_partition: bool) -> Self {
        Self { combining: Account::NEW, partitioning: can_partition.then_some(Account::NEW) }
    }

    /// The mode for the next `records`.
    pub fn next_mode(&mut self, records: usize) -> SenderMode {
        if self.combining.allows(records) {
            SenderMode::Combining
        } else if self.partitioning.as_mut().is_some_and(|account| account.allows(records)) {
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
    fn a_mode_that_does_not_pay_is_tried_ever_less_often() {
        let cost = |mode| if mode == Combining { 4 * CHUNK } else { 0 };
        let runs = play(&mut Policy::new(true), 3 * LONGEST_BACKOFF, cost);
        let pauses = runs.iter().filter(|run| run.0 == Partitioning).map(|run| run.1).take(4);
        assert_eq!(Vec::from_iter(pauses), [1, 4, 16, 16].map(|times| times * FIRST_BACKOFF));
        assert!(runs.iter().all(|run| run.0 == Partitioning || run.1 < FIRST_CREDIT));
    }

    #[test]
    fn records_go_whole_where_nothing_else_pays() {
        let modes = |can_partition| {
            let runs = play(&mut Policy::new(can_partition), FIRST_BACKOFF, |_| 4 * CHUNK);
            Vec::from_iter(runs.into_iter().map(|run| run.0))
        };
        assert_eq!(modes(true), [Combining, Partitioning, Whole]);
        assert_eq!(modes(false), [Combining, Whole]);
    }

    #[test]
    fn savings_cover_one_costly_flush_but_not_a_lasting_change() {
        let mut policy = Policy::new(true);
        play(&mut policy, 10 * MOST_CREDIT, |_| 0);
        policy.charge(Combining, 0, MOST_CREDIT / 2);
        let runs = play(&mut policy, MOST_CREDIT, |_| 2 * CHUNK);
        assert_eq!(runs[0], (Combining, MOST_CREDIT / 2 + CHUNK));
    }
}
