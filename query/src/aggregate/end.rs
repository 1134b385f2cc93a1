//! The first or the last value of a column, passing over those that are missing.

use serde::{Deserialize, Serialize};
use weirline::aggregate::{Aggregate, First, Last};

use crate::{
    read::row::{Cell, NA, Origin, Row},
    value::Value,
};

/// A value, after the time and the origin of its row. Rows of one time count in the order of their
/// files and lines.
pub type Timed = ((i64, Origin), Cell);

fn when(row: &Row) -> (i64, Origin) {
    (row.time, row.origin)
}

pub fn first(column: usize) -> impl Aggregate<Row, State = Timed> {
    First::of(when, move |row: &Row| row.get(column).cloned().unwrap_or_default())
}

pub fn last(column: usize) -> impl Aggregate<Row, State = Timed> {
    Last::of(when, move |row: &Row| row.get(column).cloned().unwrap_or_default())
}

/// The state of [`first`] or [`last`]. Each method is told which of the two it serves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct End {
    value: Option<Timed>,
    /// The first or last row that holds `NA`. It is a value like any other unless `value` is a
    /// number, among which `NA` means missing.
    na: Option<Timed>,
}

fn merge(by: &impl Aggregate<Row, State = Timed>, state: &mut Option<Timed>, other: Option<Timed>) {
    match (&mut *state, other) {
        (Some(state), Some(other)) => by.merge(state, other),
        (None, other) => *state = other,
        (_, None) => {}
    }
}

impl End {
    pub fn add(&mut self, by: impl Aggregate<Row, State = Timed>, row: &Row, column: usize) {
        let is_na = matches!(row.get(column), Some(Cell::Text(text)) if **text == NA);
        match if is_na { &mut self.na } else { &mut self.value } {
            Some(state) => by.add(state, row),
            empty => *empty = Some(by.create(row)),
        }
    }

    pub fn merge(&mut self, by: impl Aggregate<Row, State = Timed>, other: Self) {
        merge(&by, &mut self.value, other.value);
        merge(&by, &mut self.na, other.na);
    }

    pub fn value(&self, by: impl Aggregate<Row, State = Timed>) -> Value {
        if let Some(number) = self.value.as_ref().and_then(|(_, cell)| cell.number()) {
            return Value::Number(number.into());
        }
        let mut end = self.value.clone();
        merge(&by, &mut end, self.na.clone());
        match end {
            Some((_, Cell::Text(text))) => Value::Text(text.as_str().into()),
            _ => Value::Missing,
        }
    }
}
