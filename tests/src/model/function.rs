//! A keyed function, with every timer in one list.

use std::collections::{BTreeMap, BTreeSet};

use weirline::{END_OF_TIME, Late, NO_WATERMARK};
use weirline_operators::key_rank;

use super::{Element, Event, Run, Stage};

/// Why a function is called.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// A record came.
    Record(Event),
    /// The event timer of this time fired.
    Timer(i64),
    /// The state's time to live ended at this time. It is dropped after the call.
    Expiry(i64),
    /// The input has ended.
    End,
}

/// What a function asks for.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Emit this, at its time.
    Emit(Event),
    /// Set an event timer.
    Set(i64),
    /// Cancel one.
    Cancel(i64),
    /// Set one, and cancel all others.
    Reset(i64),
}

struct Machine<F> {
    react: F,
    time_to_live: Option<i64>,
    states: BTreeMap<u8, i64>,
    expiries: BTreeMap<u8, i64>,
    timers: BTreeSet<(i64, u8)>,
    watermark: i64,
    last_time: i64,
    results: Vec<Element<Event>>,
}

impl<F: Fn(u8, Call, i64, &mut Option<i64>, i64) -> Vec<Action>> Machine<F> {
    fn call(&mut self, key: u8, call: Call, time: i64) {
        let mut state = self.states.remove(&key);
        for action in (self.react)(key, call, time, &mut state, self.watermark) {
            match action {
                Action::Emit(event) => self.results.push(Element::Record(event)),
                Action::Cancel(at) => _ = self.timers.remove(&(at, key)),
                Action::Set(at) | Action::Reset(at) => {
                    if let Action::Reset(_) = action {
                        self.timers.retain(|&timer| timer.1 != key || timer.0 == at);
                    }
                    if self.watermark < END_OF_TIME || at <= self.last_time {
                        self.timers.insert((at, key));
                    }
                }
            }
        }
        let Some(state) = state.filter(|_| !matches!(call, Call::Expiry(_))) else {
            self.expiries.remove(&key);
            return;
        };
        self.states.insert(key, state);
        if let Some(time_to_live) = self.time_to_live {
            let from = if let Call::Record(_) = call { time.max(self.watermark) } else { time };
            let expiry = self.expiries.entry(key).or_insert(from + time_to_live);
            if let Call::Record(_) = call {
                *expiry = (from + time_to_live).max(*expiry);
            }
        }
    }

    /// Fires what is due before `watermark`. A key goes on for as long as it has more that is due.
    fn fire(&mut self, watermark: i64) {
        let mut last = None;
        loop {
            let timers = self.timers.iter().map(|&(time, key)| (time, key, false));
            let expiries = self.expiries.iter().map(|(&key, &time)| (time, key, true));
            let expiries = expiries.filter(|due| watermark < END_OF_TIME || due.0 < self.last_time);
            let order = |&(time, key, is_expiry): &(i64, u8, bool)| {
                let goes_on =
                    last.is_some_and(|(last_time, last_key)| key == last_key && time <= last_time);
                (!goes_on, time, key_rank(&key), is_expiry)
            };
            let due = timers.chain(expiries).filter(|due| due.0 < watermark).min_by_key(order);
            let Some((time, key, is_expiry)) = due else { break };
            if last.is_none_or(|(last_time, last_key)| key != last_key || time > last_time) {
                last = Some((time, key));
            }
            if watermark == END_OF_TIME {
                self.watermark = watermark;
            } else if time >= self.watermark {
                // Results come before the watermark that fires them.
                self.results.push(Element::Watermark(time));
                self.watermark = time + 1;
            }
            if is_expiry {
                self.call(key, Call::Expiry(time), time);
            } else {
                self.timers.remove(&(time, key));
                self.call(key, Call::Timer(time), time);
            }
        }
        self.watermark = watermark;
    }
}

/// Runs `react`, which gets the key, the call, its time, the key's state and the watermark.
/// `last_time` is the largest time that the job has read.
pub fn function(
    input: &Run<Event>,
    time_to_live: Option<i64>,
    last_time: i64,
    react: impl Fn(u8, Call, i64, &mut Option<i64>, i64) -> Vec<Action>,
) -> Stage<Event> {
    let (states, expiries, timers, results) = Default::default();
    let watermark = NO_WATERMARK;
    let mut machine =
        Machine { react, time_to_live, states, expiries, timers, watermark, last_time, results };
    for element in &input.0 {
        match *element {
            Element::Record(event @ Event { key, time, .. }) => {
                if let Some(&expiry) = machine.expiries.get(&key).filter(|&&expiry| expiry < time) {
                    machine.call(key, Call::Expiry(expiry), expiry);
                }
                machine.call(key, Call::Record(event), time);
                machine.fire(machine.watermark);
            }
            Element::Watermark(rise) => {
                machine.fire(rise);
                if rise == END_OF_TIME {
                    let keys = Vec::from_iter(machine.states.keys().copied());
                    keys.into_iter().for_each(|key| machine.call(key, Call::End, last_time));
                }
                machine.results.push(Element::Watermark(rise));
            }
        }
    }
    Stage { results: Run(machine.results), ..Stage::new(input) }
}

/// Holds each record until the watermark reaches its time. One that is behind the watermark is late.
pub fn in_time_order<T: Copy>(input: &Run<T>, event: impl Fn(T) -> Event) -> Stage<T> {
    let (mut stage, mut watermark, mut waiting) = (Stage::new(input), NO_WATERMARK, Vec::new());
    for element in &input.0 {
        match *element {
            Element::Record(record) if event(record).time < watermark => {
                let record = event(record);
                stage.late.push(Late { record, time: record.time, watermark });
                continue;
            }
            Element::Record(record) => waiting.push(record),
            Element::Watermark(rise) => watermark = rise,
        }
        waiting.sort_by_key(|&record| event(record).time);
        let due = waiting.partition_point(|&record| event(record).time <= watermark);
        for record in waiting.drain(..due) {
            stage
                .results
                .0
                .extend([Element::Watermark(event(record).time), Element::Record(record)]);
        }
        stage.results.0.push(Element::Watermark(watermark));
    }
    stage
}
