//! One case for each feature, interface and awkward shape of data.

use std::thread;

use weirline::{
    Count, Counted, Firing, Job, Key, Max, Min, Sessions, Sliding, Stream, Sum, Tumbling, Windowed,
    millis, secs, source, window::Windows,
};

use crate::{
    records::{M, Record, SPARSE, Shape, USUAL, job, key, total, value},
    timing::{Case, timed},
};

const LATE: Shape = Shape { late: 26, ..USUAL };
const SORTED: Shape = Shape { disorder: 0, ..USUAL };

pub const ALL: &[Case] = &[
    ("collection", 20 * M, plain),
    ("iterator on a feeder thread", 10 * M, fed),
    ("push handle, a record at a time", 10 * M, pushed),
    ("channel", 5 * M, channel),
    ("results from the iterator", 10 * M, iterated),
    ("results in order", 10 * M, ordered),
    ("map and filter", 20 * M, mapped),
    ("String keys, copied", 10 * M, |n| text_keys(n, false)),
    ("String keys, by reference", 10 * M, |n| text_keys(n, true)),
    ("tuple keys", 20 * M, tuple_keys),
    ("200-byte records", 10 * M, large_records),
    ("1 key", 20 * M, |n| tumbling(Shape { keys: 1, ..USUAL }, n)),
    ("20 million keys", 20 * M, |n| {
        tumbling(Shape { key: |number, _| number, rate: 2000, ..USUAL }, n)
    }),
    ("Zipf keys", 20 * M, |n| tumbling(Shape { keys: M, key: zipf, ..USUAL }, n)),
    ("sequential keys", 20 * M, |n| tumbling(Shape { key: |number, _| number / 8, ..USUAL }, n)),
    ("strided keys", 20 * M, |n| tumbling(Shape { key: |_, random| random << 40, ..USUAL }, n)),
    ("equal times in order", 20 * M, |n| tumbling(SORTED, n)),
    ("a window for each record", 2 * M, |n| {
        counted(Shape { rate: 1, ..USUAL }, Tumbling::of(millis(1)), 1, n)
    }),
    ("10% late", 20 * M, |n| tumbling(LATE, n)),
    ("10% late, allowed lateness", 10 * M, lateness),
    ("min and max, sliding", 20 * M, extremes),
    ("a day sliding by the second", 10 * M, day),
    ("sessions", 10 * M, |n| counted(SPARSE, Sessions::with_gap(secs(1)), 1, n)),
    ("sessions, equal times in order", 10 * M, |n| {
        counted(SORTED, Sessions::with_gap(secs(1)), 1, n)
    }),
    ("count windows", 10 * M, |n| counted(USUAL, Counted::of(100), 1, n)),
    ("early firing", 5 * M, early),
    ("chained stages", 20 * M, chained),
];

/// Each doubling of the rank holds as many records.
fn zipf(_: u64, random: u64) -> u64 {
    random >> (random % 20)
}

fn counts(records: Stream<Record>, windows: impl Windows) -> Stream<Windowed<u64, (u64, u64)>> {
    records.key_by(key).window(windows).aggregate((Count, Sum::of(value)))
}

fn ten_seconds() -> Tumbling {
    Tumbling::of(secs(10))
}

/// Times a job, and checks that its windows and late output hold `expected` records.
fn checked<K: Key, V: Send + 'static>(
    job: Job,
    results: Stream<Windowed<K, (u64, V)>>,
    expected: u64,
) -> f64 {
    timed(|| {
        let (counted, report) = total(job, results, |result| result.value.0);
        assert_eq!(counted + report.late(), expected);
    })
}

fn counted(shape: Shape, windows: impl Windows, overlap: u64, records: u64) -> f64 {
    let job = job();
    let results = counts(shape.read(&job, records), windows);
    checked(job, results, records * overlap)
}

fn tumbling(shape: Shape, records: u64) -> f64 {
    counted(shape, ten_seconds(), 1, records)
}

pub fn plain(records: u64) -> f64 {
    tumbling(USUAL, records)
}

fn fed(records: u64) -> f64 {
    let job = job();
    let stream =
        job.read([0, 1].map(|p| source::iter(USUAL.partition(p, records))), USUAL.watermarks());
    let results = counts(stream, ten_seconds());
    checked(job, results, records)
}

fn pushed(records: u64) -> f64 {
    let job = job();
    let (input, stream) = job.input(USUAL.watermarks());
    thread::spawn(move || {
        USUAL.partition(0, 2 * records).for_each(|record| _ = input.send(record));
        input.end();
    });
    checked(job, counts(stream, ten_seconds()), records)
}

fn channel(records: u64) -> f64 {
    let (job, (sender, receiver)) = (job(), crossbeam_channel::bounded(16_384));
    let stream = job.read(
        [source::channel(receiver).until(|last: &Record| last.time == 0)],
        USUAL.watermarks(),
    );
    let last = Record { key: 0, time: 0, value: 0 };
    thread::spawn(move || {
        USUAL.partition(0, 2 * records).chain([last]).try_for_each(|r| sender.send(r)).is_ok()
    });
    checked(job, counts(stream, ten_seconds()), records)
}

fn iterated(records: u64) -> f64 {
    let job = job();
    let results = counts(SPARSE.read(&job, records), Tumbling::of(secs(1))).results();
    timed(|| {
        let running = job.spawn().expect("the job starts");
        assert_eq!(results.map(|result| result.value.0).sum::<u64>(), records);
        running.join().expect("the job runs");
    })
}

fn ordered(records: u64) -> f64 {
    let job = job();
    let results = counts(SPARSE.read(&job, records), Tumbling::of(secs(1))).ordered();
    checked(job, results, records)
}

fn mapped(records: u64) -> f64 {
    let (job, shape) = (job(), Shape { key: |number, random| random << 2 | number & 3, ..USUAL });
    let kept = shape.read(&job, records).filter(|record| record.key & 3 > 0);
    let results =
        counts(kept.map(|record| Record { key: record.key >> 2, ..record }), ten_seconds());
    checked(job, results, records / 4 * 3)
}

fn text_keys(records: u64, by_reference: bool) -> f64 {
    let job = job();
    let names =
        USUAL.read(&job, records).map(|record| itoa::Buffer::new().format(record.key).to_owned());
    let results = match by_reference {
        true => names.key_by_ref(|name| name).window(ten_seconds()).aggregate((Count, Count)),
        false => names.key_by(String::clone).window(ten_seconds()).aggregate((Count, Count)),
    };
    checked(job, results, records)
}

fn tuple_keys(records: u64) -> f64 {
    let job = job();
    let keyed =
        USUAL.read(&job, records).key_by(|record| (record.key as u32 / 64, record.key as u16 % 64));
    checked(job, keyed.window(ten_seconds()).aggregate((Count, Sum::of(value))), records)
}

fn large_records(records: u64) -> f64 {
    let job = job().pre_aggregate(false);
    let large = USUAL.read(&job, records).map(|record| (record, [record.value; 22]));
    let windows = large.key_by(|large| large.0.key).window(ten_seconds());
    checked(job, windows.aggregate((Count, Sum::of(|large: &(_, [u64; 22])| large.1[21]))), records)
}

fn lateness(records: u64) -> f64 {
    let job = job();
    let windows =
        LATE.read(&job, records).key_by(key).window(ten_seconds()).allowed_lateness(secs(20));
    let results = windows.aggregate((Count, Sum::of(value)));
    timed(|| {
        let added = |result: &Windowed<_, (u64, _)>| {
            if result.firing == Firing::OnTime { result.value.0 } else { 1 }
        };
        assert_eq!(total(job, results, added).0, records);
    })
}

fn extremes(records: u64) -> f64 {
    let job = job();
    let windows = USUAL.read(&job, records).key_by(key).window(Sliding::of(secs(60), secs(2)));
    checked(job, windows.aggregate((Count, (Min::of(value), Max::of(value)))), 30 * records)
}

fn day(records: u64) -> f64 {
    counted(
        Shape { keys: 20, rate: 1, ..USUAL },
        Sliding::of(secs(86_400), secs(1)),
        86_400,
        records,
    )
}

fn early(records: u64) -> f64 {
    let job = job();
    let windows = USUAL.read(&job, records).key_by(key).window(ten_seconds()).fire_early_after(20);
    let on_time =
        windows.aggregate((Count, Sum::of(value))).filter(|result| result.firing == Firing::OnTime);
    checked(job, on_time, records)
}

fn chained(records: u64) -> f64 {
    let job = job();
    let by_second = counts(USUAL.read(&job, records), Tumbling::of(secs(1)));
    let by_minute = by_second.key_by(|result| result.key % 100).window(Tumbling::of(secs(60)));
    checked(
        job,
        by_minute.aggregate((Sum::of(|result: &Windowed<_, (u64, _)>| result.value.0), Count)),
        records,
    )
}
