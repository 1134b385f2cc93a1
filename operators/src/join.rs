//! The interval join.

use std::{collections::VecDeque, ops::RangeInclusive, sync::Arc};

use either::Either;
use foldhash::HashMap;

use crate::{
    ConfigError, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Place, Saved,
    StateSize, state::Timers, window::Firing,
};

/// Joins each left record to the right records of its key that are near it in time.
///
/// A pair comes out as its second record arrives, timed as the later of the two. A record behind
/// the watermark is late, and joins nothing.
pub struct IntervalJoin<K, L, R, F> {
    lower: i128,
    upper: i128,
    join: Arc<F>,
    kept: HashMap<K, (Side<L>, Side<R>)>,
    /// For each kept record, its key, by the latest time that a partner can have.
    expiries: Timers<K>,
    watermark: i64,
    copiers: Option<Copiers<L, R>>,
}

/// The functions that copy a left and a right record for a checkpoint.
type Copiers<L, R> = (fn(&L) -> L, fn(&R) -> R);

/// Records in order of time.
type Side<T> = VecDeque<(i64, T)>;

fn between<T>(side: &Side<T>, from: i128, to: i128) -> impl Iterator<Item = &(i64, T)> {
    let first = side.partition_point(|&(time, _)| i128::from(time) < from);
    side.range(first..).take_while(move |&&(time, _)| i128::from(time) <= to)
}

fn insert<T>(side: &mut Side<T>, time: i64, record: T) {
    side.insert(side.partition_point(|other| other.0 <= time), (time, record));
}

fn forget_before<T>(side: &mut Side<T>, time: i128) {
    while side.front().is_some_and(|first| i128::from(first.0) < time) {
        side.pop_front();
    }
}

impl<K: Key, L, R, F> IntervalJoin<K, L, R, F> {
    /// Joins where the right time minus the left time, in milliseconds, is in `interval`.
    /// It can be saved only if it is given `copiers`, for the left and the right records.
    pub fn new(
        interval: RangeInclusive<i64>,
        join: Arc<F>,
        copiers: Option<Copiers<L, R>>,
    ) -> Result<Self, ConfigError> {
        if interval.is_empty() {
            return Err(ConfigError::Invalid(format!("the join's interval {interval:?} is empty")));
        }
        let (lower, upper) = (i128::from(*interval.start()), i128::from(*interval.end()));
        Ok(Self {
            lower,
            upper,
            join,
            kept: HashMap::default(),
            expiries: Timers::default(),
            watermark: NO_WATERMARK,
            copiers,
        })
    }

    fn keep(&mut self, key: K, time: i64, record: Either<L, R>) {
        let reach = if record.is_left() { self.upper } else { -self.lower };
        self.expiries.push(crate::time::saturate(i128::from(time) + reach), key.clone());
        let (lefts, rights) = self.kept.entry(key).or_default();
        record.either(|left| insert(lefts, time, left), |right| insert(rights, time, right));
    }
}

impl<K: Key, L, R, O, F> Operator<K, Either<L, R>, (), O> for IntervalJoin<K, L, R, F>
where
    L: Send,
    R: Send,
    F: Fn(&L, &R) -> O + Send + Sync,
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::OutOfOrder
    }

    fn record(
        &mut self,
        item: Item<K, Either<L, R>>,
        _: Place,
        out: &mut dyn Output<Either<L, R>, O>,
    ) {
        let Item { key, time, record } = item;
        if time < self.watermark {
            return out.late(Late { record, time, watermark: self.watermark });
        }
        let at = i128::from(time);
        match (&record, self.kept.get(&key)) {
            (_, None) => {}
            (Either::Left(left), Some((_, rights))) => {
                for (other, right) in between(rights, at + self.lower, at + self.upper) {
                    out.emit(time.max(*other), (self.join)(left, right));
                }
            }
            (Either::Right(right), Some((lefts, _))) => {
                for (other, left) in between(lefts, at - self.upper, at - self.lower) {
                    out.emit(time.max(*other), (self.join)(left, right));
                }
            }
        }
        self.keep(key, time, record);
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        time < watermark
    }

    fn advance(&mut self, watermark: i64, _: Firing, _: &mut dyn Output<Either<L, R>, O>) {
        self.watermark = watermark;
        while let Some((_, keys)) = self.expiries.pop(watermark - 1) {
            for key in keys {
                let Some((lefts, rights)) = self.kept.get_mut(&key) else { continue };
                forget_before(lefts, i128::from(watermark) - self.upper);
                forget_before(rights, i128::from(watermark) + self.lower);
                if lefts.is_empty() && rights.is_empty() {
                    self.kept.remove(&key);
                }
            }
        }
    }

    fn next_firing(&self) -> Option<i64> {
        None
    }

    fn size(&self) -> StateSize {
        StateSize { panes: 0, entries: self.expiries.len() }
    }

    fn save(
        &self,
        _: fn(&Either<L, R>) -> Either<L, R>,
        saved: &mut Vec<(K, Saved<(), Either<L, R>>)>,
    ) {
        let (copy_left, copy_right) =
            self.copiers.expect("a job with checkpoints can copy its records");
        for (key, (lefts, rights)) in &self.kept {
            let lefts = lefts.iter().map(|(time, left)| (*time, Either::Left(copy_left(left))));
            let rights =
                rights.iter().map(|(time, right)| (*time, Either::Right(copy_right(right))));
            let both = lefts.chain(rights);
            saved.extend(both.map(|(time, record)| (key.clone(), Saved::Record(time, record))));
        }
    }

    fn restore(&mut self, key: K, entry: Saved<(), Either<L, R>>) -> bool {
        let Saved::Record(time, record) = entry else { return false };
        self.keep(key, time, record);
        true
    }
}
