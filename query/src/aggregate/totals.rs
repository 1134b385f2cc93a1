//! Computes all the measures of a query as one aggregate.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weirline::aggregate::Aggregate;

use super::{
    measure::{Function, Measure},
    part::Part,
    sum::Sum,
};
use crate::{
    read::{
        Reading,
        row::{Cell, Row},
        schema::{Column, Kind},
    },
    value::{Value, Values},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub count: u64,
    pub parts: SmallVec<[Part; 1]>,
}

/// Computes measures.
#[derive(Clone)]
pub struct Totals {
    /// What a row must hold.
    pub columns: Vec<Column>,
    /// Each part's column, and the part as it is with no values.
    parts: Vec<(usize, Part)>,
    /// Each measure's function and part.
    measures: Vec<Option<(Function, usize)>>,
}

/// The index of the item that `is_same` as `new`, which is added if there is none.
fn intern<T>(items: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|item| is_same(item, &new)).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    })
}

impl Totals {
    pub fn new(measures: &[Measure], reading: &Reading) -> Self {
        let (mut columns, mut parts) = (Vec::new(), Vec::new());
        let mut plan = |(function, field): (Function, String)| {
            let is_time = reading.is_time(&field) && !reading.is_of_first_release;
            let (kind, part) = match function {
                Function::Min | Function::Max | Function::First | Function::Last if is_time => {
                    (None, Part::Times(None))
                }
                Function::Sum | Function::Mean => {
                    (Some(Kind::Number), Part::Sum(Default::default()))
                }
                Function::Min | Function::Max => (Some(Kind::Number), Part::Range(None)),
                Function::Median | Function::Percentile(_) => {
                    (Some(Kind::Number), Part::Values(Vec::new()))
                }
                Function::StdDev => (Some(Kind::Number), Part::Moments(Box::default())),
                Function::Distinct => (Some(Kind::Text), Part::Distinct(Default::default())),
                Function::First => (Some(Kind::Any), Part::First(Box::default())),
                Function::Last => (Some(Kind::Any), Part::Last(Box::default())),
            };
            let column =
                kind.map_or(0, |kind| intern(&mut columns, Column { field, kind }, Column::eq));
            let shape = |(column, part): &(usize, Part)| (*column, std::mem::discriminant(part));
            (function, intern(&mut parts, (column, part), |a, b| shape(a) == shape(b)))
        };
        let measures = measures.iter().map(|measure| measure.of.clone().map(&mut plan)).collect();
        Self { columns, parts, measures }
    }

    /// Whether a window's state grows with its rows.
    pub fn grows(&self) -> bool {
        self.parts.iter().any(|(_, part)| part.grows())
    }

    /// The state of a window with no rows.
    #[inline]
    pub fn empty(&self) -> State {
        State { count: 0, parts: self.parts.iter().map(|(_, part)| part.clone()).collect() }
    }

    #[inline(never)]
    fn create_any(&self, first: &Row) -> State {
        let mut state = self.empty();
        self.add(&mut state, first);
        state
    }
}

impl Aggregate<Row> for Totals {
    type State = State;
    type Output = Values;

    /// Where keys seldom repeat this runs for each row, so the commonest states are made in line.
    #[inline(always)]
    fn create(&self, first: &Row) -> State {
        let parts = match self.parts[..] {
            [] => Some(SmallVec::new()),
            [(column, Part::Sum(_))] => {
                let sum = first.get(column).and_then(Cell::number).and_then(Sum::of_one);
                sum.map(|sum| SmallVec::from_buf([Part::Sum(sum)]))
            }
            _ => None,
        };
        match parts {
            Some(parts) => State { count: 1, parts },
            None => self.create_any(first),
        }
    }

    #[inline(always)]
    fn add(&self, state: &mut State, row: &Row) {
        state.count += 1;
        for (part, (column, _)) in state.parts.iter_mut().zip(&self.parts) {
            part.add(row, *column);
        }
    }

    #[inline]
    fn merge(&self, state: &mut State, other: State) {
        state.count += other.count;
        if let ([Part::Sum(sum)], [Part::Sum(other)]) = (&mut state.parts[..], &other.parts[..]) {
            return sum.merge(other);
        }
        for ((part, other), (column, _)) in state.parts.iter_mut().zip(other.parts).zip(&self.parts)
        {
            part.merge(other, *column);
        }
    }

    fn finish(&self, mut state: State) -> Values {
        let mut values = Values::new();
        for measure in &self.measures {
            values.push(match *measure {
                None => Value::Count(state.count),
                Some((function, part)) => {
                    state.parts[part].value(function).unwrap_or_else(|what| {
                        let field = &self.columns[self.parts[part].0].field;
                        weirline::fail(format!(
                            "the {what} of {field:?} overflows: no double can hold it"
                        ))
                    })
                }
            });
        }
        values
    }

    fn is_cheap_to_create(&self) -> bool {
        matches!(self.parts[..], [] | [(_, Part::Sum(_))])
    }
}

/// The same aggregate, declared to the engine as one whose state grows.
pub struct Growing(pub Totals);

impl Aggregate<Row> for Growing {
    type State = State;
    type Output = Values;
    const GROWS: bool = true;

    fn create(&self, first: &Row) -> State {
        self.0.create(first)
    }

    fn add(&self, state: &mut State, row: &Row) {
        self.0.add(state, row);
    }

    fn merge(&self, state: &mut State, other: State) {
        self.0.merge(state, other);
    }

    fn finish(&self, state: State) -> Values {
        self.0.finish(state)
    }
}
