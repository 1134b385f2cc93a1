//! The aggregates that `--agg` names.

use std::{collections::HashSet, fmt::Write, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weirline::aggregate::Aggregate;

use super::{
    decimal::{Decimal, Mark},
    row::{Row, Value},
    schema::{Column, Kind},
    sum::{Sum, midpoint},
};

/// Percentiles are held as so many parts of this.
const WHOLE: i64 = 100_000_000;

/// One aggregate, and so one column of the output.
#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    /// `None` for `count`.
    of: Option<(Function, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Sum,
    Mean,
    Min,
    Max,
    Median,
    Percentile(i64),
    Distinct,
}

impl FromStr for Measure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = "expected count, or one of sum, min, max, mean, median, p99 (any percentile) \
                       and distinct with a field, as in sum:cents";
        let Some((name, field)) = text.split_once(':').filter(|(_, field)| !field.is_empty())
        else {
            let count = Self { name: "count".into(), of: None };
            return text
                .trim()
                .eq_ignore_ascii_case("count")
                .then_some(count)
                .ok_or(refusal.into());
        };
        let name = name.trim().to_ascii_lowercase();
        let function = match name.as_str() {
            "sum" => Function::Sum,
            "mean" | "avg" => Function::Mean,
            "min" => Function::Min,
            "max" => Function::Max,
            "median" => Function::Median,
            "distinct" => Function::Distinct,
            other => Function::Percentile(other.strip_prefix('p').and_then(share).ok_or(refusal)?),
        };
        Ok(Self { name: format!("{name}_{field}"), of: Some((function, field.into())) })
    }
}

/// The share that `99`, `99.9` or its short form `999` stands for.
fn share(percent: &str) -> Option<i64> {
    let mut number = Decimal::parse(percent, Mark::Point).ok()?;
    if percent.starts_with("99") && !percent.contains('.') {
        number.scale = percent.len() as i32 - 2;
    }
    number.floor(6).filter(|share| (0..=WHOLE).contains(share))
}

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

/// Computes measures. A result is their values between commas, with nothing for one that has none.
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
    type Output = CompactString;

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
                (Part::Distinct(seen), _, Value::Text(text)) => _ = seen.insert((**text).clone()),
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

    fn finish(&self, mut state: State) -> CompactString {
        let mut out = CompactString::default();
        for (index, measure) in self.measures.iter().enumerate() {
            out.extend((index > 0).then_some(','));
            let Some((function, part)) = *measure else {
                out.push_str(itoa::Buffer::new().format(state.count));
                continue;
            };
            let field = &self.columns[self.parts[part].0].field;
            let overflow = |what| {
                weirline::fail(format!("the {what} of {field:?} overflows: no double can hold it"))
            };
            // Writing to a string cannot fail.
            _ = match (function, &mut state.parts[part]) {
                (Function::Sum, Part::Sum(sum)) if sum.overflows() => overflow("sum"),
                (Function::Sum, Part::Sum(sum)) => write!(out, "{sum}"),
                (_, Part::Sum(sum)) => match sum.mean() {
                    Some(mean) if mean.is_infinite() => overflow("mean"),
                    mean => mean.map_or(Ok(()), |mean| write!(out, "{mean}")),
                },
                (Function::Min, Part::Range(Some((min, _)))) => write!(out, "{min}"),
                (_, Part::Range(Some((_, max)))) => write!(out, "{max}"),
                (_, Part::Distinct(seen)) => write!(out, "{}", seen.len()),
                (_, Part::Range(None)) => Ok(()),
                (_, Part::Values(values)) if values.is_empty() => Ok(()),
                (Function::Percentile(share), Part::Values(values)) => {
                    let rank =
                        (values.len() as u128 * share as u128).div_ceil(WHOLE as u128) as usize;
                    write!(out, "{}", values.select_nth_unstable(rank.max(1) - 1).1)
                }
                (_, Part::Values(values)) => {
                    let middles = [(values.len() - 1) / 2, values.len() / 2];
                    let [low, high] = middles.map(|at| *values.select_nth_unstable(at).1);
                    write!(out, "{}", midpoint(low, high))
                }
            };
        }
        out
    }
}

/// The same aggregate, declared to the engine as one whose state grows.
pub struct Growing(pub Totals);

impl Aggregate<Row> for Growing {
    type State = State;
    type Output = CompactString;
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

    fn finish(&self, state: State) -> CompactString {
        self.0.finish(state)
    }
}
