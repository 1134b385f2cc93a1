//! Sorts records into parcels at the source, where their keys repeat too seldom to be folded.
//!
//! Looking a key up in a large table waits for memory, but appending to a list does not. So each
//! record is cut down to its key and state, and joins a list for its pane and shard. A worker
//! keeps these as they come, and folds one shard at a time, in a table that fits in cache.

use std::any::Any;

use foldhash::HashSet;

use crate::{
    Columns, Key, Keys, MOST_FRAGMENTS, Router, Sort,
    pre_aggregator::PAYING_RATIO,
    prefetch::prefetch,
    state::{Fold, Panes},
    vectorised,
    window::{Grid, Window},
};

const PARCEL_BYTES: usize = 20 << 10;
/// How far past the end of a list is prefetched, in bytes.
const AHEAD: usize = 192;
/// The most lists that may be left filling, unless that is for fewer panes than these.
const MOST_LISTS: usize = 1024;
const FEWEST_PANES: usize = 2;
/// Sorting pays where so many parcels hold this many records on average.
const TRIAL_PARCELS: usize = 2048;
const PAYING_LOAD: usize = 32;
/// For how many records it rests where it does not.
const REST_RECORDS: usize = 1 << 22;

/// Records of one pane and one shard, cut down to what their operator keeps of them.
pub struct Parcel {
    /// The worker that it is for.
    pub worker: usize,
    /// How many records it holds.
    pub records: usize,
    pub(crate) start: i64,
    pub(crate) shard: usize,
    /// A `Vec` of keys and seeds, whose type only the operator knows.
    contents: Box<dyn Any + Send>,
}

impl Parcel {
    pub(crate) fn contents<K: Key, X: 'static>(&self) -> &[(K, X)] {
        self.contents.downcast_ref::<Vec<(K, X)>>().expect(FOREIGN)
    }

    pub(crate) fn into_contents<K: Key, X: 'static>(self) -> Vec<(K, X)> {
        *self.contents.downcast().expect(FOREIGN)
    }
}

const FOREIGN: &str = "a parcel goes to the kind of operator whose sorter made it";

pub(crate) struct Sorter<K, X, F> {
    panes: Panes<()>,
    /// For each berth, a list for each shard.
    lists: Vec<Vec<(K, X)>>,
    /// For each record of a batch, its pane's berth and then its list's index.
    indices: Vec<u32>,
    router: Router,
    /// How long before its end the watermark can reach into a pane.
    reach: i64,
    fold: F,
    /// Records taken and parcels made in the current trial.
    taken: usize,
    made: usize,
    rest_left: usize,
    sample: Sample<K>,
}

/// Tells from the parcels of one shard how many fragments a combiner would make of all.
struct Sample<K> {
    fragments: HashSet<(i64, K)>,
    records: usize,
    repeats: bool,
}

impl<K: Key, X: Send + 'static, F: Send + 'static> Sorter<K, X, F> {
    const PARCEL: usize =
        PARCEL_BYTES / if size_of::<(K, X)>() == 0 { 1 } else { size_of::<(K, X)>() };

    /// `None` unless keys and seeds are small and own nothing, since each record needs its own.
    pub fn boxed<T>(grid: Grid, reach: i64, fold: F, router: Router) -> Option<Box<dyn Sort<K, T>>>
    where
        F: Fold<T, Seed = X>,
    {
        if const { std::mem::needs_drop::<(K, X)>() || size_of::<(K, X)>() > 128 } {
            return None;
        }
        let (panes, lists, indices) = (Panes::new(grid), Vec::new(), Vec::new());
        let sample = Sample { fragments: HashSet::default(), records: 0, repeats: true };
        Some(Box::new(Self {
            panes,
            lists,
            indices,
            router,
            reach,
            fold,
            taken: 0,
            made: 0,
            rest_left: 0,
            sample,
        }))
    }

    #[inline(never)]
    fn sort<'a, T>(
        &mut self,
        keys: impl Iterator<Item = &'a K> + Clone,
        times: &[i64],
        records: &[T],
        ready: &mut Vec<Parcel>,
    ) where
        F: Fold<T, Seed = X>,
    {
        let (router, grid) = (self.router.clone(), self.panes.grid());
        let shards = router.shards() as u32;
        let pairs = keys.clone().zip(&mut self.indices);
        vectorised(
            #[inline(always)]
            move || {
                pairs.for_each(|(key, index)| *index = *index * shards + router.shard(key) as u32)
            },
        );
        let lists = self.lists.as_mut_slice();
        for (((key, &time), record), &index) in keys.zip(times).zip(records).zip(&self.indices) {
            let (list, entry) =
                (&mut lists[index as usize], (key.clone(), self.fold.seed(time, record)));
            if list.len() == list.capacity() {
                Self::start_list(list, entry, (&self.router, grid, time), ready);
            } else {
                // There are more lists than the hardware can follow.
                prefetch(list.as_ptr_range().end.wrapping_byte_add(AHEAD));
                list.push(entry);
            }
        }
    }

    #[cold]
    fn start_list(
        list: &mut Vec<(K, X)>,
        first: (K, X),
        (router, grid, time): (&Router, &Grid, i64),
        ready: &mut Vec<Parcel>,
    ) {
        // Lists that began alike would fill in step, and compete for the same places in cache.
        let shard = router.shard(&first.0);
        let eighths = if list.capacity() == 0 { 1 + shard % 8 } else { 8 };
        let full = std::mem::replace(list, Vec::with_capacity(Self::PARCEL * eighths / 8));
        (0..=AHEAD).step_by(64).for_each(|bytes| prefetch(list.as_ptr().wrapping_byte_add(bytes)));
        list.push(first);
        ready.extend(Self::parcel(router, grid.pane(time), shard, full));
    }

    fn parcel(
        router: &Router,
        pane: Window,
        shard: usize,
        mut list: Vec<(K, X)>,
    ) -> Option<Parcel> {
        if list.len() < list.capacity() / 2 {
            list.shrink_to_fit();
        }
        (!list.is_empty()).then(|| Parcel {
            worker: router.owner_of(shard),
            records: list.len(),
            start: pane.start,
            shard: router.local(shard),
            contents: Box::new(list),
        })
    }

    /// Learns from the parcels that it has just made.
    fn judge(&mut self, parcels: &[Parcel]) {
        let Sample { fragments, records, repeats } = &mut self.sample;
        for parcel in parcels {
            *records += parcel.records;
            if (parcel.worker, parcel.shard) == (0, 0) {
                fragments.extend(
                    parcel.contents::<K, X>().iter().map(|(key, _)| (parcel.start, key.clone())),
                );
            }
        }
        if *records >= PAYING_RATIO * MOST_FRAGMENTS {
            *repeats =
                std::mem::take(records) >= PAYING_RATIO * fragments.len() * self.router.shards();
            fragments.clear();
        }
        self.trial(parcels.iter().map(|parcel| parcel.records).sum(), parcels.len());
    }

    fn trial(&mut self, records: usize, parcels: usize) {
        (self.taken, self.made) = (self.taken + records, self.made + parcels);
        if self.made >= TRIAL_PARCELS {
            self.rest_left = if self.taken < PAYING_LOAD * self.made { REST_RECORDS } else { 0 };
            (self.taken, self.made) = (0, 0);
        }
    }
}

impl<K: Key, T, X: Send + 'static, F: Fold<T, Seed = X> + Send + 'static> Sort<K, T>
    for Sorter<K, X, F>
{
    fn wants(&mut self, records: usize) -> bool {
        let wanted = self.rest_left == 0;
        self.rest_left = self.rest_left.saturating_sub(records);
        wanted
    }

    fn add(&mut self, columns: &Columns<K, T>, ready: &mut Vec<Parcel>) -> bool {
        let &Columns { ref keys, times, span, records } = columns;
        let most = (MOST_LISTS / self.router.shards()).max(FEWEST_PANES);
        if records.is_empty() {
            return true;
        } else if (0..most).fold(span.least, |time, _| self.panes.grid().pane(time).end)
            <= span.largest
        {
            // They count as that many parcels, so that it soon rests if this goes on.
            self.trial(0, MOST_LISTS / 8);
            return false;
        }
        let before = ready.len();
        self.panes.open_each(times, span, &mut self.indices);
        self.lists.resize_with(self.panes.berths().len() * self.router.shards(), Vec::new);
        match keys {
            Keys::Owned(keys) => self.sort(keys.iter(), times, records, ready),
            Keys::Borrowed(keys) => self.sort(keys.iter().copied(), times, records, ready),
        }
        self.judge(&ready[before..]);
        if self.rest_left > 0 || self.panes.len() > most {
            self.flush(i64::MAX, ready);
        }
        true
    }

    fn flush(&mut self, watermark: i64, ready: &mut Vec<Parcel>) {
        let before = ready.len();
        while let Some(pane) = self.panes.first_ended(watermark.saturating_add(self.reach)) {
            let (berth, shards) = (self.panes.close(pane.start), self.router.shards());
            let lists = berth.map(|berth| &mut self.lists[berth as usize * shards..][..shards]);
            let parcel =
                |(shard, list)| Self::parcel(&self.router, pane, shard, std::mem::take(list));
            ready.extend(lists.into_iter().flatten().enumerate().filter_map(parcel));
        }
        self.judge(&ready[before..]);
    }

    fn sees_repeats(&self) -> bool {
        self.sample.repeats
    }

    fn is_empty(&self) -> bool {
        self.panes.len() == 0
    }
}
