//! Keeps the two halves of a line that a rotation has cut from becoming rows.

use crate::files::{Decode, RawRow, RowError, chunk::TextChunk, rows::RowEndSearch};

/// Whether the last chunk of a file is a row that may lack its end. Without a line end, only a JSON
/// object shows that it is whole.
pub(super) fn is_half_line(chunk: &TextChunk) -> bool {
    let text = chunk.text.trim_ascii();
    let has_line_end =
        chunk.layout.last_row_end(&chunk.text, &mut RowEndSearch::default()).is_some();
    let is_object = || text.starts_with(b"{") && text.ends_with(b"}") && is_row(chunk, text);
    !(text.is_empty() || has_line_end || is_object())
}

/// The length of the line that starts a file's first chunk, unless that is surely not the rest of
/// `half`, in which the file before it ends.
pub(super) fn other_half(chunk: &TextChunk, half: &[u8]) -> Option<usize> {
    let has_header = chunk.extent.start > 0;
    if half.is_empty() || has_header {
        return None;
    }
    let end = memchr::memchr(chunk.layout.newline(), &chunk.text);
    let line = &chunk.text[..end.map_or(chunk.text.len(), |at| at + 1)];
    let is_whole = is_row(chunk, line) && !is_row(chunk, &[half, line].concat());
    (!is_whole).then_some(line.len())
}

/// Takes the [`other_half`] off a chunk. The two are never joined, since bytes may be lost between.
pub(super) fn drop_other_half(chunk: &mut TextChunk, half: &[u8]) {
    if let Some(length) = other_half(chunk, half) {
        chunk.text.drain(..length);
        chunk.extent.start += length as u64;
        chunk.first_line += 1;
    }
}

/// Whether `text` is well-formed in the layout of `chunk`.
fn is_row(chunk: &TextChunk, text: &[u8]) -> bool {
    let (file, layout) = (chunk.file.clone(), chunk.layout.clone());
    let parsed = TextChunk { file, layout, text: text.into(), ..*chunk }.parse(&AnyRow, 1);
    parsed.failure.is_none() && parsed.records.len() == 1
}

struct AnyRow;

impl Decode for AnyRow {
    type Record = ();

    fn fields(&self) -> &[String] {
        &[]
    }

    fn decode(&self, _: &RawRow<'_>) -> Result<(), RowError> {
        Ok(())
    }
}
