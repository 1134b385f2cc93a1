//! Goes on from the checkpoints of release 0.1.0, whose operators all have version 0.

use std::collections::HashSet;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use weirline::{
    Checkpoints, Windowed,
    files::{Input, Quotes},
};

use super::tallies::WINDOWS;
use crate::{
    aggregate::{part::Part, sum::Sum, totals::State},
    query::Query,
    read::Row,
    value::{Value, WindowResult, decimal::Decimal, key::Key, number::Large},
};

/// The names of the stream of rows, and of the operator that holds results until it is their turn.
pub const SOURCE: &str = "source-0";
pub const RESULT_ORDER: &str = "result-order-0";
/// The version of the operators whose stored types have changed since.
pub const VERSION: u32 = 1;

/// The query as it was meant when the run in `checkpoints` began.
///
/// Open windows and written results cannot be made again under a later meaning. So a run that began
/// under 0.1.0 keeps its meanings, and marks that by keeping its source at version 0.
pub fn as_begun(query: &Query, checkpoints: &Checkpoints) -> Result<Query, weirline::Error> {
    let mut query = query.clone();
    if checkpoints.stored_version(SOURCE)? == Some(0) {
        let reading = &mut query.reading;
        reading.is_of_first_release = true;
        reading.zone.rules = reading.zone.posix.take().unwrap_or(reading.zone.rules.clone());
    }
    Ok(query)
}

/// Release 0.1.0 trusted every quote, and its positions count rows accordingly.
pub fn inputs(query: &Query, inputs: &[Input]) -> Vec<Input> {
    let as_begun = |input: Input| match query.reading.is_of_first_release {
        true => input.quotes(Quotes::Trusted),
        false => input,
    };
    inputs.iter().cloned().map(as_begun).collect()
}

pub fn source_version(query: &Query) -> u32 {
    if query.reading.is_of_first_release { 0 } else { VERSION }
}

pub fn with_migrations(checkpoints: Checkpoints) -> Checkpoints {
    checkpoints.migrate(WINDOWS, 0, |key: Key| key, state, |row: Row| row).migrate(
        RESULT_ORDER,
        0,
        |(): ()| (),
        |(): ()| (),
        result,
    )
}

#[derive(Serialize, Deserialize)]
struct OldState {
    count: u64,
    parts: Vec<OldPart>,
}

#[derive(Serialize, Deserialize)]
enum OldPart {
    Sum(Sum),
    Range(Option<(Decimal, Decimal)>),
    Values(Vec<Decimal>),
    Distinct(HashSet<CompactString>),
}

fn state(OldState { count, parts }: OldState) -> State {
    let part = |part| match part {
        OldPart::Sum(sum) => Part::Sum(sum),
        OldPart::Range(range) => Part::Range(range),
        OldPart::Values(values) => Part::Values(values),
        OldPart::Distinct(seen) => Part::Distinct(seen),
    };
    State { count, parts: parts.into_iter().map(part).collect() }
}

/// A result was its values between commas, each a plain decimal number or nothing.
fn result(Windowed { key, window, value, firing }: Windowed<Key, CompactString>) -> WindowResult {
    let typed = |text: &str| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let number = |digits| Value::Number(Large { digits, scale: fraction.len() as i32 }.into());
        format!("{whole}{fraction}").parse().map_or(Value::Missing, number)
    };
    Windowed { key, window, value: value.split(',').map(typed).collect(), firing }
}

#[cfg(test)]
mod tests {
    use weirline::{Firing, Window, files::Encode};

    use super::*;
    use crate::{
        read::Reading,
        run::writer::{Style, Writer},
        window::WindowSpec,
    };

    #[test]
    fn a_result_that_was_held_is_written_as_it_would_have_been() {
        let values = format!("7,,-0.05,1250,0.30000000000000004,1{}", "0".repeat(60));
        let mut query = Query::new(Reading::new("t"), WindowSpec::Day);
        query.measures = vec!["sum:v".parse().unwrap(); 6];
        let (key, window, value) = (Key::default(), Window { start: 0, end: 5 }, (&values).into());
        let held = result(Windowed { key, window, value, firing: Firing::OnTime });
        let (style, mut out) = (Style { epoch_ms: true, ..Style::default() }, Vec::new());
        Writer::new(&query, style).encode(&[held], false, &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("0,5,{values}\n"));
    }
}
