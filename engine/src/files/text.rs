//! From an input's bytes to its text.

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Cause, Input,
    compression::{Bytes, unpack, without_hole},
};

/// The text of `bytes`, as UTF-8 that has yet to be checked.
pub(super) fn decode(bytes: Bytes, input: &Input) -> Result<Bytes, Cause> {
    let bytes = unpack(bytes)?;
    let bytes = if input.follow { without_hole(bytes)? } else { bytes };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(input.encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .bom_override(true)
        .build(bytes);
    Ok(Box::new(text))
}
