//! Which of a source thread's partitions to poll next.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Wake, Waker},
    time::Instant,
};

use parking_lot::Mutex;
use weirline_operators::Place;

/// When a partition is to be polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextPoll {
    /// After the others that are ready.
    Ready,
    /// When it is woken, or at this moment.
    Waiting(Option<Instant>),
    /// When the slowest partition gets here.
    Paused(Place),
    /// It is being polled, or has ended.
    Unscheduled,
}

/// Ready partitions take turns.
pub(super) struct Schedule {
    next_polls: Vec<NextPoll>,
    ready: VecDeque<usize>,
    retries: BTreeSet<(Instant, usize)>,
    paused: BTreeSet<(Place, usize)>,
    woken: Arc<Woken>,
}

/// The partitions that were woken, from any thread.
struct Woken {
    /// Spares the source thread the lock while there are none.
    any: AtomicBool,
    slots: Mutex<BTreeSet<usize>>,
    thread: Waker,
}

struct PartitionWaker {
    woken: Arc<Woken>,
    slot: usize,
}

impl Wake for PartitionWaker {
    fn wake(self: Arc<Self>) {
        self.woken.slots.lock().insert(self.slot);
        self.woken.any.store(true, SeqCst);
        self.woken.thread.wake_by_ref();
    }
}

impl Schedule {
    /// Every partition is ready. Waking any of them wakes `thread` too.
    pub fn new(partitions: usize, thread: Waker) -> Self {
        Self {
            next_polls: vec![NextPoll::Ready; partitions],
            ready: (0..partitions).collect(),
            retries: BTreeSet::new(),
            paused: BTreeSet::new(),
            woken: Arc::new(Woken { any: false.into(), slots: Mutex::default(), thread }),
        }
    }

    pub fn waker(&self, slot: usize) -> Waker {
        Arc::new(PartitionWaker { woken: Arc::clone(&self.woken), slot }).into()
    }

    /// The next partition to poll. It is not given again until it is [`set`](Self::set).
    pub fn next(&mut self, now: Instant) -> Option<usize> {
        if self.woken.any.load(SeqCst) {
            self.woken.any.store(false, SeqCst);
            let woken = std::mem::take(&mut *self.woken.slots.lock());
            woken.into_iter().for_each(|slot| self.wake(slot));
        }
        while let Some(&(_, slot)) = self.retries.first().filter(|(retry, _)| *retry <= now) {
            self.wake(slot);
        }
        let slot = self.ready.pop_front()?;
        self.next_polls[slot] = NextPoll::Unscheduled;
        Some(slot)
    }

    /// Makes a partition ready, if it is waiting.
    pub fn wake(&mut self, slot: usize) {
        if let NextPoll::Waiting(retry) = self.next_polls[slot] {
            if let Some(retry) = retry {
                self.retries.remove(&(retry, slot));
            }
            self.set(slot, NextPoll::Ready);
        }
    }

    pub fn set(&mut self, slot: usize, next_poll: NextPoll) {
        self.next_polls[slot] = next_poll;
        match next_poll {
            NextPoll::Ready => self.ready.push_back(slot),
            NextPoll::Waiting(Some(retry)) => _ = self.retries.insert((retry, slot)),
            NextPoll::Paused(until) => _ = self.paused.insert((until, slot)),
            NextPoll::Waiting(None) | NextPoll::Unscheduled => {}
        }
    }

    /// Makes the paused partitions ready that `slowest` has caught up with.
    pub fn resume(&mut self, slowest: Place) {
        while let Some(&(_, slot)) = self.paused.first().filter(|(until, _)| *until <= slowest) {
            self.paused.pop_first();
            self.set(slot, NextPoll::Ready);
        }
    }

    pub fn paused_count(&self) -> usize {
        self.paused.len()
    }

    /// The frontier of the slowest partition at which the first paused one resumes.
    pub fn next_resume(&self) -> Option<Place> {
        self.paused.first().map(|&(until, _)| until)
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.retries.first().map(|&(retry, _)| retry)
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.woken.any.load(SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_waker_ends_a_wait_but_only_the_slowest_partition_ends_a_pause() {
        let (mut schedule, now) = (Schedule::new(2, Waker::noop().clone()), Instant::now());
        assert_eq!([(); 3].map(|()| schedule.next(now)), [Some(0), Some(1), None]);
        schedule.set(0, NextPoll::Paused(Place::at(5)));
        schedule.set(1, NextPoll::Waiting(Some(now + Duration::from_secs(1))));
        (0..2).for_each(|slot| schedule.waker(slot).wake());
        schedule.resume(Place::at(4));
        assert_eq!([(); 2].map(|()| schedule.next(now)), [Some(1), None]);
        assert_eq!(schedule.next_retry(), None);
        schedule.resume(Place::at(5));
        assert_eq!(schedule.next(now), Some(0));
    }
}
