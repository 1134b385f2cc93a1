//! Finds the bytes that matter to a parser, 64 at a time.

use wide::u8x16;

/// A bit for each of the first 64 bytes of `text` that `test` marks.
#[inline(always)]
pub(super) fn mask(text: &[u8], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let of_block = |block: &[u8; 64]| {
        let mut mask = 0;
        for lane in 0..4 {
            mask |= (test(u8x16::new(block.as_chunks().0[lane])).move_mask() as u64) << (16 * lane);
        }
        mask
    };
    match text.first_chunk() {
        Some(block) => of_block(block),
        None => of_block(&padded(text)) & ((1 << text.len()) - 1),
    }
}

#[cold]
fn padded(text: &[u8]) -> [u8; 64] {
    let mut block = [0; 64];
    block[..text.len()].copy_from_slice(text);
    block
}

/// Marks the bytes that are `byte`.
#[inline(always)]
pub(super) fn is(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.cmp_eq(u8x16::splat(byte))
}
