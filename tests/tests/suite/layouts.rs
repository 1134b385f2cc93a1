//! State is restored only into what it was saved from, or through a migration.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Debug,
    net::SocketAddr,
    num::NonZero,
    time::{Duration, SystemTime},
};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use tempfile::{TempDir, tempdir};
use weirline::{
    Bookmark, Checkpoints, Count, Durable, Either, Error, Job, Key, Reduce, Report, Site, Stream,
    Sum, Tumbling, Watermarks, millis,
};
use weirline_tests::{
    finish,
    restart::{Ration, ascending, count_tens, on_demand, start},
};

trait Stored: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Stored for T {}

/// Runs a job over no records, so that only its description reaches the checkpoint.
fn run(
    dir: &TempDir,
    partitions: usize,
    describe: impl FnOnce(Stream<i64, Durable>),
) -> Result<Report, Error> {
    let job = Job::new().workers(1).checkpoints(on_demand(dir));
    describe(job.read((0..partitions).map(|_| Ration::unlimited().source([])), ascending()));
    job.run()
}

fn stage<K: Stored + Key, S: Stored, T: Stored>(times: Stream<i64, Durable>) {
    let keyed = times.map(|_| -> T { unreachable!() }).key_by(|_| -> K { unreachable!() });
    let aggregate = Reduce::of(|_: &T| -> S { unreachable!() }, |_: &mut S, _| {});
    keyed.window(Tumbling::of(millis(10))).aggregate(aggregate).named("counts").for_each(drop);
}

#[test]
fn each_change_to_a_job_is_named() {
    let dir = tempdir().unwrap();
    let same = |times| count_tens(times).for_each(drop);
    run(&dir, 1, same).unwrap();
    let differs = |result: Result<Report, Error>, operator: &str, difference: &str| {
        let expected = format!("the checkpoint does not fit `{operator}`: {difference}");
        assert_eq!(result.unwrap_err().to_string(), expected);
    };
    let counts = |size, name: &'static str, version| {
        move |times: Stream<i64, Durable>| {
            let counts = times.key_by(|_| ()).window(Tumbling::of(millis(size))).aggregate(Count);
            counts.named(name).version(version).for_each(drop);
        }
    };
    differs(run(&dir, 1, stage::<u8, u64, i64>), "counts", "`key` was nothing, and is now u8");
    differs(run(&dir, 1, stage::<(), i64, i64>), "counts", "`state` was u64, and is now i64");
    differs(run(&dir, 1, stage::<(), u64, f64>), "counts", "`record` was i64, and is now f64");
    differs(run(&dir, 2, same), "source-0", "it was 1 partitions, and is now 2 partitions");
    differs(run(&dir, 1, counts(10, "other", 0)), "other", "it has no state for it");
    differs(run(&dir, 1, drop), "counts", "the job has no such operator");
    let versions = "it was version 0, and is now 1, with no migration between them";
    differs(run(&dir, 1, counts(10, "counts", 1)), "counts", versions);
    let error = run(&dir, 1, counts(20, "counts", 0)).unwrap_err().to_string();
    assert!(error.contains("10 ms") && error.contains("20 ms"), "{error}");
    run(&dir, 1, |times| same(times.filter(|_| true))).unwrap();
}

/// Why a bookmark of `old` cannot be read as an `N`.
fn difference<N: Stored + Debug>(old: impl Stored) -> String {
    Bookmark::of(&old).unwrap().read::<N>().unwrap_err().to_string()
}

macro_rules! stored {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

/// Takes no string that could be guessed.
#[derive(Clone, Debug, PartialEq, Serialize)]
struct Sku(String);

impl<'de> Deserialize<'de> for Sku {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = Some(String::deserialize(from)?).filter(|text| text.starts_with("sku-"));
        text.map(Self).ok_or(serde::de::Error::custom("not a SKU"))
    }
}

stored! {
    struct Order<N> { sku: Sku, lines: Vec<Option<Line<N>>> }
    enum Line<N> { Gift, Item { cents: N }, Bundle(Vec<Line<N>>) }
    enum Tree { Fork(Box<Tree>, Box<Tree>), Leaf(u8) }
    struct Span { from: i64, to: i64 }
    struct Swapped { to: i64, from: i64 }
    struct Renamed { from: Millis, to: Millis }
    struct Millis(i64);
    enum Light { Red, Green }
    enum Reversed { Green, Red }
    struct Flattened { #[serde(flatten)] span: Span }
    #[serde(untagged)] enum Untagged { Number(u8), Text(String) }
    #[serde(tag = "type")] enum Tagged { Span(Span) }
    struct Sparse { #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8>, n: u8 }
}

#[test]
fn differences_are_found_at_any_depth_and_past_values_that_validate() {
    let order = Order::<u32> { sku: Sku("sku-1".into()), lines: Vec::new() };
    assert_eq!(
        difference::<Order<i32>>(order),
        "`bookmark.lines[]?::Item.cents` was u32, and is now i32"
    );
    assert_eq!(
        difference::<Swapped>(Span { from: 1, to: 2 }),
        "`bookmark` was a struct of (from, to), and is now a struct of (to, from)"
    );
    assert_eq!(
        difference::<Reversed>(Light::Red),
        "`bookmark` was an enum of (Red, Green), and is now an enum of (Green, Red)"
    );
    assert_eq!(
        difference::<(jiff::Timestamp, uuid::Uuid, i8)>((
            jiff::Timestamp::MAX,
            uuid::Uuid::max(),
            1_u8
        )),
        "`bookmark.2` was u8, and is now i8"
    );
    assert_eq!(
        difference::<BTreeMap<u8, Either<u8, Either<u8, bool>>>>(BTreeMap::<
            u8,
            Either<u8, Either<u8, u8>>,
        >::new()),
        "`bookmark[value]::Right::Right` was u8, and is now bool"
    );
}

#[test]
fn the_names_of_types_do_not_matter() {
    let read = Bookmark::of(&Span { from: 1, to: 2 }).unwrap().read::<Renamed>();
    assert_eq!(read.unwrap(), Renamed { from: Millis(1), to: Millis(2) });
    let read = Bookmark::of(&String::from("a")).unwrap().read::<CompactString>();
    assert_eq!(read.unwrap(), "a");
}

#[test]
fn common_types_are_accepted_even_with_more_after_them() {
    fn accepted(value: impl Stored + PartialEq + Debug) {
        let pair = (value, 7_u8);
        assert_eq!(Some(&pair), Bookmark::of(&pair).unwrap().read().ok().as_ref());
    }
    let date = jiff::civil::date(2024, 2, 29);
    accepted((CompactString::new("a"), uuid::Uuid::max(), NonZero::new(3_u32).unwrap(), 'é'));
    accepted((jiff::Timestamp::MAX, date, date.at(1, 2, 3, 4), jiff::SignedDuration::MAX));
    accepted("2024-02-29T01:02:03+01:00[+01:00]".parse::<jiff::ZonedDateTime>().unwrap());
    accepted((Duration::MAX, SystemTime::UNIX_EPOCH, 1..5, Ok::<u8, String>(1), [1.5; 32]));
    accepted("127.0.0.1:1".parse::<SocketAddr>().unwrap());
    accepted(HashMap::from([(date, vec![Line::Bundle(vec![Line::Item { cents: 1_u128 }])])]));
    accepted(Tree::Fork(Box::new(Tree::Leaf(1)), Box::new(Tree::Leaf(2))));
}

#[test]
fn types_that_could_not_be_read_back_are_refused_at_the_start() {
    let dir = tempdir().unwrap();
    let error = run(&dir, 1, stage::<(), u64, Vec<serde_json::Value>>).unwrap_err().to_string();
    let expected =
        "the state of `counts` cannot be kept in a checkpoint: `record[]` can be read only";
    assert!(error.starts_with(expected), "{error}");

    fn refused<T: Stored>(words: &str) {
        let error = Bookmark::of(&None::<T>).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    refused::<Flattened>("describes itself");
    refused::<Untagged>("describes itself");
    refused::<Tagged>("describes itself");
    refused::<Sparse>("skip_serializing_if");
    refused::<(Sku, u8)>("`bookmark?.1` is hidden");
}

/// Leaves a checkpoint of version 0, with sums of `u32` open under the keys 1 and 2.
fn version_0() -> TempDir {
    let (dir, ration) = (tempdir().unwrap(), Ration::default());
    let job = Job::new().workers(2).checkpoints(on_demand(&dir));
    let records = ration.source([(1_u8, 5_i64), (2, 6), (1, 7), (2, 8)]);
    let keyed = job.read([records], Watermarks::ascending(|r: &(u8, i64)| r.1)).key_by(|r| r.0);
    let sums =
        keyed.window(Tumbling::of(millis(10))).aggregate(Sum::of(|r: &(u8, i64)| r.1 as u32));
    sums.named("sums").for_each(drop);
    start(job, &ration, 3).checkpoint().unwrap();
    dir
}

type Named = (String, i64);

fn version_1(checkpoints: Checkpoints) -> (Job<Durable>, weirline::sink::Collected<(String, f64)>) {
    let job = Job::new().workers(3).checkpoints(checkpoints);
    let records = [(1, 5), (2, 6), (1, 7), (2, 8)].map(rename);
    let source = Ration::unlimited().source(records);
    let keyed = job.read([source], Watermarks::ascending(|r: &Named| r.1)).key_by(|r| r.0.clone());
    let sums = keyed.window(Tumbling::of(millis(10))).aggregate(Sum::of(|r: &Named| r.1 as f64));
    let sums = sums.named("sums").version(1).map(|sum| (sum.key, sum.value)).collect();
    (job, sums)
}

fn shop(number: u8) -> String {
    format!("shop-{number}")
}

fn rename((number, time): (u8, i64)) -> Named {
    (shop(number), time)
}

#[test]
fn a_migration_converts_keys_and_states_once() {
    let dir = version_0();
    let checkpoints = on_demand(&dir).migrate("sums", 0, shop, |sum: u32| f64::from(sum), rename);
    let (job, sums) = version_1(checkpoints.clone());
    finish(job);
    assert_eq!(BTreeMap::from_iter(sums.take()), [(shop(1), 12.0), (shop(2), 14.0)].into());
    assert_eq!(finish(version_1(checkpoints).0).restored.unwrap().checkpoint, 2);
}

#[test]
fn a_migration_that_does_not_fit_is_refused() {
    let dir = version_0();
    let error = |checkpoints| version_1(checkpoints).0.run().unwrap_err();
    let refused = |checkpoints, words: &str| {
        let error = error(checkpoints).to_string();
        assert!(error.contains(&format!("the migration from version 0: {words}")), "{error}");
    };
    let (base, sum) = (|| on_demand(&dir), |sum: u32| f64::from(sum));
    refused(base().migrate("sums", 0, shop, |sum: i32| f64::from(sum), rename), "`state` was u32");
    refused(base().migrate("sums", 0, shop, |sum: u32| sum, rename), "it does not give");
    refused(base().migrate("sums", 0, |_: u8| shop(0), sum, rename), "it makes one key of two");
    let failing = |_: u8| -> String { weirline::fail("no such shop") };
    let error = error(base().migrate("sums", 0, failing, sum, rename));
    assert!(
        matches!(&error, Error::Failed { origin, .. } if origin.site == Site::State),
        "{error}"
    );
}

fn is_usual(port: &u8) -> bool {
    *port == 80
}

/// Without its port, the bytes of `Route { port: 80, hops: vec![0] }` read as port 1 and no hops.
#[derive(Clone, Serialize, Deserialize)]
struct Route {
    #[serde(skip_serializing_if = "is_usual")]
    port: u8,
    hops: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Address(u8, #[serde(skip_serializing_if = "is_usual")] u8);

#[test]
fn a_value_that_could_not_be_read_back_is_never_stored() {
    fn refused<S: Stored>(state: fn(u8) -> S, words: &str) {
        assert!(Bookmark::of(&state(80)).unwrap_err().to_string().contains(words));
        let (dir, ration) = (tempdir().unwrap(), Ration::default());
        let job = |ration: &Ration| {
            let job = Job::new().checkpoints(on_demand(&dir));
            let ports = job.read([ration.source([1_u8, 80, 2])], Watermarks::at_end(|_| 0));
            let windows = ports.key_by(|&port| port).window(Tumbling::of(millis(10)));
            let first = Reduce::of(move |&port: &u8| state(port), |_: &mut S, _| {});
            windows.aggregate(first).for_each(drop);
            job
        };
        let running = start(job(&ration), &ration, 1);
        running.checkpoint().unwrap();
        ration.feed(&running, 1);
        let error = running.checkpoint().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        drop(running);
        assert_eq!(finish(job(&Ration::unlimited())).restored.unwrap().checkpoint, 1);
    }
    refused(|port| Route { port, hops: vec![0] }, "leaves out the field `port`");
    refused(|port| Address(0, port), "is not read as it is written");
}
