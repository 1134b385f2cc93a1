//! Tells an input that is truly idle from a worker that has yet to pass on a watermark it is bound to get.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Aligner, InputState, NO_WATERMARK, Place};

/// What is behind one input of a [`Task`](crate::Task).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream {
    /// The streams that its watermark stems from, by any numbering.
    pub streams: BTreeSet<usize>,
    /// Whether it is a worker, which hears from all of their partitions. A source thread reads only some.
    pub is_worker: bool,
}

/// An [`Aligner`] that waits for an idle worker while it lags.
///
/// A worker that is truly idle stands at the highest watermark of its streams. So if an input that
/// stems from no other streams has got further, the worker's results are still on their way.
pub(crate) struct IdleInputs {
    aligner: Aligner,
    /// Each input's group: those with the same [`Upstream`].
    group_of: Vec<usize>,
    groups: Vec<Group>,
}

struct Group {
    /// The groups of workers whose upstream streams include all of this group's.
    followers: Vec<usize>,
    /// The watermark that its members are bound to reach.
    due: i64,
    /// Members that are idle and have reached that watermark.
    caught_up: BTreeSet<usize>,
}

impl IdleInputs {
    /// `None` if no input is a worker, and so a plain aligner will do.
    pub fn if_needed(inputs: &[Upstream]) -> Option<Self> {
        inputs.iter().any(|input| input.is_worker).then(|| Self::new(inputs))
    }

    fn new(inputs: &[Upstream]) -> Self {
        let kinds: BTreeMap<_, _> = BTreeSet::from_iter(inputs).into_iter().zip(0..).collect();
        let group = |kind: &&Upstream| {
            let is_downstream =
                |other: &Upstream| other.is_worker && other.streams.is_superset(&kind.streams);
            let followers =
                kinds.iter().filter(|(other, _)| is_downstream(other)).map(|(_, &group)| group);
            Group { followers: followers.collect(), due: NO_WATERMARK, caught_up: BTreeSet::new() }
        };
        Self {
            aligner: Aligner::new(inputs.len()),
            group_of: inputs.iter().map(|input| kinds[input]).collect(),
            groups: kinds.keys().map(group).collect(),
        }
    }

    /// As [`Aligner::update`].
    pub fn update(&mut self, input: usize, frontier: Place, mut state: InputState) {
        let own = self.group_of[input];
        for index in 0..self.groups[own].followers.len() {
            let follower = self.groups[own].followers[index];
            let group = &mut self.groups[follower];
            if frontier.stamp > group.due {
                group.due = frontier.stamp;
                while let Some(member) = group.caught_up.pop_first() {
                    self.aligner.update(member, Place::FIRST, InputState::Active);
                }
            }
        }
        let group = &mut self.groups[own];
        match state {
            InputState::Idle if frontier.stamp < group.due => state = InputState::Active,
            InputState::Idle => _ = group.caught_up.insert(input),
            InputState::Active | InputState::Ended => {}
        }
        self.aligner.update(input, frontier, state);
    }

    pub fn frontier(&self) -> Place {
        self.aligner.frontier()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use InputState::{Active, Idle};

    /// Two workers behind stream 0, and a source thread each of streams 0 and 1, all idle at 5.
    fn idle_inputs() -> impl FnMut(usize, i64, InputState) -> i64 {
        let inputs = [(0, true), (0, true), (0, false), (1, false)]
            .map(|(stream, is_worker)| Upstream { streams: [stream].into(), is_worker });
        let mut all = IdleInputs::new(&inputs);
        (0..4).for_each(|input| all.update(input, Place::at(5), Idle));
        move |input, watermark, state| {
            all.update(input, Place::at(watermark), state);
            all.frontier().stamp
        }
    }

    #[test]
    fn a_waking_is_awaited_from_every_worker_behind_the_same_stream() {
        for (first, second) in [(0, 2), (2, 0)] {
            let mut update = idle_inputs();
            assert_eq!([update(first, 30, Active), update(second, 30, Idle)], [5, 5]);
            assert_eq!([update(1, 20, Idle), update(1, 30, Idle)], [20, 30]);
        }
    }

    #[test]
    fn another_stream_goes_on_without_idle_workers() {
        assert_eq!(idle_inputs()(3, 30, Active), 30);
    }

    #[test]
    fn an_idle_source_thread_is_not_awaited() {
        let mut update = idle_inputs();
        assert_eq!([update(0, 30, Active), update(1, 30, Active)], [5, 30]);
    }
}
