//! Whether records reach a worker whole, folded into fragments or sorted into parcels, it fires the
//! same results at the same watermarks.

use std::sync::Arc;

use proptest::{collection::vec, prelude::*};
use weirline::{Count, END_OF_TIME, Job, Sum, Tumbling, Watermarks, Windowed, millis, source};
use weirline_operators::{
    BoxOperator, Columns, InputState, Item, Keys, Place, Router, Span, Task,
    window::{MakeOperator, WindowOptions},
};
use weirline_script::Effects;
use weirline_tests::{
    arbitrary::{cases, lateness, shape},
    finish,
    model::Shape,
};

type Sums = (u64, weirline::aggregate::SignedTotal<i64>);
type Outcome = Windowed<u32, (u64, i64)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Whole,
    Folded,
    Sorted,
}

#[derive(Clone, Debug)]
struct Batch {
    /// Keys, and times from the watermark.
    records: Vec<(u32, i64)>,
    way: Way,
    /// How far the watermark then rises, and whether the worker is then saved and restored.
    rise: i64,
    restart: bool,
}

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    let way = prop_oneof![1 => Just(Way::Whole), 1 => Just(Way::Folded), 6 => Just(Way::Sorted)];
    // Where few batches have stragglers, sessions can go by what their parcels showed.
    let records = prop_oneof![1 => Just(-15_i64), 5 => Just(1)]
        .prop_flat_map(|earliest| vec((0..12_u32, earliest..30), 0..20));
    let batch = |(records, way, rise, restart)| Batch { records, way, rise, restart };
    vec((records, way, 0..9_i64, prop::bool::weighted(0.1)).prop_map(batch), 0..40)
}

/// Plays the batches to one worker by their ways, and to another whole.
fn agree(shape: Shape, lateness: u64, batches: &[Batch]) {
    let options = WindowOptions { allowed_lateness: millis(lateness), ..Default::default() };
    let operator = || -> BoxOperator<u32, i64, Sums, Outcome> {
        shape
            .windows()
            .operator(Arc::new((Count, Sum::of(|value: &i64| *value))), &options)
            .unwrap()
    };
    let router = Router::new(1);
    let (Some(mut combiner), Some(mut sorter)) =
        (operator().combiner(), operator().sorter(router.clone()))
    else {
        let has_gaps = matches!(shape, Shape::Sliding { size, slide, .. } if slide > size);
        return assert!(has_gaps, "{shape:?} has lost a short cut");
    };
    let (mut tasks, mut watermark) = ([Task::new(operator(), 1), Task::new(operator(), 1)], 0);
    let last = Batch { records: Vec::new(), way: Way::Whole, rise: END_OF_TIME, restart: false };
    for (step, batch) in batches.iter().chain([&last]).enumerate() {
        let item = |(&(key, from), value)| Item { key, time: watermark + from, record: value };
        let all = Vec::from_iter(batch.records.iter().zip(step as i64..).map(item));
        let shortcut = |item: &Item<_, _>| batch.way != Way::Whole && item.time > watermark;
        let (ahead, whole): (Vec<_>, Vec<_>) = all.iter().cloned().partition(shortcut);
        let (keys, (times, records)): (Vec<_>, (Vec<_>, Vec<_>)) =
            ahead.iter().map(|item| (item.key, (item.time, item.record))).unzip();
        let span = Span::of(times.iter().copied());
        let columns = Columns { keys: Keys::Owned(&keys), times: &times, span, records: &records };
        let (mut fragments, mut parcels) = (Vec::new(), Vec::new());
        match batch.way {
            Way::Sorted if sorter.add(&columns, &mut parcels) => {}
            _ => combiner.add(columns),
        }
        let risen = watermark.saturating_add(batch.rise);
        // Stragglers must meet all that came before them, as they do when a task holds them.
        let straggles =
            batches.get(step + 1).is_some_and(|next| next.records.iter().any(|r| r.1 <= 0));
        let through = if straggles || batch.restart { END_OF_TIME } else { risen };
        combiner.flush(through, &mut |ready| fragments.append(ready));
        sorter.flush(through, &mut parcels);

        let mut effects = [Effects::default(), Effects::default()];
        if !fragments.is_empty() {
            tasks[0].fragments(&mut fragments);
        }
        tasks[0].parcels(&router, &mut parcels);
        let [got, expected] = [(0, whole), (1, all)].map(|(which, mut items)| {
            let (task, effects) = (&mut tasks[which], &mut effects[which]);
            if !items.is_empty() {
                task.records(&mut items, effects);
            }
            task.progress(0, Place::at(risen), InputState::Active, effects);
            let mut results = Vec::from_iter(
                effects.results.iter().map(|r: &Outcome| (r.key, r.window, r.firing, r.value)),
            );
            results.sort();
            (results, std::mem::take(&mut effects.late))
        });
        assert_eq!(got, expected, "{shape:?} at step {step}");
        watermark = risen;
        if batch.restart {
            if step % 2 == 0 {
                tasks[0].compact();
            }
            let saved = std::mem::replace(&mut tasks[0], Task::new(operator(), 1)).save(i64::clone);
            assert!(tasks[0].restore(watermark, saved, &mut effects[0]));
        }
    }
    assert!(sorter.is_empty());
    assert_eq!([combiner.size(), tasks[0].operator().size()], [Default::default(); 2]);
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn every_way_gives_the_same(shape in shape(), lateness in lateness(), batches in batches()) {
        agree(shape, lateness, &batches);
    }
}

fn scrambled(n: u64) -> u64 {
    let mixed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

/// Small cases never fill a parcel, let a shard's wait too long, or outgrow a combiner.
#[test]
fn long_batches_with_many_keys_or_panes_give_the_same() {
    let (sessions, tumbling) =
        (Shape::Sessions { gap: 40 }, Shape::Tumbling { size: 40, offset: 0 });
    let tiny = Shape::Tumbling { size: 1, offset: 0 };
    for (shape, way, keys, spread) in [
        (sessions, Way::Sorted, 3000, 60),
        (tumbling, Way::Sorted, 500, 60),
        (sessions, Way::Folded, 40_000, 400),
        (tiny, Way::Folded, 5000, 100),
        (tiny, Way::Folded, 5000, 500),
    ] {
        let record = |n| ((scrambled(n) % keys) as u32, 1 + (scrambled(n) >> 24) as i64 % spread);
        let batch = |n: u64| Batch {
            records: (n * 12_000..).take(12_000).map(record).collect(),
            way,
            rise: 23,
            restart: n == 5,
        };
        agree(shape, 0, &Vec::from_iter((0..9).map(batch)));
    }
}

#[test]
fn a_sender_sorts_while_keys_seldom_repeat_and_folds_again_once_they_do() {
    const RARE: u64 = 400_000;
    const ALL: u64 = 7_000_000;
    let job = Job::new().workers(2);
    let counts = job
        .read([source::collection(0..ALL)], Watermarks::bounded(|&n| n as i64, millis(0)))
        .key_by(|&n| if n < RARE { n } else { n % 10 })
        .window(Tumbling::of(millis(ALL)))
        .aggregate(Count)
        .filter(|count| count.value != 1)
        .map(|count| count.value)
        .collect();
    let report = finish(job);
    assert_eq!(counts.take(), [1 + (ALL - RARE) / 10; 10]);
    let channels = || report.status.workers.iter().map(|worker| worker.channel);
    assert_eq!(channels().map(|channel| channel.records).sum::<u64>(), 0);
    let fragments = channels().map(|channel| channel.fragments).sum::<u64>();
    assert!((RARE..5_000_000).contains(&fragments), "{fragments}");
}

#[test]
fn a_sorter_declines_records_that_would_each_start_a_list() {
    let operator: BoxOperator<u32, (), _, _> =
        Tumbling::of(millis(10)).operator(Arc::new(Count), &WindowOptions::default()).unwrap();
    let (mut sorter, mut parcels) = (operator.sorter(Router::new(2)).unwrap(), Vec::new());
    let mut add = |step: i64| {
        let (keys, times) = (Vec::from_iter(0..160), Vec::from_iter((0..160).map(|n| n * step)));
        let span = Span::of(times.iter().copied());
        let columns =
            Columns { keys: Keys::Owned(&keys), times: &times, span, records: &[(); 160] };
        (sorter.wants(160), sorter.add(&columns, &mut parcels), sorter.is_empty())
    };
    assert_eq!([add(10), add(1)], [(true, false, true), (true, true, false)]);
    assert!((0..20).any(|_| !add(10).0), "it never rests");
}
