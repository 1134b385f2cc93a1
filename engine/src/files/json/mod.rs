//! JSON Lines.

mod project;

pub(super) use project::Projection;
use serde::Serialize;
use serde_json::Value;

use super::{
    Cause, Decode, Encode, FileError, MAX_ROW, RawRow, chunk::recover, layout::Layout, row::Span,
};
use crate::BoxError;

/// Encodes serde records as one JSON value a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct JsonLines;

impl<T: Serialize> Encode<T> for JsonLines {
    fn encode(&mut self, records: &[T], _: bool, out: &mut Vec<u8>) -> Result<(), BoxError> {
        for record in records {
            serde_json::to_writer(&mut *out, record)?;
            out.push(b'\n');
        }
        Ok(())
    }
}

/// Applies a [`Decode`] to JSON objects that arrive one at a time, as from a message broker.
pub struct JsonMessages<D> {
    decode: D,
    layout: Layout,
    spans: Vec<Span>,
}

impl<D: Decode> JsonMessages<D> {
    /// Fails if `decode` wants too many fields.
    pub fn new(decode: D) -> Result<Self, Cause> {
        let layout = Layout::Json(Projection::new(decode.fields(), None)?);
        Ok(Self { spans: vec![Span::default(); decode.fields().len()], decode, layout })
    }

    /// Decodes one message. `file` and `line` say where it came from.
    pub fn decode(
        &mut self,
        file: &str,
        line: u64,
        message: &[u8],
    ) -> Result<D::Record, FileError> {
        self.try_decode(file, line, message).or_else(|cause| {
            recover(&self.decode, file, line, &String::from_utf8_lossy(message), cause)
        })
    }

    fn try_decode(&mut self, file: &str, line: u64, message: &[u8]) -> Result<D::Record, Cause> {
        if message.len() > MAX_ROW {
            return Err(Cause::RowTooLong);
        }
        let text = str::from_utf8(message).map_err(|_| Cause::Encoding)?;
        #[cfg_attr(not(feature = "csv"), allow(irrefutable_let_patterns))]
        if let Layout::Json(projection) = &self.layout {
            projection.row(text, 0, &mut self.spans).ok_or_else(|| project::explain(text))?;
        }
        let row = RawRow {
            file,
            line,
            range: 0..text.len(),
            chunk: text,
            spans: &self.spans,
            layout: &self.layout,
        };
        self.decode.decode(&row).map_err(Cause::Row)
    }
}

/// serde_json's message without its line number, which within a row is always 1.
pub(super) fn describe(error: serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// The path of every value in an object that is not itself an object.
pub(super) fn paths(object: &str) -> Vec<String> {
    fn collect(value: &Value, path: String, paths: &mut Vec<String>) {
        let Value::Object(members) = value else { return paths.push(path) };
        for (name, value) in members {
            collect(
                value,
                if path.is_empty() { name.clone() } else { format!("{path}.{name}") },
                paths,
            );
        }
    }
    let mut paths = Vec::new();
    serde_json::from_str(object).iter().for_each(|value| collect(value, String::new(), &mut paths));
    paths
}
