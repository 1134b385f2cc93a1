//! Says what is wrong with JSON that cannot be read.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::scan::MAX_DEPTH;
use crate::files::{Cause, RowError, field::same_name};

/// Why the scanner refused `row`.
#[cold]
pub(super) fn refusal(row: &str) -> Cause {
    // The scanner takes these words, so they are not the fault. Their stand-ins are as long.
    let row = &row.replace("NaN", "0.0").replace("Infinity", "0.000000");
    Cause::Row(RowError::Bad(match serde_json::from_str::<IgnoredAny>(row) {
        Err(error) if error.is_eof() => {
            "the JSON is cut short; each object must be on one line, as `jq -c .` writes it".into()
        }
        Err(error) => format!("not JSON: {}", describe(row, error)),
        Ok(_) if !row.trim_start().starts_with('{') => "not a JSON object".into(),
        Ok(_) if row.matches(['{', '[']).count() > MAX_DEPTH as usize => {
            format!("the JSON is more than {MAX_DEPTH} levels deep")
        }
        Ok(_) => "not JSON".into(),
    }))
}

/// serde_json's message without its line number, which within a row is always 1.
pub(in crate::files) fn describe(row: &str, error: serde_json::Error) -> String {
    let rest = row.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word)) {
        Some(word) => format!("{word} at column {} is not a JSON number", error.column()),
        None => error.to_string().replace(" at line 1 column ", " at column "),
    }
}

/// Refuses a file whose first line only opens an object or an array.
pub(in crate::files) fn check_start(start: &[u8], fields: &[String]) -> Result<(), Cause> {
    let start = String::from_utf8_lossy(start);
    let first_line = start.split(['\n', '\r']).next().unwrap_or_default();
    if !first_line.trim_end().ends_with(['{', '[']) {
        return Ok(());
    }
    let advice = fields.first().and_then(|field| array_holding(&start, field));
    let advice = advice.unwrap_or_else(|| "`jq -c .` converts it".into());
    Err(Cause::Row(RowError::Fatal(format!(
        "this JSON is spread over lines, and JSON Lines has one object a line; {advice}"
    ))))
}

/// Says how to get rows out of the first array in `json` whose objects have `field`.
/// The text may be cut short.
pub(super) fn array_holding(json: &str, field: &str) -> Option<String> {
    let is_wanted = |name| same_name(name, field) || field.split('.').next() == Some(name);
    // Each open bracket, with the name of the member that it starts.
    let mut open: Vec<(u8, &str)> = Vec::new();
    let (mut name, mut bytes) = ("", json.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => name = &json[at + 1..closing_quote(&mut bytes)?],
            b'{' | b'[' => open.push((byte, name)),
            b'}' | b']' => _ = open.pop(),
            b':' if matches!(open[..], [.., (b'[', _), (b'{', _)]) && is_wanted(name) => {
                let path = String::from_iter(open.windows(2).map(|pair| match pair {
                    [(b'{', _), (_, name)] if name.chars().all(|c| c.is_ascii_alphabetic()) => {
                        format!(".{name}")
                    }
                    [(b'{', _), (_, name)] => format!(".\"{name}\""),
                    _ => "[]".into(),
                }));
                return Some(format!(
                    "{field:?} is in an array, and `jq -c '{path}'` makes rows of it"
                ));
            }
            _ => {}
        }
    }
    None
}

fn closing_quote(bytes: &mut impl Iterator<Item = (usize, u8)>) -> Option<usize> {
    loop {
        match bytes.next()? {
            (at, b'"') => return Some(at),
            (_, b'\\') => _ = bytes.next(),
            _ => {}
        }
    }
}

/// The path of every value in an object that is not itself an object.
pub(in crate::files) fn paths(object: &str) -> Vec<String> {
    fn collect(value: &Value, path: String, paths: &mut Vec<String>) {
        let Value::Object(members) = value else { return paths.push(path) };
        for (name, value) in members {
            collect(
                value,
                if path.is_empty() { name.clone() } else { format!("{path}.{name}") },
                paths,
            );
        }
    }
    let mut paths = Vec::new();
    serde_json::from_str(object).iter().for_each(|value| collect(value, String::new(), &mut paths));
    paths
}
