//! Whether records reach a worker whole, combined or partitioned, it fires the same results at the
//! same watermarks.

use std::{fmt::Debug, sync::Arc};

use proptest::{collection::vec, prelude::*};
use weirline::{
    Count, END_OF_TIME, Job, Key, Status, Sum, Tumbling, Watermarks, Windowed, millis, source,
    status::SenderMode::{self, Combining, Partitioning, Whole},
};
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

#[derive(Clone, Debug)]
struct Batch {
    /// Keys, and times from the watermark.
    records: Vec<(u32, i64)>,
    mode: SenderMode,
    /// How far the watermark then rises, and whether the worker is then saved and restored.
    rise: i64,
    restart: bool,
}

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    let mode = prop_oneof![1 => Just(Whole), 2 => Just(Combining), 5 => Just(Partitioning)];
    let records = prop_oneof![1 => Just(-15_i64), 5 => Just(1)]
        .prop_flat_map(|earliest| vec((0..12_u32, earliest..30), 0..20));
    let batch = |(records, mode, rise, restart)| Batch { records, mode, rise, restart };
    vec((records, mode, 0..9_i64, prop::bool::weighted(0.1)).prop_map(batch), 0..40)
}

/// Plays the batches to one worker in their modes, and to another whole. Returns how many the sender
/// declined.
fn agree<K: Key + Ord + Debug>(
    shape: Shape,
    lateness: u64,
    batches: &[Batch],
    key: fn(u32) -> K,
) -> usize {
    let options = WindowOptions { allowed_lateness: millis(lateness), ..Default::default() };
    let operator = || -> BoxOperator<K, i64, Sums, Windowed<K, (u64, i64)>> {
        let aggregate = Arc::new((Count, Sum::of(|value: &i64| *value)));
        shape.windows().operator(aggregate, &options).unwrap()
    };
    let router = Router::new(1);
    let Some(mut sender) = operator().pre_aggregator(router) else {
        let has_gaps = matches!(shape, Shape::Sliding { size, slide, .. } if slide > size);
        assert!(has_gaps, "{shape:?} has lost a short cut");
        return 0;
    };
    let (mut tasks, mut watermark) = ([Task::new(operator(), 1), Task::new(operator(), 1)], 0);
    let mut declined = 0;
    let last = Batch { records: Vec::new(), mode: Whole, rise: END_OF_TIME, restart: false };
    for (step, batch) in batches.iter().chain([&last]).enumerate() {
        let item = |(&(number, from), value)| Item {
            key: key(number),
            time: watermark + from,
            record: value,
        };
        let all = Vec::from_iter(batch.records.iter().zip(step as i64..).map(item));
        let shortcut = |item: &Item<_, _>| batch.mode != Whole && item.time > watermark;
        let (ahead, mut whole): (Vec<_>, Vec<_>) = all.iter().cloned().partition(shortcut);
        let (mut keys, (times, records)): (Vec<_>, (Vec<_>, Vec<_>)) =
            ahead.iter().map(|item| (item.key.clone(), (item.time, item.record))).unzip();
        let span = Span::of(times.iter().copied());
        let columns =
            Columns { keys: Keys::Owned(&mut keys), times: &times, span, records: &records };
        if !sender.add(batch.mode, columns) {
            assert!(span.largest - span.least > 15, "{shape:?} declined a few panes");
            whole.extend(ahead);
            declined += 1;
        }
        let risen = watermark.saturating_add(batch.rise);
        // Out-of-order records must meet all that came before them, as they do when a task holds them.
        let is_disordered =
            batches.get(step + 1).is_some_and(|next| next.records.iter().any(|r| r.1 <= 0));
        let through = if is_disordered || batch.restart { END_OF_TIME } else { risen };
        sender.flush(through);
        sender.take_ready().for_each(|partials| tasks[0].merge(router, partials));

        let mut effects = [Effects::default(), Effects::default()];
        let [got, expected] = [(0, whole), (1, all)].map(|(which, mut items)| {
            let (task, effects) = (&mut tasks[which], &mut effects[which]);
            if !items.is_empty() {
                task.records(&mut items, effects);
            }
            task.progress(0, Place::at(risen), InputState::Active, effects);
            let mut results = Vec::from_iter(
                effects
                    .results
                    .iter()
                    .map(|r: &Windowed<K, _>| (r.key.clone(), r.window, r.firing, r.value)),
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
    assert!(sender.is_empty());
    assert_eq!(tasks[0].operator().size(), Default::default());
    declined
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn every_mode_gives_the_same(shape in shape(), lateness in lateness(), batches in batches()) {
        agree(shape, lateness, &batches, |number| number);
        agree(shape, lateness, &batches, |number| number.to_string());
    }
}

fn scrambled(n: u64) -> u64 {
    let mixed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

/// Small cases never fill a list, let a shard's rows wait too long, or outgrow a combiner.
#[test]
fn long_batches_with_many_keys_or_panes_give_the_same() {
    let (sessions, tumbling) =
        (Shape::Sessions { gap: 40 }, Shape::Tumbling { size: 40, offset: 0 });
    let tiny = Shape::Tumbling { size: 1, offset: 0 };
    for (shape, mode, keys, spread, declined) in [
        (sessions, Partitioning, 3000, 60, 0),
        (tumbling, Partitioning, 500, 60, 0),
        (sessions, Combining, 40_000, 400, 0),
        (tumbling, Combining, 40_000, 60, 0),
        (tiny, Combining, 5000, 100, 0),
        (tiny, Combining, 1000, 500, 0),
        (tiny, Combining, 5000, 500, 9),
    ] {
        let record = |n| ((scrambled(n) % keys) as u32, 1 + (scrambled(n) >> 24) as i64 % spread);
        let batch = |n: u64| Batch {
            records: (n * 12_000..).take(12_000).map(record).collect(),
            mode,
            rise: 23,
            restart: n == 5,
        };
        let batches = Vec::from_iter((0..9).map(batch));
        assert_eq!(agree(shape, 0, &batches, |number| number), declined, "{shape:?} {keys}");
        // Large keys fill the caches sooner, so that combined rows too go by shard.
        agree(shape, 0, &batches, |number| (number.to_string(), [0_u64; 8]));
    }
}

/// Counts 400,000 keys that come once each, and then 10 that repeat. Returns the last status.
fn rare_then_common<K: Key>(key: fn(u64) -> K, records: u64) -> Status {
    const RARE: u64 = 400_000;
    let job = Job::new().workers(2);
    let counts = job
        .read([source::collection(0..records)], Watermarks::bounded(|&n| n as i64, millis(0)))
        .key_by(move |&n| key(if n < RARE { n } else { n % 10 }))
        .window(Tumbling::of(millis(records)))
        .aggregate(Count)
        .filter(|count| count.value != 1)
        .map(|count| count.value)
        .collect();
    let status = finish(job).status;
    assert_eq!(counts.take(), [1 + (records - RARE) / 10; 10]);
    let channels = || status.workers.iter().map(|worker| worker.channel);
    assert_eq!(channels().map(|channel| channel.records).sum::<u64>(), 0);
    let partials = channels().map(|channel| channel.fragments).sum::<u64>();
    assert!((RARE..5_000_000).contains(&partials), "{partials}");
    status
}

#[test]
fn a_sender_partitions_while_keys_seldom_repeat_and_combines_again_once_they_do() {
    let modes = |status: Status| Vec::from_iter(status.senders.iter().map(|sender| sender.mode));
    assert_eq!(modes(rare_then_common(|n| n, 500_000)), [Partitioning]);
    assert_eq!(modes(rare_then_common(|n| n.to_string(), 500_000)), [Partitioning]);
    assert_eq!(modes(rare_then_common(|n| n, 7_000_000)), [Combining]);
}

#[test]
fn a_state_that_is_costly_to_create_goes_whole_while_keys_seldom_repeat() {
    let job = Job::new().workers(2);
    let windows = job
        .read([source::collection(0..200_000)], Watermarks::bounded(|&n| n, millis(0)))
        .key_by(|&n| n)
        .window(Tumbling::of(millis(1_000_000)));
    let sizes = windows.apply(|records| records.len()).map(|size| size.value).collect();
    let status = finish(job).status;
    assert_eq!(sizes.take(), [1; 200_000]);
    assert_eq!(status.senders[0].mode, Whole);
    assert_eq!(serde_json::to_value(&status).unwrap()["senders"][0]["mode"], "whole");
}

#[test]
fn a_sender_declines_records_that_would_each_start_a_list() {
    let operator: BoxOperator<u32, (), _, _> =
        Tumbling::of(millis(10)).operator(Arc::new(Count), &WindowOptions::default()).unwrap();
    let mut sender = operator.pre_aggregator(Router::new(2)).unwrap();
    let mut add = |mode: Option<SenderMode>, step: i64| {
        let mut keys = Vec::from_iter(0..160);
        let times = Vec::from_iter((0..160).map(|n| n * step));
        let span = Span::of(times.iter().copied());
        let columns =
            Columns { keys: Keys::Owned(&mut keys), times: &times, span, records: &[(); 160] };
        let mode = mode.unwrap_or_else(|| sender.next_mode(160));
        let is_taken = sender.add(mode, columns);
        let held = !sender.is_empty();
        sender.flush(END_OF_TIME);
        sender.take_ready().for_each(drop);
        (mode, is_taken, held)
    };
    assert_eq!(add(Some(Partitioning), 10), (Partitioning, false, false));
    assert_eq!(add(Some(Partitioning), 1), (Partitioning, true, true));
    assert!((0..40).any(|_| add(None, 10).0 == Whole), "it never gives up");
}

#[test]
fn rows_that_own_memory_do_not_pile_up_at_a_worker() {
    const KEYS: usize = 70_000;
    let mut operator: BoxOperator<String, (), _, _> =
        Tumbling::of(millis(10)).operator(Arc::new(Count), &WindowOptions::default()).unwrap();
    let router = Router::new(1);
    let mut sender = operator.pre_aggregator(router).unwrap();
    for first in (0..15 * KEYS).step_by(1000) {
        let mut keys = Vec::from_iter((first..first + 1000).map(|n| (n % KEYS).to_string()));
        let (times, span) = (&[0; 1000], Span::of([0].into_iter()));
        let columns = Columns { keys: Keys::Owned(&mut keys), times, span, records: &[(); 1000] };
        let mode = sender.next_mode(1000);
        assert!(sender.add(mode, columns));
        sender.take_ready().for_each(|partials| operator.merge(router, partials));
    }
    let entries = operator.size().entries;
    assert!(entries <= 3 * KEYS, "{entries} entries for {KEYS} keys");
}
