//! Writes JSON Lines.

use serde::Serialize;

use crate::{BoxError, files::Encode};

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
