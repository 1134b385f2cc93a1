//! State that every key sees, of which each worker has a copy.

use std::{any::Any, collections::BTreeMap, sync::Arc};

use crate::{Place, Saved};

/// What a keyed function sees besides its key's state. For most that is `()`.
pub trait BroadcastView: Any + Send {
    /// What the function is shown.
    type State;

    /// The state with every update up to `time`. It never goes back to an earlier time.
    fn at(&mut self, time: i64) -> &Self::State;

    /// How many updates wait for their time.
    fn waiting(&self) -> usize;
}

impl BroadcastView for () {
    type State = ();

    #[inline(always)]
    fn at(&mut self, _: i64) -> &() {
        self
    }

    fn waiting(&self) -> usize {
        0
    }
}

type Apply<B, U> = dyn Fn(&mut B, U) + Send + Sync;

/// A state `B` that is built from updates `U`, and the updates whose time has not come.
#[derive(Clone)]
pub struct BroadcastState<B, U> {
    /// Clones share it until one of them changes it.
    state: Arc<B>,
    apply: Arc<Apply<B, U>>,
    /// By time and then place. Only updates that came without a place share one.
    waiting: BTreeMap<(i64, Place), Vec<U>>,
    waiting_count: usize,
    /// The earliest time in `waiting`, which spares each record a look at the tree.
    next_time: Option<i64>,
}

impl<B: Clone, U: Clone> BroadcastState<B, U> {
    /// Starts as `initial`, and changes by `apply`.
    pub fn new(initial: B, apply: impl Fn(&mut B, U) + Send + Sync + 'static) -> Self {
        Self {
            state: Arc::new(initial),
            apply: Arc::new(apply),
            waiting: BTreeMap::new(),
            waiting_count: 0,
            next_time: None,
        }
    }

    /// Applies an update at once.
    pub fn apply(&mut self, update: U) {
        (self.apply)(Arc::make_mut(&mut self.state), update);
    }

    /// Keeps an update until its `time`. Those of one time apply in order of `place`.
    pub fn apply_at(&mut self, time: i64, place: Place, update: U) {
        self.waiting.entry((time, place)).or_insert_with(|| Vec::with_capacity(1)).push(update);
        self.waiting_count += 1;
        self.next_time = Some(self.next_time.map_or(time, |next| next.min(time)));
    }

    #[inline(never)]
    fn apply_through(&mut self, time: i64) {
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().0 <= time) {
            for update in first.remove() {
                self.waiting_count -= 1;
                self.apply(update);
            }
        }
        self.next_time = self.waiting.keys().next().map(|&(time, _)| time);
    }

    /// Everything that [`restore`](Self::restore) needs.
    pub fn save(&self) -> Vec<((), Saved<B, U>)> {
        let mut saved = vec![((), Saved::State(B::clone(&self.state)))];
        for (&(time, place), updates) in &self.waiting {
            saved.extend(updates.iter().map(|it| ((), Saved::Waiting(time, place, it.clone()))));
        }
        saved
    }

    /// Takes back one entry. Returns false for a kind that it never saves.
    pub fn restore(&mut self, entry: Saved<B, U>) -> bool {
        match entry {
            Saved::State(state) => self.state = Arc::new(state),
            Saved::Waiting(time, place, update) => self.apply_at(time, place, update),
            _ => return false,
        }
        true
    }
}

impl<B, U> BroadcastView for BroadcastState<B, U>
where
    B: Clone + Send + Sync + 'static,
    U: Clone + Send + 'static,
{
    type State = B;

    #[inline(always)]
    fn at(&mut self, time: i64) -> &B {
        if self.next_time.is_some_and(|next| next <= time) {
            self.apply_through(time);
        }
        &self.state
    }

    fn waiting(&self) -> usize {
        self.waiting_count
    }
}
