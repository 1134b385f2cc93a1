//! The as-of join.

use std::sync::Arc;

use either::Either;

use super::operator::Copiers;
use crate::{
    END_OF_TIME, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Place,
    PlaceUse, Placed, ResultCause, Saved, StateSize,
    operator::ResultBuffer,
    state::{KeyState, KeyedStore, Lookahead, ReorderBuffer, SlotGuess},
    time::passed_by,
    window::Firing,
};

/// Gives each left record the latest right record of its key that is not after it. Of several with
/// one time, that is the last in canonical order. A record behind the watermark is late.
pub struct AsOfJoin<K, L, R, O, F> {
    join: Arc<F>,
    lefts: ReorderBuffer<K, L>,
    rights: Rights<K, R>,
    /// Room for the left records that are due.
    due: Placed<Item<K, L>>,
    results: ResultBuffer<O>,
    /// Whether a later stage depends on the order of the results.
    is_ordered: bool,
    watermark: i64,
    copiers: Option<Copiers<L, R>>,
}

/// The right side, as far as the left has got.
struct Rights<K, R> {
    waiting: ReorderBuffer<K, R>,
    latest: KeyedStore<K, Latest<R>>,
    /// How many milliseconds older than its left record one may be.
    tolerance: Option<i64>,
    due: Placed<Item<K, R>>,
}

/// A key's latest right record, and the last time at which it is a partner.
struct Latest<R>(Option<(i64, R)>);

impl<R> Default for Latest<R> {
    fn default() -> Self {
        Self(None)
    }
}

impl<R> KeyState for Latest<R> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    fn due(&self) -> Option<i64> {
        self.0.as_ref().map(|&(last_use, _)| last_use)
    }
}

impl<K: Key, R> Rights<K, R> {
    /// Makes those up to the time `through` their keys' latest.
    #[inline(never)]
    fn take(&mut self, through: i64) {
        while self.waiting.take_some(through, &mut self.due) {
            self.due.segments.clear();
            let (mut items, mut ahead) = (self.due.records.drain(..), Lookahead::default());
            while items.len() > 0 {
                let (guess, item) = self.latest.next(&mut items, |item| &item.key, &mut ahead);
                let last_use =
                    self.tolerance.map_or(END_OF_TIME, |it| item.time.saturating_add(it));
                let slot = self.latest.slot(guess, item.key);
                self.latest.at(slot).1.0 = Some((last_use, item.record));
                self.latest.settle(slot);
            }
        }
    }

    /// Drops those that are of no use at `watermark`.
    fn expire(&mut self, watermark: i64) {
        while let Some((_, slot)) = self.latest.pop_due(watermark.saturating_sub(1)) {
            self.latest.at(slot).1.0 = None;
            self.latest.settle(slot);
        }
        self.latest.shrink();
    }
}

impl<K: Key, L, R, O, F: Fn(L, Option<&R>) -> Option<O>> AsOfJoin<K, L, R, O, F> {
    /// A right record may be up to `tolerance` milliseconds older than its left one. `join` makes a left
    /// record's result, or has it counted as filtered. It can be saved only if it is given `copiers`.
    pub fn new(tolerance: Option<i64>, join: Arc<F>, copiers: Option<Copiers<L, R>>) -> Self {
        let rights = Rights {
            waiting: ReorderBuffer::new(false),
            latest: KeyedStore::default(),
            tolerance,
            due: Placed::default(),
        };
        Self {
            join,
            lefts: ReorderBuffer::new(false),
            rights,
            due: Placed::default(),
            results: ResultBuffer::new(),
            is_ordered: false,
            watermark: NO_WATERMARK,
            copiers,
        }
    }

    #[inline(always)]
    fn wait(&mut self, place: &Place, Item { key, time, record }: Item<K, Either<L, R>>) {
        match record {
            Either::Left(record) => self.lefts.push(place, Item { key, time, record }),
            Either::Right(record) => self.rights.waiting.push(place, Item { key, time, record }),
        }
    }

    /// Joins the left records that are due.
    fn join_due(&mut self, out: &mut dyn Output<Either<L, R>, O>) {
        let Self { join, rights, due, results, is_ordered, .. } = self;
        let mut ahead = Lookahead::default();
        due.drain_segments(|&place, count, lefts| {
            let time = place.stamp;
            rights.take(time);
            let cause = is_ordered.then(|| ResultCause::waited(time, place));
            for _ in 0..count {
                let (guess, left) = rights.latest.next(lefts, |left| &left.key, &mut ahead);
                let latest =
                    rights.latest.get(guess, &left.key).and_then(|latest| latest.0.as_ref());
                let partner =
                    latest.filter(|&&(last_use, _)| last_use >= time).map(|(_, right)| right);
                match join(left.record, partner) {
                    Some(result) => results.push(cause, time, result, out),
                    None => out.filtered(),
                }
            }
        });
    }
}

impl<K: Key, L, R, O, F> Operator<K, Either<L, R>, (), O> for AsOfJoin<K, L, R, O, F>
where
    L: Send,
    R: Send,
    O: Send,
    F: Fn(L, Option<&R>) -> Option<O> + Send + Sync,
{
    fn prepare(&mut self, places: PlaceUse) {
        self.is_ordered = places == PlaceUse::Order;
        self.lefts = ReorderBuffer::new(self.is_ordered);
    }

    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::Canonical
    }

    fn record(
        &mut self,
        item: Item<K, Either<L, R>>,
        place: Place,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        if item.time < self.watermark {
            return out.late(Late {
                record: item.record,
                time: item.time,
                watermark: self.watermark,
            });
        }
        self.wait(&place, item);
    }

    fn sweep(
        &mut self,
        records: &mut Placed<Item<K, Either<L, R>>>,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        let risen = records.drain_on_time(watermark, out, |place, item| self.wait(place, item));
        if risen > watermark {
            self.advance(risen, firing, out);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        time < watermark
    }

    fn advance(&mut self, watermark: i64, _: Firing, out: &mut dyn Output<Either<L, R>, O>) {
        self.watermark = watermark;
        out.because(ResultCause::Watermark);
        while self.lefts.take_some(passed_by(watermark), &mut self.due) {
            self.rights.expire(self.due.records[0].time.min(END_OF_TIME - 1));
            self.join_due(out);
        }
        self.results.flush(out);
        self.rights.take(passed_by(watermark));
        self.rights.expire(watermark);
    }

    fn next_firing(&self) -> Option<i64> {
        self.lefts.earliest().map(|time| time.saturating_add(1))
    }

    fn size(&self) -> StateSize {
        let rights = self.rights.waiting.len() + self.rights.latest.len();
        StateSize { panes: 0, entries: self.lefts.len() + rights }
    }

    fn save(
        &self,
        _: fn(&Either<L, R>) -> Either<L, R>,
        saved: &mut Vec<(K, Saved<(), Either<L, R>>)>,
    ) {
        let (copy_left, copy_right) =
            self.copiers.expect("a job with checkpoints can copy its records");
        for (key, Latest(latest)) in self.rights.latest.iter() {
            let entry = |(last_use, right): &(i64, R)| {
                Saved::Record(*last_use, Either::Right(copy_right(right)))
            };
            saved.extend(latest.as_ref().map(|latest| (key.clone(), entry(latest))));
        }
        self.lefts.save(|left| Either::Left(copy_left(left)), saved);
        self.rights.waiting.save(|right| Either::Right(copy_right(right)), saved);
    }

    fn restore(&mut self, key: K, entry: Saved<(), Either<L, R>>) -> bool {
        match entry {
            Saved::Waiting(time, place, record) => self.wait(&place, Item { key, time, record }),
            Saved::Record(last_use, Either::Right(right)) => {
                let latest = &mut self.rights.latest;
                let slot = latest.slot(SlotGuess::NONE, key);
                latest.at(slot).1.0 = Some((last_use, right));
                latest.settle(slot);
            }
            _ => return false,
        }
        true
    }
}
