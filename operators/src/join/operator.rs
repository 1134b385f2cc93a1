//! The interval join. A join with a time to live, or with no limit, is one with a wider interval.

use std::{ops::RangeInclusive, sync::Arc};

use either::Either;

use super::{
    index::{Candidate, JoinIndex, Probe},
    rows::KeptRows,
};
use crate::{
    END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Place,
    PlaceUse, Placed, ResultCause, Saved, StateSize,
    hash::KeyHasher,
    operator::ResultBuffer,
    prefetch::{drain_prefetching, prefetch},
    state::{Blocks, TimeQueue},
    time::{earliest, passed_by, saturate},
    window::Firing,
};

const LEFT: usize = 0;
const RIGHT: usize = 1;
/// How many records look for their partners together.
const BLOCK: usize = 256;
/// With more candidates than this, they look one at a time.
const MOST_CANDIDATES: usize = 1 << 14;
/// Further than any two times are apart.
const NO_LIMIT: i128 = 1 << 64;

/// The functions that copy a left and a right record for a checkpoint.
pub type Copiers<L, R> = (fn(&L) -> L, fn(&R) -> R);

/// Which records a join pairs, and which it gives without a partner.
#[derive(Clone, Debug)]
pub enum JoinKind {
    /// Those whose right time minus left time, in milliseconds, is in the interval. A record behind the
    /// watermark is late.
    Interval {
        /// It must not be empty.
        interval: RangeInclusive<i64>,
        /// Whether a left record without a partner gives a result.
        keeps_left: bool,
        /// The same for a right one.
        keeps_right: bool,
    },
    /// Those that are alive together. A record is alive from its time for so many milliseconds, or for
    /// ever, and is late if the watermark has passed all of that.
    TimeToLive(Option<i64>),
}

/// Joins each left record to the right records of its key that are near it in time.
///
/// A pair comes out as its second record arrives, timed as the later of the two. A record without a
/// partner comes out once none can come, timed as the last that could have.
pub struct IntervalJoin<K, L, R, O, F> {
    join: Arc<F>,
    /// For each side, the least and the most by which a partner's time is later.
    partners: [(i128, i128); 2],
    /// How far behind the watermark a record may be.
    lateness: i128,
    /// Records that were put off until the watermark nears them, so that the index stays small.
    put_off: TimeQueue<Item<K, Either<L, R>>>,
    lefts: KeptRows<K, L>,
    rights: KeptRows<K, R>,
    index: JoinIndex,
    hasher: KeyHasher,
    /// The rows that have yet to look for their partners, and their places if those are of use.
    probes: Vec<Probe>,
    places: Vec<Place>,
    candidates: Vec<Candidate>,
    results: ResultBuffer<O>,
    place_use: PlaceUse,
    watermark: i64,
    copiers: Option<Copiers<L, R>>,
}

impl<K: Key, L, R, O, F: Fn(Option<&L>, Option<&R>) -> O> IntervalJoin<K, L, R, O, F> {
    /// `join` gets at least one record. The operator can be saved only if it is given `copiers`.
    pub fn new(kind: JoinKind, join: Arc<F>, copiers: Option<Copiers<L, R>>) -> Self {
        let (lower, upper, lateness, is_outer) = match kind {
            JoinKind::Interval { interval, keeps_left, keeps_right } => {
                let (lower, upper) = interval.into_inner();
                (lower.into(), upper.into(), 0, [keeps_left, keeps_right])
            }
            JoinKind::TimeToLive(time_to_live) => {
                let reach = time_to_live.map_or(NO_LIMIT, i128::from);
                (-reach, reach, reach, [false; 2])
            }
        };
        Self {
            join,
            partners: [(lower, upper), (-upper, -lower)],
            lateness,
            lefts: KeptRows::new(upper, is_outer[LEFT]),
            rights: KeptRows::new(-lower, is_outer[RIGHT]),
            index: JoinIndex::new(u64::try_from(upper - lower).unwrap_or(u64::MAX)),
            hasher: KeyHasher::default(),
            probes: Vec::new(),
            places: Vec::new(),
            candidates: Vec::new(),
            results: ResultBuffer::new(),
            put_off: TimeQueue::default(),
            place_use: PlaceUse::Lateness,
            watermark: NO_WATERMARK,
            copiers,
        }
    }

    /// Whether a later stage depends on the order of the pairs, which is that of the records.
    fn is_ordered(&self) -> bool {
        let pairs_may_be_behind = self.lateness > 0;
        self.place_use == PlaceUse::Order
            || self.place_use == PlaceUse::Lateness && pairs_may_be_behind
    }

    #[inline(always)]
    fn has_missed(&self, time: i64, watermark: i64) -> bool {
        time < watermark && i128::from(time) + self.lateness < i128::from(watermark)
    }

    /// Keeps a record, and returns its side and row.
    #[inline(always)]
    fn keep(&mut self, key: K, time: i64, record: Either<L, R>) -> (usize, usize) {
        match record {
            Either::Left(left) => (LEFT, self.lefts.push(key, time, left)),
            Either::Right(right) => (RIGHT, self.rights.push(key, time, right)),
        }
    }

    /// Takes a record that meets `watermark`. [`find_partners`](Self::find_partners) has to follow the last.
    #[inline(always)]
    fn add(
        &mut self,
        Item { key, time, record }: Item<K, Either<L, R>>,
        place: &Place,
        watermark: i64,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        if self.has_missed(time, watermark) {
            out.because(ResultCause::Record(*place));
            return out.late(Late { record, time, watermark });
        }
        let hash = self.hasher.hash(&key);
        let (side, row) = self.keep(key, time, record);
        let (least, most) = self.partners[side];
        // For a record that is behind the watermark, partners that have expired do not count.
        let (from, to) = (i128::from(time.max(watermark)) + least, i128::from(time) + most);
        let is_possible = from <= i64::MAX.into() && to >= i64::MIN.into();
        let (from, to) = if is_possible { (saturate(from), saturate(to)) } else { (1, 0) };
        self.probes.push(Probe { side, row, hash, time, from, to });
        if self.place_use != PlaceUse::None {
            self.places.push(*place);
        }
        if self.probes.len() == BLOCK {
            self.find_partners(out);
        }
    }

    #[inline(never)]
    fn find_partners(&mut self, out: &mut dyn Output<Either<L, R>, O>) {
        let starts = self.index.add(&self.probes);
        if self.index.search(&self.probes, 0..starts, MOST_CANDIDATES, &mut self.candidates) {
            self.emit_pairs(out);
        } else {
            let mut start = 0;
            while start < starts {
                let end = self.index.end_of_probe(start, starts);
                self.index.search(&self.probes, start..end, usize::MAX, &mut self.candidates);
                self.emit_pairs(out);
                start = end;
            }
            self.candidates = Vec::new();
        }
        self.results.flush(out);
        self.probes.clear();
        self.places.clear();
    }

    fn emit_pairs(&mut self, out: &mut dyn Output<Either<L, R>, O>) {
        if self.is_ordered() {
            self.candidates.sort_unstable();
        }
        for &Candidate { probe, row } in &self.candidates {
            match self.probes[probe as usize].side {
                LEFT => prefetch_row(&self.rights.list[row as usize]),
                _ => prefetch_row(&self.lefts.list[row as usize]),
            }
        }
        for &Candidate { probe: number, row } in &self.candidates {
            let (probe, row) = (&self.probes[number as usize], row as usize);
            let (left, right) =
                if probe.side == LEFT { (probe.row, row) } else { (row, probe.row) };
            let (left_row, right_row) = (&self.lefts.list[left], &self.rights.list[right]);
            if left_row.0 != right_row.0 {
                continue;
            }
            let cause = self.places.get(number as usize).map(|&place| ResultCause::Record(place));
            let time = probe.time.max(self.index.time(probe.side ^ 1, row));
            self.results.push(cause, time, (self.join)(Some(&left_row.1), Some(&right_row.1)), out);
            self.lefts.set_matched(left);
            self.rights.set_matched(right);
        }
    }

    fn add_blocks(
        &mut self,
        mut blocks: Blocks<Item<K, Either<L, R>>>,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        let watermark = self.watermark;
        while let Some(emptied) =
            blocks.drain_next(|item| self.add(item, &Place::FIRST, watermark, out))
        {
            self.put_off.recycle(emptied);
        }
        self.find_partners(out);
    }

    /// Moves the watermark, gives the records that can no longer get a partner, and drops old rows.
    fn expire(&mut self, watermark: i64, out: &mut dyn Output<Either<L, R>, O>) {
        self.watermark = watermark;
        let through = passed_by(watermark);
        let ranks = [0, 1].map(|side| self.is_ordered().then_some(side));
        let mut emit = |time, cause, left: Option<&L>, right: Option<&R>| {
            out.because(cause);
            out.emit(time, (self.join)(left, right));
        };
        self.lefts.take_unmatched(through, ranks[LEFT], |time, cause, left| {
            emit(time, cause, Some(left), None);
        });
        self.rights.take_unmatched(through, ranks[RIGHT], |time, cause, right| {
            emit(time, cause, None, Some(right));
        });
        let bounds = self.bounds();
        drop_rows(&mut self.lefts, &mut self.index, LEFT, bounds[LEFT]);
        drop_rows(&mut self.rights, &mut self.index, RIGHT, bounds[RIGHT]);
        self.index.adapt(0);
    }

    /// The times before which the left and the right rows have expired.
    fn bounds(&self) -> [i128; 2] {
        match self.watermark {
            END_OF_TIME => [i128::MAX; 2],
            watermark => [self.lefts.bound(watermark), self.rights.bound(watermark)],
        }
    }
}

#[inline(always)]
fn prefetch_row<X>(row: &X) {
    prefetch(row);
    prefetch(std::ptr::from_ref(row).wrapping_add(1).wrapping_byte_sub(1));
}

fn drop_rows<K: Key, X>(
    rows: &mut KeptRows<K, X>,
    index: &mut JoinIndex,
    side: usize,
    bound: i128,
) {
    rows.drop_first(index.drop_expired(side, bound));
    if index.needs_compacting(side, bound) {
        rows.compact(bound, |row| index.time(side, row));
        index.compact(side, bound);
    }
}

impl<K: Key, L, R, O, F> Operator<K, Either<L, R>, (), O> for IntervalJoin<K, L, R, O, F>
where
    L: Send,
    R: Send,
    O: Send,
    F: Fn(Option<&L>, Option<&R>) -> O + Send + Sync,
{
    fn prepare(&mut self, places: PlaceUse) {
        self.place_use = places;
    }

    fn order_requirement(&self) -> OrderRequirement {
        match self.lateness {
            _ if self.is_ordered() => OrderRequirement::Canonical,
            NO_LIMIT => OrderRequirement::Arrival,
            _ => OrderRequirement::OutOfOrder,
        }
    }

    fn record(
        &mut self,
        item: Item<K, Either<L, R>>,
        place: Place,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        self.add(item, &place, self.watermark, out);
        self.find_partners(out);
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, Either<L, R>>>,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        items.drain(..).for_each(|item| self.add(item, &Place::FIRST, self.watermark, out));
        self.find_partners(out);
    }

    /// Records that are ahead by little more than the interval's length would join the index soon anyway.
    fn put_off(
        &mut self,
        items: &mut Vec<Item<K, Either<L, R>>>,
        out: &mut dyn Output<Either<L, R>, O>,
    ) -> Option<i64> {
        let ((lower, upper), watermark) = (self.partners[LEFT], self.watermark);
        let near = saturate(i128::from(watermark) + upper - lower);
        if items.iter().take(BLOCK).all(|item| item.time <= near) {
            self.records(items, out);
            return None;
        }
        let mut latest = watermark;
        drain_prefetching(items, |item| {
            if item.time > watermark {
                latest = latest.max(item.time);
                self.put_off.push(item);
            } else {
                self.record(item, Place::FIRST, out);
            }
        });
        Some(latest)
    }

    fn catch_up(&mut self, out: &mut dyn Output<Either<L, R>, O>) {
        while let Some((_, blocks)) = self.put_off.take_unsorted(END_OF_TIME) {
            self.add_blocks(blocks, out);
        }
    }

    /// No record can be the partner of a row that has expired by its stamp, so expiry can wait. Records
    /// that were put off cannot: those that the watermark has reached came before this one.
    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, Either<L, R>>>,
        _: i64,
        firing: Firing,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        let mut watermark = self.watermark;
        records.drain(|place, item| {
            watermark = watermark.max(place.stamp);
            if self.put_off.earliest().is_some_and(|time| time <= watermark) {
                self.find_partners(out);
                self.advance(watermark, firing, out);
            }
            self.add(item, place, watermark, out);
        });
        self.find_partners(out);
        if watermark > self.watermark {
            self.advance(watermark, firing, out);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.has_missed(time, watermark)
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<Either<L, R>, O>) {
        while let Some((earliest, blocks)) = self.put_off.take_unsorted(watermark) {
            self.expire(earliest.clamp(self.watermark, END_OF_TIME - 1), out);
            self.add_blocks(blocks, out);
        }
        self.expire(watermark, out);
    }

    fn next_firing(&self) -> Option<i64> {
        let deadline = earliest(&[self.lefts.next_deadline(), self.rights.next_deadline()]);
        deadline.map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        StateSize {
            panes: 0,
            entries: self.lefts.list.len() + self.rights.list.len() + self.put_off.len(),
        }
    }

    fn save(
        &self,
        _: fn(&Either<L, R>) -> Either<L, R>,
        saved: &mut Vec<(K, Saved<(), Either<L, R>>)>,
    ) {
        assert_eq!(self.put_off.len(), 0, "a join catches up before it is saved");
        let (copy_left, copy_right) =
            self.copiers.expect("a job with checkpoints can copy its records");
        let mut save = |side, row, key: &K, is_matched, copy: &dyn Fn() -> Either<L, R>| {
            let time = self.index.time(side, row);
            if i128::from(time) >= self.bounds()[side] {
                let entry = if is_matched { Saved::Matched } else { Saved::Record };
                saved.push((key.clone(), entry(time, copy())));
            }
        };
        for (row, (key, left)) in self.lefts.list.iter().enumerate() {
            save(LEFT, row, key, self.lefts.is_matched(row), &|| Either::Left(copy_left(left)));
        }
        for (row, (key, right)) in self.rights.list.iter().enumerate() {
            save(RIGHT, row, key, self.rights.is_matched(row), &|| {
                Either::Right(copy_right(right))
            });
        }
    }

    fn restore(&mut self, key: K, entry: Saved<(), Either<L, R>>) -> bool {
        let is_matched = matches!(entry, Saved::Matched(..));
        let (Saved::Record(time, record) | Saved::Matched(time, record)) = entry else {
            return false;
        };
        let hash = self.hasher.hash(&key);
        let (side, row) = self.keep(key, time, record);
        self.index.insert(side, hash, time);
        match (is_matched, side) {
            (false, _) => {}
            (true, LEFT) => self.lefts.set_matched(row),
            (true, _) => self.rights.set_matched(row),
        }
        true
    }
}
