//! In time order, what depends on the order of records is the same under any settings.

use std::collections::BTreeMap;

use proptest::prelude::*;
use weirline::{Context, Counted, Job, KeyedFunction, NO_WATERMARK, Timer, Watermarks, source};
use weirline_tests::{
    arbitrary::{cases, feed, punctual_feed, setup, shape},
    finish,
    model::{self, Element, Event, Feed, Shape},
};

/// The records that are not behind the watermark in order of time, and how many others there are.
fn in_order(feed: &Feed) -> (Vec<Event>, u64) {
    let (mut events, mut late, mut watermark) = (Vec::new(), 0, NO_WATERMARK);
    for element in feed.run().0 {
        match element {
            Element::Watermark(rise) => watermark = rise,
            Element::Record(event) if event.time < watermark => late += 1,
            Element::Record(event) => events.push(event),
        }
    }
    events.sort_by_key(|event| event.time);
    (events, late)
}

fn by_key<V>(rows: impl IntoIterator<Item = (u8, V)>) -> BTreeMap<u8, Vec<V>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|(key, value)| all.entry(key).or_default().push(value));
    all
}

/// Emits a key's records as one list, this many milliseconds after the first of them.
struct Gather(i64);

impl KeyedFunction<u8, Event> for Gather {
    type State = Vec<Event>;
    type Output = (u8, Vec<Event>);

    fn on_record(
        &self,
        event: Event,
        all: &mut Option<Vec<Event>>,
        cx: &mut Context<u8, Self::Output>,
    ) {
        if all.is_none() {
            cx.set_timer(Timer::Event(event.time + self.0));
        }
        all.get_or_insert_default().push(event);
    }

    fn on_timer(&self, _: Timer, all: &mut Option<Vec<Event>>, cx: &mut Context<u8, Self::Output>) {
        cx.emit((*cx.key(), all.take().unwrap()));
    }
}

struct OrderEcho;

impl KeyedFunction<u8, Event> for OrderEcho {
    type State = ();
    type Output = Event;

    fn on_record(&self, event: Event, _: &mut Option<()>, cx: &mut Context<u8, Event>) {
        cx.emit(event);
    }
}

#[test]
fn windows_of_thousands_of_records_keep_their_order() {
    let sliding = Shape::Sliding { size: 3000, slide: 700, offset: 0 };
    for shape in [sliding, Shape::Sessions { gap: 3 }, Shape::Sessions { gap: 900 }] {
        let job = Job::new();
        let times = [0, 1].map(|odd| source::collection((0..5000).rev().map(move |n| 2 * n + odd)));
        let keyed = job.read(times, Watermarks::at_end(|&time: &i64| time)).key_by(|_| ());
        let lists = keyed.in_time_order().window(shape.windows()).apply(|times| times).collect();
        finish(job);
        let lists = lists.take();
        assert!(!lists.is_empty());
        for list in lists {
            assert!(
                list.value.into_iter().eq(list.window.start.max(0)..list.window.end.min(10_000))
            );
        }
    }
}

#[test]
fn nested_flat_maps_keep_their_order_however_wide_or_deep() {
    for widths in [&[3, 1500][..], &[2, 1025, 3], &[5, 2, 2, 2, 2, 2]] {
        let job = Job::new();
        let mut numbers = job.read([source::collection([0, 1])], Watermarks::ascending(|_| 0));
        for &width in widths {
            numbers = numbers.flat_map(move |n: i64| n * width..(n + 1) * width).fork().0;
        }
        let (read, timed) = numbers.fork();
        let events = timed.map(|value| Event { key: 0, time: 0, value });
        let timed = events.key_by(|event| event.key).in_time_order().process(OrderEcho);
        let lists = [read.in_read_order().collect(), timed.map(|event| event.value).collect()];
        finish(job);
        for list in lists {
            assert!(
                list.take().into_iter().eq(0..2 * widths.iter().product::<i64>()),
                "{widths:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn records_and_timers_of_a_keyed_function(setup in setup(), feed in feed(30), span in 0..9_i64) {
        let job = setup.job();
        let keyed = setup.read(&job, &feed).key_by(|event| event.key).in_time_order();
        let lists = keyed.process(Gather(span)).collect();
        let (report, (events, late)) = (finish(job), in_order(&feed));
        let mut expected = BTreeMap::<u8, Vec<Vec<Event>>>::new();
        for event in events {
            let lists = expected.entry(event.key).or_default();
            match lists.last_mut().filter(|list| event.time <= list[0].time + span) {
                Some(list) => list.push(event),
                None => lists.push(vec![event]),
            }
        }
        prop_assert_eq!((by_key(lists.take()), report.late()), (expected, late));
    }

    #[test]
    fn count_windows(setup in setup(), feed in feed(30), size in 1..6_usize, slide in 1..6_usize) {
        let (job, slide) = (setup.job(), slide.min(size));
        let keyed = setup.read(&job, &feed).key_by(|event| event.key).in_time_order();
        let windows = keyed.window(Counted::of(size as u64).every(slide as u64));
        let lists = windows.apply(|events| events).map(|list| (list.key, list.value)).collect();
        finish(job);
        let mut expected = Vec::new();
        for (key, all) in by_key(in_order(&feed).0.into_iter().map(|event| (event.key, event))) {
            let list = |start: usize| (key, all[start..all.len().min(start + size)].to_vec());
            expected.extend((0..all.len()).step_by(slide).map(list));
        }
        prop_assert_eq!(by_key(lists.take()), by_key(expected));
    }

    #[test]
    fn the_contents_of_windows(setup in setup(), feed in punctual_feed(), shape in shape()) {
        let job = setup.job();
        let keyed = setup.read(&job, &feed).key_by(|event| event.key).in_time_order();
        let lists = keyed.window(shape.windows()).apply(|events| events).ordered().collect();
        finish(job);
        let mut expected = Vec::from_iter(model::windows(&feed.run(), shape, 0).results.records().cloned());
        expected.iter_mut().for_each(|list| list.value.sort_by_key(|event| event.time));
        prop_assert_eq!(lists.take(), expected);
    }

    #[test]
    fn two_keyed_functions_in_a_row(setups in [setup(), setup()], feed in feed(30)) {
        let [one, other] = setups.map(|setup| {
            let job = setup.job();
            let first = setup.read(&job, &feed).key_by(|event| event.key).in_time_order();
            let second = first.process(OrderEcho).key_by(|_| 0).in_time_order().process(OrderEcho).collect();
            finish(job);
            second.take()
        });
        prop_assert!(one.is_sorted_by_key(|event| event.time));
        prop_assert_eq!(one.len(), in_order(&feed).0.len());
        prop_assert_eq!(one, other);
    }

    #[test]
    fn window_results_that_were_ordered_first(setup in setup(), feed in punctual_feed(), shape in shape()) {
        let job = setup.job();
        let windows = setup.read(&job, &feed).key_by(|event| event.key).window(shape.windows());
        let row = |key, window: weirline::Window| Event { key, time: window.end - 1, value: window.start };
        let results = windows.aggregate(weirline::Count).ordered().map(move |r| row(r.key, r.window));
        let seen = results.key_by(|_| 0).in_time_order().process(OrderEcho).collect();
        finish(job);
        let expected = model::windows(&feed.run(), shape, 0).results.map(|r| row(r.key, r.window));
        prop_assert_eq!(seen.take(), Vec::from_iter(expected.records().copied()));
    }
}
