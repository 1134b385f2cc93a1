//! Keeps one record of a key: the first or the last, for ever or for a stretch of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Change, ConfigError, Key, positive_millis_of,
    process::{Context, KeyedFunction, Timer},
    state::SmallMap,
};

/// Passes on each key's first record.
pub struct KeepFirst;

impl<K: Key, T: Send + 'static> KeyedFunction<K, T> for KeepFirst {
    type State = ();
    type Output = T;

    #[inline]
    fn on_record(&self, record: T, seen: &mut Option<()>, cx: &mut Context<K, T>) {
        match seen.replace(()) {
            None => cx.emit(record),
            Some(()) => cx.count_as_filtered(),
        }
    }

    fn on_end(&self, seen: &mut Option<()>, _: &mut Context<K, T>) {
        *seen = None;
    }
}

/// Inserts each record, having retracted the one before it.
pub struct KeepLast;

impl<K: Key, T: Clone + Send + 'static> KeyedFunction<K, T> for KeepLast {
    /// The record that was inserted last, and the time of that change.
    type State = (i64, T);
    type Output = Change<T>;

    #[inline]
    fn on_record(&self, record: T, last: &mut Option<(i64, T)>, cx: &mut Context<K, Change<T>>) {
        let mut time = cx.time();
        if let Some((inserted_at, previous)) = last.take() {
            // In event time too, a retraction must not come before its insertion.
            time = time.max(inserted_at);
            cx.emit_at(time, Change::Retract(previous));
        }
        *last = Some((time, record.clone()));
        cx.emit_at(time, Change::Insert(record));
    }

    fn on_expiry(&self, (_, last): (i64, T), cx: &mut Context<K, Change<T>>) {
        cx.emit(Change::Retract(last));
    }

    fn on_end(&self, last: &mut Option<(i64, T)>, _: &mut Context<K, Change<T>>) {
        *last = None;
    }
}

/// The stretch of time in which a record has duplicates.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    length: i64,
    /// Whether stretches follow each other from the epoch. If not, each starts at a kept record.
    is_periodic: bool,
}

impl Scope {
    /// Records that are less than `limit` apart.
    pub fn within(limit: Duration) -> Result<Self, ConfigError> {
        Ok(Self { length: positive_millis_of("a dedup's limit", limit)?, is_periodic: false })
    }

    /// Records of one `period`.
    pub fn per(period: Duration) -> Result<Self, ConfigError> {
        Ok(Self { length: positive_millis_of("a dedup's period", period)?, is_periodic: true })
    }

    /// The start of the stretch that a record at `time` would open.
    #[inline]
    fn start(self, time: i64) -> i64 {
        if self.is_periodic { time.saturating_sub(time.rem_euclid(self.length)) } else { time }
    }

    /// The last millisecond of that stretch.
    #[inline]
    fn last(self, time: i64) -> i64 {
        let elapsed = if self.is_periodic { time.rem_euclid(self.length) } else { 0 };
        time.saturating_add(self.length - 1 - elapsed)
    }

    /// Whether a record that it duplicates may have been forgotten.
    #[inline]
    fn is_late(self, time: i64, watermark: i64) -> bool {
        time < watermark && (!self.is_periodic || self.last(time) < watermark)
    }

    /// Opens a stretch for the present record, which keeps `value`, unless it is a duplicate.
    /// Then it returns what the record's stretch keeps, and gives `value` back.
    #[inline]
    fn open<'a, K: Key, V, O>(
        self,
        state: &'a mut Option<Stretches<V>>,
        value: V,
        cx: &mut Context<K, O>,
    ) -> Option<(&'a mut V, V)> {
        let Stretches(kept) = state.get_or_insert_with(|| Stretches(SmallMap::default()));
        let (time, last) = (cx.time(), self.last(cx.time()));
        match kept.last_up_to(last) {
            Some((start, _)) if self.last(start) >= time => Some((kept.get_mut(start)?, value)),
            _ => {
                kept.add(self.start(time), value);
                cx.set_timer(Timer::Event(last));
                None
            }
        }
    }
}

/// Removes the first stretch, whose timer has fired, and returns what it kept.
fn close<V>(state: &mut Option<Stretches<V>>) -> Option<V> {
    let Stretches(kept) = state.as_mut()?;
    let (start, _) = kept.first()?;
    let value = kept.remove(start);
    if kept.is_empty() {
        *state = None;
    }
    value
}

/// A key's stretches that the watermark has not ended, by start, with what each keeps. Records out
/// of order can leave several open, but no two overlap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretches<V>(SmallMap<i64, V>);

/// Passes on each record that duplicates none that was passed on before.
pub struct KeepFirstIn(pub Scope);

impl<K: Key, T: Send + 'static> KeyedFunction<K, T> for KeepFirstIn {
    type State = Stretches<()>;
    type Output = T;

    #[inline]
    fn on_record(&self, record: T, state: &mut Option<Stretches<()>>, cx: &mut Context<K, T>) {
        match self.0.open(state, (), cx) {
            None => cx.emit(record),
            Some(_) => cx.count_as_filtered(),
        }
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Stretches<()>>, _: &mut Context<K, T>) {
        close(state);
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.0.is_late(time, watermark)
    }
}

/// Emits the last record of each stretch when that ends.
pub struct KeepLastIn(pub Scope);

impl<K: Key, T: Send + 'static> KeyedFunction<K, T> for KeepLastIn {
    type State = Stretches<T>;
    type Output = T;

    #[inline]
    fn on_record(&self, record: T, state: &mut Option<Stretches<T>>, cx: &mut Context<K, T>) {
        if let Some((kept, record)) = self.0.open(state, record, cx) {
            *kept = record;
            cx.count_as_filtered();
        }
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Stretches<T>>, cx: &mut Context<K, T>) {
        if let Some(last) = close(state) {
            cx.emit(last);
        }
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        self.0.is_late(time, watermark)
    }
}
