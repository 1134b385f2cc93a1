//! One key's windows, each with its contents and its trigger's state.

use serde::{Deserialize, Serialize};

use super::timers::{WindowId, WindowTimers};
use crate::{TimedState, state::SmallMap, window::Window};

/// What is kept for a key whose windows have aggregates with states `S`, and a trigger with states `X`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyWindows<S, X> {
    /// Those whose end the watermark has not reached. They end in the order that they start.
    open: ById<S, X>,
    /// Those that are kept for the allowed lateness.
    ended: ById<S, X>,
    pub(super) timers: WindowTimers,
}

type ById<S, X> = SmallMap<WindowId, KeptWindow<S, X>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KeptWindow<S, X> {
    pub window: Window,
    /// `None` after a purge.
    pub contents: Option<TimedState<S>>,
    pub trigger_state: Option<X>,
}

/// Something that waits for the watermark. Those of one time are done in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    Timer,
    End,
    Close,
}

impl<S, X> Default for KeyWindows<S, X> {
    fn default() -> Self {
        Self {
            open: SmallMap::default(),
            ended: SmallMap::default(),
            timers: WindowTimers::default(),
        }
    }
}

impl<S, X> KeptWindow<S, X> {
    fn new(window: Window) -> Self {
        Self { window, contents: None, trigger_state: None }
    }
}

impl<S, X> KeyWindows<S, X> {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.ended.is_empty()
    }

    /// A window that is kept, whether it has ended, and the key's timers.
    pub(super) fn get(&mut self, id: WindowId) -> (&mut KeptWindow<S, X>, bool, &mut WindowTimers) {
        match self.open.get_mut(id) {
            Some(kept) => (kept, false, &mut self.timers),
            None => (self.ended.get_mut(id).expect("the window is kept"), true, &mut self.timers),
        }
    }

    fn home_of(&mut self, window: Window, watermark: i64) -> &mut ById<S, X> {
        if window.end > watermark { &mut self.open } else { &mut self.ended }
    }

    /// Adds a window that does not merge, unless it is there.
    pub(super) fn add_fixed(&mut self, window: Window, watermark: i64) -> WindowId {
        let id = WindowId::of_fixed(window);
        self.home_of(window, watermark).get_or_insert_with(id, || KeptWindow::new(window));
        id
    }

    /// Makes one session of `span` and all that it touches. `merge` folds a session into an earlier
    /// one. Returns `None` if `span` touches none, and is itself closed.
    pub(super) fn add_session(
        &mut self,
        span: Window,
        lateness: i64,
        watermark: i64,
        merge: impl Fn(&mut KeptWindow<S, X>, KeptWindow<S, X>),
    ) -> Option<WindowId> {
        let (mut window, mut session) = (span, None::<KeptWindow<S, X>>);
        while let Some(mut earlier) = self.take_last_touched(span) {
            window = window.joined_with(earlier.window);
            if let Some(later) = session {
                let [from, to] = [&later, &earlier].map(|it| WindowId::of_session(it.window.start));
                self.timers.hand_over(from, to);
                merge(&mut earlier, later);
            }
            session = Some(earlier);
        }
        if window.is_closed(lateness, watermark) {
            return None;
        }
        let mut session = session.unwrap_or_else(|| KeptWindow::new(window));
        let id = WindowId::of_session(window.start);
        self.timers.hand_over(WindowId::of_session(session.window.start), id);
        session.window = window;
        self.home_of(window, watermark).add(id, session);
        Some(id)
    }

    /// Removes the latest session that `span` touches.
    fn take_last_touched(&mut self, span: Window) -> Option<KeptWindow<S, X>> {
        [&mut self.open, &mut self.ended].into_iter().find_map(|sessions| {
            let (id, last) = sessions.last_up_to(WindowId::of_session(span.end))?;
            if last.window.end >= span.start { sessions.remove(id) } else { None }
        })
    }

    /// The next thing to do, once the watermark is past the time that comes with it.
    pub(super) fn next_due(&self, lateness: i64) -> Option<(i64, Due, WindowId)> {
        let timer = self.timers.first_event().map(|(time, id)| (time, Due::Timer, id));
        let end = self.open.first().map(|(id, kept)| (kept.window.last(), Due::End, id));
        let close = self.ended.first();
        let close = close.map(|(id, kept)| (kept.window.last_kept(lateness), Due::Close, id));
        [timer, end, close].into_iter().flatten().min()
    }

    /// Keeps an open window as one that has ended.
    pub(super) fn end(&mut self, id: WindowId) {
        if let Some(kept) = self.open.remove(id) {
            self.ended.add(id, kept);
        }
    }

    /// Drops a window and its timers.
    pub(super) fn close(&mut self, id: WindowId) {
        self.open.remove(id).or_else(|| self.ended.remove(id));
        self.timers.cancel_all(id);
    }
}
