//! The records that one side of a join keeps.

use std::collections::VecDeque;

use crate::{ResultCause, key_rank, state::TimeQueue, time::saturate};

/// Keys and records, oldest first. Their times are in the index, in the same order.
pub(super) struct KeptRows<K, X> {
    pub list: VecDeque<(K, X)>,
    /// How long after its own time a row is kept.
    reach: i128,
    /// Only for a side whose rows give a result even without a partner.
    outer: Option<Outer>,
}

#[derive(Default)]
struct Outer {
    is_matched: VecDeque<bool>,
    /// The last time at which each row can get a partner, and its number among all there have been.
    deadlines: TimeQueue<(i64, usize)>,
    /// How many rows have been dropped.
    dropped: usize,
}

impl<K: std::hash::Hash, X> KeptRows<K, X> {
    /// A row's partners are at most `reach` later than it.
    pub fn new(reach: i128, is_outer: bool) -> Self {
        // No result is earlier than its record.
        let reach = if is_outer { reach.max(0) } else { reach };
        Self { list: VecDeque::new(), reach, outer: is_outer.then(Outer::default) }
    }

    /// Rows before this time are of no more use at `watermark`.
    #[inline(always)]
    pub fn bound(&self, watermark: i64) -> i128 {
        i128::from(watermark) - self.reach
    }

    /// Adds a row, and returns its number.
    #[inline(always)]
    pub fn push(&mut self, key: K, time: i64, record: X) -> usize {
        let row = self.list.len();
        self.list.push_back((key, record));
        if let Some(outer) = &mut self.outer {
            outer.is_matched.push_back(false);
            outer.deadlines.push((saturate(i128::from(time) + self.reach), outer.dropped + row));
        }
        row
    }

    #[inline(always)]
    pub fn set_matched(&mut self, row: usize) {
        if let Some(outer) = &mut self.outer {
            outer.is_matched[row] = true;
        }
    }

    pub fn is_matched(&self, row: usize) -> bool {
        self.outer.as_ref().is_some_and(|outer| outer.is_matched[row])
    }

    pub fn next_deadline(&self) -> Option<i64> {
        self.outer.as_ref()?.deadlines.earliest()
    }

    /// Gives `take` the record of each row that had no partner by a deadline up to `through`, with that
    /// deadline and a cause. Given a `rank` for the side, the causes have an order that never varies.
    pub fn take_unmatched(
        &mut self,
        through: i64,
        rank: Option<u64>,
        mut take: impl FnMut(i64, ResultCause, &X),
    ) {
        let Some(Outer { is_matched, deadlines, dropped }) = &mut self.outer else { return };
        let (mut due, mut ranked) = (Vec::new(), Vec::new());
        while deadlines.take_next(through, &mut due) {
            let time = due[0].0;
            let rows = due.drain(..).map(|(_, number)| number - *dropped);
            ranked.extend(
                rows.filter(|&row| !is_matched[row])
                    .map(|row| (rank.map_or(0, |side| key_rank(&self.list[row].0) ^ side), row)),
            );
            ranked.sort_unstable();
            for (rank, row) in ranked.drain(..) {
                take(time, ResultCause::Timer { time, rank, branch: 0 }, &self.list[row].1);
            }
        }
    }

    /// Drops the first `count` rows, whose deadlines must have been taken.
    pub fn drop_first(&mut self, count: usize) {
        self.list.drain(..count);
        if let Some(outer) = &mut self.outer {
            outer.is_matched.drain(..count);
            outer.dropped += count;
        }
        if self.list.capacity() > 8 * self.list.len() + 1024 {
            self.list.shrink_to(2 * self.list.len());
            self.outer.iter_mut().for_each(|outer| outer.is_matched.shrink_to_fit());
        }
    }

    /// Keeps only the rows whose `time`, given by number, is `bound` or later.
    pub fn compact(&mut self, bound: i128, time: impl Fn(usize) -> i64) {
        let old = std::mem::replace(self, Self::new(self.reach, self.outer.is_some()));
        for (row, (key, record)) in old.list.into_iter().enumerate() {
            if i128::from(time(row)) >= bound {
                let new_row = self.push(key, time(row), record);
                if old.outer.as_ref().is_some_and(|outer| outer.is_matched[row]) {
                    self.set_matched(new_row);
                }
            }
        }
    }
}
