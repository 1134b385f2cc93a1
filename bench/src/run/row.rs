//! The record that `run` and `profile` make of a row.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{decimal::Decimal, key::Key};

/// What a query needs of one row. As a rule none of it is on the heap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// `i64::MIN` for a bad row.
    pub time: i64,
    pub key: Key,
    /// One for each of the schema's columns.
    pub values: Values,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Missing,
    Number(Decimal),
    Text(CompactString),
}

/// The values of a row's columns. The first needs no allocation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Values {
    first: Value,
    rest: Option<Box<[Value]>>,
}

impl Values {
    /// The place for the value at `index` of `count`.
    #[inline(always)]
    pub fn slot(&mut self, index: usize, count: usize) -> &mut Value {
        match index {
            0 => &mut self.first,
            _ => &mut self.rest.get_or_insert_with(|| (1..count).map(|_| Value::Missing).collect())
                [index - 1],
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&Value> {
        if index == 0 { Some(&self.first) } else { self.rest.as_ref()?.get(index - 1) }
    }
}
