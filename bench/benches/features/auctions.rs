//! Nexmark's windowed queries 5, 7, 8 and 11, each checked against plain maps.
//!
//! The events are made before the clock starts, and cut down to the fields that the queries use.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use nexmark::{EventGenerator, config::NexmarkConfig, event::Event};
use weirline::{
    Count, Either, Job, Reduce, Sessions, Sliding, Stream, Tumbling, Watermarks, Windowed, millis,
    secs, source,
};

use crate::{
    records::{job, total},
    timing::{Case, timed},
};

pub const ALL: &[Case] = &[
    ("Nexmark 5, hot items", 2_000_000, hot_items),
    ("Nexmark 7, highest bid", 2_000_000, highest_bid),
    ("Nexmark 8, new sellers", 2_000_000, new_sellers),
    ("Nexmark 11, bidders' sessions", 2_000_000, sessions),
];

#[derive(Clone, Copy)]
struct Bid {
    auction: usize,
    bidder: usize,
    price: usize,
}

#[derive(Clone, Copy)]
enum Kind {
    Person(usize),
    AuctionBy(usize),
    Bid(Bid),
}

fn events(count: u64) -> Vec<(i64, Kind)> {
    let slim = |event: Event| {
        let kind = match &event {
            Event::Person(person) => Kind::Person(person.id),
            Event::Auction(auction) => Kind::AuctionBy(auction.seller),
            Event::Bid(bid) => {
                Kind::Bid(Bid { auction: bid.auction, bidder: bid.bidder, price: bid.price })
            }
        };
        (event.timestamp() as i64, kind)
    };
    let config = NexmarkConfig { base_time: 1_600_000_000_000, ..NexmarkConfig::default() };
    EventGenerator::new(config).take(count as usize).map(slim).collect()
}

fn bid((time, kind): (i64, Kind)) -> Option<(i64, Bid)> {
    if let Kind::Bid(bid) = kind { Some((time, bid)) } else { None }
}

fn read(job: &Job, events: &[(i64, Kind)]) -> Stream<(i64, Kind)> {
    let half = |first| {
        source::collection(events.iter().copied().skip(first).step_by(2).collect::<Vec<_>>())
    };
    job.read([half(0), half(1)], Watermarks::bounded(|event: &(i64, Kind)| event.0, millis(1)))
}

/// A window's end, and two numbers.
type Row = (i64, usize, usize);

/// Small enough that a sum of them does not overflow.
fn digest(row: &Row) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.hash(&mut hasher);
    hasher.finish() >> 32
}

fn checked(job: Job, rows: Stream<Row>, expected: impl Iterator<Item = Row>) -> f64 {
    let expected: u64 = expected.map(|row| digest(&row)).sum();
    assert!(expected > 0);
    timed(|| assert_eq!(total(job, rows, digest).0, expected))
}

/// All the ids that share the highest score.
type Best = (usize, Vec<usize>);

fn keep_best(best: &mut Best, other: Best) {
    if other.0 > best.0 {
        *best = other;
    } else if other.0 == best.0 {
        best.1.extend(other.1);
    }
}

fn winners(best: Windowed<(), Best>) -> impl Iterator<Item = Row> {
    best.value.1.into_iter().map(move |id| (best.window.end, best.value.0, id))
}

/// Of the rows, those with their end's highest score.
fn expected_winners(rows: Vec<Row>) -> impl Iterator<Item = Row> {
    let mut highest = BTreeMap::new();
    for &(end, score, _) in &rows {
        highest.entry(end).and_modify(|best: &mut usize| *best = score.max(*best)).or_insert(score);
    }
    rows.into_iter().filter(move |row| highest[&row.0] == row.1)
}

fn end_of(time: i64, size: i64) -> i64 {
    (time / size + 1) * size
}

/// The auctions with the most bids in the last 10 s, every 2 s.
fn hot_items(count: u64) -> f64 {
    let (job, events) = (job(), events(count));
    let bids = read(&job, &events).flat_map(bid).key_by(|bid| bid.1.auction);
    let counts = bids.window(Sliding::of(secs(10), secs(2))).aggregate(Count);
    let score = |count: &Windowed<usize, u64>| (count.value as usize, vec![count.key]);
    let best =
        counts.key_by(|_| ()).window(Tumbling::of(secs(2))).aggregate(Reduce::of(score, keep_best));

    let mut counts = BTreeMap::new();
    for (time, bid) in events.into_iter().filter_map(bid) {
        (0..5).for_each(|n| {
            *counts.entry((end_of(time, 2000) + 2000 * n, bid.auction)).or_default() += 1
        });
    }
    let rows = counts.into_iter().map(|((end, auction), count)| (end, count, auction));
    checked(job, best.flat_map(winners), expected_winners(rows.collect()))
}

/// The highest bids of each 10 s.
fn highest_bid(count: u64) -> f64 {
    let (job, events) = (job(), events(count));
    let windows = read(&job, &events).flat_map(bid).key_by(|_| ()).window(Tumbling::of(secs(10)));
    let best = windows
        .aggregate(Reduce::of(|(_, bid): &(i64, Bid)| (bid.price, vec![bid.bidder]), keep_best));

    let rows = events
        .into_iter()
        .filter_map(bid)
        .map(|(time, bid)| (end_of(time, 10_000), bid.price, bid.bidder));
    checked(job, best.flat_map(winners), expected_winners(rows.collect()))
}

fn person_or_seller(kind: Kind) -> Option<Either<usize, usize>> {
    match kind {
        Kind::Person(id) => Some(Either::Left(id)),
        Kind::AuctionBy(id) => Some(Either::Right(id)),
        Kind::Bid(_) => None,
    }
}

/// The people who joined and opened an auction within the same 10 s.
fn new_sellers(count: u64) -> f64 {
    let (job, events) = (job(), events(count));
    let both = read(&job, &events)
        .flat_map(|event| person_or_seller(event.1))
        .key_by(|id| id.into_inner());
    let did_both = both
        .window(Tumbling::of(secs(10)))
        .co_group(|joined, sold| !joined.is_empty() && !sold.is_empty());
    let rows =
        did_both.flat_map(|result| result.value.then_some((result.window.end, result.key, 0)));

    let seen = events
        .into_iter()
        .filter_map(|(time, kind)| Some((end_of(time, 10_000), person_or_seller(kind)?)));
    let seen: BTreeSet<_> = seen.collect();
    let joined = seen.iter().filter_map(|&(end, id)| Some((end, id.left()?, 0)));
    checked(job, rows, joined.filter(|&(end, id, _)| seen.contains(&(end, Either::Right(id)))))
}

/// How many bids each bidder made in each session, with a gap of 10 s.
fn sessions(count: u64) -> f64 {
    let (job, events) = (job(), events(count));
    let bids = read(&job, &events).flat_map(bid).key_by(|bid| bid.1.bidder);
    let counts = bids.window(Sessions::with_gap(secs(10))).aggregate(Count);
    let rows = counts.map(|result| (result.window.end, result.key, result.value as usize));

    let mut bids: Vec<_> =
        events.into_iter().filter_map(bid).map(|(time, bid)| (bid.bidder, time)).collect();
    bids.sort_unstable();
    let sessions = bids.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 10_000);
    checked(
        job,
        rows,
        sessions.map(|bids| (bids[bids.len() - 1].1 + 10_000, bids[0].0, bids.len())),
    )
}
