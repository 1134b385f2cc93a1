//! Times how long each of a thread's partitions has been quiet.
//!
//! Times here are milliseconds on a clock that stands still while the thread is blocked, since a
//! partition that nobody polls has not shown that it is quiet.

use std::collections::BTreeSet;

pub(super) struct Idleness {
    timeout: Option<i64>,
    /// For each partition that is quiet, since when.
    quiet_since: Vec<Option<i64>>,
    quiet_count: usize,
    /// The quiet partitions whose timeout is still to come, by when they fell quiet.
    timers: BTreeSet<(i64, usize)>,
}

impl Idleness {
    pub fn new(partitions: usize, timeout: Option<i64>) -> Self {
        Self {
            timeout,
            quiet_since: vec![None; partitions],
            quiet_count: 0,
            timers: BTreeSet::new(),
        }
    }

    /// A poll has shown that the partition has input, or has ended.
    pub fn reset(&mut self, slot: usize) {
        if let Some(since) = self.quiet_since[slot].take() {
            self.quiet_count -= 1;
            self.timers.remove(&(since, slot));
        }
    }

    /// A poll has left the partition without input. Returns whether it has been so for the timeout.
    pub fn note_quiet(&mut self, slot: usize, now: i64) -> bool {
        if let Some(since) = self.quiet_since[slot] {
            return self.timeout.is_some_and(|timeout| now - since >= timeout);
        }
        self.quiet_since[slot] = Some(now);
        self.quiet_count += 1;
        if self.timeout.is_some() {
            self.timers.insert((now, slot));
        }
        false
    }

    /// A partition whose timeout has come. It is to be polled once more, and is idle if still quiet.
    pub fn pop_timed_out(&mut self, now: i64) -> Option<usize> {
        self.time_left(now).filter(|&left| left <= 0)?;
        self.timers.pop_first().map(|(_, slot)| slot)
    }

    /// How long it is until the next timeout.
    pub fn time_left(&self, now: i64) -> Option<i64> {
        let &(since, _) = self.timers.first()?;
        Some(self.timeout?.saturating_sub(now - since))
    }

    /// How many partitions are quiet, whether or not they are idle yet.
    pub fn quiet_count(&self) -> usize {
        self.quiet_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_times_out_once_counting_from_when_it_fell_quiet() {
        let mut idleness = Idleness::new(2, Some(100));
        assert!(!idleness.note_quiet(1, 10) && !idleness.note_quiet(1, 60));
        assert_eq!((idleness.time_left(60), idleness.pop_timed_out(109)), (Some(50), None));
        assert_eq!([idleness.pop_timed_out(110), idleness.pop_timed_out(110)], [Some(1), None]);
        assert!(idleness.note_quiet(1, 110));
        assert_eq!(idleness.quiet_count(), 1);
    }

    #[test]
    fn input_starts_the_timeout_again() {
        let mut idleness = Idleness::new(1, Some(100));
        idleness.note_quiet(0, 0);
        idleness.reset(0);
        assert_eq!((idleness.quiet_count(), idleness.time_left(90)), (0, None));
        assert!(!idleness.note_quiet(0, 90) && !idleness.note_quiet(0, 189));
    }

    #[test]
    fn without_a_timeout_a_partition_is_quiet_but_never_idle() {
        let mut idleness = Idleness::new(1, None);
        assert!(!idleness.note_quiet(0, 0) && !idleness.note_quiet(0, i64::MAX));
        assert_eq!((idleness.quiet_count(), idleness.pop_timed_out(i64::MAX)), (1, None));
    }
}
