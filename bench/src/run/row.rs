//! The record that `run` and `profile` make of a row.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::decimal::Decimal;

/// Parts the fields of a key. It sorts below any text, so keys sort field by field.
const SEPARATOR: char = '\0';
/// Comes before a `\u{1}` that stands for a NUL in a field, or a `\u{2}` that stands for itself.
const ESCAPE: char = '\u{1}';

/// What a query needs of one row. As a rule none of it is on the heap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// `i64::MIN` for a bad row.
    pub time: i64,
    pub key: Key,
    /// One for each of the schema's columns.
    pub values: SmallVec<[Value; 1]>,
    pub origin: Origin,
    pub whole: Option<Box<Whole>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// The index of the input.
    pub file: u32,
    pub line: u64,
}

/// Kept only of a row that is bad, or that may have to be written out as late.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whole {
    pub text: String,
    /// What is wrong with a bad row.
    pub fault: Option<String>,
}

impl Row {
    pub fn is_bad(&self) -> bool {
        self.time == i64::MIN
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Missing,
    Number(Decimal),
    Text(CompactString),
}

/// The key fields of a row, as one string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(CompactString);

impl Key {
    /// The key of `count` fields, given the one at `index`. They must come in order.
    #[inline]
    pub fn push(&mut self, index: usize, count: usize, field: CompactString) {
        if count == 1 {
            self.0 = field;
            return;
        }
        self.0.extend((index > 0).then_some(SEPARATOR));
        if field.bytes().all(|byte| byte > ESCAPE as u8) {
            self.0.push_str(&field);
        } else {
            self.0.push_str(&field.replace(ESCAPE, "\u{1}\u{2}").replace(SEPARATOR, "\u{1}\u{1}"));
        }
    }

    /// Hands `visit` each of the key's `count` fields, with its index.
    pub fn each_field(&self, count: usize, mut visit: impl FnMut(usize, &str)) {
        if count == 1 {
            return visit(0, &self.0);
        }
        for (index, field) in self.0.split(SEPARATOR).take(count).enumerate() {
            match field.contains(ESCAPE) {
                false => visit(index, field),
                true => {
                    visit(index, &field.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}"))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(fields: &[String]) -> Key {
        let mut key = Key::default();
        fields.iter().enumerate().for_each(|(at, field)| key.push(at, fields.len(), field.into()));
        key
    }

    proptest! {
        #[test]
        fn keys_sort_as_their_fields_and_give_them_back(
            a in prop::array::uniform2("[\0\u{1}\u{2}a]{0,3}"),
            b in prop::array::uniform2("[\0\u{1}\u{2}a]{0,3}"),
        ) {
            prop_assert_eq!(key(&a).cmp(&key(&b)), a.cmp(&b));
            let mut fields = Vec::new();
            key(&a).each_field(2, |_, field| fields.push(field.to_owned()));
            prop_assert_eq!(fields, a);
        }
    }
}
