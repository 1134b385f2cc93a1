//! The key fields of a row, as one value that is quick to hash, compare and copy.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    num::NonZeroU64,
};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Parts the fields. It sorts below any text, so keys sort field by field.
const SEPARATOR: u8 = 0;
/// A [`SEPARATOR`] or `ESCAPE` byte within a field is written as `ESCAPE`, then that byte plus one.
const ESCAPE: u8 = 1;
const SHORT: usize = 23;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    /// Big-endian and padded with zeros. The last byte is one more than the length.
    Short(u64, u64, NonZeroU64),
    Long(Box<[u8]>),
}

/// The eight bytes from `at`, with zeros for those past the end. Loads overlap instead of looping.
#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    let (rest, length) = (bytes.get(at..).unwrap_or_default(), bytes.len().saturating_sub(at));
    let byte = |at: usize| u64::from(rest[at]) << (56 - 8 * at);
    if let Some(&whole) = rest.first_chunk() {
        u64::from_be_bytes(whole)
    } else if length == 0 {
        0
    } else if let Some(&last) = bytes.last_chunk() {
        u64::from_be_bytes(last) << (64 - 8 * length)
    } else if let (Some(&first), Some(&last)) = (rest.first_chunk(), rest.last_chunk()) {
        u64::from(u32::from_be_bytes(first)) << 32
            | u64::from(u32::from_be_bytes(last)) << (64 - 8 * length)
    } else {
        byte(0) | byte(length / 2) | byte(length - 1)
    }
}

impl Key {
    #[inline(always)]
    fn words(bytes: &[u8]) -> Option<(u64, u64, NonZeroU64)> {
        let last = (bytes.len() <= SHORT).then(|| word(bytes, 16) | (bytes.len() as u64 + 1))?;
        Some((word(bytes, 0), word(bytes, 8), NonZeroU64::new(last)?))
    }

    /// The quick way to the key of a single field.
    #[inline(always)]
    pub fn short_ascii(field: &str) -> Option<Self> {
        let (a, b, c) = Self::words(field.as_bytes())?;
        ((a | b | c.get()) & 0x8080_8080_8080_8080 == 0).then_some(Self::Short(a, b, c))
    }

    fn with_bytes<R>(&self, read: impl FnOnce(&[u8]) -> R) -> R {
        match *self {
            Self::Short(a, b, c) => read(
                &[a, b, c.get()].map(u64::to_be_bytes).as_flattened()
                    [..usize::from(c.get() as u8 - 1)],
            ),
            Self::Long(ref bytes) => read(bytes),
        }
    }

    /// Hands `visit` each of the key's `count` fields, with its index.
    pub fn each_field(&self, count: usize, mut visit: impl FnMut(usize, &str)) {
        self.with_bytes(|bytes| {
            let text = String::from_utf8_lossy(bytes);
            if count == 1 {
                return visit(0, &text);
            }
            for (index, field) in text.split(char::from(SEPARATOR)).take(count).enumerate() {
                match field.as_bytes().contains(&ESCAPE) {
                    false => visit(index, field),
                    true => visit(
                        index,
                        &field.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}"),
                    ),
                }
            }
        });
    }
}

impl Default for Key {
    #[inline(always)]
    fn default() -> Self {
        Self::Short(0, 0, NonZeroU64::MIN)
    }
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Short(a, b, c) => (a, b, c).hash(state),
            Self::Long(bytes) => state.write(bytes),
        }
    }
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Short(a, b, c), Self::Short(x, y, z)) => (a, b, c).cmp(&(x, y, z)),
            _ => self.with_bytes(|own| other.with_bytes(|other| own.cmp(other))),
        }
    }
}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Makes a key of any number of fields.
pub struct KeyBuilder {
    bytes: SmallVec<[u8; 64]>,
    count: usize,
}

impl KeyBuilder {
    pub fn new(count: usize) -> Self {
        Self { bytes: SmallVec::new(), count }
    }

    #[inline]
    pub fn push(&mut self, field: &str) {
        if self.count == 1 || field.bytes().all(|byte| byte > ESCAPE) {
            self.bytes.extend_from_slice(field.as_bytes());
        } else {
            self.bytes
                .extend(field.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}").bytes());
        }
        self.bytes.push(SEPARATOR);
    }

    #[inline]
    pub fn finish(&self) -> Key {
        let bytes = self.bytes.split_last().map_or(&[][..], |(_, bytes)| bytes);
        Key::words(bytes).map_or_else(|| Key::Long(bytes.into()), |(a, b, c)| Key::Short(a, b, c))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(fields: &[String]) -> Key {
        let mut key = KeyBuilder::new(fields.len());
        fields.iter().for_each(|field| key.push(field));
        key.finish()
    }

    proptest! {
        #[test]
        fn keys_sort_as_their_fields_and_give_them_back(
            a in prop::array::uniform2("a{0,22}[\0\u{1}\u{2}aé]{0,4}"),
            b in prop::array::uniform2("a{0,22}[\0\u{1}\u{2}aé]{0,4}"),
            count in 0..=2usize,
        ) {
            let (a, b) = (&a[..count], &b[..count]);
            prop_assert_eq!(key(a).cmp(&key(b)), a.cmp(b));
            let mut fields = Vec::new();
            key(a).each_field(count, |_, field| fields.push(field.to_owned()));
            prop_assert_eq!(fields, a);
        }

        #[test]
        fn the_quick_way_gives_the_same_key(field in "[\0a-z]{0,26}é?") {
            let expected = (field.is_ascii() && field.len() <= SHORT).then(|| key(std::slice::from_ref(&field)));
            prop_assert_eq!(Key::short_ascii(&field), expected);
        }
    }
}
