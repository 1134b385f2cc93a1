//! Files with an embedder's own types.

use std::fs;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use weirline::{
    Checkpoints, Error, Job, Watermarks,
    files::{
        Cause, Csv, FileError, FileSink, FileSource, Gap, Input, JsonLines, JsonMessages, Output,
        Reader, Tolerant, Typed,
    },
    internal::printable,
    millis,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    time: i64,
    shop: String,
    cents: Option<i64>,
}

fn order(time: i64, shop: &str, cents: Option<i64>) -> Order {
    Order { time, shop: shop.into(), cents }
}

fn watermarks() -> Watermarks<Order> {
    Watermarks::ascending(|order: &Order| order.time)
}

#[test]
fn records_survive_being_written_and_read_in_both_formats() {
    let folder = TempDir::new().unwrap();
    let [csv, json] = ["orders.csv", "orders.jsonl"].map(|name| folder.path().join(name));
    let orders =
        Vec::from_iter((0..20_000).map(|n| order(n, " a,\"b\"\nç", (n % 2 == 0).then_some(-n))));
    let job = Job::new();
    job.read([weirline::source::iter(orders.clone())], watermarks())
        .sink(FileSink::new(Output::file(&csv), Csv::default()));
    job.run().unwrap();

    let job = Job::new();
    job.read(FileSource::typed([Input::file(&csv)]), watermarks())
        .sink(FileSink::new(Output::file(&json), JsonLines));
    job.run().unwrap();
    let read: Result<Vec<Order>, _> = Reader::new(Input::file(json), Typed::new()).collect();
    assert!(read.unwrap() == orders);
}

#[test]
fn a_bad_row_fails_the_job_or_becomes_a_record() {
    let input = || Input::reader("orders", &b"time,shop\n1,north\nnoon,south\n"[..]);
    let job = Job::new();
    job.read(FileSource::typed([input()]), watermarks()).for_each(drop);
    let Err(Error::Failed { cause, .. }) = job.run() else { panic!("the job did not fail") };
    let error: &FileError = cause.downcast_ref().unwrap();
    assert!(matches!(error.cause, Cause::Row(_)));
    assert!(error.to_string().starts_with(r#"orders, line 3: field "time": "#), "{error}");

    let rows =
        Vec::from_iter(Reader::new(input(), Tolerant(Typed::<Order>::new())).map(Result::unwrap));
    assert_eq!(rows[0], Ok(order(1, "north", None)));
    assert_eq!(rows[1].as_ref().unwrap_err().row, "noon,south");
}

#[test]
fn a_restart_cuts_off_what_was_written_after_the_checkpoint() {
    let folder = TempDir::new().unwrap();
    let [input, output, state] = ["in", "out", "state"].map(|name| folder.path().join(name));
    fs::write(&input, "time,shop\n1,=north\n").unwrap();
    for _ in 0..2 {
        let job = Job::new().checkpoints(Checkpoints::in_dir(&state).every(millis(1)));
        job.read(FileSource::typed([Input::file(&input)]), watermarks())
            .sink(FileSink::new(Output::file(&output), Csv::default()));
        job.run().unwrap();
        let written = fs::read_to_string(&output).unwrap();
        assert_eq!(written, "time,shop,cents\n1,'=north,\n");
        fs::write(&output, written + "2,half a li").unwrap();
    }
}

#[test]
fn messages_are_decoded_one_at_a_time() {
    let mut messages = JsonMessages::new(Typed::<Order>::new()).unwrap();
    let message = b"{\n  \"time\": 1,\n  \"shop\": \"north\"\n}\n";
    assert_eq!(messages.decode("topic", 7, message).unwrap(), order(1, "north", None));
    assert_eq!(messages.decode("topic", 8, b"{} {}").unwrap_err().line, Some(8));
}

#[test]
fn no_control_character_but_the_line_feed_is_printable() {
    assert_eq!(printable("é\x1b[2J\r\u{9b}\n"), "é\\u001b[2J\\u000d\\u009b\n");
}

#[test]
fn rows_of_a_followed_file_that_are_gone_fail_the_job() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("log");
    fs::write(&path, "time,shop\n1,north\n").unwrap();
    let sources = FileSource::typed([Input::file(&path).follow()]);
    fs::write(&path, "").unwrap();
    let job = Job::new();
    job.read(sources, watermarks()).for_each(drop);
    let Err(Error::Failed { cause, .. }) = job.run() else { panic!("the job did not fail") };
    let error: &FileError = cause.downcast_ref().unwrap();
    assert!(matches!(error.cause, Cause::Gap(Gap::Truncated { line: 1 })), "{error}");
}
