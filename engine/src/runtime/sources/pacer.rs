//! Keeps the source threads that feed the same stages in step.

use std::task::Waker;

use parking_lot::Mutex;
use weirline_operators::{Aligner, InputState, NO_WATERMARK, Place};

/// Shared by those threads. It finds their slowest partition, and wakes those that wait for it.
pub(crate) struct Pacer(Mutex<PacerState>);

struct PacerState {
    aligner: Aligner,
    /// For each thread with a paused partition, the frontier at which to wake it.
    sleepers: Vec<Option<(Place, Waker)>>,
    /// No sleeper is to be woken before this frontier.
    next_wake: Place,
    is_quiet: Vec<bool>,
    silence: Option<Silence>,
}

/// A time in which all input has been quiet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Silence {
    /// When it began, by the job's clock.
    pub since: i64,
    /// The lowest watermark then.
    pub watermark: Option<i64>,
}

/// What one thread tells the pacer.
#[derive(Clone, Copy)]
pub(super) struct ThreadReport<'a> {
    pub frontier: Place,
    pub state: InputState,
    /// Wake the thread when the slowest partition gets here.
    pub wake_at: Option<(Place, &'a Waker)>,
    /// Whether it has read anything since it last reported.
    pub has_read: bool,
    /// Whether each of its partitions is quiet or paused.
    pub is_quiet: bool,
}

impl Pacer {
    pub fn new(threads: usize) -> Self {
        Self(Mutex::new(PacerState {
            aligner: Aligner::new(threads),
            sleepers: vec![None; threads],
            next_wake: Place::LAST,
            is_quiet: vec![false; threads],
            silence: None,
        }))
    }

    /// Returns the frontier of the slowest active partition of all, and the current silence.
    pub(super) fn report(
        &self,
        thread: usize,
        report: ThreadReport,
        elapsed: i64,
    ) -> (Place, Option<Silence>) {
        let state = &mut *self.0.lock();
        state.aligner.update(thread, report.frontier, report.state);
        let slowest = state.aligner.frontier();

        state.sleepers[thread] = None;
        if let Some((frontier, waker)) = report.wake_at.filter(|&(at, _)| at > slowest) {
            state.sleepers[thread] = Some((frontier, waker.clone()));
            state.next_wake = state.next_wake.min(frontier);
        }
        if slowest >= state.next_wake {
            state.wake_sleepers(slowest);
        }

        state.is_quiet[thread] = report.is_quiet;
        if report.has_read || !report.is_quiet {
            state.silence = None;
        }
        if report.is_quiet && state.silence.is_none() && !state.is_quiet.contains(&false) {
            let watermark = (slowest.stamp > NO_WATERMARK).then_some(slowest.stamp);
            state.silence = Some(Silence { since: elapsed, watermark });
        }
        (slowest, state.silence)
    }
}

impl PacerState {
    fn wake_sleepers(&mut self, slowest: Place) {
        self.next_wake = Place::LAST;
        for sleeper in &mut self.sleepers {
            if let Some((_, waker)) = sleeper.take_if(|(frontier, _)| *frontier <= slowest) {
                waker.wake();
            } else if let Some((frontier, _)) = sleeper {
                self.next_wake = self.next_wake.min(*frontier);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering::Relaxed},
        },
        task::Wake,
    };

    use super::*;

    struct WakeCount(AtomicUsize);

    impl Wake for WakeCount {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    fn at(watermark: i64) -> ThreadReport<'static> {
        let (frontier, state) = (Place::at(watermark), InputState::Active);
        ThreadReport { frontier, state, wake_at: None, has_read: false, is_quiet: false }
    }

    #[test]
    fn a_paused_thread_is_woken_once_when_the_slowest_catches_up() {
        let (pacer, count) = (Pacer::new(2), Arc::new(WakeCount(0.into())));
        let waker = Waker::from(Arc::clone(&count));
        pacer.report(0, ThreadReport { wake_at: Some((Place::at(50), &waker)), ..at(90) }, 0);
        let wakes = [49, 50, 60].map(|watermark| {
            assert_eq!(pacer.report(1, at(watermark), 0).0, Place::at(watermark));
            count.0.load(Relaxed)
        });
        assert_eq!(wakes, [0, 1, 1]);
    }

    #[test]
    fn a_silence_needs_every_thread_quiet_and_starts_again_with_any_record() {
        let pacer = Pacer::new(2);
        let quiet = ThreadReport { is_quiet: true, ..at(5) };
        let since = |since| Some(Silence { since, watermark: Some(5) });
        assert_eq!(pacer.report(0, quiet, 10).1, None);
        assert_eq!(pacer.report(1, quiet, 20).1, since(20));
        assert_eq!(pacer.report(0, quiet, 30).1, since(20));
        assert_eq!(pacer.report(0, ThreadReport { has_read: true, ..quiet }, 40).1, since(40));
    }
}
