//! The record that is made of a row.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    time::Civil,
    value::{decimal::Decimal, key::Key},
};

const LINE_BITS: u32 = 44;
/// The top bit of a line marks a row that a filter drops. A [`Row`] has no other room for that.
const FILTERED: u64 = 1 << (LINE_BITS - 1);
const _: () = assert!(size_of::<Row>() <= 64, "rows cross between cores, a cache line at a time");
const _: () = assert!(weirline::limits::MAX_PARTITIONS <= 1 << (u64::BITS - LINE_BITS));

/// What a query needs of one row. With one column, as a rule none of it is on the heap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// [`NO_TIME`](Self::NO_TIME) for a bad row.
    pub(crate) time: i64,
    pub(crate) key: Key,
    pub(crate) origin: Origin,
    /// The value of the schema's first column.
    first: Cell,
    more: Option<Box<More>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct More {
    values: SmallVec<[Cell; 3]>,
    whole: Option<Whole>,
    /// A time that depends on the rows before it. It is settled before the row leaves its source.
    #[serde(skip)]
    open_time: Option<Civil>,
}

/// The index of an input, and a line of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin(u64);

impl Origin {
    #[inline]
    pub fn new(file: usize, line: u64) -> Self {
        Self((file as u64) << LINE_BITS | line.min(FILTERED - 1))
    }

    pub fn filtered(self) -> Self {
        Self(self.0 | FILTERED)
    }

    pub fn file(self) -> usize {
        (self.0 >> LINE_BITS) as usize
    }

    pub fn line(self) -> u64 {
        self.0 % FILTERED
    }
}

/// Kept only of a row that is bad, or that may have to be written out as late.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whole {
    pub text: String,
    /// What is wrong with a bad row.
    pub fault: Option<String>,
}

impl Row {
    pub(crate) const NO_TIME: i64 = i64::MIN;

    pub(crate) fn bad(origin: Origin, text: String, fault: String) -> Self {
        let mut row = Self { time: Self::NO_TIME, origin, ..Self::default() };
        row.keep(Whole { text, fault: Some(fault) });
        row
    }

    pub(crate) fn is_bad(&self) -> bool {
        self.time == Self::NO_TIME
    }

    #[inline]
    pub(crate) fn is_filtered(&self) -> bool {
        self.origin.0 & FILTERED != 0
    }

    pub(crate) fn leave_time_open(&mut self, civil: Civil) {
        self.more.get_or_insert_default().open_time = Some(civil);
    }

    #[inline]
    pub(crate) fn open_time(&self) -> Option<Civil> {
        self.more.as_ref()?.open_time
    }

    pub(crate) fn close_time(&mut self, time: i64) {
        self.time = time;
        self.more.iter_mut().for_each(|more| more.open_time = None);
    }

    /// Gives a column its value. Columns must come in order.
    #[inline(always)]
    pub(crate) fn set(&mut self, column: usize, value: Cell) {
        match column {
            0 => self.first = value,
            _ => self.more.get_or_insert_default().values.push(value),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, column: usize) -> Option<&Cell> {
        if column == 0 { Some(&self.first) } else { self.more.as_ref()?.values.get(column - 1) }
    }

    pub(crate) fn keep(&mut self, whole: Whole) {
        self.more.get_or_insert_default().whole = Some(whole);
    }

    pub(crate) fn whole(&self) -> Option<&Whole> {
        self.more.as_ref()?.whole.as_ref()
    }
}

/// The text that stands for a missing value among numbers, and for itself among texts.
pub const NA: &str = "NA";

/// One field's value.
#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Cell {
    #[default]
    Missing,
    /// The digits and scale of a [`Decimal`].
    Short(i64, i32),
    Long(Box<Decimal>),
    Text(Box<CompactString>),
}

impl Cell {
    #[inline(always)]
    pub fn number(&self) -> Option<Decimal> {
        match *self {
            Self::Short(digits, scale) => Some(Decimal { digits: digits.into(), scale }),
            Self::Long(ref number) => Some(**number),
            Self::Missing | Self::Text(_) => None,
        }
    }
}

impl From<Decimal> for Cell {
    #[inline(always)]
    fn from(number: Decimal) -> Self {
        match i64::try_from(number.digits) {
            Ok(digits) => Self::Short(digits, number.scale),
            Err(_) => Self::Long(Box::new(number)),
        }
    }
}
