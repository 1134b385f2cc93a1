//! The right answer to a keyed workload: one thread sorts the events by time, and keeps each key's
//! recent ones in plain queues.

use std::collections::VecDeque;

use foldhash::HashMap;
use weirline::Window;

use super::{
    Setup,
    reference::Answer,
    stream::Events,
    workload::{Event, JOIN_REACH, Keyed, ROLLING_SIZE, TIMEOUT, with_as_of_value},
};

/// Times and values, oldest first, with the sum of the values.
#[derive(Default)]
struct Recent {
    events: VecDeque<(i64, u64)>,
    sum: u64,
}

impl Recent {
    fn add(&mut self, event: &Event<u64>) {
        self.events.push_back((event.time, event.value));
        self.sum += event.value;
    }

    fn forget_before(&mut self, time: i64) {
        while let Some(&(_, value)) = self.events.front().filter(|oldest| oldest.0 < time) {
            self.events.pop_front();
            self.sum -= value;
        }
    }

    /// Gives them all as one timeout, if they have had it before `time`.
    fn time_out(&mut self, key: u64, time: i64, answer: &mut Answer) {
        if let Some((&(first, _), &(last, _))) = self.events.front().zip(self.events.back())
            && last + TIMEOUT < time
        {
            let window = Window { start: first, end: last + TIMEOUT };
            answer.add_row(key, window, (self.events.len() as u64, self.sum));
            *self = Self::default();
        }
    }
}

/// Takes all the events of one key and time, each with its side.
fn take(
    workload: Keyed,
    events: &[(usize, Event<u64>)],
    sides: &mut [Recent; 2],
    answer: &mut Answer,
) {
    let Event { key, time, .. } = events[0].1;
    let mut pair =
        |(start, left), (end, right)| answer.add_row(key, Window { start, end }, (left, right));
    match workload {
        Keyed::Timeout => {
            sides[0].time_out(key, time, answer);
            events.iter().for_each(|(_, event)| sides[0].add(event));
        }
        Keyed::Interval => {
            for (side, event) in events {
                sides.iter_mut().for_each(|recent| recent.forget_before(time - JOIN_REACH));
                for &other in &sides[1 - side].events {
                    let this = (time, event.value);
                    if *side == 0 { pair(this, other) } else { pair(other, this) }
                }
                sides[*side].add(event);
            }
        }
        Keyed::AsOf => {
            for (_, right) in events.iter().filter(|event| event.0 == 1) {
                sides[1].forget_before(i64::MAX);
                sides[1].add(right);
            }
            for (_, left) in events.iter().filter(|event| event.0 == 0) {
                pair((time, left.value), sides[1].events.back().copied().unwrap_or_default());
            }
        }
        Keyed::Rolling => {
            let recent = &mut sides[0];
            events.iter().for_each(|(_, event)| recent.add(event));
            recent.forget_before(time - ROLLING_SIZE + 1);
            for _ in events {
                pair((time - ROLLING_SIZE, recent.events.len() as u64), (time, recent.sum));
            }
        }
    }
}

pub fn answer(setup: Setup, workload: Keyed) -> Answer {
    let (events, disorder) = (Events::of(setup), setup.workload.disorder as i64);
    let mut partitions =
        Vec::from_iter((0..setup.partitions).map(|p| (events.shaped::<u64>(p), 0)));
    let (mut waiting, mut keys) = (Vec::new(), HashMap::<u64, [Recent; 2]>::default());
    let (mut answer, step) = (Answer::default(), (1 << 21) / setup.partitions + 1);
    for rounds_left in (0..setup.events_each().div_ceil(step as u64)).rev() {
        for (partition, (events, watermark)) in partitions.iter_mut().enumerate() {
            for event in events.take(step) {
                *watermark = (event.time - disorder).max(*watermark);
                let event = if workload == Keyed::AsOf { with_as_of_value(event) } else { event };
                waiting.push((partition % 2, event));
            }
        }
        let lowest = partitions.iter().map(|partition| partition.1).min();
        let floor = lowest.filter(|_| rounds_left > 0).unwrap_or(i64::MAX);
        let mut due = Vec::from_iter(waiting.extract_if(.., |(_, event)| event.time < floor));
        due.sort_unstable_by_key(|(_, event)| (event.key, event.time));
        for events in due.chunk_by(|(_, a), (_, b)| (a.key, a.time) == (b.key, b.time)) {
            take(workload, events, keys.entry(events[0].1.key).or_default(), &mut answer);
        }
    }
    if workload == Keyed::Timeout {
        keys.into_iter()
            .for_each(|(key, [mut recent, _])| recent.time_out(key, i64::MAX, &mut answer));
    }
    answer
}
