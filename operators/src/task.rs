//! All that one worker does, without the thread.

use std::any::Any;

use crate::{
    Aligner, BoxOperator, END_OF_TIME, InputState, Item, Late, NO_WATERMARK, Operator,
    OrderRequirement, Output, Partials, Place, Placed, ResultCause, Router, Saved, Upstream,
    idle_inputs::IdleInputs, state::Held, time::earliest, window::Firing,
};

/// In processing time, how often later stages hear that the clock has moved, in milliseconds.
const CLOCK_STEP: i64 = 200;

/// How many held records are given to the operator at once: few enough to stay in the nearest cache.
const SWEEP: usize = 256;

/// Takes the minimum watermark over its inputs and feeds an operator, holding records back until their
/// turn in the canonical run where the operator requires that.
pub struct Task<K, T, S, O> {
    operator: BoxOperator<K, T, S, O>,
    order: OrderRequirement,
    aligner: Aligner,
    /// Replaces the aligner's minimum where some inputs are workers.
    idle_inputs: Option<IdleInputs>,
    held: Held<Item<K, T>>,
    /// Room for records on their way into or out of that.
    passing: Placed<Item<K, T>>,
    frontier: Place,
    watermark: i64,
    /// The largest event time that any input has told of.
    largest: i64,
    unfinished: usize,
    drained: bool,
    by_clock: bool,
    /// Whether some input is a worker, whose last results come after its last watermark.
    follows_stage: bool,
}

impl<K: Clone, T, S, O> Task<K, T, S, O> {
    /// A task in event time.
    pub fn new(operator: BoxOperator<K, T, S, O>, inputs: usize) -> Self {
        Self {
            order: operator.order_requirement(),
            operator,
            aligner: Aligner::new(inputs),
            idle_inputs: None,
            held: Held::new(),
            passing: Placed::default(),
            frontier: Place::FIRST,
            watermark: NO_WATERMARK,
            largest: NO_WATERMARK,
            unfinished: inputs,
            drained: false,
            by_clock: false,
            follows_stage: false,
        }
    }

    /// Makes the clock both the time of each record and the watermark.
    pub fn in_processing_time(self) -> Self {
        Self { by_clock: true, ..self.on_arrival() }
    }

    /// Holds no record back, whatever the operator requires.
    pub fn on_arrival(self) -> Self {
        Self { order: OrderRequirement::Arrival, ..self }
    }

    /// Says what is behind each input. The workers of an earlier stage learn of idleness at different
    /// moments, so an idle one that is known to be behind then still holds the watermark back.
    pub fn after(self, inputs: &[Upstream]) -> Self {
        assert_eq!(inputs.len(), self.aligner.inputs().len(), "one for each input");
        let follows_stage = inputs.iter().any(|input| input.is_worker);
        Self { idle_inputs: IdleInputs::if_needed(inputs), follows_stage, ..self }
    }

    /// As [`after`](Self::after), for inputs that are the workers of one stage.
    pub fn after_one_stage(self) -> Self {
        let worker = Upstream { streams: [0].into(), is_worker: true };
        let inputs = vec![worker; self.aligner.inputs().len()];
        self.after(&inputs)
    }

    /// How far the inputs as a whole have got.
    fn reached(&self) -> Place {
        self.idle_inputs.as_ref().map_or(self.aligner.frontier(), IdleInputs::frontier)
    }

    /// Applies records at once, each judged late or not by the present watermark.
    pub fn records(&mut self, items: &mut Vec<Item<K, T>>, out: &mut dyn Output<T, O>) {
        if self.by_clock {
            items.iter_mut().for_each(|item| item.time = self.watermark);
        }
        out.because(ResultCause::Record(Place::FIRST));
        self.operator.records(items, out);
    }

    /// As [`Operator::put_off`].
    pub fn put_off(
        &mut self,
        items: &mut Vec<Item<K, T>>,
        out: &mut dyn Output<T, O>,
    ) -> Option<i64> {
        if self.by_clock {
            self.records(items, out);
            return None;
        }
        out.because(ResultCause::Record(Place::FIRST));
        self.operator.put_off(items, out)
    }

    /// As [`Operator::catch_up`].
    pub fn catch_up(&mut self, out: &mut dyn Output<T, O>) {
        self.operator.catch_up(out);
    }

    /// Applies records with places, each now or when its turn comes.
    pub fn placed(&mut self, records: &mut Placed<Item<K, T>>, out: &mut dyn Output<T, O>) {
        if self.order.needs_every_place() {
            return self.held.add(records);
        }
        records.drain(|&place, item| {
            out.because(ResultCause::Record(place));
            if !self.order.holds(item.time, place.stamp) {
                self.operator.record(item, place, out);
            } else if self.operator.is_late(item.time, place.stamp) {
                out.late(Late { record: item.record, time: item.time, watermark: place.stamp });
            } else {
                self.passing.push(place, item);
            }
        });
        self.held.add(&mut self.passing);
    }

    /// As [`Operator::merge`].
    pub fn merge(&mut self, router: Router, partials: Partials<K, S>) {
        self.operator.merge(router, partials);
    }

    /// Takes an input's frontier and state, and fires what that completes.
    pub fn progress(
        &mut self,
        input: usize,
        frontier: Place,
        state: InputState,
        out: &mut dyn Output<T, O>,
    ) {
        let ends = state == InputState::Ended && self.aligner.inputs()[input].1 != state;
        self.aligner.update(input, frontier, state);
        if let Some(idle_inputs) = &mut self.idle_inputs {
            idle_inputs.update(input, frontier, state);
        }
        if ends {
            self.finish_one(out);
        }
        if !self.by_clock {
            self.rise_to(self.reached(), out);
        }
    }

    /// Hears the largest event time that an input has seen, before that input ends or is drained.
    pub fn saw(&mut self, largest: i64) {
        self.largest = self.largest.max(largest);
    }

    /// The largest event time that is known to have come: that of a record, or a watermark.
    fn last_time(&self) -> i64 {
        self.largest.max(self.frontier.stamp).min(END_OF_TIME - 1)
    }

    /// The largest time of a result, to tell the next stage once this one has ended. A window that
    /// lasts to the end of time is left out, or a repeating timer in that stage would never stop.
    pub fn last_result_time(&self) -> i64 {
        let time = self.operator.last_result_time(self.last_time());
        if time < END_OF_TIME - 1 { time } else { self.last_time() }
    }

    /// An input was cut short. It holds the watermark where it is until all have finished; then
    /// what remains fires, marked partial.
    pub fn drain(&mut self, out: &mut dyn Output<T, O>) {
        self.drained = true;
        self.finish_one(out);
    }

    fn finish_one(&mut self, out: &mut dyn Output<T, O>) {
        self.unfinished -= 1;
        if self.unfinished == 0 {
            if !self.by_clock {
                self.rise_to(self.reached(), out);
            }
            self.operator.input_ends(self.last_time());
            let firing = if self.drained { Firing::Partial } else { Firing::OnTime };
            if self.order.needs_every_place() {
                // Every worker rises as far as any may have to for its last records, so that what a
                // timer sees does not depend on which keys share its worker.
                let last = if self.follows_stage { self.last_time() } else { NO_WATERMARK };
                self.release(Place::at(last.max(self.aligner.highest().stamp)), firing, out);
            }
            self.release(Place::LAST, firing, out);
        }
    }

    /// Moves on to `frontier`, whatever the inputs have promised.
    pub fn rise_to(&mut self, frontier: Place, out: &mut dyn Output<T, O>) {
        self.frontier = self.frontier.max(frontier);
        self.release(self.frontier, Firing::OnTime, out);
    }

    fn release(&mut self, frontier: Place, firing: Firing, out: &mut dyn Output<T, O>) {
        while self.held.len() > 0 && self.held.take_some(frontier, &mut self.passing, SWEEP) {
            let last = self.passing.last_stamp().unwrap_or(NO_WATERMARK);
            self.operator.sweep(&mut self.passing, self.watermark, firing, out);
            self.watermark = self.watermark.max(last);
        }
        self.advance(frontier.stamp, firing, out);
    }

    fn advance(&mut self, watermark: i64, firing: Firing, out: &mut dyn Output<T, O>) {
        if watermark > self.watermark {
            self.watermark = watermark;
            out.because(ResultCause::Watermark);
            self.operator.advance(watermark, firing, out);
        }
    }

    /// Whether it needs [`tick`](Self::tick).
    pub fn reads_clock(&self) -> bool {
        self.by_clock || self.operator.reads_clock()
    }

    /// Learns what the clock reads.
    pub fn tick(&mut self, now: i64, out: &mut dyn Output<T, O>) {
        if self.by_clock {
            self.rise_to(Place::at(now.min(END_OF_TIME - 1)), out);
        }
        if self.watermark < END_OF_TIME {
            // A later stage must not hold what the clock fires until more input moves the frontier.
            out.because(ResultCause::Record(self.frontier.just_before()));
            self.operator.tick(now, out);
        }
    }

    /// The clock's reading at which it next needs a tick.
    pub fn deadline(&self) -> Option<i64> {
        if self.unfinished == 0 {
            return None;
        }
        if !self.by_clock {
            return self.operator.deadline();
        }
        let next_step = self.watermark.checked_add(CLOCK_STEP);
        earliest(&[self.operator.deadline(), self.operator.next_firing(), next_step])
    }

    /// The first place at which it may still emit, until it ends.
    pub fn frontier(&self) -> Place {
        self.frontier
    }

    /// The operator's watermark.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// The state that it shows to a later stage.
    pub fn state(&self) -> InputState {
        match self.aligner.state() {
            _ if self.unfinished == 0 => InputState::Ended,
            InputState::Idle if !self.by_clock => InputState::Idle,
            _ => InputState::Active,
        }
    }

    /// Whether any input was cut short.
    pub fn is_drained(&self) -> bool {
        self.drained
    }

    /// Its inputs.
    pub fn aligner(&self) -> &Aligner {
        &self.aligner
    }

    /// Its operator.
    pub fn operator(&self) -> &dyn Operator<K, T, S, O> {
        &*self.operator
    }

    /// How many records wait for their turn.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// As [`Operator::broadcast`].
    pub fn broadcast(&mut self) -> Option<&mut dyn Any> {
        self.operator.broadcast()
    }

    /// As [`Operator::compact`].
    pub fn compact(&mut self) {
        self.operator.compact();
    }

    /// All of its state but the watermark, using `copy` for records.
    pub fn save(&self, copy: fn(&T) -> T) -> Vec<(K, Saved<S, T>)> {
        let mut saved = Vec::with_capacity(self.operator.size().entries + self.held.len());
        self.operator.save(copy, &mut saved);
        self.held.for_each(|place, item| {
            saved.push((item.key.clone(), Saved::Held(item.time, place, copy(&item.record))));
        });
        saved
    }

    /// Takes back what [`save`](Self::save) gave, or any keys' share of it, with the watermark of
    /// that moment. Returns false if another kind of operator saved it.
    pub fn restore(
        &mut self,
        watermark: i64,
        saved: impl IntoIterator<Item = (K, Saved<S, T>)>,
        out: &mut dyn Output<T, O>,
    ) -> bool {
        if watermark == END_OF_TIME {
            // The frontier stays behind, as it did then: a later stage must not take it for its own end.
            self.advance(watermark, Firing::OnTime, out);
        } else {
            self.rise_to(Place::at(watermark), out);
        }
        let mut held = Placed::default();
        for (key, entry) in saved {
            match entry {
                Saved::Held(time, place, record) => held.push(place, Item { key, time, record }),
                // Several workers may have saved those of one time, so they are put in order again.
                Saved::Waiting(time, place, record) if place != Place::FIRST => {
                    held.push(place, Item { key, time, record });
                }
                entry => {
                    if !self.operator.restore(key, entry) {
                        return false;
                    }
                }
            }
        }
        self.held.add(&mut held);
        self.operator.finish_restoring();
        true
    }
}
