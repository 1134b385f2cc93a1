//! The only module that knows bincode.

use bincode::{
    Decode,
    config::standard,
    de::{
        Decoder, DecoderImpl,
        read::{Reader, SliceReader},
    },
    serde::Compat,
};
use rayon::{ThreadPool, prelude::*};
use serde::{Serialize, de::DeserializeOwned};

use super::skipped;
use crate::BoxError;

/// The entries of a block, which is the unit of parallel work.
const BLOCK: usize = 16_384;

pub(super) type Blocks = Vec<Vec<u8>>;

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>, BoxError> {
    Ok(bincode::serde::encode_to_vec(value, standard())?)
}

/// Decodes all of `bytes`. No length in them can claim more memory than they could fill.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, BoxError> {
    // bincode's limit is a constant, so all of it is used up but the share of these bytes.
    // It counts a number at its full width, and one byte can hold a `u128`.
    const LIMIT: usize = usize::MAX / 2;
    let mut decoder =
        DecoderImpl::new(SliceReader::new(bytes), standard().with_limit::<LIMIT>(), ());
    decoder
        .claim_bytes_read(LIMIT.saturating_sub(bytes.len().saturating_mul(size_of::<u128>())))?;
    let Compat(value) = Compat::decode(&mut decoder)?;
    match decoder.reader().peek_read(1) {
        None => Ok(value),
        Some(_) => Err("bytes are left over".into()),
    }
}

/// As [`encode`], but fails unless the bytes can be read back as `T`. A type's layout is learned from
/// samples, which cannot show every value that is written in another way than it is read.
pub(super) fn encode_checked<T: DeserializeOwned>(
    value: &impl Serialize,
) -> Result<Vec<u8>, BoxError> {
    skipped::refuse_skipped_fields(value)?;
    let bytes = encode(value)?;
    decode::<T>(&bytes)
        .map_err(|error| format!("a value is not read as it is written: {error}"))?;
    Ok(bytes)
}

pub(super) fn encode_blocks<E: Serialize + DeserializeOwned + Send>(
    mut entries: Vec<E>,
    pool: &ThreadPool,
) -> Result<Blocks, BoxError> {
    // Mutable chunks, so that entries need not be `Sync`.
    pool.install(|| {
        entries.par_chunks_mut(BLOCK).map(|block| encode_checked::<Vec<E>>(&block)).collect()
    })
}

pub(super) fn decode_blocks<E: DeserializeOwned + Send>(
    blocks: Blocks,
    pool: &ThreadPool,
) -> Result<Vec<E>, BoxError> {
    let blocks: Result<Vec<Vec<E>>, _> =
        pool.install(|| blocks.into_par_iter().map(|block| decode(&block)).collect());
    Ok(blocks?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_length_is_an_error_and_not_an_allocation() {
        let bytes = encode(&(1_u64 << 60, 7_u8)).unwrap();
        assert!(decode::<String>(&bytes).is_err());
        assert!(decode::<Vec<u64>>(&bytes).is_err());
    }

    #[test]
    fn the_densest_values_are_within_the_limit() {
        let zeros = vec![0_u128; 1000];
        assert_eq!(decode::<Vec<u128>>(&encode(&zeros).unwrap()).unwrap(), zeros);
    }

    #[test]
    fn bytes_left_over_are_an_error() {
        assert!(decode::<u8>(&[1, 2]).is_err());
    }
}
