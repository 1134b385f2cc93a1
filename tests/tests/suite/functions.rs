//! Keyed functions: state, timers and side outputs.

use weirline::{
    Context, Count, END_OF_TIME, Either, Job, KeyedFunction, Timer, Tumbling, Watermarks, millis,
    source,
};
use weirline_tests::{finish, join};

use crate::notes::{
    Note::{self, At, Mark},
    frozen, hold, marks, reach, send,
};

/// Does what each record says, and tells of each timer, with the time and watermark it saw.
struct Alarm;

#[derive(Clone, Copy)]
enum Order {
    Set(Timer),
    Cancel(Timer),
}

impl KeyedFunction<u8, (u8, Note, Option<Order>)> for Alarm {
    type State = ();
    type Output = (u8, Timer, i64, i64);

    fn on_record(
        &self,
        (.., order): (u8, Note, Option<Order>),
        _: &mut Option<()>,
        cx: &mut Context<u8, Self::Output>,
    ) {
        match order {
            Some(Order::Set(timer)) => cx.set_timer(timer),
            Some(Order::Cancel(timer)) => cx.cancel_timer(timer),
            None => {}
        }
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, cx: &mut Context<u8, Self::Output>) {
        cx.emit((*cx.key(), timer, cx.time(), cx.watermark()));
    }
}

fn marked() -> Watermarks<(u8, Note, Option<Order>)> {
    let mark = |&(_, note, _): &(u8, Note, _)| (!note.is_record()).then(|| note.time());
    Watermarks::marked(|(_, note, _): &(u8, Note, _)| note.time(), mark)
}

#[test]
fn an_event_timer_fires_once_when_the_watermark_is_past_it_unless_cancelled() {
    let job = Job::new();
    let (input, orders) = job.input(marked());
    let rings = orders.key_by(|order| order.0).process(Alarm).collect();
    let (job, ten) = (job.spawn().unwrap(), Timer::Event(10));
    let orders =
        [(1, Order::Set(ten)), (1, Order::Set(ten)), (2, Order::Set(ten)), (2, Order::Cancel(ten))];
    send(&input, orders.map(|(key, order)| (key, At(1), Some(order))));
    send(&input, [(0, Mark(10), None)]);
    reach(&job, 10);
    assert_eq!(rings.take(), []);
    send(&input, [(0, Mark(50), None)]);
    reach(&job, 50);
    assert_eq!(rings.take(), [(1, ten, 10, 11)]);
    hold(&job, 0);

    let (past, far) = (Timer::Event(20), Timer::Event(i64::MAX));
    send(&input, [past, far].map(|timer| (3, At(60), Some(Order::Set(timer)))));
    input.end();
    join(job).unwrap();
    assert_eq!(rings.take(), [(3, past, 20, 50), (3, far, i64::MAX, END_OF_TIME)]);
}

#[test]
fn what_a_timer_at_the_last_time_emits_reaches_a_stage_that_waits_for_its_turn() {
    let (job, last) = (Job::new(), Timer::Event(i64::MAX));
    let orders = job.read([source::collection([(1, At(1), Some(Order::Set(last)))])], marked());
    let rings = orders.key_by(|order| order.0).process(Alarm).in_read_order().collect();
    finish(job);
    assert_eq!(rings.take(), [(1, last, i64::MAX, END_OF_TIME)]);
}

#[test]
fn a_processing_timer_fires_when_the_clock_reaches_it_and_not_at_the_end() {
    let (job, clock) = frozen();
    let (input, orders) = job.input(marked());
    let mut rings = orders.key_by(|order| order.0).process(Alarm).results();
    let job = job.spawn().unwrap();
    send(&input, [100, 200].map(|at| (1, At(1), Some(Order::Set(Timer::Processing(at))))));
    hold(&job, 2);
    clock.set(99);
    send(&input, [(0, Mark(7), None)]);
    reach(&job, 7);
    assert_eq!(rings.try_next(), None);
    clock.set(100);
    assert_eq!(rings.next(), Some((1, Timer::Processing(100), 7, 7)));
    input.end();
    assert_eq!(rings.next(), None);
    join(job).unwrap();
}

/// Counts records, and from the first on reports the count every 10 ms. Odd times also go aside.
struct Pulse;

impl KeyedFunction<(), Note> for Pulse {
    type State = u64;
    type Output = Either<(i64, u64), i64>;

    fn on_record(&self, note: Note, count: &mut Option<u64>, cx: &mut Context<(), Self::Output>) {
        if count.is_none() {
            cx.set_timer(Timer::Event(cx.time() + 10));
        }
        *count.get_or_insert(0) += 1;
        if note.time() % 2 == 1 {
            cx.emit(Either::Right(note.time()));
        }
    }

    fn on_timer(&self, _: Timer, count: &mut Option<u64>, cx: &mut Context<(), Self::Output>) {
        cx.emit(Either::Left((cx.time(), count.unwrap())));
        cx.set_timer(Timer::Event(cx.time() + 10));
    }
}

#[test]
fn a_repeating_timer_ends_with_the_input_and_side_outputs_keep_their_times() {
    let job = Job::new();
    let notes = source::collection([At(11), At(0), At(10), At(3), Mark(25), At(24)]);
    let mut keyed =
        job.read([notes], marks()).filter(Note::is_record).key_by(|_| ()).in_time_order();
    let late = keyed.late().map(|late| late.time).collect();
    let (pulses, odd) = keyed.process(Pulse).split(|output| output);
    let odd = odd.key_by(|_| ()).window(Tumbling::of(millis(10))).aggregate(Count);
    let (pulses, odd) = (pulses.collect(), odd.map(|odd| (odd.window.start, odd.value)).collect());
    assert_eq!((finish(job).late(), late.take()), (1, vec![24]));
    assert_eq!(pulses.take(), [(10, 3), (20, 4), (30, 4)]);
    assert_eq!(odd.take(), [(0, 1), (10, 1)]);
}
