//! The sizes and costs that pre-aggregation goes by. Sizes follow from those of caches. Costs are in
//! units of the work that one record takes when it is not combined.

use crate::cache::L1_BYTES;

/// A list of partitioned rows holds this much, which is enough to make its allocation cheap. Larger
/// lists are no quicker, and leave more memory unused while they fill.
pub(super) const LIST_BYTES: usize = 20 << 10;
/// The most lists that a partitioner fills at once, unless that is for fewer than two panes.
pub(super) const MOST_LISTS: usize = 1024;

/// A combiner forgets its keys once it has this many for each row of its fullest pane, since closing
/// a pane takes time for every key that it knows.
pub(super) const KEYS_PER_ROW: usize = 4;
/// With fewer keys, closing a pane is quick, and the keys are not worth forgetting.
pub(super) const FEW_KEYS: usize = L1_BYTES / size_of::<u64>();

/// A combined row is made, drained and then shipped as any other.
pub(super) const ROW_COST: usize = 2;
/// A key is numbered. This is charged at once, so that a trial on keys that do not repeat ends early.
pub(super) const NEW_KEY_COST: usize = 2;
/// A key is evicted from a full combiner. This stands for growing it again, out of cache.
pub(super) const EVICTED_KEY_COST: usize = 8;
/// A list, however few rows it has, takes an allocation and a lookup of its pane.
pub(super) const LIST_COST: usize = 32;

/// One key in so many is sampled. That counts a full combiner's keys to within a tenth.
pub(super) const SAMPLED_KEYS: usize = 1024;

/// How much more than it has saved a mode may cost at the start of a job, before it is suspended.
/// Keys drawn at random from nearly as many as a combiner holds begin to repeat within this.
pub(super) const FIRST_CREDIT: usize = 1 << 16;
/// The same, in any later trial. Keys that come round in turn need this to show that they repeat.
pub(super) const LATER_CREDIT: usize = 1 << 18;
/// The most savings that count, which bounds how long a change in the stream goes unnoticed.
pub(super) const MOST_CREDIT: usize = 1 << 21;
/// For how many records a mode is suspended at first, and after each further failed trial. Both are
/// long enough that failed trials take about a hundredth of the work.
pub(super) const FIRST_BACKOFF: usize = 1 << 22;
pub(super) const LATER_BACKOFF: usize = 1 << 26;
