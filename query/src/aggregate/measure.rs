//! The names of aggregates.

use std::str::FromStr;

use crate::{
    error::ParseError,
    value::decimal::{Decimal, Mark},
};

/// 100%, in the units in which a percentile is held.
pub const WHOLE: i64 = 100_000_000;

/// One aggregate, and so one column of the results: `count`, or one such as `sum:cents`.
#[derive(Clone, Debug)]
pub struct Measure {
    name: String,
    /// `None` for `count`.
    pub(super) of: Option<(Function, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Sum,
    Mean,
    Min,
    Max,
    Median,
    Percentile(i64),
    Distinct,
    StdDev,
    First,
    Last,
}

impl Measure {
    /// The number of rows.
    pub fn count() -> Self {
        Self { name: "count".into(), of: None }
    }

    /// Reads measures between commas. A comma that no measure follows is part of a field's name.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, ParseError> {
        let mut measures = Vec::<String>::new();
        for piece in text.split(',') {
            let name = piece.split_once(':').map(|(name, _)| name.trim());
            let is_name =
                |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '.');
            let starts_one = name.is_some_and(is_name) || piece.parse::<Self>().is_ok();
            let is_open =
                |last: &str| last.matches(['(', '[']).count() > last.matches([')', ']']).count();
            match measures.last_mut() {
                Some(last) if last.contains(':') && (!starts_one || is_open(last)) => {
                    last.extend([",", piece]);
                }
                _ => measures.push(piece.into()),
            }
        }
        measures.iter().map(|measure| measure.parse()).collect()
    }

    /// The name of its column, such as `sum_cents`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Measure {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refusal = ParseError::new(
            "expected count, or one of sum, min, max, mean, median, p99 (any percentile), \
             stddev, first, last and distinct with a field, as in sum:cents",
        );
        let Some((name, field)) = text.split_once(':').filter(|(_, field)| !field.is_empty())
        else {
            return text.trim().eq_ignore_ascii_case("count").then(Self::count).ok_or(refusal);
        };
        let name = name.trim().to_ascii_lowercase();
        let function = match name.as_str() {
            "sum" => Function::Sum,
            "mean" | "avg" => Function::Mean,
            "min" => Function::Min,
            "max" => Function::Max,
            "median" => Function::Median,
            "distinct" => Function::Distinct,
            "stddev" => Function::StdDev,
            "first" => Function::First,
            "last" => Function::Last,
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
