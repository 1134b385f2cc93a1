//! JSON Lines.

mod explain;
mod project;
mod scan;
mod spelling;

pub(super) use explain::{check_start, describe, paths};
pub(super) use project::Projection;
use serde::Serialize;

use super::{Cause, Decode, Encode, FileError, MAX_ROW, RawRow, chunk::recover, layout::Layout};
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
}

impl<D: Decode> JsonMessages<D> {
    /// Fails if `decode` wants too many fields.
    pub fn new(decode: D) -> Result<Self, Cause> {
        Ok(Self { layout: Layout::Json(Projection::new(&decode, None)?), decode })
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

    fn try_decode(&self, file: &str, line: u64, message: &[u8]) -> Result<D::Record, Cause> {
        if message.len() > MAX_ROW {
            return Err(Cause::RowTooLong);
        }
        let text = str::from_utf8(message).map_err(|_| Cause::Encoding)?;
        let spans = match &self.layout {
            #[cfg(feature = "csv")]
            Layout::Csv(_) => Vec::new(),
            Layout::Json(projection) => projection.message(text)?,
        };
        let row = RawRow {
            file,
            line,
            range: 0..text.len(),
            chunk: text,
            spans: &spans,
            layout: &self.layout,
        };
        self.decode.decode(&row).map_err(|error| Cause::Row(row.explain(error)))
    }
}
