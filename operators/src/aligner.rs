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

/// Unlike `max`, it copies nothing that it need not.
#[inline]
fn raise(place: &mut Place, to: &Place) {
    if to > place {
        *place = *to;
    }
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
    #[inline]
    pub fn update(&mut self, input: usize, frontier: Place, state: InputState) {
        let (old, old_state) = &mut self.inputs[input];
        let rose = frontier > *old;
        if !rose && state == *old_state || *old_state == InputState::Ended {
            return;
        }
        *old_state = state;
        if rose {
            *old = frontier;
            raise(&mut self.highest, &frontier);
        }
        self.ended += usize::from(state == InputState::Ended);
        let mut node = input + self.inputs.len();
        while node > 1 {
            node /= 2;
            self.play(node);
        }
        let reached = self.slowest().map_or(&self.highest, |input| &self.inputs[input].0);
        raise(&mut self.frontier, reached);
    }

    #[inline]
    fn play(&mut self, node: usize) {
        let (left, right) = (self.lowest[2 * node], self.lowest[2 * node + 1]);
        let (one, other) = (&self.inputs[left], &self.inputs[right]);
        let out = |input: &(Place, InputState)| input.1 != InputState::Active;
        let order = out(one).cmp(&out(other)).then_with(|| one.0.cmp(&other.0));
        self.lowest[node] = if order.then(left.cmp(&right)).is_le() { left } else { right };
    }

    /// The combined frontier.
    #[inline]
    pub fn frontier(&self) -> Place {
        self.frontier
    }

    /// The state of the inputs as a whole.
    #[inline]
    pub fn state(&self) -> InputState {
        match self.slowest() {
            Some(_) => InputState::Active,
            None if self.ended < self.inputs.len() => InputState::Idle,
            None => InputState::Ended,
        }
    }

    /// The active input with the lowest frontier.
    #[inline]
    pub fn slowest(&self) -> Option<usize> {
        self.lowest.get(1).copied().filter(|&input| self.inputs[input].1 == InputState::Active)
    }

    /// The highest frontier that any input has reached.
    pub fn highest(&self) -> Place {
        self.highest
    }

    /// Each input's own frontier and state.
    #[inline]
    pub fn inputs(&self) -> &[(Place, InputState)] {
        &self.inputs
    }
}
