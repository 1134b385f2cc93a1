//! JSON objects that arrive one at a time.

use super::project::Projection;
use crate::files::{
    Cause, Decode, FileError, MAX_ROW, RawRow, chunk::recover, layout::FileLayout, row::wanted_by,
};

/// Applies a [`Decode`] to JSON objects that arrive one at a time, as from a message broker.
pub struct JsonMessages<D> {
    decode: D,
    layout: FileLayout,
}

impl<D: Decode> JsonMessages<D> {
    /// Fails if `decode` wants too many fields.
    pub fn new(decode: D) -> Result<Self, Cause> {
        Ok(Self { layout: FileLayout::Json(Projection::new(wanted_by(&decode), None)?), decode })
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
            FileLayout::Csv(_) => Vec::new(),
            FileLayout::Json(projection) => projection.message(text)?,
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
