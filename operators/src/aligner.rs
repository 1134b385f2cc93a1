//! The minimum watermark over many inputs.

use serde::Serialize;

use crate::Place;

/// Whether an input holds the watermark back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InputState {
    /// It does.
    Active,
    /// Not until it wakes.
    Idle,
    /// Never again.
    Ended,
}

/// Combines the frontiers of partitions or of channels, in O(log n) an update.
///
/// The result never falls. It follows the lowest active input; when none is active it is the
/// highest frontier that any has reached, so that the order of going idle cannot matter.
#[derive(Clone, Debug)]
pub struct Aligner {
    inputs: Vec<(Place, InputState)>,
    /// A tournament: node `i` holds the lower of nodes `2i` and `2i + 1`, and leaves are inputs.
    lowest: Vec<usize>,
    ended: usize,
    highest: Place,
    frontier: Place,
}

impl Aligner {
    /// Starts with every input active and without a watermark.
    pub fn new(inputs: usize) -> Self {
        let mut aligner = Self {
            inputs: vec![(Place::FIRST, InputState::Active); inputs],
            lowest: (0..inputs).chain(0..inputs).collect(),
            ended: 0,
            highest: Place::FIRST,
            frontier: Place::FIRST,
        };
        (1..inputs).rev().for_each(|node| aligner.play(node));
        aligner
    }

    /// Records an input's frontier, if it rose, and its state. An input that has ended stays so.
    pub fn update(&mut self, input: usize, frontier: Place, state: InputState) {
        let old = self.inputs[input];
        let new = (frontier.max(old.0), state);
        if new == old || old.1 == InputState::Ended {
            return;
        }
        self.inputs[input] = new;
        self.ended += usize::from(state == InputState::Ended);
        self.highest = self.highest.max(frontier);
        let mut node = input + self.inputs.len();
        while node > 1 {
            node /= 2;
            self.play(node);
        }
        let reached = self.slowest().map_or(self.highest, |input| self.inputs[input].0);
        self.frontier = self.frontier.max(reached);
    }

    fn play(&mut self, node: usize) {
        let rank = |&input: &usize| {
            let (frontier, state) = self.inputs[input];
            (state != InputState::Active, frontier, input)
        };
        let (left, right) = (self.lowest[2 * node], self.lowest[2 * node + 1]);
        self.lowest[node] = std::cmp::min_by_key(left, right, rank);
    }

    /// The combined frontier.
    pub fn frontier(&self) -> Place {
        self.frontier
    }

    /// The state of the inputs as a whole.
    pub fn state(&self) -> InputState {
        match self.slowest() {
            Some(_) => InputState::Active,
            None if self.ended < self.inputs.len() => InputState::Idle,
            None => InputState::Ended,
        }
    }

    /// The active input with the lowest frontier.
    pub fn slowest(&self) -> Option<usize> {
        self.lowest.get(1).copied().filter(|&input| self.inputs[input].1 == InputState::Active)
    }

    /// The highest frontier that any input has reached.
    pub fn highest(&self) -> Place {
        self.highest
    }

    /// Each input's own frontier and state.
    pub fn inputs(&self) -> &[(Place, InputState)] {
        &self.inputs
    }
}
