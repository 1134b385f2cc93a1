//! Windows of a number of records.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Firing, Windowed,
    function::{Outcome, WindowFunction},
};
use crate::{
    Key, Saved, TimedState,
    aggregate::Aggregate,
    process::{Context, KeyedFunction},
};

/// A key's window starts at every `slide`th of its records, and fires at its `size`th.
pub(super) struct Counting<A> {
    pub size: u64,
    pub slide: u64,
    pub aggregate: Arc<A>,
}

/// A key's open windows. Unless they overlap there is only one, which takes no allocation.
#[derive(Clone)]
pub(super) struct UnfilledWindows<S> {
    oldest: Unfilled<S>,
    later: VecDeque<Unfilled<S>>,
}

#[derive(Clone)]
struct Unfilled<S> {
    /// How many more records fill it.
    missing: u64,
    contents: TimedState<S>,
}

impl<S> UnfilledWindows<S> {
    fn push(open: &mut Option<Self>, window: Unfilled<S>) {
        match open {
            Some(open) => open.later.push_back(window),
            None => *open = Some(Self { oldest: window, later: VecDeque::new() }),
        }
    }

    fn pop(open: &mut Option<Self>) -> Option<Unfilled<S>> {
        let Self { oldest, mut later } = open.take()?;
        *open = later.pop_front().map(|oldest| Self { oldest, later });
        Some(oldest)
    }
}

impl<A> Counting<A> {
    fn result<K: Clone, T>(
        &self,
        key: &K,
        contents: TimedState<A::State>,
        firing: Firing,
    ) -> Outcome<K, T, A::Output>
    where
        A: Aggregate<T>,
    {
        let (window, value) = (contents.span(), self.aggregate.finish(contents.state));
        Outcome::Fired(Windowed { key: key.clone(), window, value, firing })
    }
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>> KeyedFunction<K, T> for Counting<A> {
    type State = UnfilledWindows<A::State>;
    type Output = Outcome<K, T, A::Output>;

    #[inline]
    fn on_record(
        &self,
        record: T,
        open: &mut Option<Self::State>,
        cx: &mut Context<K, Self::Output>,
    ) {
        let (time, mut starts_window) = (cx.time(), true);
        if let Some(UnfilledWindows { oldest, later }) = open {
            starts_window = self.size - later.back().unwrap_or(oldest).missing == self.slide;
            let add = |window: &mut Unfilled<A::State>| {
                window.missing -= 1;
                window.contents.add(&*self.aggregate, time, &record);
            };
            add(oldest);
            later.iter_mut().for_each(add);
        }
        if starts_window {
            let contents = TimedState::create(&*self.aggregate, time, &record);
            UnfilledWindows::push(open, Unfilled { missing: self.size - 1, contents });
        }
        if open.as_ref().is_some_and(|open| open.oldest.missing == 0)
            && let Some(Unfilled { contents, .. }) = UnfilledWindows::pop(open)
        {
            cx.emit_at(contents.span().last(), self.result(cx.key(), contents, Firing::OnTime));
        }
    }

    fn on_expiry(&self, open: Self::State, cx: &mut Context<K, Self::Output>) {
        self.on_end(&mut Some(open), cx);
    }

    fn on_end(&self, open: &mut Option<Self::State>, cx: &mut Context<K, Self::Output>) {
        while let Some(Unfilled { contents, .. }) = UnfilledWindows::pop(open) {
            // The watermark may have long passed the window's own times.
            let time = contents.last.max(cx.time());
            cx.emit_at(time, self.result(cx.key(), contents, Firing::Partial));
        }
    }
}

impl<K: Key, T: Send + 'static, A: Aggregate<T>> WindowFunction<K, T> for Counting<A> {
    type Value = A::Output;
    type Part = A::State;
    const EMITS_LATE: bool = false;

    fn save(open: Self::State, mut save: impl FnMut(Saved<A::State, T>)) {
        for Unfilled { missing, contents } in [open.oldest].into_iter().chain(open.later) {
            save(Saved::Counted(missing, contents));
        }
    }

    fn restore(&self, open: &mut Option<Self::State>, entry: Saved<A::State, T>) -> bool {
        let Saved::Counted(missing, contents) = entry else { return false };
        UnfilledWindows::push(open, Unfilled { missing, contents });
        (1..self.size).contains(&missing)
    }
}
