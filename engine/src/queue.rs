//! The queue between a job and the program around it, for blocking and async callers alike.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Wake, Waker},
    thread::{self, Thread},
};

/// To be kept under a lock. Its one reader takes everything at once.
pub(crate) struct Queue<T> {
    pub items: VecDeque<T>,
    reader: Option<Waker>,
    writers: Vec<Waker>,
}

/// Writers wait while a queue holds this many.
pub(crate) const CAPACITY: usize = 16_384;

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self { items: VecDeque::new(), reader: None, writers: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.items.len() >= CAPACITY
    }

    pub fn wait_for_room(&mut self, waker: &Waker) {
        enlist(&mut self.writers, waker);
    }

    pub fn wait_for_items(&mut self, waker: &Waker) {
        self.reader = Some(waker.clone());
    }

    #[inline]
    pub fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    pub fn wake_all(&mut self) {
        self.wake_reader();
        self.writers.drain(..).for_each(Waker::wake);
    }

    /// Swaps the items into `empty`.
    pub fn take(&mut self, empty: &mut VecDeque<T>) {
        std::mem::swap(&mut self.items, empty);
        self.writers.drain(..).for_each(Waker::wake);
    }
}

pub(crate) fn enlist(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|other| other.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that unparks the current thread, for polling a `Stamped`
/// source by hand.
pub fn thread_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}
