//! Reads text through the public API, both at once and in small pieces.

use std::io::{self, Cursor, Read};

use weirline::files::{BadRow, Decode, Field, Input, RawRow, Reader, RowError};

/// A row as Weirline gives it.
#[derive(Debug, PartialEq)]
pub struct Row {
    pub line: u64,
    pub text: String,
    /// The wanted fields, or why the row is bad.
    pub fields: Result<Vec<Value>, String>,
}

/// A [`Field`] that owns its text.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Absent,
    Null,
    Number(String),
    Text(String),
}

/// The rows, and the error that ended them if one did.
pub type Outcome = (Vec<Row>, Option<String>);

/// Keeps the named fields of every row.
#[derive(Clone)]
pub struct Fields {
    pub names: Vec<String>,
    pub is_exact: bool,
}

impl Decode for Fields {
    type Record = Row;

    fn fields(&self) -> &[String] {
        &self.names
    }

    fn exact_json_names(&self) -> bool {
        self.is_exact
    }

    fn decode(&self, row: &RawRow<'_>) -> Result<Row, RowError> {
        let value = |index| match row.field(index) {
            Field::Absent => Value::Absent,
            Field::Null => Value::Null,
            Field::Number(text) => Value::Number(text.into()),
            Field::Text(text) => Value::Text(text.into()),
        };
        let fields = Ok((0..self.names.len()).map(value).collect());
        Ok(Row { line: row.line(), text: row.text().into(), fields })
    }

    fn recover(&self, row: BadRow) -> Option<Row> {
        Some(Row { line: row.line, text: row.row, fields: Err(row.reason) })
    }
}

/// A pipe that first gives a few pieces of one length, and then the rest. Each can end a chunk.
struct Pieces {
    text: Cursor<Vec<u8>>,
    length: u64,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Reads are slow enough to starve the fuzzer, were there one for each byte.
        let is_early = self.text.position() / self.length < 8;
        self.text.by_ref().take(if is_early { self.length } else { u64::MAX }).read(buffer)
    }
}

/// Reads `text` as `describe` says, and asserts that pieces of `piece + 1` bytes give the same.
pub fn read(text: &[u8], piece: u8, fields: &Fields, describe: impl Fn(Input) -> Input) -> Outcome {
    let [whole, in_pieces] = [u64::MAX, u64::from(piece) + 1].map(|length| {
        let input =
            describe(Input::reader("text", Pieces { text: Cursor::new(text.into()), length }));
        let (mut rows, mut failure) = (Vec::new(), None);
        for row in Reader::new(input, fields.clone()) {
            match row {
                Ok(row) => rows.push(row),
                Err(error) => failure = Some(error.to_string()),
            }
        }
        (rows, failure)
    });
    assert_eq!(whole, in_pieces, "the chunks matter");
    whole
}

/// A first line that settles the encoding and the line end, and then `body`. Its length moves
/// `body` across the blocks of 64 bytes that the parsers take at a time.
pub fn under_a_first_line(first: &str, spaces: u8, body: &[u8]) -> Vec<u8> {
    [first.as_bytes(), &b" ".repeat(usize::from(spaces % 64)), b"\n", body].concat()
}
