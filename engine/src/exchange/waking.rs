//! The protocol by which a sender wakes from idleness, as a state machine that needs no threads.
//!
//! A sender may pre-aggregate only records that cannot be late, so it has to know how far its workers'
//! watermarks can be. They do not pass an active sender's frontier. But they go on without an idle
//! one, and each stops only when it hears that the sender is active again. So:
//!
//! 1. The sender counts one unheard waking for each worker, and then sends them its new state.
//! 2. Each worker that hears it records the watermark that it has reached, and counts one off.
//! 3. Once none is unheard, the sender knows the highest. Until then it ships records whole.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};

use weirline_operators::{InputState, NO_WATERMARK};

/// What the senders and workers of one stage share.
pub(crate) struct Wakings {
    workers: usize,
    /// How many times a worker has yet to hear that a sender woke.
    unheard: AtomicUsize,
    /// The highest watermark at which a worker has heard that, or at which the stage was restored.
    highest: AtomicI64,
}

impl Wakings {
    pub fn new(workers: usize) -> Self {
        Self { workers, unheard: 0.into(), highest: NO_WATERMARK.into() }
    }

    /// The workers start from a checkpoint's watermark, whatever the senders' frontiers are.
    pub fn restore(&self, watermark: i64) {
        self.highest.store(watermark, SeqCst);
    }

    /// A worker at `watermark` is about to change a sender's state from `old` to `new`.
    pub fn worker_hears(&self, old: InputState, new: InputState, watermark: i64) {
        if old == InputState::Idle && new != InputState::Idle {
            self.highest.fetch_max(watermark, SeqCst);
            self.unheard.fetch_sub(1, SeqCst);
        }
    }
}

/// What one sender knows of its workers' watermarks.
#[derive(Default)]
pub(super) enum Wakefulness {
    /// Nothing: they go on without it. An idle stage can still send results, of timers by the clock.
    Idle,
    /// Nothing yet: some may not have heard that it woke. A new sender starts so.
    #[default]
    Waking,
    /// None is above both this and the sender's frontier.
    Awake { highest: i64 },
}

impl Wakefulness {
    /// The sender is about to tell its workers that it is now in `state`.
    pub fn change_to(&mut self, state: InputState, wakings: &Wakings) {
        if state == InputState::Idle {
            *self = Self::Idle;
        } else if let Self::Idle = self {
            wakings.unheard.fetch_add(wakings.workers, SeqCst);
            *self = Self::Waking;
        }
    }

    /// A watermark that no worker has passed, if one is known. `own` is the sender's.
    pub fn workers_at_most(&mut self, own: i64, wakings: &Wakings) -> Option<i64> {
        if matches!(self, Self::Waking) && wakings.unheard.load(SeqCst) == 0 {
            *self = Self::Awake { highest: wakings.highest.load(SeqCst) };
        }
        match *self {
            Self::Awake { highest } => Some(highest.max(own)),
            Self::Idle | Self::Waking => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use InputState::{Active, Ended, Idle};

    use super::*;

    fn woken(state: InputState, wakings: &Wakings) -> Wakefulness {
        let mut sender = Wakefulness::default();
        sender.change_to(Idle, wakings);
        assert_eq!(sender.workers_at_most(10, wakings), None);
        sender.change_to(state, wakings);
        sender
    }

    #[test]
    fn a_woken_sender_learns_the_highest_watermark_once_every_worker_has_heard() {
        let wakings = Wakings::new(2);
        let mut sender = woken(Active, &wakings);
        wakings.worker_hears(Idle, Active, 90);
        wakings.worker_hears(Active, Active, 95);
        wakings.worker_hears(Idle, Idle, 99);
        assert_eq!(sender.workers_at_most(10, &wakings), None);
        wakings.worker_hears(Idle, Active, 40);
        assert_eq!(
            [10, 120].map(|own| sender.workers_at_most(own, &wakings)),
            [Some(90), Some(120)]
        );
    }

    #[test]
    fn a_sender_that_stayed_awake_is_not_held_up_by_another_that_wakes() {
        let (wakings, mut awake) = (Wakings::new(1), Wakefulness::default());
        assert_eq!(awake.workers_at_most(10, &wakings), Some(10));
        woken(Active, &wakings);
        assert_eq!(awake.workers_at_most(20, &wakings), Some(20));
    }

    #[test]
    fn an_idle_sender_that_ends_leaves_nothing_unheard() {
        let wakings = Wakings::new(1);
        woken(Ended, &wakings);
        wakings.worker_hears(Idle, Ended, 30);
        assert_eq!(Wakefulness::default().workers_at_most(10, &wakings), Some(30));
    }

    #[test]
    fn a_new_sender_goes_by_the_restored_watermark() {
        let wakings = Wakings::new(2);
        wakings.restore(70);
        assert_eq!(Wakefulness::default().workers_at_most(10, &wakings), Some(70));
    }
}
