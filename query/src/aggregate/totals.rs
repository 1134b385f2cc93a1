//! Computes all the measures of a query as one aggregate.

use std::collections::HashSet;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weirline::aggregate::Aggregate;

use super::{
    measure::{Function, Measure, WHOLE},
    sum::{Sum, midpoint},
};
use crate::{
    read::{
        row::{Cell, Row},
        schema::{Column, Kind},
    },
    value::{Value, Values, decimal::Decimal},
};

/// What is kept of one column. Measures that need the same share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    Sum(Sum),
    Range(Option<(Decimal, Decimal)>),
    Values(Vec<Decimal>),
    Distinct(HashSet<CompactString>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    count: u64,
    parts: SmallVec<[Part; 1]>,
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
    pub fn new(measures: &[Measure]) -> Self {
        let (mut columns, mut parts) = (Vec::new(), Vec::new());
        let mut plan = |(function, field): (Function, String)| {
            let (kind, part) = match function {
                Function::Sum | Function::Mean => (Kind::Number, Part::Sum(Sum::default())),
                Function::Min | Function::Max => (Kind::Number, Part::Range(None)),
                Function::Median | Function::Percentile(_) => {
                    (Kind::Number, Part::Values(Vec::new()))
                }
                Function::Distinct => (Kind::Text, Part::Distinct(HashSet::new())),
            };
            let column = intern(&mut columns, Column { field, kind }, Column::eq);
            let shape = |(column, part): &(usize, Part)| (*column, std::mem::discriminant(part));
            (function, intern(&mut parts, (column, part), |a, b| shape(a) == shape(b)))
        };
        let measures = measures.iter().map(|measure| measure.of.clone().map(&mut plan)).collect();
        Self { columns, parts, measures }
    }

    /// Whether a window's state grows with its rows.
    pub fn grows(&self) -> bool {
        self.parts.iter().any(|(_, part)| matches!(part, Part::Values(_) | Part::Distinct(_)))
    }
}

#[inline]
fn widen(range: &mut Option<(Decimal, Decimal)>, (low, high): (Decimal, Decimal)) {
    *range = Some(range.map_or((low, high), |(min, max)| (min.min(low), max.max(high))));
}

impl Aggregate<Row> for Totals {
    type State = State;
    type Output = Values;

    #[inline]
    fn create(&self, first: &Row) -> State {
        let mut state =
            State { count: 0, parts: self.parts.iter().map(|(_, part)| part.clone()).collect() };
        self.add(&mut state, first);
        state
    }

    #[inline(always)]
    fn add(&self, state: &mut State, row: &Row) {
        state.count += 1;
        for (part, (column, _)) in state.parts.iter_mut().zip(&self.parts) {
            let Some(value) = row.get(*column) else { continue };
            match (part, value.number(), value) {
                (Part::Sum(sum), Some(number), _) => sum.add(number),
                (Part::Range(range), Some(number), _) => widen(range, (number, number)),
                (Part::Values(values), Some(number), _) => values.push(number),
                (Part::Distinct(seen), _, Cell::Text(text)) => _ = seen.insert((**text).clone()),
                _ => {}
            }
        }
    }

    fn merge(&self, state: &mut State, other: State) {
        state.count += other.count;
        for pair in state.parts.iter_mut().zip(other.parts) {
            match pair {
                (Part::Sum(sum), Part::Sum(other)) => sum.merge(other),
                (Part::Range(range), Part::Range(Some(other))) => widen(range, other),
                (Part::Values(values), Part::Values(other)) => values.extend(other),
                (Part::Distinct(seen), Part::Distinct(other)) => seen.extend(other),
                _ => {}
            }
        }
    }

    fn finish(&self, mut state: State) -> Values {
        let mut values = Values::new();
        for measure in &self.measures {
            values.push(match *measure {
                None => Value::Count(state.count),
                Some((function, part)) => self.value(function, part, &mut state.parts[part]),
            });
        }
        values
    }
}

impl Totals {
    #[inline]
    fn value(&self, function: Function, index: usize, part: &mut Part) -> Value {
        let overflow = |what| {
            let field = &self.columns[self.parts[index].0].field;
            weirline::fail(format!("the {what} of {field:?} overflows: no double can hold it"))
        };
        let exact = |number: Decimal| Value::Number(number.into());
        match (function, part) {
            (Function::Sum, Part::Sum(sum)) if sum.overflows() => overflow("sum"),
            (Function::Sum, Part::Sum(sum)) => Value::Number(sum.number()),
            (_, Part::Sum(sum)) => match sum.mean() {
                Some(mean) if mean.is_infinite() => overflow("mean"),
                mean => mean.map_or(Value::Missing, Value::Float),
            },
            (Function::Min, Part::Range(Some((min, _)))) => exact(*min),
            (_, Part::Range(Some((_, max)))) => exact(*max),
            (_, Part::Range(None)) => Value::Missing,
            (_, Part::Distinct(seen)) => Value::Count(seen.len() as u64),
            (_, Part::Values(values)) if values.is_empty() => Value::Missing,
            (Function::Percentile(share), Part::Values(values)) => {
                let rank = (values.len() as u128 * share as u128).div_ceil(WHOLE as u128) as usize;
                exact(*values.select_nth_unstable(rank.max(1) - 1).1)
            }
            (_, Part::Values(values)) => {
                let middles = [(values.len() - 1) / 2, values.len() / 2];
                let [low, high] = middles.map(|at| *values.select_nth_unstable(at).1);
                Value::Number(midpoint(low, high).into())
            }
        }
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
