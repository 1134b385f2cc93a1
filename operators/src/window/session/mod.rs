//! Session windows.
//!
//! Time is cut into panes one gap wide, so a key's records in a pane share a session, and a record
//! costs one update of one [`TimedState`]. Once the watermark has passed a pane it is *sealed*: each
//! of its sessions moves on into the next pane if that continues it, and otherwise waits for its end.
//! What comes for the next pane later is checked against those that wait. So a session always lives
//! in the pane of its last record, and one that reaches its end can fire without a look elsewhere.

mod ends;
mod long;
mod rules;

use std::{
    iter::once,
    ops::{Range, RangeInclusive},
    slice::from_ref,
    sync::Arc,
};

use self::{
    ends::Ends,
    long::LongSessions,
    rules::{Rules, Sealed, join},
};
use super::{Firing, Grid, ResultBatch, Window, Windowed, early::Peek, fire};
use crate::{
    Emit, Item, Key, Late, NO_WATERMARK, Operator, OrderRequirement, Output, Partials, Place,
    PreAggregator, Router, Saved, StateSize, TimedState,
    aggregate::Aggregate,
    partial::Rows,
    state::{Fold, PaneTables, TimeMap},
};

pub(super) struct Merging<K, T, A: Aggregate<T>> {
    rules: Rules<A>,
    open: PaneTables<K, T, Rules<A>>,
    /// By the start of the pane.
    sealed: TimeMap<Sealed<K, A::State>>,
    long: LongSessions,
    ends: Ends,
    watermark: i64,
    /// How many sessions the last pane to be sealed did not pass on.
    waited: usize,
}

impl<K: Key, T, A: Aggregate<T>> Merging<K, T, A> {
    pub fn new(gap: i64, aggregate: Arc<A>, lateness: i64) -> Self {
        let rules = Rules { aggregate, gap, lateness };
        Self {
            open: PaneTables::new(Grid::tumbling(gap), rules.clone()),
            rules,
            sealed: TimeMap::default(),
            long: LongSessions::new(gap),
            ends: Ends::default(),
            watermark: NO_WATERMARK,
            waited: 0,
        }
    }

    /// The first time that can touch no session that has fired and is not closed.
    fn ahead_from(&self) -> i64 {
        self.watermark.saturating_add(self.rules.lateness.min(1))
    }

    /// Puts a session that touches no sealed one where it belongs.
    fn put(&mut self, key: K, session: TimedState<A::State>) {
        let (pane, end) = (self.open.grid().pane(session.last), self.rules.window(&session).end);
        if pane.end > self.watermark {
            return self.open.merge_one(key, pane.start, session, join);
        }
        let (table, first) = (self.sealed.entry(pane.start), session.first);
        let position = table.insert(key, Some(session));
        self.long.add(table.at(position).0, first, pane.start, position);
        if end > self.watermark {
            self.ends.add(end, position);
        }
    }

    /// Removes the key's sealed sessions that a record at `time` touches, and returns them as one.
    fn take_touched(&mut self, key: &K, time: i64) -> Option<TimedState<A::State>> {
        let rules = &self.rules;
        let reach = time.saturating_add(rules.gap);
        let mut touched = None;
        let mut next = Some(self.open.grid().pane(time.saturating_sub(rules.gap)).start);
        while let Some((start, table)) = next.and_then(|from| self.sealed.first_from_mut(from)) {
            if let Some(slot) = table.get_mut(key)
                && let Some(window) = slot.as_ref().map(|other| rules.window(other))
                && !window.is_closed(rules.lateness, self.watermark)
            {
                if window.start > reach {
                    break;
                }
                if let Some(other) = slot.take_if(|_| time <= window.end) {
                    match &mut touched {
                        Some(session) => join(rules, session, other),
                        None => touched = Some(other),
                    }
                }
                // Any later session starts after this one ends.
                if window.end >= reach {
                    break;
                }
            }
            next = start.checked_add(1);
            // Only a long session reaches back to the record from the panes after this one.
            if self.long.short_from(start) > time {
                next = next.and_then(|from| self.long.next_pane(&self.sealed, key, from));
            }
        }
        touched
    }

    /// Takes a record that is not ahead of the watermark, and so may touch sealed sessions.
    fn out_of_order(&mut self, item: Item<K, T>, out: &mut dyn Output<T, Windowed<K, A::Output>>) {
        let Item { key, time, record } = item;
        let touched = self.take_touched(&key, time);
        let (rules, watermark) = (&self.rules, self.watermark);
        let aggregate = &*rules.aggregate;
        let reach = time.saturating_add(rules.gap);
        // The record is added last, so that contents that came in time order stay so.
        let end = touched.as_ref().map_or(reach, |session| rules.window(session).end.max(reach));
        let next = self.open.get_mut(self.open.grid().pane(watermark).start, &key);
        if let Some(next) = next.filter(|next| next.first <= end) {
            touched.into_iter().for_each(|session| join(rules, next, session));
            return rules.add(next, time, &record);
        }
        let session = match touched {
            Some(mut session) => {
                rules.add(&mut session, time, &record);
                session
            }
            None => rules.create(time, &record),
        };
        let window = rules.window(&session);
        if window.is_closed(rules.lateness, watermark) {
            return out.late(Late { record, time, watermark });
        }
        if window.end <= watermark {
            fire(aggregate, (key.clone(), session.state.clone()), window, Firing::LateUpdate, out);
        }
        self.put(key, session);
    }

    fn seal_first(&mut self, pane: Window, watermark: i64, results: &mut ResultBatch<K, T, A>) {
        let (rules, mut waiting) = (&self.rules, Vec::with_capacity(self.waited + self.waited / 8));
        self.open.pop_with_next(|key, session, next| {
            waiting.extend(rules.carry(session, next).map(|session| (key, Some(session))));
        });
        self.waited = waiting.len();
        let mut ends = Vec::with_capacity(waiting.len());
        for (position, (key, slot)) in waiting.iter_mut().enumerate() {
            match slot.as_ref().map(|session| rules.window(session).end) {
                Some(end) if end > watermark => ends.push((end, position)),
                _ => {
                    *slot =
                        slot.take().and_then(|session| rules.fire(key, session, watermark, results))
                }
            }
        }
        if !ends.is_empty() || waiting.iter().any(|(_, slot)| slot.is_some()) {
            *self.sealed.entry(pane.start) = waiting.into();
            self.ends.load(ends);
        }
    }

    /// Moves the waiting sessions that any of `rows` continues into the current pane. `times` gives
    /// the first and the last time of a row, which is ahead of the watermark.
    fn reopen<R>(&mut self, rows: &[R], key: impl Fn(&R) -> &K, times: impl Fn(&R) -> (i64, i64)) {
        let Some(sealed) = self.sealed.last_mut() else { return };
        sealed.find_each(rows, &key, |row, slot| {
            let (first, last) = times(row);
            let is_continued = |session: &mut TimedState<_>| {
                let end = self.rules.window(session).end;
                first <= end && end > self.watermark
            };
            if let Some(session) = slot.take_if(is_continued) {
                self.open.merge_one(key(row).clone(), last, TimedState { last, ..session }, join);
            }
        });
    }

    fn reopen_for_items(&mut self, items: &[&Item<K, T>]) {
        self.reopen(items, |item| &item.key, |item| (item.time, item.time));
    }

    fn reopen_for_parts(&mut self, parts: &[(K, TimedState<A::State>)]) {
        self.reopen(parts, |(key, _)| key, |(_, part)| (part.first, part.last));
    }

    /// The times at which a record that is ahead of the watermark could continue a waiting session.
    fn reopening_times(&self) -> Option<RangeInclusive<i64>> {
        // The end is included since it may have saturated.
        (self.ends.len() > 0).then(|| self.ahead_from()..=self.open.grid().pane(self.watermark).end)
    }

    /// The key's sessions and parts of them in the panes of `times`, but for panes whose sessions have
    /// all ended.
    fn recent_parts(
        &self,
        key: &K,
        times: Range<i64>,
    ) -> impl Iterator<Item = &TimedState<A::State>> {
        let from = times.start.max(self.watermark.saturating_sub(self.rules.gap));
        let panes = self.open.grid().pane(from).start..times.end;
        let sealed = self.sealed.range(panes.clone()).filter_map(|table| table.get(key)?.as_ref());
        sealed.chain(self.open.values(panes, key))
    }

    /// Fires the sealed sessions that end by `through`.
    fn end_sessions(&mut self, through: i64, watermark: i64, results: &mut ResultBatch<K, T, A>) {
        let due = self.ends.pop(through);
        let Some(sealed) = self.sealed.last_mut() else { return };
        for (end, position) in due {
            let (key, slot) = sealed.at(position);
            // A record may have moved the session, or its end.
            if let Some(session) = slot.take_if(|session| self.rules.window(session).end == end) {
                *slot = self.rules.fire(key, session, watermark, results);
            }
        }
    }
}

impl<K: Key, T: Send, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Merging<K, T, A>
{
    fn order_requirement(&self) -> OrderRequirement {
        OrderRequirement::OutOfOrder
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if item.time < self.ahead_from() {
            return self.out_of_order(item, out);
        }
        // An earlier record of the key in this pane would already have continued its session.
        let is_first = self.open.add(&item).first == item.time;
        if is_first && self.reopening_times().is_some_and(|times| times.contains(&item.time)) {
            self.reopen_for_items(&[&item]);
        }
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if let Some(times) = self.reopening_times() {
            let near = Vec::from_iter(items.iter().filter(|item| times.contains(&item.time)));
            self.reopen_for_items(&near);
        }
        self.open.add_from(self.ahead_from(), items);
        items.drain(..).for_each(|item| self.out_of_order(item, out));
    }

    fn pre_aggregator(&self, router: Router) -> Option<PreAggregator<K, T, A::State>> {
        let (grid, rules) = (self.open.grid(), self.rules.clone());
        Some(PreAggregator::new(grid, rules.gap, router, rules, (Rows::Sessions, Rows::Timed)))
    }

    fn merge(&mut self, router: Router, partials: Partials<K, A::State>) {
        let may_continue = self.ends.len() > 0 && partials.pane <= self.watermark;
        match (partials.rows, partials.shard) {
            (Rows::Sessions(parts), _) => {
                if may_continue {
                    self.reopen_for_parts(&parts);
                }
                self.open.merge(partials.pane, parts);
            }
            (Rows::Timed(rows), Some(shard)) => {
                if may_continue {
                    self.reopen(&rows, |(key, _)| key, |&(_, (time, _))| (time, time));
                }
                self.open.defer(router, partials.pane, shard, rows);
            }
            _ => unreachable!("these are for fixed windows"),
        }
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        let aggregate = Arc::clone(&self.rules.aggregate);
        let mut results = ResultBatch::new(&*aggregate, firing, out);
        while let Some(pane) = self.open.first_ended(watermark) {
            self.end_sessions(pane.end, watermark, &mut results);
            self.seal_first(pane, watermark, &mut results);
        }
        self.end_sessions(watermark, watermark, &mut results);
        results.flush();
        self.watermark = watermark;
        let Rules { gap, lateness, .. } = self.rules;
        let closed = |start: i64| {
            Window { start, end: start.saturating_add(gap).saturating_add(gap) }
                .is_closed(lateness, watermark)
        };
        while self.sealed.pop_first_if(closed).is_some() {}
        self.long.forget_before(self.sealed.first_time().unwrap_or(i64::MAX));
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        last_time.saturating_add(self.rules.gap - 1)
    }

    fn next_firing(&self) -> Option<i64> {
        self.open.first().map(|pane| pane.end).into_iter().chain(self.ends.earliest()).min()
    }

    fn size(&self) -> StateSize {
        let (open, ending) = (self.open.size(), self.ends.len());
        StateSize { panes: open.panes + ending.min(1), entries: open.entries + ending }
    }

    fn compact(&mut self) {
        self.open.compact();
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        let sealed = self.sealed.iter().flat_map(|(_, table)| table.entries());
        let sealed = sealed.filter_map(|(key, session)| Some((key, session.as_ref()?)));
        saved.extend(sealed.map(|(key, session)| (key.clone(), Saved::Session(session.clone()))));
        self.open.copy_each(|_, key, session| saved.push((key, Saved::Session(session))));
    }

    fn restore(&mut self, key: K, entry: Saved<A::State, T>) -> bool {
        let Saved::Session(session) = entry else { return false };
        // A checkpoint may hold a waiting session and, after it, a part that continues it.
        let row = (key, session);
        if row.1.last >= self.open.grid().pane(self.watermark).start {
            self.reopen_for_parts(from_ref(&row));
        }
        self.put(row.0, row.1);
        true
    }
}

impl<K: Key, T, A: Aggregate<T>> Peek<K, A::Output> for Merging<K, T, A> {
    const MERGES: bool = true;

    fn windows_of(&self, key: &K, time: i64) -> impl Iterator<Item = Window> + use<K, T, A> {
        let mut window = Window { start: time, end: time.saturating_add(self.rules.gap) };
        let holds_record = |part: &TimedState<_>| {
            part.first <= time && self.rules.window(part).end > self.watermark
        };
        // A record whose own session would have ended can still have joined one that is open.
        let past_watermark = self.watermark.saturating_add(1);
        if window.end <= self.watermark
            && self.recent_parts(key, time..past_watermark).any(holds_record)
        {
            window.end = past_watermark;
        }
        once(window)
    }

    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let parts = self.recent_parts(key, window.start..window.end).cloned();
        let inside = |part: &TimedState<_>| {
            let part = self.rules.window(part);
            part.end > self.watermark.max(window.start) && part.start < window.end
        };
        let aggregate = &*self.rules.aggregate;
        let whole = parts.filter(inside).reduce(|mut whole, part| {
            join(&self.rules, &mut whole, part);
            whole
        });
        if let Some(whole) = whole {
            let window = self.rules.window(&whole);
            fire(aggregate, (key.clone(), whole.state), window, Firing::Early, out);
        }
    }
}
