//! Goes on from the checkpoints of release 0.1.0, whose operators all have version 0.

use compact_str::CompactString;
use weirline::{Checkpoints, Windowed};

use crate::value::{Outcome, Value, key::Key, number::Large};

/// The name of the operator that holds results until it is their turn.
pub const RESULT_ORDER: &str = "result-order-0";
/// The version of the operators whose stored types have changed since.
pub const VERSION: u32 = 1;

pub fn with_migrations(checkpoints: Checkpoints) -> Checkpoints {
    checkpoints.migrate(RESULT_ORDER, 0, |(): ()| (), |(): ()| (), result)
}

/// A result was its values between commas, each a plain decimal number or nothing.
fn result(Windowed { key, window, value, firing }: Windowed<Key, CompactString>) -> Outcome {
    let typed = |text: &str| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let number = |digits| Value::Number(Large { digits, scale: fraction.len() as i32 }.into());
        format!("{whole}{fraction}").parse().map_or(Value::Missing, number)
    };
    Windowed { key, window, value: value.split(',').map(typed).collect(), firing }
}
