//! The keyed function that puts records into windows, asks their trigger, and does what it says.
//!
//! A key has one event timer and one processing timer of the function's own: the earliest of all
//! that its windows wait for.

use std::sync::Arc;

use either::Either;

use super::{
    Action, KeyWindows, Trigger, TriggerContext,
    key_windows::{Due, KeptWindow},
    timers::WindowId,
};
use crate::{
    END_OF_TIME, Key, Late, Saved, TimedState,
    aggregate::Aggregate,
    process::{Context, KeyedFunction, Timer},
    window::{
        Firing, Window, Windowed,
        assigner::{Assigner, Gap},
        function::{Outcome, WindowFunction},
    },
};

const GLOBAL: Window = Window { start: i64::MIN, end: END_OF_TIME };

pub(in crate::window) struct Triggering<T, A, G> {
    pub assigner: Assigner<T>,
    pub aggregate: Arc<A>,
    pub trigger: Arc<G>,
    pub lateness: i64,
}

type Kept<T, A, G> = KeptWindow<<A as Aggregate<T>>::State, <G as Trigger<T>>::State>;
type State<T, A, G> = KeyWindows<<A as Aggregate<T>>::State, <G as Trigger<T>>::State>;
type Cx<'a, K, T, A> = Context<'a, K, Outcome<K, T, <A as Aggregate<T>>::Output>>;

/// Why a trigger is asked.
enum Occasion<'a, T> {
    Record(&'a T),
    Timer(Timer),
    End,
}

impl<T, A: Aggregate<T>, G: Trigger<T>> Triggering<T, A, G> {
    fn is_global(&self) -> bool {
        matches!(self.assigner, Assigner::Global)
    }

    /// Adds a record to each of its windows that is not closed.
    fn assign<K: Key>(&self, record: T, windows: &mut State<T, A, G>, cx: &mut Cx<K, T, A>) {
        let (time, watermark) = (cx.time(), cx.watermark());
        let mut is_taken = false;
        let mut add_to = |window: Window| {
            if !window.is_closed(self.lateness, watermark) {
                let id = windows.add_fixed(window, watermark);
                self.handle(Occasion::Record(&record), windows, id, cx);
                is_taken = true;
            }
        };
        match &self.assigner {
            Assigner::Global => add_to(GLOBAL),
            Assigner::Fixed(grid) if grid.overlaps() => grid.windows_of(time).for_each(add_to),
            Assigner::Fixed(grid) => grid.only_window(time).into_iter().for_each(add_to),
            Assigner::Sessions(gap) => {
                let (span, merge) = (gap.session(time, &record), |a: &mut _, b| self.merge(a, b));
                return match windows.add_session(span, self.lateness, watermark, merge) {
                    Some(id) => self.handle(Occasion::Record(&record), windows, id, cx),
                    None => cx.emit(Outcome::Late(Late { record, time, watermark })),
                };
            }
        }
        if !is_taken {
            cx.emit(Outcome::InNoWindow);
        }
    }

    fn merge(&self, session: &mut Kept<T, A, G>, later: Kept<T, A, G>) {
        merge_options(&mut session.contents, later.contents, |contents, later| {
            contents.merge(&*self.aggregate, later);
        });
        merge_options(&mut session.trigger_state, later.trigger_state, |state, later| {
            self.trigger.merge(state, later);
        });
    }

    /// Adds the record if there is one, asks the window's trigger, and does what that says.
    fn handle<K: Key>(
        &self,
        occasion: Occasion<T>,
        windows: &mut State<T, A, G>,
        id: WindowId,
        cx: &mut Cx<K, T, A>,
    ) {
        let (KeptWindow { window, contents, trigger_state }, had_ended, timers) = windows.get(id);
        let (time, is_end) = (cx.time(), matches!(occasion, Occasion::End));
        let trigger_cx = &mut TriggerContext {
            id,
            window: *window,
            has_ended: had_ended || is_end,
            time,
            watermark: cx.watermark(),
            now: cx.now(),
            latest_timer: cx.latest_timer(),
            timers,
        };
        let action = match occasion {
            Occasion::Record(record) => {
                match contents {
                    Some(contents) => contents.add(&*self.aggregate, time, record),
                    None => *contents = Some(TimedState::create(&*self.aggregate, time, record)),
                }
                self.trigger.on_record(record, trigger_state, trigger_cx)
            }
            Occasion::Timer(timer) => self.trigger.on_timer(timer, trigger_state, trigger_cx),
            Occasion::End => self.trigger.on_window_end(trigger_state, trigger_cx),
        };
        let closes = is_end && self.lateness == 0;
        let fired = match action {
            Action::Continue => None,
            Action::Fire if !closes => contents.clone(),
            Action::Fire | Action::FireAndPurge => contents.take(),
            Action::Purge => {
                *contents = None;
                None
            }
        };
        if let Some(fired) = fired {
            let firing = match (self.is_global(), is_end) {
                (true, true) => Firing::Partial,
                (true, false) if action == Action::FireAndPurge => Firing::OnTime,
                (false, true) => Firing::OnTime,
                _ if had_ended => Firing::LateUpdate,
                _ => Firing::Early,
            };
            self.fire(*window, fired, firing, cx);
        }
        // Nothing else would ever free a global window.
        let is_unused = contents.is_none() && trigger_state.is_none() && timers.is_empty();
        if closes || self.is_global() && is_unused {
            windows.close(id);
        } else if is_end {
            windows.end(id);
        }
    }

    fn fire<K: Key>(
        &self,
        window: Window,
        contents: TimedState<A::State>,
        firing: Firing,
        cx: &mut Cx<K, T, A>,
    ) {
        let (key, span) = (cx.key().clone(), contents.span());
        let result = Windowed { key, window, value: self.aggregate.finish(contents.state), firing };
        if self.is_global() {
            let time = span.last().max(cx.time());
            cx.emit_at(time, Outcome::Fired(Windowed { window: span, ..result }));
        } else if firing == Firing::OnTime {
            cx.emit_at(window.last(), Outcome::Ended(result));
        } else {
            cx.emit_at(window.last(), Outcome::Fired(result));
        }
    }

    /// A global window's end is left to `on_end`, whose results a later stage cannot find late.
    fn next_due(&self, windows: &State<T, A, G>) -> Option<(i64, Due, WindowId)> {
        if self.is_global() {
            return windows.timers.first_event().map(|(time, id)| (time, Due::Timer, id));
        }
        windows.next_due(self.lateness)
    }

    /// Calls `change` with the key's windows, and then moves the key's two timers to suit them.
    fn change<K: Key>(
        &self,
        state: &mut Option<State<T, A, G>>,
        cx: &mut Cx<K, T, A>,
        change: impl FnOnce(&mut State<T, A, G>, &mut Cx<K, T, A>),
    ) {
        let windows = state.get_or_insert_default();
        let before = windows.timers.first_processing();
        change(windows, cx);
        cx.wake_at(self.next_due(windows).map(|(time, ..)| time));
        let after = windows.timers.first_processing();
        if after != before {
            before.into_iter().for_each(|(timer, _)| cx.cancel_timer(timer));
            after.into_iter().for_each(|(timer, _)| cx.set_timer(timer));
        }
        if windows.is_empty() {
            *state = None;
        }
    }
}

fn merge_options<V>(value: &mut Option<V>, other: Option<V>, merge: impl FnOnce(&mut V, V)) {
    match (value.as_mut(), other) {
        (Some(value), Some(other)) => merge(value, other),
        (None, other) => *value = other,
        (Some(_), None) => {}
    }
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>, G: Trigger<T>> KeyedFunction<K, T>
    for Triggering<T, A, G>
{
    type State = State<T, A, G>;
    type Output = Outcome<K, T, A::Output>;

    fn on_record(&self, record: T, state: &mut Option<Self::State>, cx: &mut Cx<K, T, A>) {
        self.change(state, cx, |windows, cx| self.assign(record, windows, cx));
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<Self::State>, cx: &mut Cx<K, T, A>) {
        self.change(state, cx, |windows, cx| {
            let due = match timer {
                Timer::Event(_) => self.next_due(windows).map(|(_, due, id)| (due, id)),
                Timer::Processing(_) => {
                    windows.timers.first_processing().map(|(_, id)| (Due::Timer, id))
                }
            };
            match due {
                Some((Due::Timer, id)) => {
                    windows.timers.cancel(id, timer);
                    self.handle(Occasion::Timer(timer), windows, id, cx);
                }
                Some((Due::End, id)) => self.handle(Occasion::End, windows, id, cx),
                Some((Due::Close, id)) => windows.close(id),
                None => {}
            }
        });
        // A trigger may have set this timer again, which leaves the earliest as it was.
        if let Some((first, _)) = state.as_ref().and_then(|it| it.timers.first_processing())
            && first == timer
        {
            cx.set_timer(timer);
        }
    }

    fn on_expiry(&self, state: Self::State, cx: &mut Cx<K, T, A>) {
        self.on_end(&mut Some(state), cx);
    }

    /// Only global windows last until this.
    fn on_end(&self, state: &mut Option<Self::State>, cx: &mut Cx<K, T, A>) {
        let id = WindowId::of_fixed(GLOBAL);
        self.change(state, cx, |windows, cx| self.handle(Occasion::End, windows, id, cx));
    }

    fn is_late(&self, time: i64, watermark: i64) -> bool {
        let Assigner::Fixed(grid) = &self.assigner else { return false };
        let is_closed = |window: Window| window.is_closed(self.lateness, watermark);
        time.saturating_add(self.lateness) < watermark
            && grid.windows_of(time).next_back().is_none_or(is_closed)
    }
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>, G: Trigger<T>> WindowFunction<K, T>
    for Triggering<T, A, G>
{
    type Value = A::Output;
    /// The left side is for an operator around this one, which saves single states.
    type Part = Either<A::State, Self::State>;
    const EMITS_LATE: bool = true;

    fn save(windows: Self::State, mut save: impl FnMut(Saved<Self::Part, T>)) {
        save(Saved::State(Either::Right(windows)));
    }

    fn restore(&self, state: &mut Option<Self::State>, entry: Saved<Self::Part, T>) -> bool {
        let Saved::State(Either::Right(windows)) = entry else { return false };
        *state = Some(windows);
        true
    }

    fn last_result_time(&self, last_time: i64) -> i64 {
        match &self.assigner {
            Assigner::Fixed(grid) => grid.last_result_time(last_time),
            Assigner::Sessions(Gap::Fixed(gap)) => last_time.saturating_add(gap - 1),
            Assigner::Sessions(Gap::OfRecord(_)) | Assigner::Global => last_time,
        }
    }
}
