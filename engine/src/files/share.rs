//! What the files of one list share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::Waker,
};

use parking_lot::Mutex;

/// How many files that take turns are read at once.
const AT_ONCE: usize = 8;

/// A count of things that may exist at once.
#[derive(Clone)]
pub(super) struct Permits(Arc<AtomicUsize>);

pub(super) struct Permit(Permits);

impl Permits {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(count.into()))
    }

    pub fn take(&self) -> Option<Permit> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}

/// A place in a queue. Dropping it lets the next in.
pub(super) struct ReadTurn {
    number: usize,
    queue: Arc<Mutex<TurnQueue>>,
}

struct TurnQueue {
    /// The first number that has to wait.
    next: usize,
    waiting: HashMap<usize, Waker>,
}

impl ReadTurn {
    /// The places of a new queue, in order.
    pub fn queue() -> impl Iterator<Item = Self> {
        let queue = Arc::new(Mutex::new(TurnQueue { next: AT_ONCE, waiting: HashMap::new() }));
        (0..).map(move |number| Self { number, queue: queue.clone() })
    }

    /// If it has not, `waker` is woken when it does.
    pub fn has_come(&self, waker: &Waker) -> bool {
        let mut queue = self.queue.lock();
        if self.number >= queue.next {
            queue.waiting.insert(self.number, waker.clone());
        }
        self.number < queue.next
    }
}

impl Drop for ReadTurn {
    fn drop(&mut self) {
        let queue = &mut *self.queue.lock();
        queue.waiting.remove(&queue.next).into_iter().for_each(Waker::wake);
        queue.next += 1;
    }
}
