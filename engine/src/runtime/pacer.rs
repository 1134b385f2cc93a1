//! Keeps the source threads that feed the same stages in step.

use std::task::Waker;

use parking_lot::Mutex;
use weirline_operators::{Aligner, InputState, Place};

pub(crate) struct Pacer(Mutex<Threads>);

struct Threads {
    aligner: Aligner,
    /// Those with a paused partition, and the frontier that it waits for.
    sleepers: Vec<Option<(Place, Waker)>>,
    /// No sleeper waits for less.
    lowest_need: Place,
    quiet: Vec<bool>,
    silence: Option<Silence>,
}

/// A stretch in which all input has been quiet.
#[derive(Clone, Copy)]
pub(super) struct Silence {
    pub since: i64,
    pub watermark: i64,
}

/// Where one thread stands.
pub(super) struct Standing<'a> {
    pub frontier: Place,
    pub state: InputState,
    /// Wake the thread when the slowest gets here.
    pub need: Option<(Place, &'a Waker)>,
    /// Whether it has read anything since it last reported.
    pub has_read: bool,
    /// Whether each of its partitions is quiet or paused.
    pub quiet: bool,
}

impl Pacer {
    pub fn new(threads: usize) -> Self {
        Self(Mutex::new(Threads {
            aligner: Aligner::new(threads),
            sleepers: vec![None; threads],
            lowest_need: Place::LAST,
            quiet: vec![false; threads],
            silence: None,
        }))
    }

    /// Returns the frontier of the slowest active partition of all, and the current silence.
    pub(super) fn report(
        &self,
        thread: usize,
        standing: Standing,
        now: i64,
    ) -> (Place, Option<Silence>) {
        let all = &mut *self.0.lock();
        all.aligner.update(thread, standing.frontier, standing.state);
        let slowest = all.aligner.frontier();
        let need = standing.need.filter(|&(need, _)| need > slowest);
        all.sleepers[thread] = need.map(|(need, waker)| (need, waker.clone()));
        all.lowest_need = need.map_or(all.lowest_need, |(need, _)| need.min(all.lowest_need));
        if slowest >= all.lowest_need {
            let due =
                all.sleepers.iter_mut().filter_map(|sleeper| sleeper.take_if(|s| s.0 <= slowest));
            due.for_each(|(_, waker)| waker.wake());
            all.lowest_need =
                all.sleepers.iter().flatten().map(|s| s.0).min().unwrap_or(Place::LAST);
        }
        all.quiet[thread] = standing.quiet;
        if standing.has_read || !standing.quiet {
            all.silence = None;
        }
        if standing.quiet && all.silence.is_none() && all.quiet.iter().all(|&quiet| quiet) {
            all.silence = Some(Silence { since: now, watermark: slowest.stamp });
        }
        (slowest, all.silence)
    }
}
