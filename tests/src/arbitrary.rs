//! Random input for property tests.

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use weirline_operators::watermark::Emission;

use crate::{
    Setup,
    model::{Event, Feed, Promise, Shape},
    restart::{Mishap, Restarts},
};

/// So many cases, the same on every run. The `proptest!` macro lets `PROPTEST_CASES` and
/// `PROPTEST_RNG_SEED` override both.
pub fn cases(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    }
}

/// Any settings, with 1 to 8 threads a side.
pub fn setup() -> impl Strategy<Value = Setup> {
    let period = (select(&[1, 1000][..]), 1..50_u64);
    let emission = prop_oneof![
        2 => Just(Emission::Punctuated),
        2 => period.prop_map(|(millis, records)| Emission::Periodic { millis, records }),
        1 => Just(Emission::Immediate),
    ];
    let threads = (1..=8_usize, 1..=8_usize);
    let batches = (prop_oneof![1..4_usize, 4..40_usize, Just(8192)], 1..20_usize, 0..3_u64);
    let reading = (option::weighted(0.2, 0..30_u64), prop::bool::weighted(0.2));
    (threads, batches, emission, any::<bool>(), reading).prop_map(
        |(threads, batches, emission, pre_aggregate, (max_drift, feeders))| Setup {
            source_threads: threads.0,
            workers: threads.1,
            batch_size: batches.0,
            channel_capacity: batches.1,
            flush_interval: batches.2,
            emission,
            pre_aggregate,
            max_drift,
            feeders,
        },
    )
}

/// Up to 3 runs that are stopped or killed, and a last one, each with settings of its own.
pub fn restarts() -> impl Strategy<Value = Restarts> {
    let kill_after = (0..40_usize).prop_map(Mishap::KillAfter);
    let mishap = prop_oneof![Just(Mishap::Stop), kill_after, Just(Mishap::Kill)];
    (vec((setup(), 0..90_usize, mishap), 0..4), setup())
        .prop_map(|(cut_short, last)| Restarts { cut_short, last })
}

/// Up to 8 partitions that start near zero, on either side, with records up to `disorder`
/// milliseconds out of order.
pub fn feed(disorder: i64) -> impl Strategy<Value = Feed> {
    let step = prop_oneof![30 => 0..4_i64, 1 => 4..60_i64];
    let behind = prop_oneof![2 => Just(0), 1 => 0..=disorder / 4, 1 => 0..=disorder];
    let rows = vec((0..6_u8, step, behind, -1000..1000_i64), 0..80);
    let partition = (-60..20_i64, rows).prop_map(|(mut now, rows)| {
        let event = |(key, step, behind, value)| {
            now += step;
            Event { key, time: now - behind, value }
        };
        rows.into_iter().map(event).collect()
    });
    let bound = prop_oneof![Just(0), 0..12_u64];
    (vec(partition, 1..=8), bound, select(&[1, 1, 1, 5][..])).prop_map(
        |(partitions, bound, every)| Feed { partitions, promise: Promise { bound, every } },
    )
}

/// A feed in which every record keeps the watermark's promise.
pub fn punctual_feed() -> impl Strategy<Value = Feed> {
    (0..20_u64).prop_flat_map(|bound| {
        feed(bound as i64)
            .prop_map(move |feed| Feed { promise: Promise { bound, ..feed.promise }, ..feed })
    })
}

/// Tumbling, sliding (with and without gaps) or session windows.
pub fn shape() -> impl Strategy<Value = Shape> {
    let sliding = |(size, slide, offset)| Shape::Sliding { size, slide, offset };
    prop_oneof![
        2 => (1..25_u64, 0..30_u64).prop_map(|(size, offset)| Shape::Tumbling { size, offset }),
        2 => (2..40_u64, 1..10_u64, 0..30_u64).prop_map(sliding),
        1 => (1..12_u64, 1..20_u64, 0..30_u64).prop_map(sliding),
        3 => (1..14_u64).prop_map(|gap| Shape::Sessions { gap }),
    ]
}

/// Milliseconds of allowed lateness, often none.
pub fn lateness() -> impl Strategy<Value = u64> {
    prop_oneof![1 => Just(0), 2 => 1..30_u64]
}
