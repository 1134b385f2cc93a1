//! What a window keeps of one column.

use std::collections::HashSet;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{
    end::{End, first, last},
    measure::{Function, WHOLE},
    sum::{Moments, Sum, midpoint},
};
use crate::{
    read::row::{Cell, NA, Row},
    value::{Value, decimal::Decimal, spelling::Spelling},
};

/// The state of one column. Measures that need the same state, as `min` and `max` do, share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    Sum(Sum),
    Range(Option<(Decimal, Decimal)>),
    Values(Vec<Decimal>),
    Distinct(HashSet<CompactString>),
    Moments(Box<Moments>),
    First(Box<End>),
    Last(Box<End>),
    /// The least and the largest of the rows' own times, which need no column.
    Times(Option<(i64, i64)>),
}

#[inline]
fn widen<T: Copy + Ord>(range: &mut Option<(T, T)>, (low, high): (T, T)) {
    *range = Some(range.map_or((low, high), |(min, max)| (min.min(low), max.max(high))));
}

impl Part {
    /// Whether it grows with its rows.
    pub fn grows(&self) -> bool {
        matches!(self, Self::Values(_) | Self::Distinct(_))
    }

    /// Only sums and ranges are added in line, which keeps the loops over rows short.
    #[inline(always)]
    pub fn add(&mut self, row: &Row, column: usize) {
        match (&mut *self, row.get(column).and_then(Cell::number)) {
            (Self::Sum(sum), Some(number)) => sum.add(number),
            (Self::Range(range), Some(number)) => widen(range, (number, number)),
            (_, number) => self.add_other(row, column, number),
        }
    }

    fn add_other(&mut self, row: &Row, column: usize, number: Option<Decimal>) {
        match (self, number, row.get(column)) {
            (Self::Times(times), ..) => widen(times, (row.time, row.time)),
            (_, _, None | Some(Cell::Missing)) => {}
            (Self::Values(values), Some(number), _) => values.push(number),
            (Self::Moments(moments), Some(number), _) => moments.add(number),
            (Self::Distinct(seen), _, Some(Cell::Text(text))) => _ = seen.insert((**text).clone()),
            (Self::First(state), ..) => state.add(first(column), row, column),
            (Self::Last(state), ..) => state.add(last(column), row, column),
            _ => {}
        }
    }

    #[inline]
    pub fn merge(&mut self, other: Self, column: usize) {
        match (self, other) {
            (Self::Sum(sum), Self::Sum(other)) => sum.merge(&other),
            (Self::Range(range), Self::Range(Some(other))) => widen(range, other),
            (Self::Values(values), Self::Values(other)) => values.extend(other),
            (Self::Distinct(seen), Self::Distinct(other)) => seen.extend(other),
            (Self::Moments(moments), Self::Moments(other)) => moments.merge(*other),
            (Self::First(state), Self::First(other)) => state.merge(first(column), *other),
            (Self::Last(state), Self::Last(other)) => state.merge(last(column), *other),
            (Self::Times(times), Self::Times(Some(other))) => widen(times, other),
            _ => {}
        }
    }

    /// The value of `function`, or the name of what overflows.
    #[inline]
    pub fn value(&mut self, function: Function) -> Result<Value, &'static str> {
        let exact = |number: Decimal| Value::Number(number.into());
        let float = |float: Option<f64>, name| match float {
            Some(float) if float.is_infinite() => Err(name),
            _ => Ok(float.map_or(Value::Missing, Value::Float)),
        };
        Ok(match (function, self) {
            (Function::Sum, Self::Sum(sum)) if sum.overflows() => return Err("sum"),
            (Function::Sum, Self::Sum(sum)) => Value::Number(sum.number()),
            (_, Self::Sum(sum)) => float(sum.mean(), "mean")?,
            (_, Self::Moments(moments)) => float(moments.std_dev(), "standard deviation")?,
            (_, Self::Range(None) | Self::Times(None)) => Value::Missing,
            (Function::Min, Self::Range(Some((min, _)))) => exact(*min),
            (_, Self::Range(Some((_, max)))) => exact(*max),
            (Function::Min | Function::First, Self::Times(Some((min, _)))) => Value::Time(*min),
            (_, Self::Times(Some((_, max)))) => Value::Time(*max),
            (_, Self::First(end)) => end.value(first(0)),
            (_, Self::Last(end)) => end.value(last(0)),
            (_, Self::Distinct(seen)) => {
                let is_number =
                    |text: &CompactString| text == NA || Spelling::of(text, None).is_ok();
                let has_missing = seen.len() > 1 && seen.contains(NA) && seen.iter().all(is_number);
                Value::Count(seen.len() as u64 - u64::from(has_missing))
            }
            (_, Self::Values(values)) if values.is_empty() => Value::Missing,
            (Function::Percentile(share), Self::Values(values)) => {
                let rank = (values.len() as u128 * share as u128).div_ceil(WHOLE as u128) as usize;
                exact(*values.select_nth_unstable(rank.max(1) - 1).1)
            }
            (_, Self::Values(values)) => {
                let middles = [(values.len() - 1) / 2, values.len() / 2];
                let [low, high] = middles.map(|at| *values.select_nth_unstable(at).1);
                Value::Number(midpoint(low, high).into())
            }
        })
    }
}
