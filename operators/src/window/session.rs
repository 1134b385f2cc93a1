//! Session windows.
//!
//! Time is cut into panes one gap wide, so a key's records in a pane share a session, and a record
//! costs one update of one [`Fragment`]. Once the watermark has passed a pane it is *sealed*: each
//! fragment moves on into the next pane if that continues it, and otherwise waits for its end. So
//! a session always lives in the pane of its last record.

use std::{collections::BTreeMap, iter::once, sync::Arc};

use super::{Firing, Window, Windowed, early::Peek, ends::Ends, fire, grid::Even};
use crate::{
    Combine, Emit, Fragment, Intake, Item, Key, Late, NO_WATERMARK, Operator, Output, Place, Saved,
    StateSize,
    aggregate::Aggregate,
    combiner::Combiner,
    prefetch::prefetch,
    state::{Backlog, Fold, Lookahead, Panes, Table},
};

pub(super) struct Merging<K, T, A: Aggregate<T>> {
    rules: Rules<A>,
    open: Panes<K, Fragment<A::State>>,
    /// By the start of the pane.
    sealed: BTreeMap<i64, Sealed<K, A::State>>,
    ends: Ends,
    backlog: Backlog<K, T>,
    watermark: i64,
}

/// `None` where a session has closed or moved on.
type Sealed<K, S> = Table<K, Option<Fragment<S>>>;

struct Rules<A> {
    aggregate: Arc<A>,
    gap: i64,
    lateness: i64,
}

impl<A> Clone for Rules<A> {
    fn clone(&self) -> Self {
        Self { aggregate: Arc::clone(&self.aggregate), ..*self }
    }
}

impl<T, A: Aggregate<T>> Fold<T> for Rules<A> {
    type Value = Fragment<A::State>;

    #[inline(always)]
    fn create(&self, time: i64, record: &T) -> Self::Value {
        Fragment { first: time, last: time, state: self.aggregate.create(record) }
    }

    #[inline(always)]
    fn add(&self, session: &mut Self::Value, time: i64, record: &T) {
        (session.first, session.last) = (session.first.min(time), session.last.max(time));
        self.aggregate.add(&mut session.state, record);
    }
}

/// Merges the later into the earlier, so that a long session's contents are not copied.
#[inline]
fn join<T, A: Aggregate<T>>(
    by: &A,
    session: &mut Fragment<A::State>,
    mut other: Fragment<A::State>,
) {
    if other.first < session.first {
        std::mem::swap(session, &mut other);
    }
    session.last = session.last.max(other.last);
    by.merge(&mut session.state, other.state);
}

impl<A> Rules<A> {
    fn window<S>(&self, session: &Fragment<S>) -> Window {
        Window { start: session.first, end: session.last.saturating_add(self.gap) }
    }

    /// Moves a sealed session into the key's fragment in the `next` pane, if they touch.
    /// Otherwise gives it back.
    #[inline]
    fn carry<T>(
        &self,
        session: Fragment<A::State>,
        next: Option<&mut Fragment<A::State>>,
    ) -> Option<Fragment<A::State>>
    where
        A: Aggregate<T>,
    {
        match next {
            Some(next) if next.first <= self.window(&session).end => {
                join(&*self.aggregate, next, session);
                None
            }
            _ => Some(session),
        }
    }

    /// Fires a session that has ended, and gives it back unless `watermark` closes it.
    #[inline]
    fn fire<K: Key, T>(
        &self,
        key: &K,
        session: Fragment<A::State>,
        (watermark, firing): (i64, Firing),
        out: &mut dyn Emit<Windowed<K, A::Output>>,
    ) -> Option<Fragment<A::State>>
    where
        A: Aggregate<T>,
    {
        let window = self.window(&session);
        let kept = (!window.is_closed(self.lateness, watermark)).then(|| session.clone());
        fire(&*self.aggregate, (key.clone(), session.state), window, firing, out);
        kept
    }
}

impl<K: Key, T, A: Aggregate<T>> Merging<K, T, A> {
    pub fn new(gap: i64, aggregate: Arc<A>, lateness: i64) -> Self {
        Self {
            rules: Rules { aggregate, gap, lateness },
            open: Panes::new(Even::tumbling(gap).into()),
            sealed: BTreeMap::new(),
            ends: Ends::default(),
            backlog: Backlog::new(),
            watermark: NO_WATERMARK,
        }
    }

    fn merge(&mut self, key: K, fragment: Fragment<A::State>) {
        let aggregate = &*self.rules.aggregate;
        self.open.merge_one(key, fragment.last, fragment, |session, other| {
            join(aggregate, session, other)
        });
    }

    /// The first time that can touch no session that has fired and is not closed.
    fn ahead_from(&self) -> i64 {
        self.watermark.saturating_add(self.rules.lateness.min(1))
    }

    /// Puts a session that touches no sealed one where it belongs.
    fn settle(&mut self, key: K, session: Fragment<A::State>) {
        let (pane, end) = (self.open.grid().pane(session.last), self.rules.window(&session).end);
        if pane.end > self.watermark {
            return self.merge(key, session);
        }
        let table = self.sealed.entry(pane.start).or_default();
        let position = table.insert(key, Some(session));
        if end > self.watermark {
            self.ends.add(end, position);
        }
    }

    /// Takes a record that is not ahead of the watermark, and so may touch sealed sessions.
    fn straggler(&mut self, item: Item<K, T>, out: &mut dyn Output<T, Windowed<K, A::Output>>) {
        let Item { key, time, record } = item;
        let (rules, watermark) = (&self.rules, self.watermark);
        let aggregate = &*rules.aggregate;
        let reach = time.saturating_add(rules.gap);
        let mut touched = None;
        let from = self.open.grid().pane(time.saturating_sub(rules.gap)).start;
        for slot in self.sealed.range_mut(from..).filter_map(|(_, table)| table.get_mut(&key)) {
            let window = slot.as_ref().map(|other| rules.window(other));
            let unclosed = window.filter(|window| !window.is_closed(rules.lateness, watermark));
            let Some(window) = unclosed else { continue };
            if window.start > reach {
                break;
            }
            if let Some(other) = slot.take_if(|_| time <= window.end) {
                match &mut touched {
                    Some(session) => join(aggregate, session, other),
                    None => touched = Some(other),
                }
            }
        }
        // The record is added last, so that contents that came in time order stay so.
        let end = touched.as_ref().map_or(reach, |session| rules.window(session).end.max(reach));
        let current = self.open.table_mut(self.open.grid().pane(watermark).start);
        let next = current.and_then(|table| table.get_mut(&key));
        if let Some(next) = next.filter(|next| next.first <= end) {
            touched.into_iter().for_each(|session| join(aggregate, next, session));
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
        self.settle(key, session);
    }

    fn seal_first(
        &mut self,
        pane: Window,
        rise: (i64, Firing),
        out: &mut dyn Emit<Windowed<K, A::Output>>,
    ) {
        let (rules, mut waiting) = (&self.rules, Vec::new());
        self.open.pop(|mut entries, open| {
            let Some(next) = open.table_mut(pane.end) else {
                return waiting.extend(entries.map(|(key, session)| (key, Some(session))));
            };
            let mut lookahead =
                Lookahead::start(next, |n| entries.as_slice().get(n).map(|entry| &entry.0));
            loop {
                let guess =
                    lookahead.next(next, |n| entries.as_slice().get(n).map(|entry| &entry.0));
                let Some((key, session)) = entries.next() else { break };
                if let Some(session) = rules.carry(session, next.get_guessed(guess, &key)) {
                    waiting.push((key, Some(session)));
                }
            }
        });
        let mut ends = Vec::with_capacity(waiting.len());
        for (position, (key, slot)) in waiting.iter_mut().enumerate() {
            match slot.as_ref().map(|session| rules.window(session).end) {
                Some(end) if end > rise.0 => ends.push((end, position)),
                _ => *slot = slot.take().and_then(|session| rules.fire(key, session, rise, out)),
            }
        }
        if !ends.is_empty() || waiting.iter().any(|(_, slot)| slot.is_some()) {
            self.sealed.insert(pane.start, waiting.into_iter().collect());
            self.ends.load(ends);
        }
    }

    /// Fires the sealed sessions that end by `through`, unless the next pane has continued them.
    fn end_sessions(
        &mut self,
        through: i64,
        rise: (i64, Firing),
        out: &mut dyn Emit<Windowed<K, A::Output>>,
    ) {
        let due = self.ends.pop(through);
        let (Some(&(end, _)), Some(mut sealed)) = (due.first(), self.sealed.last_entry()) else {
            return;
        };
        let (table, mut none) = (sealed.get_mut(), Table::default());
        let next = self.open.table_mut(self.open.grid().pane(end).start).unwrap_or(&mut none);
        let mut lookahead =
            Lookahead::start(next, |n| due.get(n).map(|due| &table.entries()[due.1].0));
        for (number, &(end, position)) in due.iter().enumerate() {
            let guess =
                lookahead.next(next, |n| due.get(number + n).map(|due| &table.entries()[due.1].0));
            if let Some(&(_, later)) = due.get(number + 64) {
                prefetch(&table.entries()[later]);
            }
            let (key, slot) = table.at(position);
            // A straggler may have moved the session's end.
            if let Some(session) = slot.take_if(|session| self.rules.window(session).end == end) {
                let ended = self.rules.carry(session, next.get_guessed(guess, key));
                *slot = ended.and_then(|session| self.rules.fire(key, session, rise, out));
            }
        }
    }
}

impl<K: Key, T: Send, A: Aggregate<T>> Operator<K, T, A::State, Windowed<K, A::Output>>
    for Merging<K, T, A>
{
    fn intake(&self) -> Intake {
        Intake::Stragglers
    }

    fn record(
        &mut self,
        item: Item<K, T>,
        _: Place,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if item.time >= self.ahead_from() {
            self.open.fold_one(item.row(), &self.rules);
        } else {
            self.straggler(item, out);
        }
    }

    fn records(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        if self.open.are_large() {
            self.backlog.take(items, self.watermark, &mut self.open, &self.rules);
        }
        self.open.take_from(self.ahead_from(), items, &self.rules);
        items.drain(..).for_each(|item| self.straggler(item, out));
    }

    fn combiner(&self) -> Option<Box<dyn Combine<K, T, A::State>>> {
        Some(Box::new(Combiner {
            panes: Panes::new(self.open.grid().clone()),
            reach: self.rules.gap,
            fold: self.rules.clone(),
            fragment: |_, fragment| fragment,
        }))
    }

    fn fragments(&mut self, fragments: &mut Vec<(K, Fragment<A::State>)>) {
        let aggregate = &*self.rules.aggregate;
        self.open.merge(
            fragments.drain(..),
            |fragment| fragment,
            |session, other| join(aggregate, session, other),
        );
    }

    fn advance(
        &mut self,
        watermark: i64,
        firing: Firing,
        out: &mut dyn Output<T, Windowed<K, A::Output>>,
    ) {
        loop {
            // A pane takes its backlog before the one before it is sealed.
            let next = self.open.first().map_or(watermark, |pane| pane.end.min(watermark));
            if self.backlog.fold_first(next, &mut self.open, &self.rules) {
                continue;
            }
            let Some(pane) = self.open.first_ended(watermark) else { break };
            self.end_sessions(pane.end, (watermark, firing), out);
            self.seal_first(pane, (watermark, firing), out);
        }
        self.end_sessions(watermark, (watermark, firing), out);
        self.watermark = watermark;
        let Rules { gap, lateness, .. } = self.rules;
        let closed = |start: &i64| {
            Window { start: *start, end: start.saturating_add(gap).saturating_add(gap) }
                .is_closed(lateness, watermark)
        };
        while let Some(first) = self.sealed.first_entry().filter(|first| closed(first.key())) {
            first.remove();
        }
    }

    fn next_firing(&self) -> Option<i64> {
        self.open
            .first()
            .into_iter()
            .chain(self.backlog.first())
            .map(|pane| pane.end)
            .chain(self.ends.earliest())
            .min()
    }

    fn size(&self) -> StateSize {
        let (open, ending) = (self.open.size(), self.ends.len() + self.backlog.len());
        StateSize { panes: open.panes + ending.min(1), entries: open.entries + ending }
    }

    fn save(&self, _: fn(&T) -> T, saved: &mut Vec<(K, Saved<A::State, T>)>) {
        let sealed = self.sealed.values().flat_map(Table::entries);
        let sealed = sealed.filter_map(|(key, session)| Some((key, session.as_ref()?)));
        let all = sealed.chain(self.open.iter().map(|(_, key, session)| (key, session)));
        saved.extend(all.map(|(key, session)| (key.clone(), Saved::Session(session.clone()))));
        let single = |item: &Item<K, T>| Saved::Session(self.rules.create(item.time, &item.record));
        saved.extend(self.backlog.iter().map(|item| (item.key.clone(), single(item))));
    }

    fn restore(&mut self, key: K, piece: Saved<A::State, T>) -> bool {
        let Saved::Session(session) = piece else { return false };
        self.settle(key, session);
        true
    }
}

impl<K: Key, T, A: Aggregate<T>> Peek<K, A::Output> for Merging<K, T, A> {
    const MERGES: bool = true;

    fn windows_of(&self, time: i64) -> impl Iterator<Item = Window> + use<K, T, A> {
        once(Window { start: time, end: time.saturating_add(self.rules.gap) })
    }

    fn peek(&self, key: &K, window: Window, out: &mut dyn Emit<Windowed<K, A::Output>>) {
        let panes = self.open.grid().pane(window.start).start..window.end;
        let sealed =
            self.sealed.range(panes.clone()).filter_map(|(_, table)| table.get(key)?.as_ref());
        let parts = sealed.chain(self.open.range(panes).filter_map(|(_, table)| table.get(key)));
        let inside = |part: &&Fragment<_>| {
            let part = self.rules.window(part);
            part.end > self.watermark.max(window.start) && part.start < window.end
        };
        let aggregate = &*self.rules.aggregate;
        let whole = parts.filter(inside).cloned().reduce(|mut whole, part| {
            join(aggregate, &mut whole, part);
            whole
        });
        if let Some(whole) = whole {
            let window = self.rules.window(&whole);
            fire(aggregate, (key.clone(), whole.state), window, Firing::Early, out);
        }
    }
}
