//! The one type that a sender gives its records to.

use super::{
    Columns, Partials, SenderMode,
    batch::RowKind,
    combiner::Combiner,
    partitioner::Partitioner,
    policy::Policy,
    sample::Sample,
    tuning::{LIST_COST, ROW_COST},
};
use crate::{END_OF_TIME, Key, Router, hash::KeyHasher, state::Fold, window::Grid};

type RowKinds<K, V, X, S> = (RowKind<K, V, S>, RowKind<K, X, S>);

/// Turns records that cannot be late into [`Partials`], in whichever mode has been paying.
pub struct PreAggregator<K, T, S> {
    buffers: Box<dyn PartialBuffers<K, T, S>>,
    policy: Policy,
    /// The mode of what the buffers hold.
    mode: SenderMode,
    /// How long before a pane's end a watermark can fire something that the pane is part of.
    reach: i64,
    ready: Vec<Partials<K, S>>,
}

impl<K: Key, T, S> PreAggregator<K, T, S> {
    /// The last argument gives the kinds of row that `fold` makes of many records, and of one.
    pub(crate) fn new<F: Fold<T> + Send + 'static>(
        grid: &Grid,
        reach: i64,
        router: Router,
        fold: F,
        (combined_kind, partitioned_kind): RowKinds<K, F::Value, F::Single, S>,
    ) -> Self
    where
        S: 'static,
    {
        let sample = Sample::new(router.shards(), Combiner::<K, F::Value>::MOST_KEYS);
        let can_partition = fold.is_cheap_to_create();
        let policy = Policy::new(can_partition, sample);
        let buffers = Box::new(Buffers {
            combiner: Combiner::new(grid.clone(), router, can_partition),
            partitioner: Partitioner::new(grid.clone(), router),
            hasher: KeyHasher::default(),
            fold,
            combined_kind,
            partitioned_kind,
        });
        Self { buffers, policy, mode: SenderMode::Combining, reach, ready: Vec::new() }
    }
}

impl<K, T, S> PreAggregator<K, T, S> {
    /// The mode for the next `records`.
    pub fn next_mode(&mut self, records: usize) -> SenderMode {
        let mode = self.policy.next_mode(records);
        self.switch_to(mode);
        mode
    }

    /// Takes records in `mode`. Returns false if they must be shipped whole instead, as when they
    /// are spread over too many panes.
    #[must_use]
    pub fn add(&mut self, mode: SenderMode, columns: Columns<K, T>) -> bool {
        self.switch_to(mode);
        let records = columns.records.len();
        let is_taken = records == 0 || self.buffers.add(mode, columns);
        // To take them would have meant about a list for each.
        let penalty = if is_taken { 0 } else { LIST_COST * records };
        let cost = self.gather();
        self.policy.charge(mode, records, cost + penalty);
        is_taken
    }

    /// Makes ready all that must reach a worker before `watermark` does.
    pub fn flush(&mut self, watermark: i64) {
        self.buffers.close_panes(watermark.saturating_add(self.reach));
        let cost = self.gather();
        self.policy.charge(self.mode, 0, cost);
    }

    /// What is to be shipped. It must be taken after each of the calls above.
    pub fn take_ready(&mut self) -> impl Iterator<Item = Partials<K, S>> {
        self.ready.drain(..)
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.buffers.is_empty()
    }

    /// Makes the finished lists ready, and returns what they cost.
    fn gather(&mut self) -> usize {
        self.buffers.take_ready(&mut self.policy.sample, &mut self.ready)
    }

    fn switch_to(&mut self, mode: SenderMode) {
        if mode != self.mode {
            self.buffers.close_panes(END_OF_TIME);
            self.buffers.release_memory();
            self.gather();
            self.mode = mode;
        }
    }
}

/// [`Buffers`], with the type of the aggregate erased.
trait PartialBuffers<K, T, S>: Send {
    fn add(&mut self, mode: SenderMode, columns: Columns<K, T>) -> bool;
    fn close_panes(&mut self, through: i64);
    fn release_memory(&mut self);
    /// Moves the finished lists to `ready`, and returns what they cost.
    fn take_ready(&mut self, sample: &mut Sample, ready: &mut Vec<Partials<K, S>>) -> usize;
    fn is_empty(&self) -> bool;
}

struct Buffers<K, V, X, S, F> {
    combiner: Combiner<K, V>,
    partitioner: Partitioner<K, X>,
    combined_kind: RowKind<K, V, S>,
    partitioned_kind: RowKind<K, X, S>,
    /// For the sample.
    hasher: KeyHasher,
    fold: F,
}

impl<K: Key, T, S, F: Fold<T> + Send> PartialBuffers<K, T, S>
    for Buffers<K, F::Value, F::Single, S, F>
{
    fn add(&mut self, mode: SenderMode, columns: Columns<K, T>) -> bool {
        match mode {
            SenderMode::Combining => self.combiner.add(columns, &self.fold),
            SenderMode::Partitioning => self.partitioner.add(columns, &self.fold),
            SenderMode::Whole => false,
        }
    }

    fn close_panes(&mut self, through: i64) {
        self.combiner.close_panes(through);
        self.partitioner.close_panes(through);
    }

    fn release_memory(&mut self) {
        self.combiner.forget_keys();
    }

    fn take_ready(&mut self, sample: &mut Sample, ready: &mut Vec<Partials<K, S>>) -> usize {
        let mut cost = self.combiner.take_key_cost();
        for list in self.combiner.ready.drain(..) {
            cost += LIST_COST + ROW_COST * list.rows.len();
            ready.push(list.into_partials(self.combined_kind));
        }
        for list in self.partitioner.ready.drain(..) {
            cost += LIST_COST;
            if (list.worker, list.shard) == (0, Some(0)) {
                sample.add(list.pane, &mut list.rows.iter().map(|(key, _)| self.hasher.hash(key)));
            }
            ready.push(list.into_partials(self.partitioned_kind));
        }
        cost
    }

    fn is_empty(&self) -> bool {
        self.combiner.is_empty() && self.partitioner.is_empty()
    }
}
