//! Times Weirline's CSV splitter against the csv crate, and its JSON scanner against serde_json.
//!
//! `cargo bench --bench parsers` reads three fields of each row of a generated file, in two ways:
//! alone, on one thread, and as a job that counts and sums by key and minute. Every run checks its
//! answer against the orders that the file was made from.

mod library;
mod orders;

use std::{collections::BTreeMap, path::Path, time::Instant};

use compact_str::CompactString;
use weirline::{
    BoxError, Count, Job, Source, Sum, Tumbling, Watermarks,
    files::{Decode, FileSource, Format, Input, RawRow, Reader, RowError},
    minutes,
};

use crate::{
    library::LibrarySource,
    orders::{Order, ROWS, Width, number, orders, write_file},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REPEATS: usize = 9;

/// Makes orders of the rows that Weirline's own parsers find.
struct OrderDecoder([String; 3]);

impl OrderDecoder {
    fn new() -> Self {
        Self(["time", "shop", "cents"].map(String::from))
    }
}

impl Decode for OrderDecoder {
    type Record = Order;

    fn fields(&self) -> &[String] {
        &self.0
    }

    #[inline(always)]
    fn decode(&self, row: &RawRow<'_>) -> Result<Order, RowError> {
        let order = || {
            Some(Order {
                time: number(row.plain(0)?.as_bytes())?,
                shop: row.plain(1)?.into(),
                cents: number(row.plain(2)?.as_bytes())?,
            })
        };
        order().ok_or_else(|| RowError::Bad("not an order".into()))
    }
}

/// The count and the sum of cents, by shop and start of the minute.
type Totals = BTreeMap<(CompactString, i64), (u64, i64)>;

fn expected_totals() -> Totals {
    let mut totals = Totals::new();
    for Order { time, shop, cents } in orders() {
        let total = totals.entry((shop, time - time % 60_000)).or_default();
        *total = (total.0 + 1, total.1 + cents);
    }
    totals
}

fn run_job(source: impl Source<Record = Order>) -> Result<Totals, BoxError> {
    let job = Job::new();
    let results = job
        .read([source], Watermarks::ascending(|order: &Order| order.time))
        .key_by_ref(|order| &order.shop)
        .window(Tumbling::of(minutes(1)))
        .aggregate((Count, Sum::of(|order: &Order| order.cents)))
        .collect();
    job.run()?;
    Ok(results.take().into_iter().map(|it| ((it.key, it.window.start), it.value)).collect())
}

/// Runs the two in turn, and returns each one's median speed in millions of rows a second.
fn race<A: PartialEq>(
    expected: &A,
    own: impl Fn() -> Result<A, BoxError>,
    library: impl Fn() -> Result<A, BoxError>,
) -> Result<[f64; 2], BoxError> {
    let contenders: [&dyn Fn() -> Result<A, BoxError>; 2] = [&own, &library];
    let mut speeds = [Vec::new(), Vec::new()];
    for _ in 0..REPEATS {
        for (run, speeds) in contenders.iter().zip(&mut speeds) {
            let start = Instant::now();
            let answer = run()?;
            speeds.push(ROWS as f64 / start.elapsed().as_secs_f64() / 1e6);
            assert!(answer == *expected, "wrong answer");
        }
    }
    Ok(speeds.map(|mut speeds| {
        speeds.sort_by(f64::total_cmp);
        speeds[REPEATS / 2]
    }))
}

fn race_alone(path: &Path, format: Format) -> Result<[f64; 2], BoxError> {
    let own = || {
        let mut orders = Reader::new(Input::file(path), OrderDecoder::new());
        orders.try_fold(0, |sum, order| Ok(order?.add_to_checksum(sum)))
    };
    let library = || {
        let mut sum = 0;
        for index in 0..library::chunks_in(path)? {
            let orders = library::read_chunk(path, format, index)?;
            sum = orders.into_iter().fold(sum, |sum, order| order.add_to_checksum(sum));
        }
        Ok(sum)
    };
    race(&orders().fold(0, |sum, order| order.add_to_checksum(sum)), own, library)
}

fn race_jobs(path: &Path, format: Format) -> Result<[f64; 2], BoxError> {
    let own = || run_job(FileSource::each([(Input::file(path), OrderDecoder::new())]).remove(0));
    let library = || run_job(LibrarySource::new(path, format)?);
    race(&expected_totals(), own, library)
}

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("orders");
    println!("| library | fields | bytes a row | run | own, M rows/s | library, M rows/s | gain |");
    println!("| --- | ---: | ---: | --- | ---: | ---: | ---: |");
    for (format, name) in [(Format::Csv, "csv"), (Format::JsonLines, "serde_json")] {
        for (width, fields) in [(Width::Narrow, 3), (Width::Wide, 10)] {
            write_file(&path, format, width)?;
            let bytes = path.metadata()?.len() / ROWS;
            let runs = [("alone", race_alone(&path, format)?), ("job", race_jobs(&path, format)?)];
            for (run, [own, library]) in runs {
                let gain = 100.0 * (own / library - 1.0);
                println!(
                    "| {name} | {fields} | {bytes} | {run} | {own:.1} | {library:.1} | {gain:+.0}% |"
                );
            }
        }
    }
    Ok(())
}
