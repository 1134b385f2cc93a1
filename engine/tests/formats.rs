//! What is read does not depend on the decoder's type, or on how the text arrives.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
};

use serde::de::DeserializeOwned;
use tempfile::TempDir;
use weirline::{
    Checkpoints, Job, Watermarks,
    files::{
        Cause, Decode, FileError, FileSource, Input, JsonMessages, RawRow, Reader, RowError, Typed,
    },
};

/// A pipe that gives one byte at a time.
struct Slow(&'static [u8]);

impl Read for Slow {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

/// The rows of `text`, which must be the same whether it comes at once or slowly.
fn rows<T>(text: &'static str) -> Result<Vec<T>, String>
where
    T: DeserializeOwned + PartialEq + std::fmt::Debug + Send + 'static,
{
    let inputs = [Input::reader("in", text.as_bytes()), Input::reader("in", Slow(text.as_bytes()))];
    let [at_once, slowly] = inputs.map(|input| {
        let rows = Reader::new(input, Typed::<T>::new());
        rows.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())
    });
    assert_eq!(at_once, slowly);
    at_once
}

#[test]
fn a_tuple_takes_the_first_row_of_the_table_for_its_header() {
    let expected = Ok(vec![("1".to_owned(), "2".to_owned()), ("a".into(), "b;c;d".into())]);
    for text in [
        "x,2024\n1,2\na,b;c;d\n",
        ",y\n1,2\na,b;c;d",
        "Report\n\nx,y\n1,2\na,b;c;d\n",
        "Report,\n,\nx,y\n1,2\na,b;c;d\n",
        "Report, by day\nx\ty\n1\t2\na\tb;c;d\n",
    ] {
        assert_eq!(rows::<(String, String)>(text), expected, "{text}");
    }
    assert_eq!(rows::<(String,)>("id\n7\na;b\nc\n").unwrap().len(), 3);
    assert_eq!(rows::<(u8, u8, u8)>("Sales, by day\na,b,c\n1,2,3\n"), Ok(vec![(1, 2, 3)]));
}

#[test]
fn a_map_keeps_the_rows_above_a_wordy_one() {
    let rows = rows::<BTreeMap<String, String>>("shop,2023,2024\nnorth,1,2\nsouth,none,none\n");
    assert_eq!(Vec::from_iter(rows.unwrap().iter().map(|row| &row["2024"])), ["2", "none"]);
}

#[test]
fn data_is_not_taken_for_a_missing_header() {
    let text = "1711375500,north\n1711375501,south\n";
    assert!(rows::<(i64, String)>(text).unwrap_err().contains("the first row is data"));
    let named = Input::reader("in", text.as_bytes()).columns(["time", "shop"]);
    assert_eq!(Reader::new(named, Typed::<(i64, String)>::new()).flatten().count(), 2);
}

#[test]
fn a_serde_type_is_told_of_nan_and_never_of_other_spellings() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Trade {
        q: Option<f64>,
    }
    let trades = rows::<Trade>("{\"Q\":7}\n{\"q\":2}\n");
    assert_eq!(trades, Ok(vec![Trade { q: None }, Trade { q: Some(2.0) }]));
    assert!(rows::<Trade>("{\"q\":NaN}\n").unwrap_err().contains("NaN at column 6"));
}

/// Gives the text of the field `q`.
struct Quantity([String; 1]);

fn quantity() -> Quantity {
    Quantity(["q".into()])
}

impl Decode for Quantity {
    type Record = String;

    fn fields(&self) -> &[String] {
        &self.0
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<String, RowError> {
        Ok(row.field(0).as_str().into())
    }
}

#[test]
fn messages_keep_to_the_spelling_that_came_first() {
    let read = |texts: [&str; 2]| {
        let mut messages = JsonMessages::new(quantity()).unwrap();
        texts.map(|text| messages.decode("topic", 1, text.as_bytes()))
    };
    assert_eq!(read([r#"{"q":2}"#, r#"{"Q":7}"#]).map(Result::unwrap), ["2", ""]);
    let [first, second] = read([r#"{"Q":7}"#, r#"{"q":2}"#]);
    assert_eq!(first.unwrap(), "7");
    assert!(matches!(second, Err(FileError { cause: Cause::TwoSpellings(_), .. })));
}

#[test]
fn a_restart_remembers_the_exact_name_from_before_its_checkpoint() {
    let folder = TempDir::new().unwrap();
    let [log, state] = ["log", "state"].map(|name| folder.path().join(name));
    let mut text = format!("{0}{{\"q\":2}}\n{0}", "{\"other\":1}\n".repeat(40_000));
    for (more, expected) in [("{\"q\":3}\n", &["2", "3"][..]), ("{\"Q\":7}\n{\"q\":4}\n", &["4"])] {
        text += more;
        fs::write(&log, &text).unwrap();
        let job = Job::new().checkpoints(Checkpoints::in_dir(&state));
        let (sender, values) = std::sync::mpsc::channel();
        let source = FileSource::each([(Input::file(&log).follow(), quantity())]);
        job.read(source, Watermarks::ascending(|_: &String| 0))
            .filter(|value| !value.is_empty())
            .for_each(move |value| sender.send(value).unwrap());
        let running = job.spawn().unwrap();
        assert_eq!(Vec::from_iter(values.iter().take(expected.len())), expected);
        running.stop();
        running.join().unwrap();
    }
}
